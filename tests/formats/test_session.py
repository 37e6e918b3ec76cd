import contextlib
import json

import numpy as np
import pytest
from support.rigs import QUICK, write_experiment

from metamerlab.errors import InputError
from metamerlab.formats import session
from metamerlab.formats.gaze_samples import gaze_path, read_gaze_samples
from metamerlab.formats.inspection import inspect
from metamerlab.formats.session import as_line, new_attempt, read_session
from metamerlab.rig.observers import Parametric
from metamerlab.rig.simulate import simulate


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    file = write_experiment(folder, timing=QUICK, blocks={"repeats": 1})
    return simulate(file, Parametric(0.4, 4), folder, name="Zoë")[0]


def copy(tmp_path, content, suffix=".jsonl"):
    (path := tmp_path / f"copy{suffix}").write_bytes(content)
    return path


def test_a_log_that_an_editor_saved_reads_the_same(log, tmp_path):
    saved = b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip()
    ours, theirs = read_session(log), read_session(copy(tmp_path, saved))
    assert (theirs.header, theirs.attempts, theirs.events) == (
        ours.header,
        ours.attempts,
        ours.events,
    )
    assert theirs.header.observer == "Zoë"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda data: b"", "starts with its header"),
        (lambda data: data.replace(b'"version":1', b'"version":2', 1), "version 2.*Upgrade"),
        (lambda data: data + data, "a second header"),
        (lambda data: data.replace(b'"block"', b"block", 1), "line 3: not a record"),
        (lambda data: data.replace(b'"answer":', b'"answer":0.5,"x":', 1), "line 5"),
        (lambda data: data.replace(b'"answer":', b'"x":1,"answer":', 1), "line 5.*field `x`"),
        (lambda data: data + b"[" * 10**5 + b"\n", "not a record"),
        (lambda data: data + b"x" * session.MAX_LINE_BYTES, "over 16 MiB"),
    ],
)
def test_a_damaged_log_is_refused_by_line(log, tmp_path, change, named):
    with pytest.raises(InputError, match=named):
        read_session(copy(tmp_path, change(log.read_bytes())))


def test_attempts_hold_what_the_lines_do_and_are_written_back_alike(log):
    lines = [line for line in log.read_bytes().splitlines(keepends=True) if b"flips_s" in line]
    for attempt, line in zip(read_session(log).attempts, lines, strict=True):
        stored = json.loads(line)
        assert list(attempt.flips_s) == stored["flips_s"] != []
        assert as_line(attempt) == line
        stored |= {"trial": np.int64(attempt.trial), "stimulus_ms": np.float64(attempt.stimulus_ms)}
        assert as_line(new_attempt(**stored)) == line


def test_damaged_flips_are_refused(log, tmp_path):
    header, *lines = log.read_bytes().splitlines(keepends=True)
    attempt = next(line for line in lines if b"flips_s" in line)
    spliced = header + attempt[: attempt.index(b"flips_s") + 30] + attempt
    with pytest.raises(InputError, match="line 2: not a record"):
        read_session(copy(tmp_path, spliced))
    with pytest.raises(InputError, match="flips of trial 1, attempt 1"):
        inspect(copy(tmp_path, header + attempt.replace(b'"flips_s":[', b'"flips_s":[null,')))


def test_a_last_line_that_was_cut_anywhere_is_dropped(log, tmp_path):
    header, *lines = log.read_bytes().splitlines(keepends=True)
    first, second, *_ = (line for line in lines if b"flips_s" in line)
    for end in range(1, len(second) - 1, 37):
        assert len(read_session(copy(tmp_path, header + first + second[:end])).attempts) == 1


def test_a_newer_gaze_file_is_refused(log, tmp_path):
    newer = gaze_path(log).read_bytes().replace(b'"version":1', b'"version":2', 1)
    with pytest.raises(InputError, match="Upgrade"):
        read_gaze_samples(copy(tmp_path, newer, ".gaze"))


def test_mangled_files_are_read_or_refused_and_never_crash(log, tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for path, read, reach in ((log, read_session, 9000), (gaze_path(log), read_gaze_samples, 300)):
        for _ in range(150):
            data, at = bytearray(path.read_bytes()), rng.integers(reach)
            data[at : at + rng.integers(3)] = rng.choice(
                [b"[", b'"', b"\n", b"\xff", b"-1e999", b""]
            )
            refused += 1
            with contextlib.suppress(InputError):
                read(copy(tmp_path, data, path.suffix))
                refused -= 1
    assert 100 < refused < 300
