"""Arithmetic that works alike on a number in generated code and on a NumPy column.

A formula that is needed in both places, such as a scale's, is written once with these.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scorestream.pmml.native.registers import Number

Real = TypeVar("Real", Number, NDArray[np.float64])

DECIMAL_SCALE = 1e6
RELATIVE_NOISE = 1e-14
SIZE_OF_TERMS = 1e4
# Beyond it, a double has no six decimals.
_LARGEST = 9e9


@dataclass(frozen=True)
class Elementwise:
    """A function of one number, by its name in LLVM or the C library, and in NumPy."""

    native: str
    numpy: Callable[[Any], Any]

    def __call__(self, values: Real) -> Real:
        if isinstance(values, Number):
            return values.code.call(Number, self.native, values)
        return np.asarray(self.numpy(values), np.float64)


floor = Elementwise("llvm.floor.f64", np.floor)
ceil = Elementwise("llvm.ceil.f64", np.ceil)
rint = Elementwise("llvm.rint.f64", np.rint)
exp = Elementwise("exp", np.exp)
expm1 = Elementwise("expm1", np.expm1)
log = Elementwise("log", np.log)
atan = Elementwise("atan", np.arctan)
erfc = Elementwise("erfc", np.vectorize(math.erfc, [float]))


def from_c_library(name: str) -> Callable[..., Number]:
    """Return a function of the C library that takes and returns doubles, for generated code."""
    return lambda *arguments: arguments[0].code.call(Number, name, *arguments)


def clip(values: Real, low: float, high: float) -> Real:
    """Return the nearest values within the limits. NaN stays NaN."""
    if not isinstance(values, Number):
        return np.clip(values, low, high)
    if low > -math.inf:
        values = (values < low).choose(low, values)
    return (values > high).choose(high, values) if high < math.inf else values


def singles(values: Real) -> Real:
    """Return the nearest 32-bit floats."""
    if isinstance(values, Number):
        return values.to_single()
    return values.astype(np.float32).astype(np.float64)


def round_half_up(values: Real) -> Real:
    """PMML's `round`."""
    return floor(values + 0.5)


def without_noise(values: Real) -> Real:
    """Round to nine decimals, which drops the binary noise that would break a tie."""
    return rint(values * 1e9) / 1e9


def as_decimal(values: Real, size: Real) -> Real:
    """Return the decimal of up to six places that a result misses only by binary noise.

    0.35 * 82000 is then 28700, and not a hair less. Any other number stays as it is. The noise
    grows with the `size` of the numbers that the result was made from.
    """
    nearest = rint(values * DECIMAL_SCALE) / DECIMAL_SCALE + 0.0
    error = abs(nearest - values)
    if isinstance(values, Number):
        return ((error <= size * RELATIVE_NOISE) & (size < _LARGEST)).choose(nearest, values)
    return np.where((error <= size * RELATIVE_NOISE) & (size < _LARGEST), nearest, values)


def sum_as_decimal(total: Real) -> Real:
    """`as_decimal` for a sum, such as a score, whose terms are no longer at hand."""
    return as_decimal(total, abs(total) + SIZE_OF_TERMS)


def logistic(log_odds: Real) -> Real:
    """Return the probability that has these log-odds."""
    return 1.0 / (1.0 + exp(-log_odds))
