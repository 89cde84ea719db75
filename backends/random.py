"""Counter-based random numbers: Threefry-2x32 with 20 rounds (Salmon et al., 2011).

A draw is a pure function of (stream, step, row, column), so it does not depend on the backend,
the thread count or how rows are batched. The cipher uses operators only: NumPy evaluates it as
it stands, and the other backends trace it into their kernels.
"""

import hashlib
from typing import Any, NamedTuple

import numpy as np

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = 0x1BD11BDA
_FIRST = np.uint32(0)


class Draws(NamedTuple):
    """Names one matrix of random numbers. Make one with `Draws.of`."""

    stream: Any
    step: Any
    first_row: Any
    coarse: bool = False
    """Whether a compiled backend with reduced precision may use Philox, which is faster."""

    @classmethod
    def of(cls, seed: int, *purpose: object, step: Any = _FIRST) -> "Draws":
        """The stream for this seed and purpose.

        `step` is a uint32. Pass a one-element device array to get fresh numbers from a captured
        step each time that the array changes.
        """
        name = "/".join(map(str, (seed, *purpose)))
        digest = hashlib.blake2s(name.encode(), digest_size=4).digest()
        return cls(np.uint32(int.from_bytes(digest, "little")), step, _FIRST)

    def branch(self, *purpose: object) -> "Draws":
        """An independent stream, for the same step and rows."""
        return self._replace(stream=Draws.of(int(self.stream), *purpose).stream)

    def from_row(self, row: int) -> "Draws":
        """The same matrix, for a caller that holds only its rows from `row` on."""
        return self._replace(first_row=np.uint32(row))


def threefry(key: tuple[Any, Any], counter: tuple[Any, Any]) -> tuple[Any, Any]:
    """Encrypt two uint32 words under a two-word key."""
    keys = (key[0], key[1], key[0] ^ key[1] ^ _KEY_PARITY)
    x, y = counter[0] + keys[0], counter[1] + keys[1]
    for group in range(5):
        for bits in _ROTATIONS[group % 2]:
            x = x + y
            y = ((y << bits) | (y >> (32 - bits))) ^ x
        x = x + keys[(group + 1) % 3]
        y = y + (keys[(group + 2) % 3] + (group + 1))
    return x, y
