"""The library's names for options and calls, as the command line spells them."""

import ast
import re
import shlex

_FLAGS = {"model": "-m", "output": "-o", "columns": "--column", "constraints": "--constraint"}


def format_flag(name: str) -> str:
    return _FLAGS.get(name, "--" + name.replace("_", "-"))


def translate_to_flags(message: str) -> str:
    """`scale='auto'` becomes --scale auto, and `rbmcli.train` becomes `rbm train`."""
    message = re.sub(r"`rbmcli\.draw_([a-z]+)`", r"`rbm visualize \1`", message)
    message = re.sub(r"`rbmcli\.([a-z]+)\w*`", r"`rbm \1`", message)
    return re.sub(r"(?<!\S)`([a-z]\w*)(?:=([^`]+))?`", _as_flag, message)


def _as_flag(match: re.Match[str]) -> str:
    try:
        value = ast.literal_eval(match[2] or "True")
    except (SyntaxError, ValueError):  # a user's own text
        return match[0]
    if isinstance(value, bool):
        return format_flag(match[1] if value else f"no_{match[1]}")
    words = map("=".join, value.items()) if isinstance(value, dict) else [str(value)]
    return f"{format_flag(match[1])} {shlex.join(words)}"
