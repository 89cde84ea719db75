"""Ratings, through the commands and the Python calls."""

import collections
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from rbmcli import (
    DataError,
    DataMismatchError,
    DivergedError,
    InapplicableOptionError,
    OptionError,
    UnsupportedOperationError,
)
from rbmcli.modalities.ratings import training

from ...conftest import needs
from ...files import cells, write
from ...runs.test_resume import assert_models_equal, train_with_interruptions
from ...support import ratings_rows

HEADER, *ROWS = ratings_rows()


@pytest.fixture(autouse=True)
def limit_cross_validation(monkeypatch):
    """Cross-validate the weight decay only for the smallest data, to save time."""
    monkeypatch.setattr(training, "_MAX_CROSS_VALIDATED_ENTRIES", 500)


@pytest.fixture
def trained_model(rbm):
    """Split all.csv into train.csv and test.csv, and train model.h5."""
    write("all.csv", [HEADER, *ROWS])
    rbm("split all.csv --test 0.2 -o train.csv test.csv")
    assert "lists users and items" in rbm("train train.csv --hidden 2,4").stderr


def train_parameters(data, **options):
    """Train a model, and return its item means and weights as one vector."""
    model = rbmcli.train(data, **options)
    weights = [layer.weights.ravel() for layer in model.layers]
    return np.concatenate([model.scaling.offset, *weights])


def collect_pairs(rows):
    return {tuple(row[:2]) for row in rows}


def test_model_beats_baselines_and_metrics_match_outputs(rbm, trained_model):
    metrics = json.loads(rbm("evaluate test.csv --history train.csv --json").stdout)
    assert metrics["rmse"] < 0.75 * metrics["rmse_of_biases"]
    assert metrics["ndcg"] > 1.5 * metrics["ndcg_of_popularity"]

    rbm("predict test.csv --history train.csv -o predictions.csv")
    header, *predictions = cells("predictions.csv")
    assert header[-1] == "predicted_rating"
    assert [row[:-1] for row in predictions] == cells("test.csv")[1:]
    errors = [float(row[2]) - float(row[-1]) for row in predictions]
    assert metrics["rmse"] == pytest.approx(np.square(errors).mean() ** 0.5)

    rbm("recommend train.csv -o recommendations.csv")
    header, *recommendations = cells("recommendations.csv")
    assert header == ["user", "item", "rank", "score"]
    recommended_pairs = collect_pairs(recommendations)
    assert not recommended_pairs & collect_pairs(cells("train.csv"))
    history = collections.defaultdict(list)
    for user, _, rating, _ in cells("train.csv")[1:]:
        history[user].append(float(rating))
    liked_rows = [row for row in predictions if float(row[2]) >= np.mean(history[row[0]])]
    hit_count = len(recommended_pairs & collect_pairs(liked_rows))
    user_count = len({row[0] for row in liked_rows})
    assert metrics["precision"] == pytest.approx(hit_count / 10 / user_count)

    assert "nDCG at 10" in rbm("evaluate test.csv --history train.csv").stdout
    rbm("visualize weights --layer 2")
    rbm("visualize curves")


def test_predictions_ignore_test_ratings_and_leaks_are_rejected(rbm, trained_model):
    header, *rows = cells("test.csv")
    write("invalid.csv", [header, *([user, item, "?!", time] for user, item, _, time in rows)])
    write("single.csv", [header[:2], rows[7][:2]])

    def predict_ratings(path):
        return rbmcli.predict("model.h5", path, history="train.csv").labels

    expected = predict_ratings("test.csv")
    assert_array_equal(predict_ratings("invalid.csv"), expected)
    assert_allclose(predict_ratings("single.csv"), expected[7], rtol=1e-6)
    for command in ("predict", "evaluate"):
        message = rbm.fails(f"{command} test.csv --history all.csv", error=DataError)
        assert f"{len(rows)} pairs of test.csv" in message


def test_new_users_and_unknown_items(rbm, trained_model):
    new_user_rows = [["new", f"{item:03}", 4.5 if item % 2 else 2] for item in range(10)]
    write("new.csv", [HEADER[:3], *new_user_rows, ["cold", "x", 5]])
    result = rbm("recommend new.csv -n 4 --rating none -o recommendations.csv")
    assert "popular items: 1" in result.stderr
    rows = cells("recommendations.csv")[1:]
    codec = rbmcli.load("model.h5").codec
    assert [(user, rank) for user, _, rank, _ in rows[:2]] == [("new", "1"), ("new", "2")]
    assert {row[1] for row in rows[:4]} < {f"{item:03}" for item in range(10, 15)}
    user_counts = [codec.popularity[codec.items.index(row[1])] for row in rows[4:]]
    assert user_counts == sorted(codec.popularity, reverse=True)[:4]

    pairs = [["new", "011"], ["new", "012"], ["unknown", "011"], ["cold", "y"]]
    write("pairs.csv", [HEADER[:2], *pairs])
    result = rbm("predict pairs.csv --history new.csv")
    assert "history: 1; whose item is not in the model: 1" in result.stderr
    predictions = [float(line.split(",")[-1]) for line in result.stdout.split()[1:]]
    odd_item, even_item, unknown_user, unknown_item = predictions
    assert odd_item > even_item + 0.8
    assert unknown_user == pytest.approx(codec.scaling.offset[codec.items.index("011")])
    user_bias = (5 - codec.unknown_item_mean) / 9  # 1 rating, and a prior count of 8
    assert unknown_item == pytest.approx(codec.unknown_item_mean + user_bias)


def test_model_file_holds_no_user_or_rare_item(rbm):
    write("all.csv", [HEADER, *ROWS, ["u1", "secret", 5, 1], ["u2", "secret", 1, 1]])
    model = rbmcli.train("all.csv", "model.h5")
    content = Path("model.h5").read_bytes()
    assert b'"u17"' not in content
    assert b"secret" not in content
    user_count = len({row[0] for row in ROWS})
    assert all(user_count not in array.shape for array in model.training.checkpoint.arrays.values())

    rbmcli.export(model, "model.mat")
    imported = rbmcli.import_model("model.mat")
    assert rbmcli.recommend(imported, "all.csv").equals(rbmcli.recommend(model, "all.csv"))
    Path("run.toml").write_text(rbm("info --toml").stdout)
    assert_array_equal(train_parameters("all.csv", config="run.toml"), train_parameters("all.csv"))


@pytest.mark.slow
def test_every_input_format_gives_the_same_model():
    pandas = needs("pandas", "test")
    polars = needs("polars", "test")
    rows = [[user[1:], str(int(item)), rating, time] for user, item, rating, time in ROWS]
    write("ratings.csv", [["userId", "movieId", "rating", "timestamp"], *rows])
    write("u.data", rows, "\t")
    Path("ratings.dat").write_text("".join("::".join(map(str, row)) + "\n" for row in rows))
    reordered_rows = [[rating, f"{item}.0", user] for user, item, rating, _ in rows[::-1]]
    write("reordered.csv", [["y", "d", "s"], *reordered_rows], ";")
    write("headerless.csv", [row[:3] for row in rows])
    frame = pandas.read_csv("ratings.csv")
    frame.to_parquet("ratings.parquet")
    frame.to_excel("ratings.xlsx")
    detected_sources = [
        "u.data",
        "ratings.dat",
        "ratings.parquet",
        "ratings.xlsx",
        polars.read_csv("ratings.csv"),
        frame.astype({"movieId": "category", "userId": str}),
    ]
    expected = train_parameters("ratings.csv")
    for data in detected_sources:
        assert_array_equal(train_parameters(data), expected)
    assert_array_equal(train_parameters("reordered.csv", user="s", item=2, rating="y"), expected)
    for data in ("headerless.csv", frame.to_numpy()):
        assert_array_equal(train_parameters(data, ratings=True), expected)

    train, test = rbmcli.split(frame, 0.2)
    assert pandas.concat([train, test]).sort_index().equals(frame)
    assert isinstance(rbmcli.recommend(rbmcli.train(train), train), pandas.DataFrame)
    train, test = rbmcli.split("ratings.dat", 0.2)
    assert rbmcli.evaluate(rbmcli.train(train), test, history=train)["rows"] == len(test)


def test_latest_rating_of_a_duplicate_pair_is_used():
    write("unique.csv", [HEADER, *ROWS])
    older_rows = [[user, item, 1, time - 5] for user, item, _, time in ROWS[:200]]
    unrated_rows = [[user, item, "", time + 5] for user, item, _, time in ROWS[:50]]
    write("with_times.csv", [HEADER, *ROWS, *older_rows, *unrated_rows])
    write("without_times.csv", [row[:3] for row in (HEADER, *older_rows, *ROWS)])
    expected = train_parameters("unique.csv")
    for path in ("with_times.csv", "without_times.csv"):
        assert_array_equal(train_parameters(path), expected)


def test_play_counts_are_implicit_feedback(rbm):
    write("rated.csv", [HEADER, *ROWS])
    plays = [[user, item, 1 + time % 7] for user, item, _, time in ROWS]
    write("plays.csv", [["listener", "song_id", "plays"], *plays, *plays[:9], ["u0", "000", 0]])
    assert_array_equal(train_parameters("plays.csv"), train_parameters("rated.csv", rating="none"))
    rbm("split plays.csv --test 0.2 -o train.csv test.csv")
    assert len(cells("train.csv") + cells("test.csv")) == len(cells("plays.csv")) + 1
    for _ in range(2):
        assert "valid ndcg" in rbm("train train.csv --valid test.csv --resume").stdout
    assert "rmse" not in rbmcli.evaluate("model.h5", "test.csv", history="train.csv")
    message = rbm.fails("predict test.csv --history train.csv", error=UnsupportedOperationError)
    assert "rbm recommend" in message
    message = rbm.fails("train plays.csv --epochs 5 --force", error=InapplicableOptionError)
    assert "--epochs" in message


def test_split_by_time_holds_out_each_users_latest_items(rbm):
    write("all.csv", [HEADER, *ROWS, ["single", "001", 3, 5]])
    rbm("split all.csv --test 0.3 --by-time -o train.csv test.csv")
    train = cells("train.csv")[1:]
    test = cells("test.csv")[1:]
    assert sorted(train + test) == sorted(cells("all.csv")[1:])
    test_users = {row[0] for row in test}
    assert {row[0] for row in train} - test_users == {"single"}
    for user in test_users:
        train_times = [int(row[3]) for row in train if row[0] == user]
        test_times = [int(row[3]) for row in test if row[0] == user]
        assert max(train_times) < min(test_times)
        assert abs(len(test_times) - 0.3 * len(train_times + test_times)) < 1


@pytest.mark.slow
def test_other_tables_are_not_detected_as_ratings():
    write("sales.csv", [["customer_id", "product_id", "price"], *(row[:3] for row in ROWS)])
    write("all.csv", [HEADER, *ROWS])
    write("loans.csv", [["customer_id", "product", "score", "age"], *ROWS])
    for path, options in (
        ("sales.csv", {}),
        ("loans.csv", {}),
        ("all.csv", {"ratings": False}),
        ("all.csv", {"labels": "rating"}),
    ):
        model = rbmcli.train(path, epochs=1, hidden=4, balance=False, **options)
        assert model.codec.kind == "table"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "error_type", "expected_text"),
    [
        ("train all.csv --force --algorithm pcd", InapplicableOptionError, "--algorithm"),
        ("train all.csv --force --user who", OptionError, "'who'"),
        ("train all.csv --force --user item --item item", OptionError, "'item'"),
        ("train all.csv --force --rating user --user timestamp", DataError, "row 1, has u"),
        ("train all.csv --force --hidden 30", OptionError, "fewer than 30"),
        ("train all.csv --force --hidden 2,3,4", OptionError, "2,3,4"),
        ("train all.csv --force --learning-rate 30", DivergedError, "--learning-rate"),
        ("train all.csv --force --valid test.csv", DataError, "pairs of test.csv"),
        ("train all.csv --force --limit 5", DataError, "fewer than 2 items"),
        ("train all.csv -o new.h5 --init model.h5", UnsupportedOperationError, "of ratings"),
        ("evaluate test.csv", OptionError, "--history"),
        ("predict test.csv", OptionError, "--history"),
        ("evaluate test.csv --history train.csv --rating timestamp", DataMismatchError, "1.5 to 5"),
        ("recommend test.csv -o test.csv", rbmcli.RbmError, "input"),
        ("recommend test.csv -o train.csv", rbmcli.RbmError, "was trained on"),
        ("sample", UnsupportedOperationError, "of ratings"),
        ("finetune all.csv", UnsupportedOperationError, "of ratings"),
        ("transform all.csv -o x.npy", UnsupportedOperationError, "of ratings"),
        ("export -o x.onnx", UnsupportedOperationError, "of ratings"),
        (
            "split mnist-5k --test 0.1 --by-time -o a.npz b.npz",
            InapplicableOptionError,
            "--by-time",
        ),
    ],
)
def test_invalid_commands_are_rejected(rbm, trained_model, command, error_type, expected_text):
    assert expected_text in rbm.fails(command, error=error_type)


def test_resumed_run_matches_uninterrupted_run():
    path = Path("..", f"{Path.cwd().name}.csv")
    write(path, [HEADER, *ROWS])

    def train_model(**options):
        return rbmcli.train(path, epochs=6, valid=0.1, **options)

    for burst_count in (1, 3):
        assert_models_equal(train_with_interruptions(train_model, burst_count), train_model())


@pytest.mark.slow
def test_gpu_metrics_match_cpu(gpu, trained_model):
    def compute_metrics(**device_options):
        model = rbmcli.train(
            "train.csv", hidden=(2, 4), epochs=5, optimizer="sgd", **device_options
        )
        return rbmcli.evaluate(model, "test.csv", history="train.csv", **device_options)

    actual = compute_metrics(device="gpu", precision="float32")
    assert actual == pytest.approx(compute_metrics(device="cpu"), rel=0.01)


def test_tiny_data_set_beats_the_biases():
    pairs = np.argwhere(np.random.default_rng(0).random((20, 10)) < 0.7)
    ratings = 1 + 4 * (pairs.sum(1) % 2)
    train, test = rbmcli.split(np.c_[pairs, ratings], 0.2, ratings=True)
    metrics = rbmcli.evaluate(rbmcli.train(train), test, history=train)
    assert metrics["rmse"] < 0.7 * metrics["rmse_of_biases"]


def test_undetected_time_and_rating_columns_are_rejected(rbm, trained_model):
    write("renamed.csv", [["user", "item", "grade", "when"], *cells("train.csv")[1:]])
    command = "split renamed.csv --ratings --test 0.2 --by-time -o a.csv b.csv"
    assert "--time" in rbm.fails(command, error=DataError)
    assert "--rating" in rbm.fails("predict test.csv --history renamed.csv", error=DataError)


def test_evaluation_on_training_data_is_rejected(rbm, trained_model):
    rbm("train all.csv --force")
    message = rbm.fails("evaluate test.csv --history train.csv", error=DataError)
    assert "includes the pairs of test.csv" in message


@pytest.mark.parametrize(
    ("header", "options"),
    [
        (["user", "song", "plays", "x"], "--rating plays"),
        (["user", "item", "x", "rating"], "--ratings --rating none"),
        (None, "--ratings --time 3"),
        (None, "--user 2 --item 1 --rating none"),
    ],
)
def test_model_reads_its_training_file_without_column_options(rbm, header, options):
    rows = [[*row[:3], "up"] for row in ROWS]
    write("train.csv", [header, *rows] if header else rows)
    rbm(f"train train.csv {options}")
    rbm("recommend train.csv -n 1 -o recommendations.csv")
    user_column = 1 if "--user 2" in options else 0
    recommended_users = {row[0] for row in cells("recommendations.csv")[1:]}
    assert recommended_users == {row[user_column] for row in rows}
    write("new.csv", [["userId", "movieId"], ["u1", "x"]])
    assert rbmcli.recommend("model.h5", "new.csv", count=1)["user"].to_pylist() == ["u1"]


def test_ids_that_parse_as_floats_keep_their_text(rbm):
    item_ids = [f"1.{number}" for number in range(1, 30)] + ["1e4"]
    rows = [[user, item_ids[int(item)], rating, time] for user, item, rating, time in ROWS]
    write("all.csv", [HEADER, *rows])
    rbm("split all.csv --test 0.2 -o train.parquet test.csv")
    model = rbmcli.train("train.parquet")
    assert model.codec.items == tuple(sorted(item_ids))
    assert rbmcli.evaluate(model, "test.csv", history="train.parquet")["unknown_item_rows"] == 0


def test_only_rating_of_an_item_does_not_affect_the_model():
    def train_with_rating(rating):
        rows = [["u1", "x", rating, 1], ["u2", "x", "", 1], ["u3", "x", "", ""], ROWS[0]]
        write("all.csv", [HEADER, *ROWS, *rows])
        return train_parameters("all.csv")

    assert_array_equal(train_with_rating(2), train_with_rating(5))
