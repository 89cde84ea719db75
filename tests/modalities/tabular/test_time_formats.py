"""Dates and times are sampled and imputed as values that their column could hold, in its format."""

import re
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

import rbmcli
from rbmcli.modalities.rows import dates

from ...files import cells, write

QUICK = {"hidden": 2, "epochs": 1, "linear": 0}
DAYS = [date(1965, 1, 13) + timedelta(days=97 * index) for index in range(80)]
DIGIT_DATES = [int(f"{day:%Y%m%d}") for day in DAYS]
CLOCK_TIMES = [5, 2400, *(100 * (minute // 60) + minute % 60 for minute in range(60, 1386, 17))]
PACIFIC = ZoneInfo("America/Los_Angeles")
INSTANTS = [datetime(2023, 1, 1, tzinfo=UTC) + timedelta(seconds=391_337 * n) for n in range(80)]


def detect_format(name, values, **options):
    table = pa.table({name: values, "x": np.arange(len(values)) % 7 * 1.5})
    columns = rbmcli.read(table, **options).schema.columns
    return next((c.style.format for c in columns if c.name == name and c.style), None)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("dob", DIGIT_DATES, "%Y%m%d"),
        ("dob", list(map(str, DIGIT_DATES)), "%Y%m%d"),
        ("dob", [np.nan, *DIGIT_DATES], "%Y%m%d"),
        ("date_key", list(range(20240101, 20240130)), "%Y%m%d"),
        ("dob", [*DIGIT_DATES, 19990229], None),
        ("dob", [*DIGIT_DATES, 19991301], None),
        ("student_id", DIGIT_DATES, None),
        ("invoice", list(range(20240101, 20240130)), None),
        ("revenue", list(range(19_000_000, 21_000_000, 31_337)), None),
        ("departure", CLOCK_TIMES, "%-H%M"),
        ("departure", [f"{time:04}" for time in CLOCK_TIMES], "%H%M"),
        ("start_time", list(range(830, 1900, 100)), "%-H%M"),
        ("air_time", list(range(20, 700, 7)), None),
        ("wait_time", list(range(60)), None),
        ("time", list(range(0, 2400, 50)), None),
        ("year", [*range(1900, 1960), *range(2000, 2025)], None),
        ("room", [100 * floor + room for floor in range(1, 12) for room in range(1, 30)], None),
        ("area_code", CLOCK_TIMES, None),
    ],
)
def test_digits_are_dates_or_times_only_if_chance_does_not_explain_them(name, values, expected):
    assert detect_format(name, values) == expected


def test_the_type_ordered_keeps_digits_as_numbers():
    assert detect_format("departure", CLOCK_TIMES, columns={"departure": "ordered"}) is None


def test_clock_times_are_held_as_seconds():
    dataset = rbmcli.read(pa.table({"departure": CLOCK_TIMES}))
    assert_array_equal(dataset.values[:3, 0], [300, 86400, 3600])


def assert_valid_digits(table):
    assert table["dob"].type == pa.int32()
    assert table["departure"].type == pa.int16()
    for number in table["dob"].to_pylist():
        assert date(1964, 1, 1) < date.fromisoformat(str(number)) < date(1988, 1, 1)
    assert all(0 <= time <= 2400 and time % 100 < 60 for time in table["departure"].to_pylist())


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"scale": "standard"}])
def test_sampled_and_imputed_digits_are_valid_integers(options):
    table = pa.table(
        {
            "dob": pa.array([*DIGIT_DATES, None], pa.int32()),
            "departure": pa.array([None, *CLOCK_TIMES], pa.int16()),
        }
    )
    model = rbmcli.train(table, **QUICK, **options)
    rbmcli.sample(model, 200, "samples.parquet", steps=2, complete=True)
    assert_valid_digits(parquet.read_table("samples.parquet"))
    imputed = rbmcli.impute(model, table, steps=2, complete=True)
    assert_valid_digits(imputed)
    assert imputed["departure"].to_pylist()[1:] == CLOCK_TIMES

    samples = rbmcli.sample(model, 2, steps=2, given={"dob": 19700228, "departure": 5})
    assert samples.to_pydict() == {"dob": [19700228] * 2, "departure": [5] * 2}
    for given in ({"departure": 1481}, {"dob": 19700229}, {"dob": 1970111}):
        with pytest.raises(rbmcli.OptionError, match="Give a date or time like"):
            rbmcli.sample(model, 2, steps=2, given=given)


@pytest.mark.slow
def test_text_outputs_keep_the_format_and_seasonal_offset_of_each_column():
    formats = {
        "local": lambda time: str(time.astimezone(PACIFIC)),
        "india": lambda time: f"{time.astimezone(ZoneInfo('Asia/Kolkata')):%Y-%m-%dT%H:%M%z}",
        "utc": lambda time: f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S}.000Z",
        "naive": lambda time: f"{time:%Y-%m-%dT%H:%M:%S}",
    }
    rows = [[format_time(time) for format_time in formats.values()] for time in INSTANTS]
    rows = [[*row, f"{time:04}", 1] for row, time in zip(rows, CLOCK_TIMES, strict=True)]
    write("times.csv", [[*formats, "clock", "one"], *rows, [""] * 5 + [1]])
    model = rbmcli.train("times.csv", **QUICK)
    rbmcli.sample(model, 100, "samples.csv", steps=2, complete=True)
    rbmcli.impute(model, "times.csv", "imputed.csv", steps=2, complete=True)
    samples = cells("samples.csv")[1:]
    for *texts, clock, _ in samples + cells("imputed.csv")[1:]:
        for text, format_time in zip(texts, formats.values(), strict=True):
            assert format_time(datetime.fromisoformat(text)) == text
        assert re.fullmatch(r"[0-2]\d[0-5]\d", clock)
    assert {row[0][-6:] for row in samples} == {"-08:00", "-07:00"}


@pytest.mark.parametrize(
    "texts",
    [
        ["2023-01-05 10:00:00-08", "2023-07-05 10:00:00-07"],
        ["2023-01-05 10:00:00 +0100", "2023-07-05 10:00:00 +0200"],
        ["2023-01-05T10:00:00.250+10:30", "2023-07-05T10:00:00.125+09:30"],
        ["2023-01-05T10:00:00+00:00", "2023-07-05T10:00:00+00:00"],
    ],
)
def test_times_with_offsets_are_written_as_they_were_read(texts):
    style = dates.infer_styles(texts)[""]
    assert [dates.format_timestamp(dates.parse_timestamp(t, style), style) for t in texts] == texts


def test_a_time_that_the_clocks_skip_is_not_written():
    style = dates.infer_styles([str(time.astimezone(PACIFIC)) for time in INSTANTS])[""]
    skipped = dates.parse_timestamp("2023-03-12 02:30:00", style)
    assert dates.format_timestamp(skipped, style) == "2023-03-12 03:30:00-07:00"
