"""Numbers that stay right past the reach of 32 bits, whether or not JAX's x64 mode is on."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxrl_tabular.core import checks


class Count(NamedTuple):
    """A 64-bit counter in two words."""

    high: Any
    low: Any

    @classmethod
    def of(cls, value: Any) -> "Count":
        return cls(np.uint32(value >> 32), np.uint32(value & 0xFFFFFFFF))

    def plus(self, amount: ArrayLike) -> "Count":
        low = self.low + lax.convert_element_type(amount, np.uint32)
        return Count(self.high + (low < self.low).astype(np.uint32), low)

    def minus(self, earlier: "Count") -> "Count":
        borrow = jnp.asarray(self.low < earlier.low, np.uint32)
        return Count(self.high - earlier.high - borrow, jnp.subtract(self.low, earlier.low))

    def to_int32(self) -> Array:
        """The count, held at the largest int32 once it is past it, as optax holds its own."""
        largest = np.uint32(2**31 - 1)
        return jnp.where(self.high > 0, largest, jnp.minimum(self.low, largest)).astype(np.int32)

    def to_float(self, dtype: DTypeLike) -> Array:
        return self.high.astype(dtype) * 2.0**32 + self.low.astype(dtype)

    def to_int64(self) -> Any:
        return (self.high.astype(np.int64) << 32) | self.low.astype(np.int64)


class Sum(NamedTuple):
    """A running sum that carries its rounding error into the next addition (Kahan, 1965)."""

    value: Array
    excess: Array

    @classmethod
    def zero(cls, dtype: DTypeLike) -> "Sum":
        return cls(jnp.zeros((), dtype), jnp.zeros((), dtype))

    def plus(self, amount: Array) -> "Sum":
        corrected = amount - self.excess
        value = self.value + corrected
        return Sum(value, (value - self.value) - corrected)


class Exact(NamedTuple):
    """float64 numbers that survive `jit`, which rounds float64 leaves but leaves pairs of uint32 alone."""

    rounded: Any
    low: Any = None
    high: Any = None

    @classmethod
    def of(cls, values: Any) -> "Exact":
        if checks.is_traced(values):
            return cls(values)
        exact = np.asarray(values, "<f8")
        words = exact.reshape(-1, 1).view("<u4").reshape(*exact.shape, 2)
        return cls(exact.astype(np.float32), words[..., 0], words[..., 1])

    def to_numpy(self) -> np.ndarray:
        return np.stack([self.low, self.high], axis=-1, dtype="<u4").view("<f8")[..., 0]

    def to_jax(self, dtype: DTypeLike) -> Array:
        if self.low is None or dtype != np.float64:
            return jnp.asarray(self.rounded, dtype)
        return lax.bitcast_convert_type(jnp.stack([self.low, self.high], axis=-1), np.float64)

    def map(self, function: Any) -> "Exact":
        return jax.tree.map(function, self)
