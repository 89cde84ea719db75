"""Random tables in random dialects come back as the same cells, or are refused with the cause."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest

import rbmcli

WORDS = [
    "Köln",
    "Genève",
    "New York",
    "a;b",
    "x, y",
    'say "so"',
    "it's",
    "two\nlines",
    "a|b",
    "Zoë",
]
AMBIGUITY_OPTIONS = "`decimal=|`header="


def random_column(rng, rows, decimal):
    """Its cells as typed, and what they stand for."""
    kind = rng.choice(["whole", "fraction", "grouped", "money", "percent", "word", "code"])
    if kind == "word":
        cells = rng.choice(rng.choice(WORDS, 3), rows).tolist()
        return cells, list(cells)
    if kind == "code":
        cells = rng.choice(["10001", "94110"], rows).tolist()
        cells[rng.integers(rows)] = "02139"
        return cells, list(cells)
    digits = 0 if kind == "whole" else int(rng.integers(kind == "fraction", 4))
    numbers = (rng.normal(rng.choice([0, 4]), 1, rows) * 10 ** rng.integers(1, 5)).round(digits) + 0
    groups = rng.choice([".,".replace(decimal, ""), "\xa0", "'"]) * (kind in ("grouped", "money"))
    shape = {"money": rng.choice(["${}", "{} €"]), "percent": "{}%"}.get(kind, "{}")
    negative = rng.choice(["-{}", "({})"]) if kind == "money" else "-{}"
    marks = {ord(","): groups, ord("."): decimal}
    cells = [shape.format(f"{abs(x):,.{digits}f}".translate(marks)) for x in numbers]
    cells = [
        negative.format(cell) if x < 0 else cell for cell, x in zip(cells, numbers, strict=True)
    ]
    return cells, (numbers / (100 if kind == "percent" else 1)).tolist()


def random_file(rng):
    rows, width = int(rng.choice([6, 30, 90])), int(rng.integers(2, 7))
    delimiter, decimal = rng.choice(list(",;\t|")), rng.choice(list(".,"))
    cells, truths = zip(*(random_column(rng, rows, decimal) for _ in range(width)), strict=True)
    for column, truth in zip(cells[1:], truths[1:], strict=True):
        if rng.random() < 0.4 and column[row := rng.integers(rows)] != "02139":
            column[row], truth[row] = rng.choice(["", "NA", "?"]), None
    if decimal == "," and not any(re.search(r"\d,", cell) for column in cells for cell in column):
        return random_file(rng)  # nothing could tell 2.092 from a fraction
    has_header = rng.random() < 0.7
    table = [[f"c{n}" for n in range(width)]] * has_header + [*map(list, zip(*cells, strict=True))]
    lines = list(table)
    if rng.random() < 0.3:
        lines.insert(rng.integers(1, rows), [""] * rng.choice([0, width]))
    if has_header and rng.random() < 0.3:
        lines[:0] = [["A title", *[""] * rng.choice([0, width - 1])], []]
    style = {
        "delimiter": delimiter,
        "lineterminator": rng.choice(["\n", "\r\n"]),
        "quoting": int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    }
    csv.writer(text := io.StringIO(), **style).writerows(lines)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    Path("a.csv").write_bytes(text.getvalue().encode(encoding))
    return table, truths, has_header, encoding, delimiter


@pytest.mark.slow
def test_random_tables_are_read_and_written_back_cell_for_cell():
    refused = 0
    for seed in range(250):
        table, truths, has_header, encoding, delimiter = random_file(np.random.default_rng(seed))
        try:
            legacy_encoding = None if encoding.startswith("utf") else encoding
            dataset = rbmcli.read("a.csv", columns={"*": "categorical"}, encoding=legacy_encoding)
        except rbmcli.DataError as error:
            assert re.search(AMBIGUITY_OPTIONS, str(error)), seed
            refused += 1
            continue
        for column, truth in zip(dataset.table.values.columns, truths, strict=True):
            assert column.to_pylist() == [pytest.approx(x) if x else x for x in truth], seed
        rbmcli.split(dataset, 0.5, ("one.csv", "two.csv"))
        written = []
        for name in ("one.csv", "two.csv"):
            with open(name, encoding=encoding, newline="") as file:
                rows = list(csv.reader(file, delimiter=delimiter))
            assert rows[:has_header] == table[:has_header], seed
            written += rows[has_header:]
        assert sorted(written) == sorted(table[has_header:]), seed
    assert refused < 15
