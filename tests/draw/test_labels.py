"""Users' names are readable in plots, and cannot control the terminal."""

import numpy as np
import pytest
from matplotlib import font_manager

import rbmcli
from rbmcli.cli.console import escape_control_characters
from rbmcli.draw import labels, plots

from ..files import write


@pytest.fixture
def installed_fonts(monkeypatch):
    """Replace the system's fonts by one of Matplotlib's, which has letters that its default lacks."""
    monkeypatch.setattr(
        font_manager, "findSystemFonts", lambda: [str(font_manager.findfont("STIXGeneral"))]
    )
    labels._select_font.cache_clear()


def test_a_font_that_has_the_characters_is_selected(installed_fonts, caplog):
    texts, font_path = labels.make_labels(["の", "a\nb"])
    assert (texts, font_path.name) == (["の", "a b"], "STIXGeneral.ttf")
    assert not caplog.records


def test_missing_glyphs_are_escaped_with_one_warning(installed_fonts, caplog):
    assert labels.make_labels(["大阪", "é\x1b"]).texts == [r"\u5927\u962a", r"é\x1b"]
    assert len(caplog.records) == 1


@pytest.mark.slow
def test_plots_of_long_cjk_names_raise_no_python_warning(installed_fonts, caplog):
    names = ["大阪" * 30, "\x1b[2J"]
    plots.weight_map(np.eye(2), names)
    plots.confusion([[1, 0], [0, 1]], names)
    plots.codes(np.eye(2), "code", np.arange(2), names, "東京")
    assert len(caplog.records) == 3


def test_the_weight_map_names_columns_and_units_as_given_does():
    axes = plots.weight_map.__wrapped__(np.ones((3, 2)), None).axes[0]
    assert axes.get_ylim() == (3.5, 0.5)
    assert {"h0", "h1"} <= {label.get_text() for label in axes.get_xticklabels()}


def test_visualize_weights_says_which_units_it_plots(rbm):
    rbmcli.train(np.eye(16).reshape(-1, 4, 4), "model.h5", hidden=200, epochs=1, algorithm="cd")
    assert "first 100 of 200 hidden units; --count 200" in rbm("visualize weights").stdout
    assert rbm("visualize weights --count 200").stdout == "Saved weights.png\n"


def test_only_control_characters_are_escaped():
    assert escape_control_characters("\x1b\x07\r\x9b\u202e") == r"\x1b\x07\r\x9b\u202e"
    assert escape_control_characters("大\u3000阪\xa0é\t\n") == "大\u3000阪\xa0é\t\n"


@pytest.mark.slow
def test_predictions_are_escaped_on_stdout_and_exact_in_a_file(rbm):
    classes = ["\x1b]0;a new window title\x07", "大阪 and its surroundings"]
    write("a.csv", [["x", "label"], *([index % 2, classes[index % 2]] for index in range(20))])
    model = rbmcli.train("a.csv", hidden=2, epochs=1, algorithm="cd")
    rbmcli.finetune(model, "a.csv", "classifier.h5", epochs=1)
    for command in ("predict a.csv", "evaluate a.csv -m classifier.h5", "info -m classifier.h5"):
        output = rbm(command).output
        assert r"\x1b]0;a new window title\x07" in output
        assert "\x1b" not in output
    rbm("predict a.csv -o classes.csv")
    with open("classes.csv", encoding="utf-8") as file:
        assert classes[0] in file.read()
