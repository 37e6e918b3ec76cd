"""The text that SR Research's ``edf2asc`` writes.

Nearly every line is a sample. Python looks only at the others, and the samples between them go to
pandas' C parser a few megabytes at a time.

A message may hold line breaks, and nothing marks where it ends. It is taken to run until the next
line that has the whole form of a sample or an event.
"""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamerlab.analysis.gaze.recording import (
    CUT_SHORT,
    EYES,
    Block,
    Recording,
    check_size,
    from_eyelink,
    part_repeated_stamps,
)
from metamerlab.errors import InputError

CHUNK_BYTES = 2**22
MAX_LINE_BYTES = 2**16
MAX_OTHER_LINES = 5_000_000
"""Of messages and events."""
COUNTED_BYTES = 2**29
"""A larger file's lines are counted first, so that it is refused before it fills memory."""
NEXT_SAMPLE_MS = 100
"""One step at the slowest rate that is accepted."""

_OTHER_LINE = re.compile(rb"\n(?!\d[\d.]*+[\t ]++(?:[-.\d]|(?i:nan)\b))([^\n]*+)")
_MESSAGE = re.compile(rb"MSG\s+(\d{1,12}(?:\.\d+)?)(?:\s(.*)|$)")
_EVENT = re.compile(
    rb"(?:START|END)\s+[\d.]+\s+(?:LEFT|RIGHT|SAMPLES|EVENTS|RES)\b"
    rb"|(?:SAMPLES|EVENTS)\s+(?:GAZE|HREF|PUPIL|RAW)\b"
    rb"|[SE](?:FIX|SACC|BLINK)\s+[LR]\s+\d"
    rb"|(?:INPUT|BUTTON|V?PRESCALER)(?:\s+[\d.]+)+$"
    rb"|PUPIL\s+(?:AREA|DIAMETER)$"
    rb"|\*\* (?:CONVERTED FROM|DATE:)"
)
_START = re.compile(rb"START\s+(\d{1,12})")
_STAMP = re.compile(rb"\d{1,12}(?:\.\d+)?")
_VALUE = rb"(?:-?\d++[.,]?\d*+(?:[eE][-+]?\d+)?|\.|NaN|nan|NAN)"
_AS_CONVERTED = re.compile(rb"[\d.]+(?:\t| +-?\d+[.,]\d\s)")
_RATE = re.compile(rb"\sRATE\s+(\d{1,6}(?:\.\d+)?)")
_RESOLUTION = re.compile(rb"\sRES\s+(\d{1,6}\.?\d*)\s+(\d{1,6}\.?\d*)")


def read_asc(path: Path | str) -> Recording:
    """Read an ASC file, plain or gzipped (``.gz``)."""
    reader = _Reader(Path(path))
    try:
        if reader.path.stat().st_size > COUNTED_BYTES:
            lines = sum(chunk.count(b"\n") for chunk in _chunks(reader))
            check_size(lines - MAX_OTHER_LINES, reader.path)
        for chunk in _chunks(reader):
            reader.read(chunk)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot unpack this file ({error}). Copy it again.") from None
    return reader.finish()


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows = self.lines = self.other_lines = self.unended = 0
        self.eyes: tuple[str, ...] = ()
        """Those being recorded now. Between blocks, lines of numbers are calibration data."""
        self.starts: list[Block] = []
        self.messages: list[tuple[float, str]] = []
        self.message: bytearray | None = None
        """The text of the last message, while further lines may belong to it."""
        self.message_ms = self.start_ms = 0.0
        self.sample_ms = math.inf
        """The stamp of this block's latest sample, once it has one."""
        self.resolutions: list[float] = []
        self.warnings: list[str] = []
        self.parts: list[tuple[tuple[str, ...], NDArray[np.float64], NDArray[np.float32]]] = []

    def read(self, chunk: bytes) -> None:
        """Take whole lines, each with its line break in front."""
        spans: list[tuple[int, int]] = []
        position = 0
        layout = self.eyes
        for line in _OTHER_LINE.finditer(chunk + b"\n"):
            position = self._continue_message(chunk, position, line.start())
            if self.eyes and line.start() > position:
                if self.eyes != layout:
                    self._parse(chunk, spans, layout)
                    spans, layout = [], self.eyes
                spans.append((position, line.start()))
                self.rows += chunk.count(b"\n", position, line.start())
                last = _STAMP.match(chunk, chunk.rfind(b"\n", position, line.start()) + 1)
                self.sample_ms = float(last[0]) if last else math.inf
            position = line.end()
            if line.start() < len(chunk):  # The line break that was added is not the file's.
                self._other(line[1].strip())
        self._parse(chunk, spans, layout)
        self.lines += chunk.count(b"\n")
        check_size(self.rows, self.path)

    def finish(self) -> Recording:
        self._end_message()
        if self.eyes and not self.warnings:
            self.warnings.append(CUT_SHORT)
        if self.unended:
            self.warnings.append(
                f"{self.unended} recording block(s) have no END before the next START, so they "
                "may have been cut short."
            )
        time_ms = np.empty(self.rows)
        tracked = {eye for start in self.starts for eye in start.eyes}
        eyes = {eye: np.empty((self.rows, 3), np.float32) for eye in tracked}
        end = self.rows
        while self.parts:  # Each part is freed once copied, so memory does not double.
            layout, times, values = self.parts.pop()
            rows = slice(end - len(times), end)
            time_ms[rows] = times
            end = rows.start
            for eye, samples in eyes.items():
                column = 3 * layout.index(eye) if eye in layout else None
                samples[rows] = np.nan if column is None else values[:, column : column + 3]
        if any(start.rate_hz == 2000 for start in self.starts):
            part_repeated_stamps(time_ms)
        return from_eyelink(
            self.path, time_ms, eyes, self.starts, self.messages, self.resolutions, self.warnings
        )

    def _continue_message(self, chunk: bytes, start: int, end: int) -> int:
        """Of these lines of numbers, give a message its own, and return where the others begin."""
        while self.message is not None and start < end:
            stop = chunk.find(b"\n", start + 1, end)
            stop = end if stop < 0 else stop
            line = chunk[start:stop].strip()
            if self.eyes and self._is_sample(line):
                self._end_message()
            else:
                self._add_to_message(line)
                start = stop
        return start

    def _is_sample(self, line: bytes) -> bool:
        """Whether a line of numbers after a message is a sample, though perhaps a damaged one."""
        stamp = _STAMP.match(line)
        earliest, latest = sorted((self.sample_ms, self.message_ms))
        if latest == math.inf:  # Nothing bounds the first sample of a block but its START.
            earliest, latest = min(self.start_ms, self.message_ms), self.message_ms
        if stamp is None or float(stamp[0]) < earliest:
            return False
        on_time = float(stamp[0]) <= latest + NEXT_SAMPLE_MS
        whole = re.match(_sample_pattern(1 + 3 * len(self.eyes)), line) is not None
        as_converted = _AS_CONVERTED.match(line) is not None
        # Any one sign may fail: samples are skipped, lines are damaged, and tabs become spaces.
        return sum((on_time, whole, as_converted)) >= 2

    def _add_to_message(self, line: bytes) -> None:
        assert self.message is not None
        self.message += b"\n" + line
        if len(self.message) > MAX_LINE_BYTES:  # No tracker takes a message this long.
            self._end_message()

    def _end_message(self) -> None:
        if self.message is not None:
            self.messages.append((self.message_ms, self.message.decode(errors="replace").strip()))
        self.message = None

    def _other(self, line: bytes) -> None:
        self.other_lines += 1
        if self.other_lines > MAX_OTHER_LINES:
            raise InputError(
                f"{self.path}: over the limit of {MAX_OTHER_LINES:,} lines that are not samples. "
                "Check that this is an ASC file."
            )
        if message := _MESSAGE.match(line):
            self._end_message()
            self.message_ms = float(message[1])
            self.message = bytearray(message[2] or b"")
        elif self.message is not None and not _EVENT.match(line):
            self._add_to_message(line)
        else:
            self._end_message()
            self._event(line)

    def _event(self, line: bytes) -> None:
        if start := _START.match(line):
            self.start_ms = float(start[1])
            if self.eyes:
                self.unended += 1
        elif line.startswith(b"SAMPLES"):
            self.sample_ms = math.inf
            words = line.split()
            rate = _RATE.search(line)
            self.eyes = tuple(eye for eye in EYES if eye.upper().encode() in words)
            if b"GAZE" not in words or not rate or not self.eyes:
                raise InputError(
                    f"{self.path}: the line {line[:80].decode(errors='replace')!r} does not "
                    "announce gaze on the screen. Convert the EDF again, with `edf2asc -sg`."
                )
            self.starts.append(Block(self.rows, self.eyes, float(rate[1])))
        elif line.startswith((b"END\t", b"END ")):
            self.eyes = ()
            if found := _RESOLUTION.search(line.replace(b",", b".")):
                self.resolutions.append((float(found[1]) + float(found[2])) / 2)

    def _parse(self, chunk: bytes, spans: list[tuple[int, int]], layout: tuple[str, ...]) -> None:
        """Only the leading columns are read: what follows them varies, whatever the header says."""
        if not spans:
            return
        text = b"".join(chunk[start:end] for start, end in spans)
        width = 1 + 3 * len(layout)
        try:
            values = _numbers(text[1:].replace(b",", b"."), width)  # Some locales use commas.
            if len(values) != text.count(b"\n") or not np.isfinite(values[:, 0]).all():
                raise ValueError
        except ValueError as error:
            if "out of memory" in str(error):  # pandas calls that a parsing error.
                raise MemoryError from None
            raise self._bad_line(chunk, spans, width) from None
        with np.errstate(over="ignore"):
            self.parts.append((layout, values[:, 0].copy(), values[:, 1:].astype(np.float32)))

    def _bad_line(self, chunk: bytes, spans: list[tuple[int, int]], width: int) -> InputError:
        bad = re.compile(rb"\n(?!%b)" % _sample_pattern(width), re.MULTILINE)
        found = next(filter(None, (bad.search(chunk, *span) for span in spans)), None)
        line = self.lines + 1 + (chunk.count(b"\n", 0, found.start()) if found else 0)
        return InputError(
            f"{self.path}: line {line}{'' if found else ' or one after it'} is not a sample of "
            f"{width} numbers. Convert the EDF again, or delete that line."
        )


def _sample_pattern(width: int) -> bytes:
    return rb"(?:%b(?:[\t ]+|\r?$)){%d}" % (_VALUE, width)


def _numbers(text: bytes, width: int) -> NDArray[np.float64]:
    return pd.read_csv(
        io.BytesIO(text),
        sep=r"\s+",
        header=None,
        usecols=range(width),
        dtype=np.float64,
        na_values=[".", "NaN", "nan", "NAN"],
        keep_default_na=False,
        quoting=csv.QUOTE_NONE,
        encoding="latin-1",
        low_memory=False,
    ).to_numpy()


def _chunks(reader: _Reader) -> Iterator[bytes]:
    """Whole lines, each with its line break in front."""
    path = reader.path
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        rest = b"\n"
        while block := file.read(CHUNK_BYTES):
            text = rest + block
            cut = text.rfind(b"\n")
            if len(rest := text[cut:]) > MAX_LINE_BYTES:
                raise InputError(
                    f"{path}: a line is over the limit of {MAX_LINE_BYTES:,} characters. Check "
                    "that this is an ASC file."
                )
            yield text[:cut]
    # A copy that was cut short can end inside a number. A whole sample has flags after its numbers.
    if reader.eyes and rest[1:2].isdigit() and len(rest.split()) <= 1 + 3 * len(reader.eyes):
        reader.warnings.append(f"{CUT_SHORT} Its last sample is not whole, and was left out.")
    else:
        yield rest
