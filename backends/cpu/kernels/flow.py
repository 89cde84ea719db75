"""Loops, branches and variables in a kernel."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .values import Value, builder, promote


class Variable:
    """A value that a loop or a branch changes."""

    def __init__(self, first: Value | int) -> None:
        [first] = promote(first)
        with builder().goto_entry_block():
            self._slot = builder().alloca(first.code.type)
        self.value = first

    @property
    def value(self) -> Value:
        return Value(builder().load(self._slot))

    @value.setter
    def value(self, new: Value) -> None:
        builder().store(new.code, self._slot)


@contextlib.contextmanager
def loop_while(condition: Callable[[], Value]) -> Iterator[None]:
    head, body, after = (builder().append_basic_block() for _ in range(3))
    builder().branch(head)
    builder().position_at_end(head)
    builder().cbranch(condition().code, body, after)
    builder().position_at_end(body)
    yield
    builder().branch(head)
    builder().position_at_end(after)


def loop_range(start: Any, end: Any, step: Any = 1) -> Iterator[Value]:
    number = Variable(start)
    with loop_while(lambda: number.value < end):
        yield number.value
        number.value += step


def if_then(condition: Value) -> Any:
    return builder().if_then(condition.code)


def if_else(condition: Value, likely: bool | None = None) -> Any:
    """Gives a context for each of the two branches."""
    return builder().if_else(condition.code, likely)
