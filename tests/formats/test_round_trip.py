"""Every table format that we write reads back as the same values."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from rbmcli.data.label_files import cell_rows
from rbmcli.data.results import write_dataset
from rbmcli.data.sources import open_source
from rbmcli.formats import endings
from rbmcli.formats.dialect import Dialect
from rbmcli.modalities.tabular.reading import read_with_model_schema

from ..files import cells, write

NAMES = [
    *("-log10(p)", "=total", "@home", "+1 day", "'=quoted", "'tis", 'a "b"', "a,b", "a;b", "a|b"),
    *("a\tb", "two\nlines", "Größe", "名前", "# of rooms", "NA", "2020", "<r>&</r>", "_x0041_"),
]
WORDS = [
    *NAMES,
    "-",
    ".",
    "null",
    "?",
    "1.50",
    "007",
    "TRUE",
    "-5",
    "'-5",
    "2020-01-01",
    "=a'",
    "'a'",
]
TIME_RANGES = {  # in seconds
    pa.date32(): [(-5e9, 2e9), (0, 2e9)],
    pa.timestamp("s"): [(-5e9, 2e9), (0, 2e9)],
    pa.timestamp("ms"): [(0, 2e9)],
    pa.timestamp("us"): [(-2e10, 2e9), (0, 2e9)],
    pa.timestamp("ns"): [(0, 2e9)],
    pa.timestamp("s", "UTC"): [(0, 2e9)],
    pa.timestamp("ms", "+05:30"): [(0, 2e9)],
    pa.timestamp("us", "America/New_York"): [(-5e9, 2e9)],
    pa.timestamp("ns", "Europe/Berlin"): [(0, 2e9)],
    pa.time32("s"): [(0, 86400)],
    pa.time64("ns"): [(0, 86400)],
    pa.duration("s"): [(0, 3e5), (-3e5, 3e5)],
    pa.duration("ns"): [(-3e5, 3e5)],
}
TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
ROW_COUNT = 24


def generate_times(rng, mask):
    arrow_type = list(TIME_RANGES)[rng.integers(len(TIME_RANGES))]
    scale = TICKS_PER_SECOND[arrow_type.unit] if hasattr(arrow_type, "unit") else 1 / 86400
    low, high = (int(bound * scale) for bound in rng.choice(TIME_RANGES[arrow_type]))
    ticks = rng.integers(low, high, ROW_COUNT, f"int{arrow_type.bit_width}")
    return pa.array(ticks, mask=mask).cast(arrow_type)


def generate_words(rng, mask):
    categories = ["word", *rng.choice(WORDS, 3, replace=False)]
    words = pa.array(np.resize(categories, ROW_COUNT), mask=mask)
    return words.dictionary_encode() if rng.random() < 0.3 else words


def generate_numbers(rng, mask):
    candidates = [
        rng.normal(size=ROW_COUNT) * 10.0 ** rng.integers(-20, 20),
        rng.integers(1000, 9000, ROW_COUNT) / 1000,
        rng.integers(-(2**53), 2**53, ROW_COUNT),
        rng.integers(-5, 5, ROW_COUNT),
        np.arange(ROW_COUNT) % 2 == 0,
    ]
    return pa.array(candidates[rng.integers(len(candidates))], mask=mask)


def generate_table(rng):
    """Return a table with awkward names and values, in which the sixth row is all null."""
    generators = generate_times, generate_words, generate_numbers, generate_times
    is_null_row = np.arange(ROW_COUNT) == 5
    columns = [pa.array(rng.normal(size=ROW_COUNT), mask=is_null_row)]
    for generate in generators:
        columns.append(generate(rng, is_null_row | (rng.random(ROW_COUNT) < 0.1)))
    return pa.table(columns, names=rng.choice(NAMES, len(columns), replace=False).tolist())


@pytest.mark.slow
@pytest.mark.parametrize("extension", endings.TABLES)
def test_random_tables_read_back_with_their_schema(extension):
    path = Path(f"table{extension}")
    for seed in range(10):
        table = generate_table(np.random.default_rng([seed, endings.TABLES.index(extension)]))
        expected = rbmcli.read(table)
        assert list(expected.schema.header) == table.column_names, seed
        write_dataset(expected, path)
        source = open_source(path, {}, expected.dialect)
        actual = read_with_model_schema(source, {}, expected.schema, None, expected.width)
        assert actual.table.names == table.column_names, seed
        assert actual.unseen is None, seed
        for column, span in expected.schema.spans():
            tolerance = {"rtol": 1e-15, "atol": 2e-6} if column.style else {"rtol": 0}
            assert_allclose(
                actual.values[:, span], expected.values[:, span], err_msg=f"{seed=}", **tolerance
            )


@pytest.mark.slow
def test_formula_guards_are_written_once_and_dropped_on_reading():
    rows = [[n / 4, ("=1+1", "'@home")[n % 2]] for n in range(20)]
    write("a.csv", [["-log10(p)", "=kind"], *rows])
    model = rbmcli.train("a.csv", epochs=1, hidden=2)
    rbmcli.impute(model, "a.csv", "b.csv", steps=2)
    rbmcli.impute(model, "b.csv", "c.csv", steps=2)
    assert cells("c.csv")[:3] == [["'-log10(p)", "'=kind"], ["0.0", "'=1+1"], ["0.25", "'@home"]]
    assert rbmcli.read("c.csv").schema == rbmcli.read("a.csv").schema
    assert_array_equal(rbmcli.transform(model, "c.csv"), rbmcli.transform(model, "a.csv"))


@pytest.mark.parametrize("extension", [".csv", ".xlsx"])
def test_nanoseconds_and_distant_years_are_written_exactly(extension):
    table = pa.table(
        {
            "time": pa.array([1_000_000_001], pa.timestamp("ns")),
            "wait": pa.array([-93_600_000_000_001], pa.duration("ns")),
            "until": pa.array([2_932_897], pa.date32()),
        }
    )
    endings.write_table([table], Path(f"a{extension}"), Dialect())
    assert cell_rows(Path(f"a{extension}"))[1] == [
        "1970-01-01 00:00:01.000000001",
        "-26:00:00.000000001",
        "10000-01-01",
    ]
