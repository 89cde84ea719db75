"""Tests the training options --init, --weights, --keep and --config."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli

from ..enumeration import Truth
from ..files import write
from ..support import SAVED, with_data

FAST_OPTIONS = "--hidden 5 --epochs 4"


def load_parameters(path):
    """Return every parameter of the model at `path`, as one vector."""
    return np.concatenate([layer.parameters.flat for layer in rbmcli.load(path).layers])


@pytest.fixture
def bits(rng):
    rows = np.repeat(rng.random((200, 2)) < 0.5, 3, 1)
    np.save("bits.npy", rows)
    return rows


def test_init_continues_from_a_models_parameters_and_keeps_its_columns(rbm, animals):
    rbm(f"train animals.csv {FAST_OPTIONS} -o first.h5")
    write("cats.csv", [row[::-1] for row in animals if row[1] in ("kind", "cat", "=dog")])
    rbm("train cats.csv --init first.h5 --epochs 1 --learning-rate 1e-9 --no-sample-visible")
    first = rbmcli.load("first.h5")
    second = rbmcli.load("model.h5")
    assert_allclose(load_parameters("model.h5"), load_parameters("first.h5"), atol=1e-6)
    assert second.codec.schema == first.codec.schema
    assert_array_equal(second.scaling.offset, first.scaling.offset)


@pytest.mark.slow
def test_init_learns_the_new_data_and_can_add_a_layer(bits):
    first = rbmcli.train(bits, hidden=6)
    new_rows = bits[bits[:, 0]]
    initial_weights = first.layers[0].weights.copy()
    second = rbmcli.train(new_rows, init=first)
    assert Truth(second.layers[0]).conditional_mean(np.full(6, np.nan))[0] > 0.95
    assert_array_equal(first.layers[0].weights, initial_weights)
    assert rbmcli.train(new_rows, init=first, hidden=(6, 3), epochs=2).network.widths == [6, 6, 3]


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_init_accepts_a_model_of_any_release(path):
    model, data = with_data(path)
    if model.network.kind == "stack":
        assert rbmcli.train(data, init=model, epochs=2).network.widths == model.network.widths


@pytest.mark.slow
def test_init_rejects_conflicting_options_and_is_never_overwritten(rbm, bits):
    rbm(f"train bits.npy {FAST_OPTIONS} -o first.h5")
    for option in ("--hidden 9", "--hidden-units nrelu", "--scale 255", "--init-std 1"):
        assert "--init" in rbm.fails(f"train bits.npy --init first.h5 {option}")
    original_bytes = Path("first.h5").read_bytes()
    rbm.fails("train bits.npy --init first.h5 -o first.h5 --force")
    assert Path("first.h5").read_bytes() == original_bytes
    rbm("train bits.npy --init first.h5 --epochs 2")
    rbm(f"train bits.npy {FAST_OPTIONS} --seed 1 -o second.h5")
    assert "initial model" in rbm.fails("train bits.npy --init second.h5 --resume --epochs 3")
    rbm("train bits.npy --resume --epochs 3")


@pytest.mark.slow
def test_weights_count_as_repeated_rows(rng):
    rows = np.repeat([[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0]], 100, 0)
    model = rbmcli.train(rows, hidden=4, weights=np.repeat([9, 1, 0], 100))
    assert_allclose(
        Truth(model.layers[0]).conditional_mean(np.full(4, np.nan)), [0.9, 0.9, 0.1, 0.1], atol=0.03
    )


@pytest.mark.slow
def test_weights_come_from_a_column_or_a_file_and_are_not_a_feature(rbm, bits, rng):
    weights = rng.integers(1, 40, 200) / 8
    weighted_rows = [[*row.astype(int), weight] for row, weight in zip(bits, weights, strict=True)]
    write("with.csv", [[*"abcdef", "w"], *weighted_rows])
    write("without.csv", [[*"abcdef"], *bits.astype(int)])
    write("w.txt", [["weight"], *weights[:, None]])
    np.save("w.npy", weights)
    rbm(f"train with.csv --weights w {FAST_OPTIONS}")
    for name in ("w.txt", "w.npy"):
        rbm(f"train without.csv --weights {name} {FAST_OPTIONS} -o other.h5 --force")
        assert_array_equal(load_parameters("other.h5"), load_parameters("model.h5"))
    assert rbmcli.transform("model.h5", "with.csv").shape[0] == 200
    rbm(f"train with.csv --weights w --column a=ignore {FAST_OPTIONS} --valid with.csv -o valid.h5")
    errors = rbmcli.reconstruct("valid.h5", "with.csv").errors
    last_record = rbmcli.load("valid.h5").history[-1]
    expected_error = np.average(errors, weights=weights)
    assert last_record["valid_reconstruction_error"] == pytest.approx(expected_error)
    Path("run.toml").write_text(rbm("info --toml -m valid.h5").stdout)
    rbm("train with.csv --config run.toml -o reproduced.h5")
    assert_array_equal(load_parameters("reproduced.h5"), load_parameters("valid.h5"))
    np.save("equal.npy", np.ones(200))
    message = rbm.fails("train without.csv -o other.h5 --resume --weights equal.npy")
    assert "differs from the saved run" in message


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1] * 199 + [-1], "row 200"),
        ([np.nan] * 200, "row 1"),
        ([1], "1 values"),
    ],
)
def test_invalid_weights_are_reported(bits, weights, message):
    with pytest.raises(rbmcli.RbmError, match=message):
        rbmcli.train(bits, weights=weights)


def test_weights_that_are_all_zero_are_rejected(bits):
    with pytest.raises(rbmcli.DataError, match=r"`weights`.* 0"):
        rbmcli.train(bits, weights=[0] * 200)


def test_keep_saves_intermediate_models_without_changing_the_run(rbm, bits):
    options = "--hidden 5 --batch-size 20 --schedule constant --algorithm cd --weight-decay 0 --no-balance"
    options += " --learning-rate 0.1 --init-hidden-bias 0"
    rbm(f"train bits.npy {options} --epochs 2 --keep kept")
    names = sorted(path.name for path in Path("kept").iterdir())
    assert names == [f"step-{step:07}.h5" for step in (1, 2, 4, 8, 16, 20)]
    assert_array_equal(load_parameters("kept/step-0000020.h5"), load_parameters("model.h5"))
    assert len({load_parameters(f"kept/{name}").tobytes() for name in names}) == 6
    rbm(f"train bits.npy {options} --epochs 2 -o without-keep.h5")
    assert_array_equal(load_parameters("without-keep.h5"), load_parameters("model.h5"))
    assert "unfinished" not in rbm("info -m kept/step-0000004.h5").output

    assert "another run" in rbm.fails("train bits.npy -o new.h5 --keep kept")
    rbm.fails("train bits.npy --force --keep kept --init kept/step-0000004.h5")
    assert len(list(Path("kept").iterdir())) == 6
    rbm(f"train bits.npy {options} --epochs 1 --keep kept --force")
    assert not Path("kept/step-0000020.h5").exists()


@pytest.mark.slow
def test_an_option_overrides_a_config_file_which_overrides_a_preset(rbm, bits):
    Path("run.toml").write_text(
        'preset = "generative"\nepochs = 3\nbatch-size = 7\nhidden = [4]\ndevice = "tpu"\n'
    )
    assert "Unknown device" in rbm.fails("train bits.npy --config run.toml")
    rbm("train bits.npy --config run.toml --batch-size 9 --device cpu")
    settings = rbmcli.load("model.h5").settings
    assert [settings[name] for name in ("k", "epochs", "batch_size")] == [5, 3, 9]
    assert rbmcli.train(bits, config="run.toml", device="cpu", epochs=None).settings["epochs"] == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch = 3", "'epochs'"),
        ("epochs = ", "run.toml"),
        ("epochs = 1.5", "an integer"),
        ('threads = "2"', "threads"),
    ],
)
def test_an_invalid_config_file_is_reported(rbm, bits, text, message):
    Path("run.toml").write_text(text)
    assert message in rbm.fails("train bits.npy --config run.toml")


@pytest.mark.slow
@pytest.mark.parametrize(
    "data", ["bits.npy --valid 0.2 --sparsity 0.1", "animals.csv", "family.fasta"]
)
def test_a_models_settings_as_a_config_file_reproduce_it(rbm, bits, animals, family, data):
    rbm(f"train {data} {FAST_OPTIONS} --seed 3")
    text = rbm("info --toml").stdout
    Path("run.toml").write_text(text)
    assert tomllib.loads(text)["seed"] == 3
    rbm(f"train {data.split()[0]} --config run.toml -o reproduced.h5")
    assert_array_equal(load_parameters("reproduced.h5"), load_parameters("model.h5"))


def test_a_classifiers_settings_as_a_config_file_reproduce_it(bits):
    first = rbmcli.train(bits, hidden=4, epochs=2)
    labels = bits[:, 0]
    tuned = rbmcli.finetune(first, bits, labels=labels, epochs=3, dropout=0.1)
    Path("run.toml").write_text(rbmcli.as_config(tuned))
    assert "# labels was given as an object" in Path("run.toml").read_text()
    reproduced = rbmcli.finetune(first, bits, labels=labels, config="run.toml")
    assert_array_equal(reproduced.layers[0].weights, tuned.layers[0].weights)
