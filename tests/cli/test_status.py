import io
import logging
import threading
import time

import click
import pytest
from click.testing import CliRunner
from rich.console import Console

from rbmcli import progress
from rbmcli.cli import log_handler, options, status
from rbmcli.cli.console import print_line, work_display
from rbmcli.progress import Stage, observe_stages, track_items, track_stage


class FakeClock:
    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    fake_clock = FakeClock()
    for module in (progress, status, log_handler):
        monkeypatch.setattr(module, "time", fake_clock)
    return fake_clock


@pytest.fixture
def handler(clock, caplog):
    caplog.set_level(logging.INFO, "rbmcli")
    stderr_handler = log_handler.StderrHandler(str)
    log_handler.logger.addHandler(stderr_handler)
    yield stderr_handler
    log_handler.logger.removeHandler(stderr_handler)


def test_stages_end_in_any_order_and_after_an_exception():
    with observe_stages() as stages:
        items = track_items("abcd")
        with pytest.raises(KeyError), track_stage("Outer"):
            assert [next(items), next(items)] == ["a", "b"]
            assert [stage.fraction for stage in stages] == [None, 0.25]
            raise KeyError
        assert [stage.name for stage in stages] == [""]
        assert list(items) == ["c", "d"]
        assert stages == []


def test_remaining_time_excludes_setup_and_restarts_with_the_fraction(clock):
    stage = Stage("Annealing")
    remaining_seconds = []
    for clock.now, fraction in [(100, 0.25), (110, 0.5), (200, 0.25), (201, 0.75), (202, 1)]:
        stage.report_fraction(fraction)
        remaining_seconds.append(stage.remaining_seconds)
    assert remaining_seconds == [None, 20, None, 0.5, None]


def test_status_is_the_innermost_named_stage_with_its_outermost_loop():
    stages = [
        Stage("Training", 0, fraction=0.9),
        Stage("Scoring", 10),
        Stage("", 11, fraction=0.4, remaining_seconds=3700),
        Stage("", 70, fraction=0.1),
        Stage("Too brief", 74.9),
    ]
    expected = ("Scoring", 0.4, "40%  1:05 elapsed  1:01:40 left")
    assert status.summarize_stages(stages, 75) == expected
    assert status.summarize_stages(stages[:2], 75) == ("Scoring", None, "1:05 elapsed")


def test_a_reported_stage_is_active_only_until_it_is_complete():
    with observe_stages() as stages, work_display("sampling") as report:
        assert stages == []
        report(0.5)
        assert [(stage.name, stage.fraction) for stage in stages] == [("Sampling", 0.5)]
        report(1)
        assert stages == []


def test_piped_lines_fill_silences_and_become_rarer(clock, handler, caplog):
    display = status.StatusDisplay([Stage("Reading", 0)], handler)
    line_times = []
    for tick in range(2400):
        clock.now = tick / 4
        display.refresh(clock.now)
        if len(caplog.records) > len(line_times):
            line_times.append(clock.now)
    assert caplog.messages[1] == "Reading  0:05 elapsed"
    assert line_times[:10] == [2.5 * count for count in range(1, 11)]
    assert len(line_times) < 45  # in ten minutes


def test_log_messages_postpone_a_piped_line(clock, handler, caplog):
    display = status.StatusDisplay([Stage("Training", 0)], handler)
    for clock.now in range(1, 10):
        display.refresh(clock.now)
        log_handler.logger.info("epoch")
    assert set(caplog.messages) == {"epoch"}


@pytest.mark.parametrize("width", [54, 60, 80, 120])
def test_the_bar_leaves_room_for_the_times(width):
    line = status.Status("layer 1/3  epoch 10/100", 0.5, "50%  0:07 elapsed  0:07 left")
    console = Console(file=io.StringIO(), width=width)
    console.print(status._render_status(line, width))
    [text] = console.file.getvalue().splitlines()
    assert text.startswith(line.name) and text.endswith(line.details)


@pytest.mark.parametrize(("terminal_type", "is_live"), [("xterm", True), ("dumb", False)])
def test_a_terminal_gets_a_line_that_is_erased(handler, monkeypatch, terminal_type, is_live):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setenv("TERM", terminal_type)
    display = status.StatusDisplay([Stage("Reading [b].csv", 0, fraction=0.5)], handler)
    display.refresh(7)
    display.erase()
    assert "Reading [b].csv" in terminal.getvalue()
    assert "50%  0:07 elapsed" in terminal.getvalue()
    assert terminal.getvalue().endswith("\x1b[2K") == is_live


@pytest.mark.parametrize("is_quiet", [False, True])
def test_a_blocked_command_shows_its_status_unless_quiet(monkeypatch, caplog, is_quiet):
    for name in ("_REFRESH_SECONDS", "_MIN_STAGE_SECONDS", "_MIN_LINE_INTERVAL_SECONDS"):
        monkeypatch.setattr(status, name, 0.001)

    def has_display_thread():
        return any(thread.name == "status" for thread in threading.enumerate())

    @click.command()
    @options.quiet
    def block():
        while has_display_thread() and not caplog.records:
            time.sleep(0.001)
        print_line("Saved")
        assert not has_display_thread()

    result = CliRunner().invoke(block, ["--quiet"] * is_quiet, catch_exceptions=False)
    assert result.stdout == "Saved\n"
    assert result.stderr == "" if is_quiet else result.stderr.startswith("Running block  0:")
