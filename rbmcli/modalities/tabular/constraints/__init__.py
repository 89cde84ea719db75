"""Relations that a table's rows satisfy exactly, and that generated cells must satisfy too.

An RBM learns such a relation only as a strong correlation, so it is enforced after decoding. All
code here takes one number for each schema column: a category is its code, and a date is seconds.
"""

from collections.abc import Mapping
from typing import Any

from ....file_keys import ValueType, get_required, read_keys, write_keys
from .base import Constraint
from .date_parts import DateParts
from .equation import Equation
from .exclusion import Exclusion
from .inequality import Inequality
from .lookup import Lookup
from .one_hot import OneHotGroup

CONSTRAINT_TYPES: tuple[type[Constraint], ...] = (
    Lookup,
    OneHotGroup,
    Exclusion,
    Inequality,
    Equation,
    DateParts,
)
"""In the order in which they are enforced."""


def _write_constraint(constraint: Constraint) -> dict[str, Any]:
    return {"kind": constraint.kind, **write_keys(constraint.file_keys, constraint)}


def _read_constraint(description: Mapping[str, Any]) -> Constraint:
    types_by_kind = {constraint_type.kind: constraint_type for constraint_type in CONSTRAINT_TYPES}
    constraint_type = types_by_kind[get_required(description, "kind")]
    return constraint_type(**read_keys(constraint_type.file_keys, description))


CONSTRAINT_FILE_TYPE = ValueType(_write_constraint, _read_constraint)
