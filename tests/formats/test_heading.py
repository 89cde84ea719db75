"""A row with most of its cells filled is a header or data, and is never skipped as a title."""

from pathlib import Path

import pytest

import rbmcli


@pytest.mark.parametrize(
    ("first_row", "expected_location"),
    [
        ("name,,score", "row 1, column score"),
        ("name,group,", "row 1, column column 3"),
        ("a,,1", "row 2, column column 3"),
    ],
)
def test_a_text_row_does_not_replace_an_incomplete_first_row(first_row, expected_location):
    rows = [f"{'abc'[index % 3]},x{index % 2},{7 * index}" for index in range(60)]
    Path("a.csv").write_text("\n".join([first_row, "a,x0,absent", *rows]))
    with pytest.raises(rbmcli.DataError, match=f"{expected_location}, has 'absent'"):
        rbmcli.read("a.csv")
