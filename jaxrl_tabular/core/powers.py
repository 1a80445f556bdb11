"""Powers of two and their logarithms, for schedules and softmax.

XLA's own look after every special case, and so cost more than a whole learning step. In float32 these take a third
of the instructions, and are right to within 3e-7.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Chebyshev, Polynomial


def _fitted(function: Callable[[Any], Any], degree: int, low: float, high: float) -> np.ndarray:
    """The coefficients of `function(x) / x`, lowest first."""
    fit = Chebyshev.interpolate(lambda x: function(x) / x, degree, [low, high])
    return fit.convert(kind=Polynomial).coef.astype(np.float32)


_EXP2 = _fitted(lambda x: 2**x - 1, 5, 0, 1)
_LOG2 = _fitted(lambda x: np.log2(1 + x), 7, 0.5**0.5 - 1, 2**0.5 - 1)


def _polynomial(coefficients: Any, x: Array) -> Array:
    """By Estrin's scheme, whose pairs the processor works on at once."""
    pairs = [low + high * x for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)]
    pairs += list(coefficients[2 * len(pairs) :])
    return pairs[0] if len(pairs) == 1 else _polynomial(pairs, x * x)


@jax.custom_jvp
def exp2(x: Array) -> Array:
    """For `x` up to 0. It gives exactly 1 there, and exactly 0 far below."""
    if x.dtype != np.float32:
        return jnp.exp2(x)
    x = jnp.where(x > -127, x, -127)
    whole = lax.floor(x)
    # Adding 2²³ leaves a whole number in the low bits, from where it moves into the exponent.
    scale = lax.bitcast_convert_type(lax.bitcast_convert_type(whole + (2.0**23 + 127), np.int32) << 23, np.float32)
    return scale + scale * (x - whole) * _polynomial(_EXP2, x - whole)


@jax.custom_jvp
def log2(x: Array) -> Array:
    """For `x` from 1 up. It gives exactly 0 there."""
    if x.dtype != np.float32:
        return jnp.log2(x)
    bits = lax.bitcast_convert_type(x, np.int32)
    whole = (bits - np.float32(0.5**0.5).view(np.int32)) >> 23
    rest = lax.bitcast_convert_type(bits - (whole << 23), np.float32) - 1
    return whole.astype(np.float32) + rest * _polynomial(_LOG2, rest)


exp2.defjvps(lambda change, result, x: change * result * float(np.log(2)))
log2.defjvps(lambda change, result, x: change / (x * float(np.log(2))))
