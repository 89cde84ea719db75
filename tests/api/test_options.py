"""The declaration, validation and applicability of options."""

import functools
import inspect
import pydoc
from pathlib import Path

import numpy as np
import pyarrow
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal
from pyarrow import parquet

import rbmcli
from rbmcli import applicability
from rbmcli.cli.spelling import translate_to_flags
from rbmcli.options.arguments import CALL_ARGUMENTS
from rbmcli.options.catalog import list_option_specs
from rbmcli.options.requirements import Requirement
from rbmcli.options.spec import OptionSpec

from ..conftest import needs


@pytest.mark.slow
@pytest.mark.parametrize("call", [rbmcli.transform, rbmcli.impute, rbmcli.evaluate])
def test_a_misspelled_option_is_rejected(digit_model, digits, call):
    with pytest.raises(TypeError, match="thread"):
        call(digit_model, digits, thread=1)


@pytest.mark.parametrize(
    ("call", "misspelled", "expected"),
    [
        (rbmcli.train, "learningrate", "learning_rate"),
        (rbmcli.finetune, "drop_out", "dropout"),
        (rbmcli.read, "column", "columns"),
        (rbmcli.sample, "step", "steps"),
        (rbmcli.draw_weights, "layers", "layer"),
    ],
)
def test_help_shows_the_keywords_and_an_error_suggests_the_closest(call, misspelled, expected):
    assert f"{expected}=" in pydoc.render_doc(call)
    assert "**" not in str(inspect.signature(call))
    with pytest.raises(TypeError, match=f"'{misspelled}'. Did you mean '{expected}'"):
        call(**{misspelled: 1})


def test_an_error_names_the_keyword():
    with pytest.raises(rbmcli.OptionError, match=r"^`learning_rate` .* above 0, not -1"):
        rbmcli.train(learning_rate=-1)


def test_repr_summarizes_a_model_and_a_dataset(digit_model, digits):
    assert repr(digits) == "<Dataset mnist-5k: 5,000 rows of 28x28 pixels>"
    assert repr(digit_model).splitlines() == [
        "<Model: picture stack; values 0 to 255 scaled to 0-1",
        "  784 bernoulli -> 200 bernoulli",
        "  trained on mnist-5k, for 9 epochs in all>",
    ]


@pytest.mark.parametrize("call_name", CALL_ARGUMENTS)
def test_declared_arguments_match_the_signature(call_name):
    parameters = inspect.signature(getattr(rbmcli, call_name)).parameters
    for name, spec in CALL_ARGUMENTS[call_name].items():
        default = parameters[name].default
        assert spec.default == (None if default is inspect.Parameter.empty else default), name


@pytest.mark.parametrize(
    ("command", "flag", "requirement"),
    [
        ("train --algorithm cd --temperatures 10", "--temperatures", Requirement.TEMPERING),
        ("train --sparsity-cost 2", "--sparsity-cost", Requirement.SPARSITY),
        ("train --decay-biases --weight-decay 0", "--decay-biases", Requirement.DECAY),
        (
            "train --algorithm pt --no-sample-visible",
            "--no-sample-visible",
            Requirement.VISIBLE_MEANS,
        ),
        ("train animals.csv --reweight 0.5", "--reweight", Requirement.ALIGNMENT),
        ("train animals.csv --alphabet dna", "--alphabet", Requirement.ALIGNMENT),
        ("train family.fasta --column a=ignore", "--column", Requirement.NUMERIC_COLUMNS),
        (
            "train family.fasta --visible-units gaussian",
            "--visible-units",
            Requirement.NUMERIC_COLUMNS,
        ),
        ("train family.fasta --scale standard", "--scale", Requirement.NUMERIC_COLUMNS),
        ("train family.fasta --shape 8x21", "--shape", Requirement.NUMERIC_COLUMNS),
        ("finetune mnist-5k --patience 3", "--patience", Requirement.VALIDATION),
    ],
)
def test_an_inapplicable_option_is_rejected(
    rbm, saved, animals, family, command, flag, requirement
):
    message = rbm.fails(f"{command} -o new.h5", error=rbmcli.InapplicableOptionError)
    assert message.startswith(f"{flag} ")
    assert translate_to_flags(requirement.value) in message


def test_a_requirement_in_a_declaration_is_enough_to_reject_the_option(rbm, monkeypatch):
    command = "train --hidden 4 --epochs 1 --limit 50 --algorithm cd --force"
    rbm(command)
    spec = OptionSpec("Use only the first N rows.", int, requires=(Requirement.TEMPERING,))
    monkeypatch.setitem(CALL_ARGUMENTS, "example", {"limit": spec})
    monkeypatch.setattr(applicability, "list_option_specs", list_option_specs.__wrapped__)
    message = rbm.fails(command, error=rbmcli.InapplicableOptionError)
    assert message.startswith("--limit applies only to --algorithm pt")


def test_the_ais_options_require_a_likelihood():
    inapplicable = applicability.find_inapplicable_options({Requirement.LIKELIHOOD: False})
    assert set(inapplicable) == {"method", "reverse", "chains", "steps"}


@pytest.mark.slow
def test_a_resumed_run_satisfies_requirements_with_its_saved_settings(rbm):
    rbm("train --hidden 4 --epochs 1 --algorithm pt --temperatures 3 --chains 2")
    assert "already finished" in rbm("train --temperatures 3 --resume").stderr


def test_reverse_is_rejected_without_ais(rbm, saved):
    command = "evaluate some.npy --reverse --method none"
    assert rbm.fails(command, error=rbmcli.InapplicableOptionError).startswith("--reverse ")


@pytest.mark.parametrize(
    ("name", "value"), [("threads", -1), ("threads", 0), ("threads", 1.5), ("precision", "float16")]
)
def test_an_invalid_compute_option_is_rejected(digit_model, digits, name, value):
    calls = [
        functools.partial(rbmcli.train, digits),
        functools.partial(rbmcli.finetune, digit_model, digits),
        functools.partial(rbmcli.transform, digit_model, digits),
        functools.partial(rbmcli.evaluate, digit_model, digits),
        functools.partial(rbmcli.sample, digit_model),
    ]
    for call in calls:
        with pytest.raises(rbmcli.OptionError, match=f"^`{name}` .*{value}"):
            call(**{name: value})


def test_a_compute_option_that_is_none_has_its_default(digit_model, digits):
    rows = digits.values[:5]
    features = rbmcli.transform(digit_model, rows, device=None, threads=None, precision=None)
    assert_array_equal(features, rbmcli.transform(digit_model, rows))


PARSING_VALUES = {
    "encoding": "utf-8",
    "delimiter": ",",
    "quote": '"',
    "decimal": ".",
    "header": False,
}


@pytest.fixture
def numbers(rng):
    """The same 40 rows as an archive, as CSV, as Parquet, as a workbook and as text with colons."""
    values = rng.integers(0, 2, (40, 3))
    np.savez("numbers.npz", values)
    np.savetxt("numbers.csv", values, "%d", ",")
    np.savetxt("colons.txt", values, "%d", ":")
    parquet.write_table(pyarrow.table(list(values.T), names=list("abc")), "numbers.parquet")
    with xlsxwriter.Workbook("numbers.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate(values.tolist()):
            sheet.write_row(index, 0, row)
    return values


@pytest.mark.parametrize(
    ("data", "applicable"),
    [
        ("numbers.npz", set()),
        ("numbers.parquet", set()),
        ("mnist-5k", set()),
        ("photos", set()),
        (np.eye(3), set()),
        ("family.fasta", {"encoding"}),
        ("numbers.xlsx", {"decimal", "header"}),
        ("numbers.csv", set(PARSING_VALUES)),
    ],
)
def test_a_parsing_option_is_accepted_only_by_formats_that_use_it(
    numbers, family, colours, data, applicable
):
    for name, value in PARSING_VALUES.items():
        if name in applicable:
            rbmcli.read(data, **{name: value})
        else:
            with pytest.raises(rbmcli.InapplicableOptionError) as raised:
                rbmcli.read(data, **{name: value})
            assert raised.value.option == name


def test_a_parsing_option_is_accepted_if_another_input_is_text(rbm, numbers):
    train = "train numbers.npz --hidden 2 --epochs 1 --force --delimiter :"
    assert rbm.fails(train, error=rbmcli.InapplicableOptionError).startswith("--delimiter ")
    assert not Path("model.h5").exists()
    rbm(f"{train} --valid colons.txt")
    np.savetxt("labels.txt", numbers[:, 0], "%d")
    rbm(f"{train} --labels labels.txt")
    assert rbmcli.compare(None, "numbers.npz", samples="colons.txt", delimiter=":")["samples"] > 0


def test_a_recorded_parsing_option_is_accepted(rbm, numbers):
    rbm("train colons.txt --hidden 2 --epochs 1 --delimiter : -o first.h5")
    Path("run.toml").write_text(rbmcli.as_config("first.h5"))
    assert "delimiter" in Path("run.toml").read_text()
    rbm("train numbers.npz --config run.toml")
    assert "already finished" in rbm("train numbers.npz --delimiter : --resume").stderr


def test_a_missing_file_is_reported_before_a_parsing_option():
    with pytest.raises(rbmcli.DataError, match=r"absent\.npz"):
        rbmcli.read("absent.npz", delimiter=";")


@pytest.mark.parametrize(
    ("call", "name", "value"),
    [
        (rbmcli.draw_weights, "count", 0),
        (rbmcli.sample, "count", 2.5),
        (rbmcli.sample, "steps", 0),
        (rbmcli.sample, "seed", -1),
    ],
)
def test_an_invalid_integer_argument_is_rejected(digit_model, call, name, value):
    with pytest.raises(rbmcli.OptionError, match=f"`{name}` must be .*, not {value}"):
        call(digit_model, **{name: value})


def test_an_estimator_rejects_a_negative_thread_count():
    estimator = needs("rbmcli.sklearn", "sklearn").RBM(4, threads=-1)
    with pytest.raises(rbmcli.OptionError, match="`threads`"):
        estimator.fit(np.eye(4))


def test_parsing_options_apply_to_a_label_file():
    Path("labels.txt").write_text("0|да\n1|нет\n2|да\n", encoding="koi8-r")
    dataset = rbmcli.read(np.eye(3), labels="labels.txt", encoding="koi8-r", delimiter="|")
    assert dataset.labels.tolist() == ["да", "нет", "да"]


def test_an_unsupported_call_names_the_model_that_it_needs(digit_model):
    with pytest.raises(rbmcli.UnsupportedOperationError, match=r"contacts.*aligned sequences"):
        rbmcli.contacts(digit_model)


def list_numeric_arguments():
    """Yield each public call with each keyword that is a count, a seed or a layer number."""
    for call_name in rbmcli.api.__all__:
        call = getattr(rbmcli, call_name)
        if inspect.isfunction(call):
            parameters = inspect.signature(call).parameters
            names = {
                "count",
                "steps",
                "seed",
                "layer",
                "threads",
                "zoom",
                "chains",
                "draws",
                "limit",
            }
            yield from ((call_name, name) for name in sorted(names & parameters.keys()))


@pytest.mark.parametrize(("call_name", "name"), list(list_numeric_arguments()))
def test_negative_argument_is_rejected_before_any_input_is_opened(call_name, name):
    call = getattr(rbmcli, call_name)
    parameters = inspect.signature(call).parameters.values()
    required = {one.name: "0.5" for one in parameters if one.default is one.empty}
    with pytest.raises(rbmcli.OptionError, match=f"`{name}` must be"):
        call(**required | {name: -1})


@pytest.mark.parametrize("options", [{"header": "no"}, {"transpose": "false"}, {"decimal": ";"}])
def test_invalid_reading_option_is_rejected(options):
    with pytest.raises(rbmcli.OptionError, match="must be"):
        rbmcli.read("absent.csv", **options)


def test_deeply_nested_config_is_rejected(rbm):
    Path("deep.toml").write_text(f"hidden = {'[' * 5000}{']' * 5000}\n")
    assert "nested too deeply" in rbm.fails("train --config deep.toml", error=rbmcli.OptionError)
