"""Finds the split that the name of a file, a directory or an array refers to."""

import functools
import re

TRAIN = "train"
VALIDATION = "val"
TEST = "test"
SPLITS = (TRAIN, VALIDATION, TEST)

_SPLITS_BY_WORD = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval", "evaluation"), VALIDATION),
    **dict.fromkeys(("test", "testing", "t10k", "holdout"), TEST),
}
_WORD = re.compile(r"(?i:t10k)|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
"""Matches each word of a name in snake case, camel case or upper case."""
_SPLIT_WORD = re.compile(
    rf"[xy]?({'|'.join(_SPLITS_BY_WORD)})([xy]|set|(batch)?(data|images?|labels?|targets?))?"
)
"""Matches a split's word in lower case, with any affix that has no separator: xtest, trainlabels."""
_LABELS_NAME = re.compile(r"(?i)label(?!l?ed)|target|(?<![a-z])y(?![a-z])")


def parse_split(word: str) -> str | None:
    """Return the split that all of `word` names, in any letter case, or None."""
    return _SPLITS_BY_WORD.get(word.lower())


@functools.lru_cache(4096)
def find_split(name: str) -> str | None:
    """Return the split that a word of `name` names, or None if there is not exactly one."""
    splits = {split for word in _WORD.findall(name) if (split := _parse_affixed_word(word))}
    return splits.pop() if len(splits) == 1 else None


def find_path_split(path: str) -> str | None:
    """Return the split of the outermost component of a slash-separated `path` that has one."""
    return next(filter(None, map(find_split, path.split("/"))), None)


def remove_split(name: str) -> str:
    """Return `name` without its split's word: "cats" for "cats_train", and "" for "train"."""
    remainder = _WORD.sub(lambda word: "" if _parse_affixed_word(word[0]) else word[0], name)
    return remainder.strip("-_. ")


def is_labels_name(name: str) -> bool:
    """Return whether `name` is that of the labels beside a split's data, as y_train and testY are."""
    spaced_name = re.sub(f"(?i){'|'.join(_SPLITS_BY_WORD)}", " ", name)
    return bool(_LABELS_NAME.search(spaced_name))


def _parse_affixed_word(word: str) -> str | None:
    match = _SPLIT_WORD.fullmatch(word.lower())
    return _SPLITS_BY_WORD[match[1]] if match else None
