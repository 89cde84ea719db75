import io

import numpy as np
import pyarrow as pa
import pytest

from rbmcli.formats import delimited_output
from rbmcli.formats.dialect import Dialect

_RARE_CELLS = [None, "", "a,b", "a;b", "a b", 'a"b', "'a'", "it's", "a\nb", "a\rb", "=1+1", "é"]


def write_text(table, dialect):
    file = io.StringIO(newline="")
    delimited_output.write([table], file, dialect)
    return file.getvalue()


def test_cells_are_quoted_and_guarded_only_where_necessary(monkeypatch):
    monkeypatch.setattr(delimited_output, "_CELLS_PER_BATCH", 2)
    table = pa.table({"name": ["a", "b;c", "=x", "", ""], "size": [1.5, 2, None, 4, None]})
    dialect = Dialect(delimiter=";", decimal=",", has_header=True)
    assert write_text(table, dialect) == 'name;size\na;1,5\n"b;c";2\n\'=x;\n;4\nNA;\n'


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " ", "§", ""])
@pytest.mark.parametrize("quote", "\"'")
def test_arrow_writes_the_same_text_as_the_csv_module(monkeypatch, delimiter, quote):
    generator = np.random.default_rng(0)
    cases = []
    for rare_cell in _RARE_CELLS:
        for decimal, newline in ((".", "\n"), (",", "\r\n")):
            columns = {
                "text": ["plain", rare_cell, "x"],
                "number": pa.array([1.5, -2e-9, 3], mask=generator.random(3) < 0.3),
                "flag": [True, None, False],
            }
            table = pa.table(columns).select(range(generator.integers(1, 4)))
            dialect = Dialect(delimiter=delimiter, quote=quote, decimal=decimal, newline=newline)
            cases.append((table, dialect, write_text(table, dialect)))
    monkeypatch.setattr(delimited_output, "_join_unquoted_cells", lambda *arguments: None)
    for table, dialect, text in cases:
        assert text == write_text(table, dialect)
