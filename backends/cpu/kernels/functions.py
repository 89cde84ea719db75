"""What formulas and kernels call. exp, log and sin are series: LLVM would call libm for each lane."""

import math

from .values import FLOAT, WORD, Value, call, maximum, minimum, select

_LN2 = math.log(2)
_LN2_HEAD = 0.693359375  # few enough bits that n times it is exact
_LN2_TAIL = _LN2 - _LN2_HEAD
_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves round(x) + 127, a float's exponent, in the low bits
_ONE_BITS, _ROOT_HALF_BITS = 0x3F800000, 0x3F3504F3


def greater(x: Value, y: Value) -> Value:
    """1.0 where x > y, and 0.0 elsewhere."""
    return (x > y).convert("uitofp", FLOAT)


def or_else(x: Value, other: Value) -> Value:
    """`other` where x is NaN."""
    return select(x.equals(x), x, other)


def to_float(x: Value) -> Value:
    return x.convert("uitofp", FLOAT)


def to_word(x: Value) -> Value:
    return x.convert("fptosi", WORD)


def square_root(x: Value) -> Value:
    return call(f"llvm.sqrt.v{x.width}f32", x.code.type, x)


def _bits_of(x: Value) -> Value:
    return x.convert("bitcast", WORD)


def _from_bits(x: Value) -> Value:
    return x.convert("bitcast", FLOAT)


def exponential(x: Value) -> Value:
    """e^x = 2^n · e^r with |r| ≤ ln(2)/2. It is 0 below -88 and infinite above 88.4."""
    x = minimum(maximum(x, -88.0), 89.0)
    rounded = x * (1 / _LN2) + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * _LN2_HEAD - n * _LN2_TAIL
    tail = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))
    return (1.0 + r * (1.0 + r * (0.5 + r * (1 / 6 + r * tail)))) * _from_bits(
        _bits_of(rounded) << 23
    )


def logarithm(x: Value) -> Value:
    """log x = n·ln(2) + 2·atanh((m - 1) / (m + 1)), where x = 2^n · m and √½ ≤ m < √2."""
    exponent = (_bits_of(x) + (_ONE_BITS - _ROOT_HALF_BITS)) >> 23
    m = _from_bits(_bits_of(x) - (exponent << 23) + _ONE_BITS)
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    series = s * (2.0 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9)))))
    return (to_float(exponent) - 127.0) * _LN2 + series + x * 0.0  # the last term keeps a NaN


def sine(x: Value) -> Value:
    """sin x for |x| ≤ π/2."""
    z = x * x
    tail = 1 / 362880 - z * (1 / 39916800)
    return x * (1.0 - z * (1 / 6 - z * (1 / 120 - z * (1 / 5040 - z * tail))))
