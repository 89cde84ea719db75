"""Prints docs/commands.md from the commands' help. `make reference` writes it."""

import click

from rbmcli.cli import main


def helps(command=main, name="rbm", parent=None):
    """Yield the command path and the help text of `command` and of each of its subcommands."""
    context = click.Context(
        command, parent, name, terminal_width=100, help_option_names=["-h", "--help"]
    )
    yield context.command_path, command.get_help(context)
    for subcommand in getattr(command, "commands", {}).values():
        yield from helps(subcommand, subcommand.name, context)


def reference():
    """Return the text of docs/commands.md."""
    sections = (f"## {path}\n\n```text\n{text}\n```\n" for path, text in helps())
    return "\n".join(["# Commands\n\nGenerated from `--help` by `make reference`.\n", *sections])


if __name__ == "__main__":
    print(reference(), end="")
