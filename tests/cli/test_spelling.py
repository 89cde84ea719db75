"""Messages name options in Python syntax, and the command line translates them to flags."""

import ast
import re

import pytest

from benchmarks.harness import ROOT
from rbmcli.cli.spelling import translate_to_flags

from ..reference import reference


@pytest.mark.parametrize(
    ("python", "command_line"),
    [
        ("try `learning_rate=0.01`, or `force=True`.", "try --learning-rate 0.01, or --force."),
        ("`layer` must be 1, with `center=False`", "--layer must be 1, with --no-center"),
        ("with `columns={'bill size': 'ignore'}`", "with --column 'bill size=ignore'"),
        (
            "Run `rbmcli.import_model`, or name it with `model`.",
            "Run `rbm import`, or name it with -m.",
        ),
        ("has '`x`' and `y=(`", "has '`x`' and `y=(`"),
    ],
)
def test_the_command_line_translates_options_and_calls(python, command_line):
    assert translate_to_flags(python) == command_line


# These name another program's flags, or the arguments of methods that have no command.
UNTRANSLATED_MODULES = {
    "launchers.py",
    "layer_methods.py",
    "layer_calls.py",
    "array_arguments.py",
    "scaled_energy.py",
}


def iterate_library_strings():
    """Yield every string literal in the library except docstrings, and so every message."""
    for path in [*ROOT.glob("rbmcli/**/*.py"), *ROOT.glob("backends/**/*.py")]:
        is_front_end = {"cli", "sklearn"} & set(path.relative_to(ROOT).parts)
        if is_front_end or path.name in UNTRANSLATED_MODULES:
            continue
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        flag_declarations = {
            node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "flags"
        }
        excluded = docstrings | flag_declarations
        for node in nodes:
            is_string = isinstance(node, ast.Constant) and isinstance(node.value, str)
            if is_string and node not in excluded:
                yield node.value


@pytest.mark.slow
def test_library_messages_contain_no_flags_and_name_only_existing_options():
    messages = "\n".join(iterate_library_strings())
    assert re.findall(r"(?<!\S)(?:--[a-z][\w-]+|-[mo]\b|`rbm )", messages) == []
    option_names = re.findall(r"(?<!\S)`([a-z]\w*)[=`]", messages)
    flags = {translate_to_flags(f"`{name}`") for name in option_names}
    assert len(flags) > 20
    help_text = reference()
    assert [flag for flag in flags if not re.search(rf" {flag}[ ,]", help_text)] == []
