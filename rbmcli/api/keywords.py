"""Decorators that handle the keyword arguments of the public calls."""

import difflib
import functools
import os
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from typing import Any, get_args

from ..applicability import list_given_options, reject_inapplicable_options
from ..data.options import PARSING_OPTION_NAMES, PER_ROW_OPTIONS
from ..data.parsing_requirements import evaluate_parsing_requirements
from ..options.arguments import CALL_ARGUMENTS
from ..options.spec import OptionSpec, get_option_specs
from ..runs import config_file

_INPUT_ARGUMENTS = ("data", "valid", "samples", "history", "ratings", "sequences", "folder")
"""The arguments of the public calls that are read with the parsing options."""


def configurable[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Make `function` read the keywords that are omitted or None from the file that `config` names."""
    parameters = Signature.from_callable(function).parameters
    keyword_names = [
        name for name, parameter in parameters.items() if parameter.kind is Parameter.KEYWORD_ONLY
    ]

    @functools.wraps(function)
    def call_with_config(*arguments: Any, **keywords: Any) -> Result:
        if config_path := keywords.get("config"):
            overrides = {name: value for name, value in keywords.items() if value is not None}
            keywords = config_file.read_config(config_path, keyword_names) | overrides
        return function(*arguments, **keywords)

    return call_with_config


def public[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Expand the `**options: Unpack[...]` parameter of `function` into named keywords.

    `help` then lists each option with its default, and an unknown keyword raises a `TypeError`
    that suggests the closest name. Arguments are validated against their declarations, and a
    parsing option that can affect no input of the call is rejected.
    """
    signature = _expand_signature(function)
    specs = _get_keyword_specs(function) | CALL_ARGUMENTS.get(function.__name__, {})
    scalar_specs = {name: spec for name, spec in specs.items() if spec.is_scalar}

    @functools.wraps(function)
    def call_with_checks(*arguments: Any, **keywords: Any) -> Result:
        if unknown_names := keywords.keys() - signature.parameters.keys():
            name = min(unknown_names)
            matches = difflib.get_close_matches(name, list(signature.parameters), 1)
            suggestion = f" Did you mean {matches[0]!r}?" if matches else ""
            raise TypeError(f"{function.__name__}() has no option {name!r}.{suggestion}")
        bound = signature.bind(*arguments, **keywords)
        for name, value in bound.arguments.items():
            if name in scalar_specs and value is not None:
                bound.arguments[name] = scalar_specs[name].validate_value(name, value)
        call_arguments, call_keywords = bound.args, bound.kwargs
        if list_given_options(keywords, PARSING_OPTION_NAMES):
            bound.apply_defaults()
            _reject_inapplicable_parsing_options(bound.arguments)
        return function(*call_arguments, **call_keywords)

    vars(call_with_checks)["__signature__"] = signature
    return call_with_checks


def _reject_inapplicable_parsing_options(arguments: Mapping[str, Any]) -> None:
    """Raise `InapplicableOptionError` if a parsing option is certain to affect no input.

    `arguments` holds all arguments of a call by name. The check needs all inputs at once, because
    one set of parsing options serves them all.
    """
    if arguments.get("config") or arguments.get("resume"):
        return  # the options may repeat those that an earlier run recorded
    if "data" in arguments and arguments["data"] is None:
        return  # the input is the model's training data, which is not known yet
    inputs = [arguments[name] for name in _INPUT_ARGUMENTS if name in arguments]
    for name in PER_ROW_OPTIONS:
        source = arguments.get(name)  # a string may also be a column's name or a pattern
        if isinstance(source, str | os.PathLike) and os.path.isfile(os.path.expanduser(source)):
            inputs.append(source)
    if inputs:
        reject_inapplicable_options(arguments, evaluate_parsing_requirements(inputs))


def _expand_signature(function: Callable[..., Any]) -> Signature:
    """Return the signature without annotations, and with one keyword for each option."""
    parameters = dict(Signature.from_callable(function).parameters)
    parameters.pop("options", None)
    for name, spec in _get_keyword_specs(function).items():
        parameters[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=spec.default)
    return Signature(
        [parameter.replace(annotation=Parameter.empty) for parameter in parameters.values()]
    )


def _get_keyword_specs(function: Callable[..., Any]) -> dict[str, OptionSpec]:
    """Return the specs of the keywords in the function's `**options: Unpack[...]`, if it has that."""
    options = Signature.from_callable(function).parameters.get("options")
    return get_option_specs(get_args(options.annotation)[0]) if options else {}
