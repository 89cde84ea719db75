"""Dates in text are read as the right instants, or rejected with the cause."""

from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import rbmcli

from ...files import cells, write

DAYS = [datetime(2020, 1, 13) + timedelta(days=17 * index) for index in range(30)]


def read_dates(texts, **options):
    write("a.csv", [["when"], *([text] for text in texts)])
    dataset = rbmcli.read("a.csv", delimiter=",", **options)
    return [datetime(1970, 1, 1) + timedelta(seconds=value) for value in dataset.values[:, 0]]


@pytest.mark.parametrize(
    "text_format",
    ["%d/%m/%Y", "%m/%d/%Y", "%Y.%m.%d", "%d%b%Y", "%b %d %Y", "%d %b %Y %I:%M %p", "%d-%m-%y"],
)
def test_date_formats_give_the_same_days(text_format):
    assert read_dates([day.strftime(text_format).upper() for day in DAYS]) == DAYS


@pytest.mark.parametrize("text_format", ["01/%m/%Y", "%m/01/%Y", "01-%m-%y", "%m/%Y"])
def test_first_days_of_months_are_not_days_of_january(text_format):
    months = [datetime(year, month, 1) for year in (2019, 2020) for month in range(1, 13)]
    assert read_dates([month.strftime(text_format) for month in months]) == months


def test_an_ambiguous_order_needs_the_option():
    texts = ["01/01/2020", "01/02/2020", "01/03/2020"]
    with pytest.raises(rbmcli.DataError, match=r"row 2, column when.*'when': 'day-first'"):
        read_dates(texts)
    assert read_dates(texts, columns={"when": "day-first"})[2] == datetime(2020, 3, 1)
    assert read_dates(texts, columns={"*": "month-first"})[2] == datetime(2020, 1, 3)
    with pytest.raises(rbmcli.OptionError, match="only as day-first"):
        read_dates([*texts, "25/03/2020"], columns={"when": "month-first"})


@pytest.mark.parametrize("cell", ["unknown", "31/02/2020", "5 Mar 2020"])
def test_a_malformed_date_is_named(cell):
    with pytest.raises(rbmcli.DataError, match=f"row 31, column when, has '{cell}'"):
        read_dates([*(day.strftime("%d/%m/%Y") for day in DAYS), cell])


def test_iso_text_in_memory_gives_the_same_instants_as_in_a_text_file():
    texts = [f"{day:%Y-%m-%dT%H:%M:%S}+0{day.month % 3}:00" for day in DAYS]
    # No time zone has these offsets, so the values are held in the most frequent one.
    zone = timezone(timedelta(hours=1))
    expected = [
        datetime.fromisoformat(text).astimezone(zone).replace(tzinfo=None) for text in texts
    ]
    assert read_dates(texts) == expected
    assert_array_equal(rbmcli.read(pa.table({"when": texts})).values, rbmcli.read("a.csv").values)


@pytest.mark.slow
def test_imputed_times_are_in_the_training_zone_whatever_zone_the_input_has():
    zone = ZoneInfo("America/New_York")
    table = pa.table({"when": [day.replace(tzinfo=zone) for day in DAYS], "x": [1, 2] * 15})
    model = rbmcli.train(table, epochs=1, hidden=2)
    write("a.csv", [["when", "x"], ["2020-01-13T05:00:00Z", 1], ["", 2]])
    rbmcli.impute(model, "a.csv", "b.csv", steps=2)
    from_text = datetime.fromisoformat(cells("b.csv")[2][0])
    assert rbmcli.impute(model, "a.csv", steps=2)["when"][1].as_py() == from_text
    assert from_text.astimezone(zone).hour == 0
