"""Writing HDF5 on a disk that may fill up.

The HDF5 library crashes the process when it closes a file after a failed write. So it writes
through a file that never fails, and the error is raised once the library has let go.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from metamerlab.formats.files import replacing


class _Forgiving(io.FileIO):
    """After its first error, it keeps what is written in memory, where HDF5 can read it back."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self._error: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        start = self.tell()
        view = memoryview(data).cast("B")
        written = 0
        try:
            while not self._error and written < len(view):
                written += super().write(view[written:])
        except OSError as error:
            self._error = error
        if self._error:
            self._unwritten.append((start, bytes(view)))
            self.seek(start + len(view))
        return len(view)

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        count = super().readinto(view) or 0
        view[count:] = bytes(len(view) - count)
        for at, data in self._unwritten:
            first, last = max(at, start), min(at + len(data), start + len(view))
            if first < last:
                view[first - start : last - start] = data[first - at : last - at]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = self._error or error
            return 0

    def raise_any_error(self) -> None:
        if self._error:
            raise OSError(self._error.errno, self._error.strerror, str(self.name))


@contextmanager
def writing_hdf5(path: Path) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """Yield a new file, which replaces `path` once it is whole. A failed write is an `OSError`.

    With it comes a function that raises that error at once. Call it after each large write.
    """
    with replacing(path) as temporary, _Forgiving(temporary) as raw:
        with h5py.File(raw, "w") as file:
            yield file, raw.raise_any_error
        raw.raise_any_error()
