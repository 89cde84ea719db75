"""Applies the `constraints` option, with which a user adds and drops constraints."""

import ast
import math
import re
from collections.abc import Sequence

import numpy as np

from ....errors import OptionError
from .base import Constraint, TrainingRows
from .equation_search import fit_equation
from .inequality import fit_inequality
from .one_hot import fit_one_hot_group

_SYNTAX = "'a <= b', 'total = a + b', 'bmi = weight / height^2', 'one-hot a, b', 'drop a' or 'none'"
_CONSTANT = -1
"""The key of the constant among the terms of an expression. Other keys are column indices."""

_Terms = dict[int, float]


def apply_constraint_option(
    found: Sequence[Constraint], texts: Sequence[str], rows: TrainingRows
) -> list[Constraint]:
    """Return `found` without the constraints that `texts` drop or replace, and with those they add."""
    kept = list(found)
    added = []
    for text in texts:
        keyword, _, operands = text.strip().partition(" ")
        try:
            if text.strip() == "none":
                kept = []
            elif keyword == "drop":
                columns = set(_parse_column_list(operands, rows))
                remaining = [
                    constraint
                    for constraint in kept
                    if not columns <= set(constraint.column_indices)
                ]
                if len(remaining) == len(kept):
                    raise ValueError("no constraint was found on those columns")
                kept = remaining
            elif keyword == "one-hot":
                added.append(_parse_one_hot_group(operands, rows))
            else:
                added.append(_parse_relation(text, rows))
        except (ValueError, SyntaxError, ZeroDivisionError) as error:
            cause = "it has invalid syntax" if isinstance(error, SyntaxError) else error
            raise OptionError(
                f"Cannot use {text!r} in `constraints`: {cause}. Write it like {_SYNTAX}."
            ) from None
    replaced = [(type(constraint), set(constraint.column_indices)) for constraint in added]
    return added + [
        constraint
        for constraint in kept
        if (type(constraint), set(constraint.column_indices)) not in replaced
    ]


def _parse_expression(text: str, rows: TrainingRows) -> ast.expr:
    """Parse `text` as Python, with `_N` in place of the name of column N, whatever it contains."""
    indices = {column.name: index for index, column in enumerate(rows.columns)}
    names = "|".join(map(re.escape, sorted(indices, key=len, reverse=True)))
    pattern = rf"(?<![\w.])(?:({names})(?![\w.])|[^\W\d][\w.]*)|\^|(?<![<>=])=(?!=)"

    def replace_token(match: re.Match[str]) -> str:
        if match[1]:
            return f"_{indices[match[1]]}"
        if match[0] not in ("^", "="):
            raise ValueError(f"{match[0]} is not a modeled column")
        return "**" if match[0] == "^" else "=="

    return ast.parse(re.sub(pattern, replace_token, text).strip(), mode="eval").body


def _get_column_index(node: ast.expr) -> int:
    if not isinstance(node, ast.Name):
        raise ValueError("a column name is needed in place of an expression")
    return int(node.id.removeprefix("_"))


def _parse_column_list(text: str, rows: TrainingRows) -> list[int]:
    node = _parse_expression(text, rows)
    return list(map(_get_column_index, node.elts if isinstance(node, ast.Tuple) else [node]))


def _parse_one_hot_group(text: str, rows: TrainingRows) -> Constraint:
    columns = list(dict.fromkeys(_parse_column_list(text, rows)))
    if len(columns) < 2 or not set(columns) <= set(rows.binary_indices):
        raise ValueError("it needs two or more columns that have two values each")
    return fit_one_hot_group(rows, columns)


def _parse_relation(text: str, rows: TrainingRows) -> Constraint:
    node = _parse_expression(text, rows)
    if not isinstance(node, ast.Compare) or len(node.ops) != 1:
        raise ValueError("it needs exactly one of =, <, <=, > and >=")
    operator = node.ops[0]
    sides = [node.left, node.comparators[0]]
    if isinstance(operator, ast.Eq):
        return _parse_equation(sides, rows)
    columns = list(map(_get_column_index, sides))
    if len(set(columns) & set(rows.numeric_indices)) != 2:
        raise ValueError("it needs two columns of binned numbers or dates")
    lower, upper = columns[:: -1 if isinstance(operator, ast.Gt | ast.GtE) else 1]
    return fit_inequality(rows, lower, upper, isinstance(operator, ast.Lt | ast.Gt))


def _parse_equation(sides: Sequence[ast.expr], rows: TrainingRows) -> Constraint:
    try:
        terms = _evaluate_sum(ast.BinOp(sides[0], ast.Sub(), sides[1]))
        is_product = False
    except _NonlinearError:
        terms = _evaluate_logarithm(ast.BinOp(sides[0], ast.Div(), sides[1]))
        is_product = True
    total = -terms.pop(_CONSTANT, 0.0)
    terms = {index: coefficient for index, coefficient in terms.items() if coefficient}
    numeric_columns = terms.keys() & rows.numeric_indices
    is_binary_allowed = not is_product and terms.keys() - numeric_columns <= {*rows.binary_indices}
    if (
        len(terms) < 2
        or not numeric_columns
        or not (is_binary_allowed or len(numeric_columns) == len(terms))
    ):
        raise ValueError("it needs two or more columns of binned numbers or dates")
    equation = fit_equation(rows, list(terms), np.array(list(terms.values())), is_product, total)
    if equation is None:
        raise ValueError("no row has all of those columns")
    return equation


class _NonlinearError(ValueError):
    """An expression is not a weighted sum of columns."""


def _evaluate_sum(node: ast.expr) -> _Terms:
    """Return the coefficient of each column in a linear expression."""
    match node:
        case ast.Name():
            return {_get_column_index(node): 1.0}
        case ast.Constant(value=int() | float() as number):
            return {_CONSTANT: float(number)}
        case ast.UnaryOp(ast.USub(), operand):
            return _combine_terms({}, _evaluate_sum(operand), -1)
        case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
            sign = 1 if isinstance(operator, ast.Add) else -1
            return _combine_terms(_evaluate_sum(left), _evaluate_sum(right), sign)
        case ast.BinOp(left, ast.Div(), right):
            return _combine_terms({}, _evaluate_sum(left), 1 / _evaluate_constant(right))
        case ast.BinOp(left, ast.Mult(), right):
            if _evaluate_sum(left).keys() == {_CONSTANT}:
                left, right = right, left
            return _combine_terms({}, _evaluate_sum(left), _evaluate_constant(right))
    raise _NonlinearError("it is neither a sum nor a product")


def _evaluate_constant(node: ast.expr) -> float:
    terms = _evaluate_sum(node)
    if terms.keys() != {_CONSTANT}:
        raise _NonlinearError("it is neither a sum nor a product")
    return terms[_CONSTANT]


def _evaluate_logarithm(node: ast.expr) -> _Terms:
    """Return the exponent of each column in a product, and the logarithm of its constant."""
    match node:
        case ast.Name():
            return {_get_column_index(node): 1.0}
        case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
            sign = 1 if isinstance(operator, ast.Mult) else -1
            return _combine_terms(_evaluate_logarithm(left), _evaluate_logarithm(right), sign)
        case ast.BinOp(left, ast.Pow(), right):
            return _combine_terms({}, _evaluate_logarithm(left), _evaluate_constant(right))
    return {_CONSTANT: math.log(_evaluate_constant(node))}


def _combine_terms(first: _Terms, second: _Terms, factor: float) -> _Terms:
    """Return first + factor·second."""
    return {key: first.get(key, 0) + factor * second.get(key, 0) for key in first | second}
