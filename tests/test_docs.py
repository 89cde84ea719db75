"""The docs say what the product does."""

import re
import shlex

import click
import pytest
from click.testing import CliRunner

import rbmcli
from benchmarks.harness import ROOT
from rbmcli.cli import main

from .conftest import needs
from .reference import helps, reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read_python_examples(page):
    return re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / page).read_text())


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "run `make reference`"


def test_every_help_has_an_example():
    assert [path for path, text in helps() if "Example:" not in text] == []


@every_page
def test_commands_in_the_docs_parse(page):
    for line in re.findall(r"(?m)^ *rbm ([a-z][^#&>\n]*)", page.read_text().replace("\\\n", "")):
        command, words = main, shlex.split(line)
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        with command.make_context("rbm", words, **main.context_settings) as context:
            assert not context.args


@pytest.mark.slow
@pytest.mark.parametrize("page", ["python.md", "model-file.md"])
def test_python_examples_run(page, digit_model):
    needs("sklearn", "test")
    rbmcli.save(digit_model, "model.h5")
    examples, names = read_python_examples(page), {}
    assert examples
    for example in examples:
        exec(example, names)


@pytest.mark.slow
def test_the_hand_written_training_loop_learns_and_the_clamped_chain_completes_digits():
    training_script, chain_script = read_python_examples("model-object.md")
    assert len(training_script.splitlines()) <= 10
    names = {}
    with needs("threadpoolctl", "test").threadpool_limits(1):  # other test workers share the cores
        exec(training_script + chain_script, names)
    model, digits, states = names["model"], names["digits"], names["states"]
    reconstructions = model.compute_visible_means(model.compute_hidden_means(digits))
    assert ((reconstructions - digits) ** 2).mean() < 0.6 * digits.var(0).mean()
    bottom_halves = digits[:, 392:]
    error_rates = (states[:, None, 392:] != bottom_halves).mean(2)
    assert error_rates.diagonal().mean() < 0.95 * error_rates.mean()


@every_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_is_documented():
    guide = (ROOT / "docs/python.md").read_text()
    assert [name for name in rbmcli.__all__ if not re.search(rf"`{name}\b", guide)] == []


def test_completion_and_version():
    env = {
        "_RBM_COMPLETE": "bash_complete",
        "COMP_WORDS": "rbm train --preset f",
        "COMP_CWORD": "3",
    }
    assert "faces-relu" in CliRunner().invoke(main, env=env, prog_name="rbm").stdout
    assert rbmcli.__version__ in CliRunner().invoke(main, ["--version"]).stdout
