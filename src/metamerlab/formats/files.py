"""Writing a file so that it is either whole or absent, and by one process at a time."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from metamerlab.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name with the same suffix, and rename it to `path` once it is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    with naming(path, temporary):
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder inside `folder`, for files that are renamed out of it once whole.

    It is not `tempfile`'s: on Windows, those files would stay closed to all other accounts.
    """
    staged = folder / f".{uuid.uuid4().hex[:8]}.partial"
    staged.mkdir()
    try:
        yield staged
    finally:
        shutil.rmtree(staged, ignore_errors=True)


@contextmanager
def naming(path: Path, temporary: Path | None = None) -> Iterator[None]:
    """Put `path` into a system error that names no file, or only one at or below `temporary`.

    A failed write, as on a full disk, does not say which file it was to.
    """
    try:
        yield
    except OSError as error:
        hidden = temporary is not None and Path(str(error.filename)).is_relative_to(temporary)
        if error.errno and (error.filename is None or hidden):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    """Hold a lock beside `path`, or raise `refusal` if another process does.

    The system frees the lock of a process that is killed.
    """
    import filelock

    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock_path = path.with_name(f".{path.name}.lock")
    lock = filelock.FileLock(lock_path, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(refusal) from None
    try:
        yield
    finally:
        # Removed while still held, so that it cannot by then be the next holder's. Windows does not
        # allow that, and a lock file that stays does no harm.
        with suppress(OSError):
            lock_path.unlink()
        lock.release()
