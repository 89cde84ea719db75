"""Philox-4x32 with 10 rounds (Salmon et al., 2011), which gives the same samples as on a GPU."""

from llvmlite import ir

from .functions import to_float
from .values import INT, WORD, Value, constant, shuffle

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_INCREMENTS = 0x9E3779B9, 0xBB67AE85
_ROUND_COUNT = 10
_WORD_COUNT = 4
_LOW_WORD = 0xFFFFFFFF


def philox_uniform(stream: Value, step: Value, row: Value, column: Value, index: Value) -> Value:
    """Return a uniform sample in [0, 1) for each lane. One counter serves four adjacent columns.

    `column` holds consecutive indices from a multiple of four. Each word of the cipher is the low
    half of a 64-bit lane, where one instruction multiplies it; the high half is ignored.
    """

    def widen(x: Value) -> Value:
        return shuffle(range(0, x.width, _WORD_COUNT), x).convert("zext", INT)

    counter_count = column.width // _WORD_COUNT
    words = [widen(column) >> 2, widen(row), widen(index), constant(0, INT, counter_count)]
    keys = [widen(stream), widen(step)]
    for _ in range(_ROUND_COUNT):
        first = (words[0] & _LOW_WORD) * _MULTIPLIERS[0]
        second = (words[2] & _LOW_WORD) * _MULTIPLIERS[1]
        words = [
            (second >> 32) ^ (words[1] ^ keys[0]),
            second,
            (first >> 32) ^ (words[3] ^ keys[1]),
            first,
        ]
        keys = [key + increment for key, increment in zip(keys, _KEY_INCREMENTS, strict=True)]
    pairs = _join_words(words[0], words[1]), _join_words(words[2], words[3])
    order = [counter + pair * counter_count for counter in range(counter_count) for pair in (0, 1)]
    bits = shuffle(order, *pairs).bitcast(ir.VectorType(WORD, column.width))
    return to_float(bits >> 8) * 2.0**-24


def _join_words(low: Value, high: Value) -> Value:
    return (low & _LOW_WORD) | (high << 32)
