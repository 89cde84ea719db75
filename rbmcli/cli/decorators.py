"""Builds click options from `OptionSpec` declarations."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from ..options.spec import Group, OptionSpec
from .console import format_setting
from .spelling import format_flag, translate_to_flags

Decorator = Callable[[Any], Any]

_METAVARS: dict[type | None, str] = {int: "N", float: "X", tuple: "N[,N...]", Path: "FILE"}


class GroupedOption(click.Option):
    """A click option that knows its `Group`."""

    def __init__(self, *arguments: Any, group: Group, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.group = group


class GroupedCommand(click.Command):
    """A command with so many options that its help lists each `Group` under a heading."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write one section for each group that has options."""
        sections: dict[Group, list[tuple[str, str]]] = {group: [] for group in Group}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "group", Group.GENERAL)].append(record)
        for group, records in sections.items():
            if records:
                with formatter.section(group.value):
                    formatter.write_dl(records)


class _SettingType(click.types.StringParamType):
    """Passes a setting's text to the library, which validates it.

    The choices are listed only when help is shown, because listing unit types imports NumPy.
    """

    def __init__(self, spec: OptionSpec) -> None:
        self.spec = spec

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        alternatives = list(self.spec.list_choices())
        if self.spec.value_type in _METAVARS:
            alternatives.append(_METAVARS[self.spec.value_type])
        return "|".join(alternatives)


def combine_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator that is equivalent to stacking `decorators` in this order."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def make_option(name: str, spec: OptionSpec, **overrides: Any) -> Decorator:
    """Return the click option that passes the keyword `name`.

    `overrides` are keywords of `click.option` that replace those derived from `spec`.
    """
    keywords: dict[str, Any] = {"help": _format_help(spec), "show_default": True}
    if spec.value_type is bool:
        keywords["is_flag"] = True
        keywords["default"] = spec.default
    else:
        keywords["type"] = _get_click_type(spec)
        keywords["metavar"] = spec.metavar or _METAVARS.get(spec.value_type)
        if spec.default is not None:
            keywords["default"] = spec.default
    keywords |= overrides
    return click.option(
        *_list_flags(name, spec), name, cls=GroupedOption, group=spec.group, **keywords
    )


def make_options(specs: Mapping[str, OptionSpec], *names: str) -> Decorator:
    """Return the click options for `names`, or for all of `specs` if no name is given."""
    return combine_decorators(*(make_option(name, specs[name]) for name in names or specs))


def make_pair_option(
    name: str, spec: OptionSpec, example: str, split_pair: Callable[[str, str, int], list[str]]
) -> Decorator:
    """Return a repeatable KEY=VALUE option whose value is a dictionary.

    `split_pair` is `str.rsplit` if a key may contain "=", and `str.split` if a value may.
    """

    def parse_pairs(
        _context: click.Context, _parameter: click.Parameter, pairs: tuple[str, ...]
    ) -> dict[str, str]:
        if not all("=" in pair for pair in pairs):
            raise click.BadParameter(f"write it as {spec.metavar}, such as {example}.")
        return dict(split_pair(pair, "=", 1) for pair in pairs)

    return make_option(name, spec, multiple=True, callback=parse_pairs)


def make_setting_option(name: str, spec: OptionSpec) -> Decorator:
    """Return the click option for a training setting.

    Its value is None unless it is given, so that a preset, a config file or a checkpoint can set it.
    """
    default_text = "chosen from the data" if spec.default is None else format_setting(spec.default)
    spec = spec._replace(default=None, default_text=spec.default_text or default_text)
    if spec.value_type is bool:
        return make_option(name, spec)
    is_repeatable = spec.value_type is list
    return make_option(
        name, spec, type=_SettingType(spec), metavar=spec.metavar, multiple=is_repeatable
    )


def _format_help(spec: OptionSpec) -> str:
    if spec.default_text is None:
        return translate_to_flags(spec.help)
    return translate_to_flags(f"{spec.help} [default: {spec.default_text}]")


def _list_flags(name: str, spec: OptionSpec) -> list[str]:
    if spec.flags:
        return spec.flags.split()
    if spec.value_type is bool and spec.default is None:
        return [f"{format_flag(name)}/{format_flag('no_' + name)}"]
    return [format_flag(name)]


def _get_click_type(spec: OptionSpec) -> Any:
    if spec.value_type is int:
        return click.IntRange(int(spec.minimum))
    if spec.value_type is float:
        return click.FLOAT
    if spec.value_type is Path and spec.metavar == "DIRECTORY":
        return click.Path(file_okay=False, path_type=Path)
    if spec.value_type is Path:
        return click.Path()
    if spec.value_type is None and spec.choices:
        return click.Choice(spec.choices)
    return click.STRING
