import random

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.damage import damaged

from metamerlab.errors import InputError
from metamerlab.formats import tables
from metamerlab.formats.tables import read_table, write_table

EXPECT = ("scaling", "correct")
CLEAN = "observer,scaling,correct\n007,0.25,1\nNA,1.5,0\nZoë,0.125,1\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "quoted decimal commas": 'observer,scaling,correct\n007,"0,25",1\nNA,"1,5",0\nZoë,"0,125",1',
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": "# " + CLEAN.replace(",", "    ").replace("\n", "\n  "),
    "spaces after commas": CLEAN.replace(",", " , "),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "a title": 'Scaling, "pilot\nHow often correct at each scaling\n\n' + CLEAN,
    "Excel's separator hint": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "other case": CLEAN.replace("observer,scaling,correct", "OBSERVER,Scaling, Correct"),
    "TRUE and false": CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
    "an index column": ",observer,scaling,correct\n0,007,.25,1.0\n1,NA,1.5,0.0\n2,Zoë,125e-3,1.0\n",
    "decomposed accents": CLEAN.replace("ë", "e\u0308"),
}


def saved(folder, text):
    (folder / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / "t.csv"


def content(path):
    table = read_table(path, EXPECT)
    columns = table.text("observer"), table.numbers("scaling"), table.booleans("correct")
    return list(zip(*columns, strict=True))


ROWS = [("007", 0.25, 1), ("NA", 1.5, 0), ("Zoë", 0.125, 1)]


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    assert content(saved(tmp_path, SAVED[form])) == ROWS


def test_a_workbook_is_read_from_the_one_sheet_that_has_the_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this study"])
    sheet = book.create_sheet("data")
    for row in [["Pilot"], [], ["Observer", "Scaling", "Correct"]]:
        sheet.append(row)
    for observer, scaling, correct in ROWS:
        sheet.append([observer, scaling, bool(correct)])
    book.save(tmp_path / "t.XLSX")
    assert content(tmp_path / "t.XLSX") == ROWS
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="Save each by itself"):
        content(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN + "\nA,abc,1\n", r"row 8, column 'scaling': 'abc' is not a number"),
        (CLEAN + "A,inf,1\n", "row 5.*not a number"),
        (CLEAN + "A,,1\n", "row 5.*an empty cell"),
        (CLEAN + "A,0.5\n", "row 5, column 'correct': an empty cell"),
        (CLEAN + "A,0.5,2\n", "row 5.*neither true nor false"),
        (CLEAN + "A,0,5,1\n", "row 5 has too many cells"),
        (CLEAN + "A,0,5,1,1,1,1\n", "row 5 has too many cells"),
        (CLEAN.replace("007", "a,b,c,d,e"), "row 2 has too many cells"),
        (CLEAN + '"A,0.5,1\n', "quote is never closed"),
        (CLEAN.replace("1.5", '"1,500"'), "row 3.*thousands separator"),
        (SEMICOLONS.replace("1,5", "1.500"), "row 3.*thousands separator"),
        (CLEAN.replace("observer", "observer,Scaling"), "two columns are named"),
        ("a,b\n1,2\n", "no column named 'scaling' or 'correct'; the header has 'a, b'"),
        ("observer,scaling,correct\n\n", "no rows"),
        ("", "no column named"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        pytest.param("x" * 70_000, "row is over the limit", id="a long title"),
        pytest.param(CLEAN * 99 + "," * 3_000_000, "over the limit", id="a long row"),
        pytest.param("scaling," + "x," * 3000 + "\n1", "limit of 2000 columns", id="wide"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        content(saved(tmp_path, text))


def test_an_extra_cell_is_found_wherever_it_falls_among_the_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CELLS_AT_ONCE", 20)
    for extra in (",x", ",x,x,x,x"):
        for row in range(12):
            lines = ["A,1,1" + extra * (k == row) for k in range(12)]
            with pytest.raises(InputError, match=f"row {row + 2} has too many"):
                content(saved(tmp_path, "\n".join(["observer,scaling,correct", *lines])))


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="limit of 2 rows"):
        content(saved(tmp_path, CLEAN))


def test_missing_cells_are_nan_only_on_request(tmp_path):
    table = read_table(saved(tmp_path, "scaling,correct\nNA,1\n2,\n"), EXPECT, keep=EXPECT)
    np.testing.assert_equal(table.numbers("scaling", missing=True), [np.nan, 2])
    np.testing.assert_equal(table.booleans("correct", missing=True), [1, np.nan])


@given(st.lists(st.from_regex(r"[-=+@a\"]([a,;\"\n\t é]{0,5}a)?", fullmatch=True), min_size=1))
def test_written_text_is_no_formula_and_reads_back(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(path, pd.DataFrame({"observer": names, "scaling": -0.5}))
    assert not pd.read_csv(path)["observer"].str.match("[-=+@]").any()
    table = read_table(path, ["observer", "scaling"])
    assert list(table.text("observer")) == names
    assert (table.numbers("scaling") == -0.5).all()


def test_damaged_tables_give_a_result_or_a_message(tmp_path):
    openpyxl.Workbook().save(tmp_path / "t.xlsx")
    samples = [("t.csv", text.encode()) for text in SAVED.values()]
    samples.append(("t.xlsx", (tmp_path / "t.xlsx").read_bytes()))
    rng, refused = random.Random(0), 0
    for name, data in samples * 25:
        (tmp_path / name).write_bytes(damaged(data, rng))
        try:
            content(tmp_path / name)
        except InputError as error:
            assert name in str(error)
            refused += 1
    assert 0 < refused < len(samples) * 25


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1.5 2\n3 4\n", ("1", "2")),
        ("# x y\n1.5e0 2\n3 4\n", ("x", "y")),
        ("0,1\n1.5,2\n3,4\n", ("0", "1")),
        ("Run 3\n\nx;y;id\n;;\n1,5;2;a\n3;4;b\n", ("x", "y", "id")),
    ],
)
def test_unknown_columns_are_named_by_the_row_above_the_numbers(tmp_path, text, names):
    (tmp_path / "samples.csv").write_text(text)
    table = read_table(tmp_path / "samples.csv", ())
    assert table.columns == names
    assert [table.numbers(name).tolist() for name in names[:2]] == [[1.5, 3], [2, 4]]


def test_every_digit_is_written_however_numpy_is_set_to_print(tmp_path):
    with np.printoptions(legacy="1.13"):
        write_table(tmp_path / "table.csv", pd.DataFrame({"scaling": [1 / 3]}))
    assert read_table(tmp_path / "table.csv", ["scaling"]).numbers("scaling")[0] == 1 / 3
