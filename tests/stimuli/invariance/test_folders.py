import math

import pytest

from metamerlab.errors import InputError
from metamerlab.stimuli.invariance.folders import list_views

ANGLES = (-60, -30, 0, 30, 60)


def sided(angle, left, right, front=None):
    return front if front and not angle else (left if angle < 0 else right).format(abs(angle))


def listed(folder, name, people=("tom", "Zoë", "s01", "007")):
    for path in (folder / name(who, angle) for who in people for angle in ANGLES):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    for junk in ("Thumbs.db", "._tom_0.png", "notes.txt"):
        (folder / junk).touch()
    return list_views(folder)


@pytest.mark.parametrize(
    "name",
    [
        lambda who, a: f"{who}/{a}.png",
        lambda who, a: f"{who}_{a:+04}.JPG",
        lambda who, a: f"{who}_{a}.png",
        lambda who, a: f"{who}/{who}_{a}.0.tif",
    ],
)
def test_signed_numbers_are_angles(tmp_path, name):
    found = listed(tmp_path, name)
    assert len(found.identities) == 4 and not found.notes
    expected = {tuple((tmp_path / name(who, a), a) for a in ANGLES) for who in ("tom", "007")}
    assert expected <= {tuple(views) for views in found.identities.values()}


@pytest.mark.parametrize(
    "name",
    [
        lambda who, a: f"{who}/IMG_{4712 + a // 30}.JPG",
        lambda who, a: f"{who}_{a // 30 + 3:04}.jpg",
        lambda who, a: f"{who}_{a % 360}.jpg",
        lambda who, a: f"{who}/view_{sided(a, 'm{}', 'p{}')}.png",
        lambda who, a: f"{who}/{a + 120}.png",
        lambda who, a: f"{who}/{'abcde'[a // 30]}.png",
    ],
)
def test_numbers_that_may_not_be_degrees_from_the_front_are_not_taken_for_them(tmp_path, name):
    found = listed(tmp_path, name)
    assert [len(views) for views in found.identities.values()] == [5] * 4 and found.notes
    assert all(math.isnan(x.angle_deg) for views in found.identities.values() for x in views)


def test_numbered_identities_are_not_angles(tmp_path):
    found = listed(tmp_path, lambda who, a: f"{who}/{a}.png", ("1", "2", "5", "10"))
    assert set(found.identities) == {"1", "2", "5", "10"}


def test_a_table_lists_any_names(tmp_path):
    rows = [f"x\\{who}{k}q.png;{who};{a},5" for who in "abcd" for k, a in enumerate(ANGLES)]
    with pytest.raises(InputError, match="a table with columns"):
        listed(tmp_path, lambda who, a: f"x/{who}{ANGLES.index(a)}q.png", "abcd")
    (tmp_path / "views.csv").write_text("\n".join(["Views", "File;Person;Yaw", *rows]))
    views = list_views(tmp_path / "views.csv").identities["d"]
    assert views[0] == (tmp_path / "x" / "d0q.png", -60.5)
    (tmp_path / "x" / "b1q.png").unlink()
    with pytest.raises(InputError, match=r"row 9.*is no file"):
        list_views(tmp_path / "views.csv")


def test_too_few_identities_and_stray_images_are_refused(tmp_path):
    with pytest.raises(InputError, match="4 are needed"):
        listed(tmp_path, lambda who, a: f"{who}/{a}.png", "abc")
    (tmp_path / "stray.png").touch()
    with pytest.raises(InputError, match=r"stray\.png: is in no identity's folder"):
        list_views(tmp_path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (lambda who, a: f"{a * 3 // 2 + 90}/{who}.png", "may be views"),
        (lambda who, a: f"{a + 75}/{who}_{a + 75}.png", "may be views"),
        (
            lambda who, a: f"{sided(a // 30, 'left{}', 'right{}', 'front')}/{who}.png",
            "may be views",
        ),
        (
            lambda who, a: f"{who}_{'sad' if a % 60 else 'glad'}_{a}.png",
            "not one word",
        ),
        (
            lambda who, a: f"{who}_{-30 if a < 0 else 30}_{a // 30 + 3}.png",
            "not one word",
        ),
        (lambda who, a: f"group {who}/{'ann' if a < 0 else 'bo'}/{a}.png", "group 007 or ann"),
        (lambda who, a: f"{a}/{who}/first.png", "-30 or 007"),
        (lambda who, a: f"{a}/{who}.png", "may be views"),
        (lambda who, a: f"{a * 0.75}/{who}.png", "may be views"),
        (lambda who, a: f"angle_{a + 1}/{who}_{a}.png", "may be views"),
        (lambda who, a: f"{who}-sad_{a}.png", "not one word"),
        (lambda who, a: f"{who}_{sided(a, 'L{}', 'R{}')}.png", "not one word"),
        (lambda who, a: f"{who}/{abs(a)}.{'png' if a < 0 else 'tif'}", "in 2 formats"),
    ],
)
def test_layouts_that_leave_the_identity_in_doubt_are_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        listed(tmp_path, name)


def test_identities_of_several_words_or_either_case_are_kept_whole(tmp_path):
    for number, (name, people) in enumerate(
        [
            (lambda who, a: f"{who}/{a}.png", ("m_01", "m_02", "f_01", "f_02")),
            (lambda who, a: f"{who}/{a}.png", ("ann lee", "ann_wu", "bo-lee", "cy_ng", "di_li")),
            (lambda who, a: f"{who.upper() if a < 0 else who}_{a}.png", ("a", "b", "c", "d")),
        ]
    ):
        assert set(listed(tmp_path / str(number), name, people).identities) == set(people)


def test_an_image_that_a_table_lists_twice_is_one_view_of_one_identity(tmp_path):
    listed(tmp_path, lambda who, a: f"{who}/{a}.png", "abcde")
    rows = ["image,identity", *(f"{who}/{a}.png,{who}" for who in "abcd" for a in ANGLES)]
    (table := tmp_path / "views.csv").write_text("\n".join([*rows, "e/0.png,e", "e/0.png,e"]))
    assert set(list_views(table).identities) == set("abcd")
    table.write_text("\n".join([*rows, "a/0.png,b"]))
    with pytest.raises(InputError, match=r"row 22.*another identity"):
        list_views(table)
