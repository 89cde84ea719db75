"""Workbooks, written and checked by other libraries than the product's."""

import datetime
import os
from pathlib import Path

import pyarrow as pa
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

import rbmcli
from rbmcli.formats import endings
from rbmcli.formats.dialect import Dialect

from ..conftest import needs
from ..files import cells, write


def save(path, **sheets):
    book = needs("openpyxl", "test").Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


@pytest.mark.parametrize("ending", ["xlsx", "ods"])
def test_a_workbook_is_the_same_as_its_csv(real_data, ending):
    needs("odf", "test")
    frame = needs("pandas", "test").read_csv(real_data("tables/penguins.csv"))[:160:2]
    frame.to_csv("a.csv", index=False)
    frame.to_excel(f"a.{ending}", index=False)
    ours, plain = rbmcli.read(f"a.{ending}"), rbmcli.read("a.csv")
    assert ours.schema == plain.schema
    assert_array_equal(ours.values, plain.values)


@pytest.mark.slow
def test_titles_gaps_and_numbers_that_are_text_are_read_as_in_a_text_file():
    rows = [
        ["Prices"],
        [],
        ["a", "b"],
        [1.234, "NA"],
        [],
        ["2.500,5", 7],
        [3, "#N/A"],
        [4, 1],
        [5, 2],
    ]
    save("a.xlsx", data=rows)
    values = rbmcli.read("a.xlsx").table.values.to_pydict()
    assert values == {"a": [1.234, 2500.5, 3, 4, 5], "b": [None, 7, None, 1, 2]}
    save("a.xlsx", data=[["a"], *([n] for n in range(9)), ["#DIV/0!"]])
    with pytest.raises(rbmcli.RbmError, match=r"row 10, column a.*'#DIV/0!'"):
        rbmcli.read("a.xlsx")


def test_a_sheet_is_picked_unless_the_first_is_plainly_it():
    data, notes = [["a", "b"], *([n / 2, n * n] for n in range(9))], [["Made in", 2020]]
    save("first.xlsx", data=data, notes=notes)
    save("later.xlsx", notes=notes, data=data)
    assert len(rbmcli.read("first.xlsx")) == len(rbmcli.read("later.xlsx:data")) == 9
    for name in ("later.xlsx", "later.xlsx:absent"):
        with pytest.raises(rbmcli.DataError, match=r"notes, data\b.*later\.xlsx:SHEET"):
            rbmcli.read(name)
    save("turned.xlsx", data=list(zip(*data, strict=True)))
    assert_array_equal(
        rbmcli.read("turned.xlsx", transpose=True).values, rbmcli.read("first.xlsx").values
    )


@pytest.mark.slow
def test_cells_are_written_with_their_types_and_text_stays_text():
    rows = [
        [f"{n:03}", ("=1+1", "http://a.b")[n % 2], f"2020-01-{n + 1:02}", f"{n}.5%", n % 2 == 0, n]
        for n in range(24)
    ]
    rows[2][3] = ""
    write("a.csv", [["id", "=kind", "day", "share", "even", "count"], *rows])
    model = rbmcli.train("a.csv", epochs=2)
    rbmcli.impute(model, "a.csv", "filled.xlsx", steps=5)
    rbmcli.impute(model, "a.csv", "filled.csv", steps=5)
    expected_percent = float(cells("filled.csv")[3][3].removesuffix("%"))
    header, first, _, third, *_ = needs("openpyxl", "test").load_workbook("filled.xlsx").active
    assert [cell.value for cell in first] == [
        "000",
        "=1+1",
        datetime.datetime(2020, 1, 1),
        0.005,
        True,
        0,
    ]
    assert "".join(cell.data_type for cell in (header[1], *first)) == "sssdnbn"
    assert third[3].number_format == "0.0%;-0.0%"
    assert 0 < expected_percent < 24
    assert third[3].value == pytest.approx(expected_percent / 100)


def test_a_dot_among_numbers_is_a_missing_value():
    save("a.xlsx", data=[["a", "b"], [1.5, 1], [".", 2], [2.5, 4], [4, 7]])
    assert rbmcli.read("a.xlsx").table.values["a"].to_pylist() == [1.5, None, 2.5, 4]


def write_formulas(results):
    """Write a sheet whose column `total` has formulas with these saved results."""
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "total"])
        for row, result in enumerate(results, 1):
            sheet.write_number(row, 0, row * row)
            sheet.write_formula(row, 1, f"=2*A{row + 1}", None, result)


def test_formulas_need_saved_results():
    save("a.xlsx", data=[["a", "total"], [1, 2], [2, "=2*A3"], [4, "=2*A4"]])
    with pytest.raises(rbmcli.DataError, match=r"no saved result \(2 in all.* B3\)"):
        rbmcli.read("a.xlsx")
    write_formulas([0, 0, 0])  # XlsxWriter's placeholder
    with pytest.raises(rbmcli.DataError, match=r"no saved result \(3 in all.* B2\)"):
        rbmcli.read("a.xlsx")
    write_formulas([0, 8, 18])
    assert rbmcli.read("a.xlsx").table.values["total"].to_pylist() == [0, 8, 18]


@pytest.mark.parametrize("reference", ["Z1048576", "XFD1048576", "XFD200"])
def test_a_distant_cell_is_named_unless_it_is_only_formatted(reference):
    for file_name, value in (("stray.xlsx", "note"), ("formatted.xlsx", None)):
        with xlsxwriter.Workbook(file_name, {"constant_memory": True}) as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["a", 1.5, 2.5, 4])
            sheet.write(reference, value, book.add_format({"bold": True}))
    with pytest.raises(rbmcli.DataError, match=f"cell {reference},"):
        rbmcli.read("stray.xlsx")
    assert rbmcli.read("formatted.xlsx").values.tolist() == [[1.5], [2.5], [4]]


@pytest.mark.slow
def test_dates_that_a_sheet_cannot_hold_keep_their_text():
    rows = [
        [
            f"{1850 + 5 * n}-03-01",
            f"2020-01-{n + 1:02}T00:30:00+02:00",
            f"2020-01-{n + 1:02} 10:00:00.{865561803 + n}",
        ]
        for n in range(20)
    ]
    write("a.csv", [["born", "zoned", "exact", "x"], *([*row, 1] for row in rows), ["", "", "", 2]])
    model = rbmcli.train("a.csv", epochs=1, hidden=2)
    rbmcli.impute(model, "a.csv", "b.xlsx", steps=2)
    _, *written, imputed = needs("openpyxl", "test").load_workbook("b.xlsx").active.values
    assert [list(row[:3]) for row in written] == rows
    for cell, column in zip(imputed[:3], zip(*rows, strict=True), strict=True):
        earliest, latest, value = map(
            datetime.datetime.fromisoformat, (column[0], column[-1], cell)
        )
        assert earliest <= value <= latest


@pytest.mark.parametrize("row_count", [5, 500])
def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(row_count):
    resource = pytest.importorskip("resource")
    Path("a.xlsx").write_text("old")
    table = pa.table({"x": range(row_count)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(rbmcli.OutputError, match=r"Cannot write a\.xlsx.*disk space"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))  # fails as a full disk does
        try:
            endings.write_table([table], Path("a.xlsx"), Dialect())
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir() == ["a.xlsx"]
    assert Path("a.xlsx").read_text() == "old"
