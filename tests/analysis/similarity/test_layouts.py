import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from metamerlab.analysis.similarity.data import from_confusions, read_measured
from metamerlab.errors import InputError
from metamerlab.formats.photographs.folders import ImageLabels

NAMES = ["ann_-30", "ann_30", "Zoë_0", "007", "bo_0"]
RNG = np.random.default_rng(0)
COUNTS = RNG.integers(0, 6, (5, 5)) + 20 * np.eye(5, dtype=int)
APART = squareform(pdist(RNG.random((5, 2)))).round(4)


@pytest.fixture
def read(tmp_path):
    def run(frame, values=None, images=None, title="", name="data.csv", **options):
        path = tmp_path / name
        if name.endswith("xlsx"):
            frame.to_excel(path, **options)
        else:
            path.write_text(title + frame.to_csv(**options), encoding="utf-8-sig", newline="")
        labels = ImageLabels(images or [f"faces/{name}.PNG" for name in NAMES], tmp_path)
        found = read_measured([path], labels, values)
        order = [found.stimuli.index(labels.find(name)) for name in NAMES]
        (data,) = found.areas[""].values()
        return found.kind, data.means[order] if found.kind == "responses" else data[order][:, order]

    return run


def square(values):
    return pd.DataFrame(values, NAMES, NAMES)


def trials():
    shown, said = (np.repeat(x.ravel(), COUNTS.ravel()) for x in np.indices(COUNTS.shape))
    return pd.DataFrame({"Stimulus": np.take(NAMES, shown), "Response": np.take(NAMES, said)})


def test_confusions_are_the_same_however_they_are_saved(read):
    matrix, timed_out = square(COUNTS), pd.DataFrame({"Stimulus": ["007"], "Response": [""]})
    for kind, found in [
        read(matrix),
        read(matrix, name="data.xlsx"),
        read(matrix.iloc[::-1], sep=";", title="Confusions by stimulus\n\n"),
        read(matrix.assign(Total=1).rename(index={"007": 7}), index_label="stimulus", sep="\t"),
        read(matrix.rename(columns=lambda x: f"C:\\lab\\{x.upper()}.png"), index_label="true/said"),
        read(pd.crosstab(*(column for _, column in trials().items()), margins=True)),
        read(matrix.reset_index(names="shown as")),
        read(pd.concat([trials(), timed_out])),
        read(trials().value_counts().reset_index(), index=False),
    ]:
        assert kind == "confusion"
        np.testing.assert_allclose(found, from_confusions(COUNTS))


def test_an_answer_that_was_never_given_may_lack_its_column(read):
    counts = COUNTS * [1, 1, 1, 1, 0]
    found = read(square(counts).iloc[:, :4], "confusion", index_label="stimulus")[1]
    np.testing.assert_allclose(found, from_confusions(counts))


def test_an_answer_may_name_the_folder_of_the_image_shown(read):
    rows = trials()
    rows["Stimulus"] += np.where(np.arange(len(rows)) % 2, "/left.png", "/right.png")
    images = [f"{name}/{view}.png" for name in NAMES for view in ("left", "right")]
    np.testing.assert_allclose(read(rows, images=images)[1], from_confusions(COUNTS))


def test_ratings_are_the_same_however_they_are_saved(read):
    first, second = np.triu_indices(5, 1)
    pairs = pd.DataFrame({"stim1": np.take(NAMES, first), "stim2": np.take(NAMES, second)})
    for offset, (_, found) in [
        (0, read(square(APART), sep=";", decimal=",")),
        (0, read(square(np.where(np.tri(5), APART, np.nan)))),
        (0, read(pairs.assign(distance=squareform(APART)))),
        (0, read(pairs.assign(rating=squareform(APART)), "dissimilarity")),
        (1, read(square(1 - APART))),
        (7, read(pairs.assign(Similarity=7 - squareform(APART)))),
    ]:
        np.testing.assert_allclose(found[first, second] + offset, squareform(APART), atol=1e-12)


def test_responses_are_the_same_long_and_wide(read):
    wide = pd.DataFrame(APART[:, :3], pd.Index(NAMES, name="Image"), ["n-1", "n1", "n2"])
    long = wide.reset_index().melt("Image", var_name="Neuron", value_name="Firing rate")
    repeated = pd.concat([(wide + k).assign(trial=k, kind="face") for k in (-1, 1)])
    for kind, found in (read(wide), read(long), read(repeated)):
        assert kind == "responses"
        np.testing.assert_allclose(found, APART[:, :3], atol=1e-12)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (square(COUNTS * (1 - np.eye(5))), {}, "Give --values"),
        (square(APART), {"index": False, "header": False}, "needs the images' names"),
        (square(APART), {"index": False}, "rows have no names"),
        (square(APART).rename(columns={"bo_0": "cy"}), {}, "column 'cy' names no image"),
        (square(APART).rename(index={"bo_0": "cy"}), {}, "row 6.*'cy' names no image"),
        (trials().set_axis(["image_a", "image_b"], axis=1).assign(rating=1), {}, "alike or unlike"),
        (trials().assign(count=-1), {}, "below zero"),
        (trials().assign(unit=1), {}, "is not a number"),
        (trials()[:3], {}, "limits are 4"),
        (trials(), {"values": "similarity"}, "Leave out --values"),
        (trials().assign(frequency=8), {}, "look like single trials"),
        (trials().drop_duplicates().assign(n=40, proportion=0.1), {}, "'n' or 'proportion'"),
        (trials().assign(unit=1, Response=0, rate=3), {}, "'Response' or 'rate'"),
        (
            trials().set_axis(["image_a", "image_b"], axis=1).assign(same=1, response=0),
            {},
            "'same' or 'response'",
        ),
        (pd.concat(["upright/" + trials(), "inverted/" + trials()]), {}, "would both be"),
        (square(APART).add_prefix("old/").add_prefix("new/", axis=0), {}, "would both be"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(read, frame, options, message):
    with pytest.raises(InputError, match=message):
        read(frame, **options)


def test_a_label_that_fits_two_images_is_refused(tmp_path):
    labels = ImageLabels(["a/x.png", "b/x.png", "y.png", "y.jpg"], tmp_path)
    assert labels.find("B/x") == ("b/x.png",) and labels.find("y.jpg") == ("y.jpg",)
    for label in ("x.png", "y"):
        with pytest.raises(InputError, match="could be"):
            labels.find(label)


def test_a_label_keeps_to_its_folder(tmp_path):
    labels = ImageLabels(["ann/0.png", "ann/sad/30.png", "bo/60.png"], tmp_path)
    assert labels.find("ann/60.png") == labels.find("bo/sad/30") == ()
    assert labels.find("/home/ann/faces/bo/60.png") == ("bo/60.png",)
    assert labels.find("ann") == ("ann/0.png", "ann/sad/30.png")


def test_each_channel_may_number_its_own_units(read):
    image, channel, unit = np.indices((5, 2, 2)).reshape(3, -1)
    rows = {"image": np.take(NAMES, image), "channel": channel, "unit": unit}
    found = read(pd.DataFrame(rows).assign(rate=APART[:, :4].ravel()))[1]
    np.testing.assert_allclose(found, APART[:, :4])


def test_a_wide_tables_units_are_all_there_and_nothing_else_is(read):
    wide = pd.concat([pd.DataFrame(APART[:, :3], pd.Index(NAMES, name="image"), [*"abc"])] * 12)
    wide.iloc[:55, 0] = np.nan
    design = dict.fromkeys(("Unnamed: 0", "Trial number", "angle_deg", "image_id"), range(60))
    np.testing.assert_allclose(read(wide.assign(**design), na_rep="NA")[1], APART[:, :3])


def test_an_image_that_was_never_an_answer_has_no_dissimilarities(read):
    rows = trials()
    found = read(rows[rows["Response"] != "bo_0"])[1]
    np.testing.assert_allclose(found[:4, :4], from_confusions(COUNTS)[:4, :4])
    assert np.isnan(found[4]).all() and np.isnan(found[:, 4]).all()
