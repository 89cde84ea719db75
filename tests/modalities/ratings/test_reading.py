"""Which columns hold ratings, and which of their numbers are ratings."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import rbmcli
from rbmcli import DataError, DataMismatchError, UnsupportedOperationError

from ...files import cells, write

HEADER = ["user", "item", "rating"]
ITEM_COUNT = 12
ROW_COUNT = 480
STARS = [1, 2, 3, 4, 5]
CONTINUOUS_SCALE = np.linspace(-10, 10, 201).round(1).tolist()
FAST_TRAINING = {"epochs": 1, "hidden": (2, 2), "weight_decay": 0.1}


def make_rows(ratings, replacements=None):
    """Return rows that cycle through `ratings`, except at the indices in `replacements`.

    The user and item IDs are integers from 0.
    """
    replacements = replacements or {}
    return [
        [*divmod(index, ITEM_COUNT), replacements.get(index, ratings[index % len(ratings)])]
        for index in range(ROW_COUNT)
    ]


def train_on_rows(rows, **options):
    write("ratings.csv", [HEADER, *rows])
    return rbmcli.train("ratings.csv", **FAST_TRAINING, **options)


@pytest.mark.parametrize(
    ("ratings", "codes"),
    [
        ([*STARS, 0, 0], "0"),
        ([*range(1, 11), *[0] * 15], "0"),
        ([*STARS, -1], "-1"),
        ([0, *STARS, -1], "-1"),
        ([*STARS, -1, 0, 0], "-1,0"),
        ([*STARS, -1, -2], "-2,-1"),
        ([*STARS, -1, -2, -3], "-3,-2,-1"),
        ([1, 2, 3, 99], "99"),
        ([*STARS, 9], "9"),
        ([*STARS, -999], "-999"),
        ([*CONTINUOUS_SCALE, *[99] * 100], "99"),
    ],
)
def test_a_code_for_not_rated_is_rejected_until_it_is_declared(ratings, codes):
    rows = make_rows(ratings)
    with pytest.raises(DataError, match=f"`missing='{codes}'`"):
        train_on_rows(rows)

    model = train_on_rows(rows, missing=codes)
    cleared_rows = [[*row[:2], "" if str(row[2]) in codes.split(",") else row[2]] for row in rows]
    expected = train_on_rows(cleared_rows)
    assert model.scaling.value_range == expected.scaling.value_range
    assert model.codec.popularity == (ROW_COUNT // ITEM_COUNT,) * ITEM_COUNT  # 0 is an ID too
    assert_array_equal(model.layers[1].weights, expected.layers[1].weights)


@pytest.mark.parametrize(
    ("ratings", "replacements", "options"),
    [
        (STARS, {7: 9999}, {}),
        (STARS, {7: 44}, {}),
        (STARS, {7: 9999, 90: -9999}, {}),
        (STARS, {7 + index: 100 + index for index in range(4)}, {}),
        ([0, 1], {7: 99}, {}),
        (CONTINUOUS_SCALE, {7: 950}, {}),
        ([*STARS, 0, 0], {7: 44}, {"missing": 0}),
        ([1, 2, 50], {7: 5000}, {}),
    ],
)
def test_an_outlier_is_rejected_with_its_row(ratings, replacements, options):
    with pytest.raises(DataError, match=f"row 8, has the rating {replacements[7]},"):
        train_on_rows(make_rows(ratings, replacements), **options)


@pytest.mark.parametrize(
    ("ratings", "options"),
    [
        ([0, *STARS], {}),
        ([0, 0, 0, 1], {}),
        ([-1, 1], {}),
        ([-1, 0, 0, 0, 1], {}),
        ([-2, -1, 0, 0, 0, 1, 2], {}),
        ([1, 2, 5], {}),
        ([-3, -2, -1, 1, 2, 3], {}),
        ([1, 2, 50], {}),
        ([0, 1, 100], {}),
        (np.repeat(range(4), [40, 30, 20, 10]).tolist(), {}),
        (np.repeat(range(5), [144, 106, 96, 77, 57]).tolist(), {}),
        (np.repeat(range(5), [238, 167, 58, 14, 3]).tolist(), {}),  # Poisson with mean 0.7
        ([*STARS * 90, 9999], {"missing": "NA"}),
        (CONTINUOUS_SCALE, {}),
        ([0, 0, 0, *STARS], {"missing": "NA"}),
        ([-1, 0, 1, 2, 3], {"missing": "NA"}),
    ],
)
def test_a_scale_may_include_zero_and_negative_ratings(ratings, options):
    model = train_on_rows(make_rows(ratings), **options)
    assert model.scaling.value_range == (min(ratings), max(ratings))
    assert model.codec.popularity == (ROW_COUNT // ITEM_COUNT,) * ITEM_COUNT


def test_a_model_remembers_its_codes_and_rejects_others():
    rows = make_rows([*STARS, 0, 0])
    model = rbmcli.train(np.array(rows), ratings=True, missing=0, **FAST_TRAINING)

    def predict_rating(history_rating):
        history = np.array([[0, 0, history_rating], [0, 1, 4]])
        return rbmcli.predict(model, np.array([[0, 2]]), history=history).labels

    assert predict_rating(0) == predict_rating(np.nan) != predict_rating(1)
    with pytest.raises(DataError, match=r"row 1, has the rating -1,.*`missing="):
        predict_rating(-1)


def test_split_keeps_the_ids_that_equal_a_code():
    rows = make_rows([*STARS, 0, 0])
    write("all.csv", [HEADER, *rows])
    parts = rbmcli.split("all.csv", 0.5, missing=0)
    pairs = pa.concat_tables(parts).select(["user", "item"]).to_pylist()
    assert sorted(list(pair.values()) for pair in pairs) == [row[:2] for row in rows]


@pytest.mark.parametrize(
    ("header", "delimiter"),
    [
        (["user_id:token", "item_id:token", "rating:float"], "\t"),
        (["user_id", "parent_asin", "rating"], ","),
        (["USER", "ITEM", "RATING", ""], ";"),
    ],
)
def test_ratings_are_detected_by_their_header(header, delimiter):
    padding = [""] * (len(header) - len(HEADER))
    write("shop.inter", [header, *(row + padding for row in make_rows(STARS))], delimiter)
    model = rbmcli.train("shop.inter", **FAST_TRAINING)
    assert list(model.codec.column_names[:3]) == header[:3]


@pytest.mark.parametrize(("id_prefix", "delimiter"), [("B", ","), ("B", "\t"), ("", ",")])
def test_ratings_without_a_header_need_the_user_and_item_columns(rbm, id_prefix, delimiter):
    rows = [[f"{id_prefix}{item}", user, stars, 10**9] for user, item, stars in make_rows(STARS)]
    write("ratings.txt", rows, delimiter)
    assert "--user 2 --item 1" in rbm.fails("train ratings.txt", error=DataError)
    model = rbmcli.train("ratings.txt", user=2, item=1, **FAST_TRAINING)
    assert set(model.codec.items) == {row[0] for row in rows}


def test_a_history_with_the_item_first_is_rejected():
    rows = [[f"u{user}", f"i{item}", stars] for user, item, stars in make_rows(STARS)]
    model = train_on_rows(rows)
    write("history.csv", [[item, user, stars] for user, item, stars in rows])
    with pytest.raises(DataMismatchError, match="`user` and `item`"):
        rbmcli.recommend(model, "history.csv")


def test_recommend_with_a_model_of_a_table_names_the_options(rbm):
    write("orders.csv", [["buyer", "good", "price"], *make_rows(STARS)])
    rbm("train orders.csv --epochs 1 --hidden 2 --no-balance")
    message = rbm.fails("recommend orders.csv -o best.csv", error=UnsupportedOperationError)
    assert "--user and --item" in message

    rbm("train orders.csv --user buyer --item good --force")
    write("new.csv", [["buyer", "good"], ["new", 0]])
    rbm("recommend new.csv -n 1 -o best.csv")
    assert cells("best.csv")[1][0] == "new"
