"""Selects the data among the arrays of a container, and the arrays that describe its rows."""

import re
from pathlib import Path

from ..errors import DataError
from ..formats.arrays import Members
from .split_names import TRAIN, find_path_split, is_labels_name, parse_split

_DATA_WORD = re.compile(
    r"(?i)images?|features|data|(?<![a-z])x(?![a-z])"
    r"|(?:(?<=train)|(?<=test)|(?<=val)|(?<=valid))x|x(?=train|test|val)"
)
_LABEL_WORDS = ("labels", "label", "y", "Y", "targets", "target")
_MAX_LISTED_MEMBERS = 30


def select_data_member(path: Path, members: Members, part: str | None) -> str:
    """Return the name of the array that `path:part` refers to; by default, the training data."""
    for name in (part or "", (part or "").replace("/", ".")):
        if name in members:
            return name
    names = _list_matrices(members)
    split = parse_split(part) if part else TRAIN
    if split:
        names = _filter_by_split(names, split, is_default=not part)
    elif part:
        names = [name for name in names if part.lower() in name.lower()]
    names = [name for name in names if _DATA_WORD.search(name)] or names
    if len(names) == 1:
        return names[0]
    descriptions = [f"{name} {member.shape}" for name, member in members.items()]
    contents = ", ".join(descriptions[:_MAX_LISTED_MEMBERS]) or "no arrays"
    raise DataError(
        f"Cannot select a data matrix in {path}, which contains {contents}. Specify one as"
        f" {path}:NAME."
    )


def list_label_members(members: Members, data_name: str) -> list[str]:
    """Return the names that the labels of `data_name` may have, the likeliest first."""
    group, base_name = re.split(r"(?=[^./]*$)", data_name, maxsplit=1)
    names = [group + _DATA_WORD.sub(word, base_name) for word in _LABEL_WORDS]
    names += [_DATA_WORD.sub(word, data_name) for word in _LABEL_WORDS]
    names += [group + word for word in _LABEL_WORDS]
    if split := find_path_split(data_name):
        names += [name for name in members if is_labels_name(name) and _is_in_split(name, split)]
    return [*names, *_LABEL_WORDS]


def list_companion_members(members: Members, data_name: str, names: list[str]) -> list[str]:
    """Return those of `names` that are in `members`, and do not describe another split's rows."""
    split = find_path_split(data_name) or TRAIN
    has_one_split = all(_is_in_split(name, split) for name in _list_matrices(members))
    return [
        name
        for name in dict.fromkeys(names)
        if name in members and name != data_name and (has_one_split or _is_in_split(name, split))
    ]


def _list_matrices(members: Members) -> list[str]:
    """Return the arrays that may be data. Row and column vectors count only if there is no other."""
    names = [name for name in members if members[name].shape[1:] and not is_labels_name(name)]
    return [name for name in names if min(members[name].shape[:2]) > 1] or names


def _filter_by_split(names: list[str], split: str, is_default: bool) -> list[str]:
    """Return the `names` in `split`. If it `is_default`, the only split of a file is accepted too."""
    named_matches = [name for name in names if find_path_split(name) == split]
    matches = named_matches or [name for name in names if _is_in_split(name, split)]
    has_one_split = len(set(map(find_path_split, names))) == 1
    return names if is_default and has_one_split else matches


def _is_in_split(name: str, split: str) -> bool:
    """Return whether `name` is in `split`. A name that has no split is in the train split."""
    return (find_path_split(name) or TRAIN) == split
