"""Packs a right operand, such as the weights, once for all the matmuls of a step that share it."""

from collections.abc import Iterator

import numpy as np

from .matmul import prepack_operand
from .program import Launch

_MIN_USE_COUNTS = {1: 3, 2: 2}
"""By the terms in a word. With fewer uses, writing the copy costs what it saves."""


def reuse_packed_operands(launches: list[Launch]) -> tuple[list[Launch], list[Launch]]:
    """Return the launches that pack the operands which the step never changes, and the new step."""
    setup_launches: list[Launch] = []
    replacements = [[launch] for launch in launches]
    for indices in _group_by_operand(launches):
        products = [launches[index] for index in indices]
        is_constant = not any(_writes_operand(launch, products[0]) for launch in launches)
        if is_constant or len(indices) >= _MIN_USE_COUNTS[products[0].term_count]:
            packing, products = prepack_operand(products)
            for index, product in zip(indices, products, strict=True):
                replacements[index] = [product]
            (setup_launches if is_constant else replacements[indices[0]]).insert(0, packing)
    return setup_launches, [launch for replacement in replacements for launch in replacement]


def _group_by_operand(launches: list[Launch]) -> Iterator[list[int]]:
    """Yield the indices of matmuls with one kernel and one operand, and no write to it in between."""
    groups: dict[tuple[object, ...], list[int]] = {}
    for index, launch in enumerate(launches):
        if (b := launch.operand) is not None:
            groups.setdefault((launch.kernel, b.ctypes.data, b.shape, b.strides), []).append(index)
        for key, indices in list(groups.items()):
            if _writes_operand(launch, launches[indices[0]]):
                yield groups.pop(key)
    yield from groups.values()


def _writes_operand(launch: Launch, product: Launch) -> bool:
    return any(np.may_share_memory(product.operand, written) for written in launch.writes)
