import contextlib
import re

import numpy as np
import pytest
from support.rigs import QUICK, write_experiment

from metamerlab.errors import InputError
from metamerlab.formats import session
from metamerlab.formats.gaze_samples import gaze_path, read_gaze_samples
from metamerlab.formats.session import read_session
from metamerlab.formats.session.bulk import read_in_bulk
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
        (lambda data: data + b"x" * session.MAX_LINE_BYTES, "over 16 MiB"),
    ],
)
def test_a_damaged_log_is_refused_by_line(log, tmp_path, change, named):
    with pytest.raises(InputError, match=named):
        read_session(copy(tmp_path, change(log.read_bytes())))


def test_the_quick_reading_drops_only_inner_flips(log, tmp_path):
    whole, quick = read_session(log), read_session(log, all_flips=False)
    outer = [{"flips_s": (a.flips_s[0], a.flips_s[-1])} for a in whole.attempts]
    expected = tuple(a.model_copy(update=o) for a, o in zip(whole.attempts, outer, strict=True))
    assert (quick.attempts, quick.events) == (expected, whole.events)

    header, *lines = log.read_bytes().splitlines(keepends=True)
    attempt = next(line for line in lines if b"flips_s" in line)
    for few in ([], [1.5], [1.5, 2.0]):
        line = re.sub(rb'(?<="flips_s":)\[.*?\]', str(few).encode(), attempt)
        (read,) = read_session(copy(tmp_path, header + line), all_flips=False).attempts
        assert list(read.flips_s) == few
    spliced = header + attempt[: attempt.index(b"flips_s") + 30] + attempt
    with pytest.raises(InputError, match="line 2: not a record"):
        read_session(copy(tmp_path, spliced), all_flips=False)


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


def test_the_bulk_reader_agrees_with_the_strict_one(log, tmp_path):
    def outcome(read, path):
        try:
            found = read(path, all_flips=True)
        except InputError as error:
            return str(error)
        names = [*session.Attempt.model_fields.keys() - {"gaze"}, "lost_share", "timing_error_ms"]
        return [[getattr(a, name) for name in names] for a in found.attempts], found.events

    whole, rng = log.read_bytes(), np.random.default_rng(0)
    variants = [whole, whole[:-400], whole.replace(b'"trial"', b'"Trial"'), whole + b"[" * 10**5]
    for at in rng.integers(whole.index(b"\n"), len(whole), 100):
        variants.append(whole[:at] + rng.choice([b"[", b'"', b"\xff", b"e999", b"x"]) + whole[at:])
    for variant in variants:
        path = copy(tmp_path, variant)
        assert outcome(read_in_bulk, path) == outcome(read_session, path)
