import gzip
import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.asc import asc_block
from support.damage import damaged

from metamerlab.analysis.gaze import asc, recording
from metamerlab.analysis.gaze.quality import gaze_quality
from metamerlab.analysis.gaze.read import read_recording
from metamerlab.errors import InputError

REAL = {
    "bino1000.asc.gz": 1000,
    "binoRemote250.asc.gz": 250,
    "eyelink_binocular_example.asc": 1000,
    "eyelink_monocular_no_dummy_example.asc": 500,
    "mono2000.asc.gz": 2000,
    "mono250.asc.gz": 250,
    "monoRemote500.asc.gz": 500,
}
SAMPLES = np.arange(30.0).reshape(10, 3)
CLEAN = "MSG\t5 DISPLAY_COORDS 0 0 1023 767\n" + asc_block(100, {"LEFT": SAMPLES})


def read(folder, text):
    (folder / "a.asc").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_recording(folder / "a.asc")


@pytest.mark.parametrize("name", REAL)
def test_every_sample_of_a_real_file_is_read(shared_data, name, monkeypatch):
    monkeypatch.setattr(asc, "CHUNK_BYTES", 50_001)
    path = shared_data / "gaze" / name
    with (gzip.open if name.endswith("gz") else open)(path, "rb") as file:
        lines = [line.split() for line in file]
    found = read_recording(path)
    width = 1 + 3 * len(found.eyes)
    rows = [
        [np.nan if c == b"." else float(c) for c in line[:width]]
        for line in lines
        if line and line[0].isdigit() and len(line[0]) > 5
    ]
    expected = np.array(rows)
    for x in range(1, width, 3):
        expected[np.isnan(expected[:, x]), x + 2] = np.nan
    assert found.rate_hz == REAL[name]
    assert np.array_equal(np.floor(found.time_ms), expected[:, 0])
    assert (np.diff(found.time_ms) > 0).all()
    np.testing.assert_allclose(np.hstack(list(found.eyes.values())), expected[:, 1:], rtol=1e-6)
    losses = sum(len(detail.losses_ms) for detail in gaze_quality(found).details.values())
    assert losses == sum(line[:1] == [b"SBLINK"] for line in lines)


def test_an_edf_keeps_every_sample_and_the_gap_between_its_blocks(shared_data, verb, tmp_path):
    import eyelinkio

    path = tmp_path / "Zoë 1.EDF"
    path.write_bytes((shared_data / "gaze/test_raw.edf").read_bytes())
    found = json.loads(verb("gaze", path, "--json", "--plot", tmp_path / "gaze.png").stdout)
    assert (found["samples"], found["rate_hz"], found["blocks"]) == (66_827, 1000, 2)
    assert found["eyes"]["left"]["blinks"] == 7
    assert (tmp_path / "gaze.png").stat().st_size > 20_000
    ours, peer = read_recording(path), eyelinkio.read_edf(shared_data / "gaze/test_raw.edf")
    np.testing.assert_array_equal(ours.eyes["left"][:, :2], peer["samples"][:2].T)
    assert np.diff(ours.time_ms).max() > 1000


def test_a_damaged_edf_is_never_read_as_whole(shared_data, tmp_path):
    data = (shared_data / "gaze/test_raw.edf").read_bytes()
    for broken in (b"0       EEG", data[:40], data[: len(data) // 2]):
        (tmp_path / "a.edf").write_bytes(broken)
        try:
            assert read_recording(tmp_path / "a.edf").warnings
        except InputError as error:
            assert "a.edf" in str(error)


@given(st.integers(7, 900), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["\t", " "]))
def test_eyes_may_change_between_blocks_wherever_the_chunks_fall(tmp_path_factory, size, end, gap):
    blocks = [
        {"LEFT": SAMPLES},
        {"LEFT": SAMPLES + 1, "RIGHT": SAMPLES + 2},
        {"RIGHT": SAMPLES + 3},
    ]
    text = "5051 5051 -3577 3577\n".join(asc_block(100 * k, b, 2000) for k, b in enumerate(blocks))
    text = text.replace("...\n3", "...\nMSG\t2 two lines\n3 of them\n3", 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(asc, "CHUNK_BYTES", size)
        found = read(tmp_path_factory.mktemp("asc"), text.replace("\n", end).replace("\t", gap))
    lost = SAMPLES * np.nan
    np.testing.assert_array_equal(found.eyes["left"], np.vstack([SAMPLES, SAMPLES + 1, lost]))
    np.testing.assert_array_equal(found.eyes["right"], np.vstack([lost, SAMPLES + 2, SAMPLES + 3]))
    assert found.time_ms.tolist() == [100 * k + n / 2 for k in range(3) for n in range(10)]
    assert gaze_quality(found).eyes["left"].lost_share == 0


def test_every_mark_of_lost_signal_is_nan(tmp_path):
    samples = SAMPLES.copy()
    samples[1:4, 0] = np.nan, 1e8, -32768
    found = read(tmp_path, asc_block(0, {"LEFT": samples}))
    assert np.isnan(found.eyes["left"]).all(axis=1).tolist() == [False] + [True] * 3 + [False] * 6


@pytest.mark.parametrize("mark", ["NaN", "-1.0", "0.0"])
def test_lost_signal_may_be_written_as_edf2asc_was_told_to(tmp_path, mark):
    samples = SAMPLES.copy()
    samples[3:5] = np.nan, np.nan, 0
    found = read(tmp_path, asc_block(0, {"LEFT": samples}).replace("   .\t", f"   {mark}\t"))
    assert np.flatnonzero(np.isnan(found.eyes["left"][:, 0])).tolist() == [3, 4]


def test_gaze_that_was_recorded_without_the_pupil_is_kept(tmp_path):
    found = read(tmp_path, asc_block(0, {"LEFT": SAMPLES * [1, 1, 0]}))
    assert not np.isnan(found.eyes["left"]).any()


def test_decimal_commas_are_read(tmp_path):
    found = read(tmp_path, CLEAN.replace(".0", ",0"))
    assert (found.eyes["left"].tolist(), found.pixels_per_degree) == (SAMPLES.tolist(), 40)


def test_a_sample_that_was_cut_short_is_left_out(tmp_path):
    found = read(tmp_path, CLEAN[: CLEAN.index("29.0") + 1])
    assert (len(found.time_ms), len(found.warnings)) == (9, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("13.0", "1x.0"), "line 8 is not a sample"),
        (CLEAN.replace("\t   13.0\t   14.0\t...", ""), "line 8 is not a sample"),
        (CLEAN.replace("GAZE", "HREF"), "edf2asc -sg"),
        (CLEAN + asc_block(200, {"LEFT": SAMPLES}, 500), "500 and 1000 Hz"),
        ("x,y\n1,2\n", "no gaze samples"),
        ("", "no gaze samples"),
        pytest.param("1" * 10**5, "over the limit", id="a long line"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_limits_and_damaged_archives_are_refused(tmp_path, monkeypatch):
    (tmp_path / "a.asc.gz").write_bytes(gzip.compress(CLEAN.encode())[:-20])
    with pytest.raises(InputError, match="cannot unpack"):
        read_recording(tmp_path / "a.asc.gz")
    monkeypatch.setattr(recording, "MAX_SAMPLES", 9)
    with pytest.raises(InputError, match="limit of 9 samples"):
        read(tmp_path, CLEAN)


@pytest.mark.filterwarnings("error")
def test_damaged_files_give_a_report_or_a_message(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(600):
        try:
            quality = gaze_quality(read(tmp_path, damaged(CLEAN.encode(), rng)))
        except InputError:
            refused += 1
        else:
            assert json.dumps(quality.summary(), allow_nan=False)
    assert 100 < refused < 500


@pytest.mark.parametrize(
    "more",
    [
        "END OF BLOCK",
        "END 3",
        "START again\nSAMPLES were taken",
        "10 20 30 40",
        "10\t20.0\t30.0\t40.0",
        "9000 200 300 400\n1 2 3 4",
        "1 - not at all\n\n2 - a little",
        "105 - points",
    ],
)
@pytest.mark.parametrize("before", [100, 105])
@pytest.mark.parametrize(("end", "gap", "size"), [("\n", "\t", 2**22), ("\r\n", " ", 9)])
def test_a_message_may_run_over_several_lines(tmp_path, monkeypatch, more, before, end, gap, size):
    monkeypatch.setattr(asc, "CHUNK_BYTES", size)
    text = CLEAN.replace(f"\n{before}\t", f"\nMSG\t{before} How sure?\n{more}\n{before}\t")
    found = read(tmp_path, text.replace("\n", end).replace("\t", gap))
    assert found.eyes["left"].tolist() == SAMPLES.tolist()
    assert found.messages[-1] == (before, "How sure?\n" + more.replace("\t", gap))
    assert not found.warnings


@pytest.mark.parametrize("gap", ["\t", " "])
def test_a_message_swallows_no_late_or_damaged_sample_and_no_event(tmp_path, gap):
    text = CLEAN.replace("\n109\t", "\nMSG\t108 a\nSFIX L   108\nMSG\t108 b\n9109\t")
    found = read(tmp_path, text.replace("\t", gap))
    assert (found.time_ms[-1], found.messages[1:]) == (9109, [(108, "a"), (108, "b")])
    damaged_sample = CLEAN.replace("\n104\t", "\nMSG\t104 a\n104\t").replace("13.0", "1x.0")
    with pytest.raises(InputError, match="line 9 is not a sample"):
        read(tmp_path, damaged_sample.replace("\t", gap))


def test_a_recording_without_its_end_is_said_to_be_cut_short(tmp_path):
    cut = CLEAN[: CLEAN.index("END")]
    for text, samples in ((cut, 10), (cut + asc_block(200, {"LEFT": SAMPLES}), 20)):
        found = read(tmp_path, text)
        assert len(found.time_ms) == samples
        assert ["cut short" in warning for warning in found.warnings] == [True]


def test_a_leading_integer_is_a_messages_offset(tmp_path):
    sent = ["8 image_onset", "-14 Target_display", "8", "512 384", "20240301 began", "2nd trial"]
    found = read(tmp_path, "".join(f"MSG\t1010 {text}\n" for text in sent) + CLEAN)
    assert found.messages[:2] == [(1002, "image_onset"), (1024, "Target_display")]
    assert found.messages[2:6] == [(1010, text) for text in sent[2:]]
