"""Decides, without reading them, which text-parsing options can affect the inputs of a call."""

import os
from collections.abc import Iterable

from ..formats import alignments
from ..formats.opening import suffix
from ..options.requirements import Requirement, Satisfied
from .sources import Data, FileFormat, detect_file_format, is_named_dataset, parse_data_path

_PARSING_REQUIREMENTS = (Requirement.TEXT_FILE, Requirement.DELIMITED_TEXT, Requirement.TEXT_CELLS)


def evaluate_parsing_requirements(inputs: Iterable[Data]) -> Satisfied:
    """Return, for each requirement of the parsing options, whether some input may satisfy it."""
    possible = {requirement for data in inputs for requirement in _list_possible_requirements(data)}
    return {requirement: requirement in possible for requirement in _PARSING_REQUIREMENTS}


def _list_possible_requirements(data: Data) -> tuple[Requirement, ...]:
    if not isinstance(data, str | os.PathLike):
        return ()  # an object in memory, or a list of image files
    path = parse_data_path(data)[0]
    if is_named_dataset(path) or path.is_dir():
        return ()
    if not path.is_file() or not path.stat().st_size:
        return _PARSING_REQUIREMENTS  # the reader reports the more useful error
    file_format = detect_file_format(path)
    if file_format is FileFormat.WORKBOOK:
        return (Requirement.TEXT_CELLS,)
    if file_format is not FileFormat.TEXT:
        return ()
    if suffix(path) in alignments.ENDINGS:
        return (Requirement.TEXT_FILE,)
    # An alignment with another extension is included: `delimiter` makes it a table.
    return _PARSING_REQUIREMENTS
