"""Arranges operations into as few launches as their dependencies allow.

At an RBM's sizes, a step costs its launches and its memory traffic. Each operation goes to the
earliest stage that follows all that it depends on, and the operations of a stage share a kernel.
Threads cannot wait for other blocks, so an operation joins the stage of one that it depends on only
if both access each shared element from the same thread. The two are then fused: the value passes
between them in a register, and is not stored at all if nothing reads it before it is overwritten.
"""

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .operations import Access, ElementwiseOperation, Matmul, Operation
from .views import View

MAX_KERNEL_PARAMETER_COUNT = 400  # a kernel's parameters take at most 4 kB


@dataclass(eq=False)
class FusedGroup:
    """Operations with one layout, which the same threads run in order."""

    operations: list[Operation]
    dead_stores: set[View] = field(default_factory=set)
    """The outputs that a later group overwrites before anything reads them from memory."""

    @property
    def parameter_count(self) -> int:
        """An upper bound on the kernel parameters that the group needs."""
        return sum(map(_count_parameters, self.operations))


Launch = list[FusedGroup] | Matmul
"""A kernel, whose groups are independent of each other, or a call of cuBLAS."""


class _Use(NamedTuple):
    operation: Operation | Matmul
    access: Access


def schedule_operations(operations: Sequence[Operation | Matmul]) -> list[Launch]:
    """Return launches that leave memory as running `operations` in order would."""
    views = {access.view for operation in operations for access in operation.accesses}

    @functools.cache
    def find_overlaps(view: View) -> list[View]:
        return [other for other in views if view.overlaps(other)]

    scheduler = _Scheduler(find_overlaps)
    for operation in operations:
        scheduler.add_operation(operation)
    scheduler.delay_producers()
    launches = list(scheduler.list_launches())
    _mark_dead_stores(launches, find_overlaps)
    return launches


class _Dependency(NamedTuple):
    earlier: Operation | Matmul
    later: Operation | Matmul
    can_fuse: bool
    passes_value: bool
    """Whether `later` reads what `earlier` writes."""


class _Scheduler:
    """Kernels take the even stages, and matmuls the odd ones between them."""

    def __init__(self, find_overlaps: Callable[[View], list[View]]) -> None:
        self._find_overlaps = find_overlaps
        self._last_write: dict[View, _Use] = {}
        self._reads_since_write: dict[View, list[_Use]] = collections.defaultdict(list)
        self._dependents: dict[Operation | Matmul, list[_Dependency]] = collections.defaultdict(
            list
        )
        self._stage_of: dict[Operation | Matmul, int] = {}
        self._group_of: dict[Operation | Matmul, FusedGroup] = {}

    def add_operation(self, operation: Operation | Matmul) -> None:
        """Put the operation in the earliest stage that its dependencies allow."""
        dependencies = list(self._find_dependencies(operation))
        for dependency in dependencies:
            self._dependents[dependency.earlier].append(dependency)
        if isinstance(operation, Matmul):
            stage = max((self._stage_of[one.earlier] for one in dependencies), default=-1)
            self._stage_of[operation] = stage | 1
        else:
            self._place_in_kernel(operation, dependencies)
        for access in operation.accesses:
            if access.is_write:
                self._last_write[access.view] = _Use(operation, access)
                self._reads_since_write[access.view] = []
            else:
                self._reads_since_write[access.view].append(_Use(operation, access))

    def delay_producers(self) -> None:
        """Move each group into the later one that consumes its result, if nothing needs it sooner."""
        first_operations = dict.fromkeys(group.operations[0] for group in self._group_of.values())
        for first in sorted(first_operations, key=self._stage_of.__getitem__, reverse=True):
            group = self._group_of[first]
            dependents = [
                dependency
                for operation in group.operations
                for dependency in self._dependents[operation]
                if self._group_of.get(dependency.later) is not group
            ]
            stage = min((self._stage_of[one.later] for one in dependents), default=0)
            nearest = [one for one in dependents if self._stage_of[one.later] == stage]
            if all(one.can_fuse for one in nearest) and any(one.passes_value for one in nearest):
                self._try_merge([group, *(self._group_of[one.later] for one in nearest)], stage)

    def list_launches(self) -> Iterator[Launch]:
        stages: dict[int, list[Operation | Matmul]] = collections.defaultdict(list)
        for operation, stage in self._stage_of.items():
            stages[stage].append(operation)
        for stage in sorted(stages):
            yield from (operation for operation in stages[stage] if isinstance(operation, Matmul))
            groups = [self._group_of[one] for one in stages[stage] if one in self._group_of]
            yield from _split_into_kernels(list(dict.fromkeys(groups)))

    def _find_dependencies(self, operation: Operation | Matmul) -> Iterator[_Dependency]:
        for access in operation.accesses:
            for view in self._find_overlaps(access.view):
                uses = [self._last_write[view]] if view in self._last_write else []
                if access.is_write:
                    uses += self._reads_since_write[view]
                for use in uses:
                    can_fuse = _can_fuse(use, _Use(operation, access))
                    yield _Dependency(use.operation, operation, can_fuse, not access.is_write)

    def _place_in_kernel(self, operation: Operation, dependencies: list[_Dependency]) -> None:
        earliest_stages = (self._stage_of[one.earlier] + (not one.can_fuse) for one in dependencies)
        stage = max(earliest_stages, default=0)
        stage += stage % 2
        fused = (one.earlier for one in dependencies if self._stage_of[one.earlier] == stage)
        own_group = FusedGroup([operation])
        if not self._try_merge([*(self._group_of[earlier] for earlier in fused), own_group], stage):
            self._stage_of[operation] = stage + 2
            self._group_of[operation] = own_group

    def _try_merge(self, groups: list[FusedGroup], stage: int) -> bool:
        """Fuse the groups, in order, at `stage`. Returns False if one kernel could not hold them."""
        merged = FusedGroup([one for group in dict.fromkeys(groups) for one in group.operations])
        if merged.parameter_count > MAX_KERNEL_PARAMETER_COUNT:
            return False
        self._stage_of |= dict.fromkeys(merged.operations, stage)
        self._group_of |= dict.fromkeys(merged.operations, merged)
        return True


def _can_fuse(earlier: _Use, later: _Use) -> bool:
    if not (earlier.access.is_thread_local and later.access.is_thread_local):
        return False
    assert isinstance(earlier.operation, Operation) and isinstance(later.operation, Operation)
    is_same_view = earlier.access.view == later.access.view
    layout = earlier.operation.layout
    return is_same_view and layout is not None and layout == later.operation.layout


def _count_parameters(operation: Operation) -> int:
    """An array takes a pointer and a stride, and a group takes four sizes."""
    count = len(operation.parameters) + 4
    if isinstance(operation, ElementwiseOperation):
        count += 2 * (len(operation.inputs) + len(operation.outputs))
    return count


def _split_into_kernels(groups: list[FusedGroup]) -> Iterator[list[FusedGroup]]:
    kernel: list[FusedGroup] = []
    parameter_count = 0
    for group in groups:
        if kernel and parameter_count + group.parameter_count > MAX_KERNEL_PARAMETER_COUNT:
            yield kernel
            kernel = []
            parameter_count = 0
        kernel.append(group)
        parameter_count += group.parameter_count
    if kernel:
        yield kernel


def _mark_dead_stores(launches: list[Launch], find_overlaps: Callable[[View], list[View]]) -> None:
    """Walk backward, tracking the views whose next access in memory is a complete write."""
    overwritten: set[View] = set()
    for launch in reversed(launches):
        for unit in [launch] if isinstance(launch, Matmul) else launch:
            stores, loads = _list_memory_traffic(unit)
            if isinstance(unit, FusedGroup):
                unit.dead_stores = stores & overwritten
            overwritten |= stores
            for view in loads:
                overwritten.difference_update(find_overlaps(view))


def _list_memory_traffic(unit: FusedGroup | Matmul) -> tuple[set[View], set[View]]:
    """Return the views that `unit` writes completely, and those whose old values it reads."""
    stores: set[View] = set()
    loads: set[View] = set()
    for operation in unit.operations if isinstance(unit, FusedGroup) else [unit]:
        is_elementwise = isinstance(operation, ElementwiseOperation)
        for access in operation.accesses:
            if not access.is_write and access.view not in stores:
                loads.add(access.view)
            elif isinstance(operation, Matmul) or (is_elementwise and access.is_thread_local):
                stores.add(access.view)
    return stores, loads
