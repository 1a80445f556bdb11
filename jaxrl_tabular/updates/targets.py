"""Forming a target, and moving an estimate toward it. Equation numbers are Sutton and Barto's (2018)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxrl_tabular.core.precision import Sum
from jaxrl_tabular.core.tables import as_floats, in_range, read, write


def discounted(discount: ArrayLike, value: Array) -> Array:
    """`discount * value`, but 0 after termination even if a terminal state's value is not finite."""
    discount = jnp.asarray(discount, value.dtype)
    return discount * jnp.where(discount == 0, 0, value)


def back_up(reward: ArrayLike, discount: ArrayLike, next_value: Array) -> Array:
    """The return one step earlier: R + γ G′ (3.9)."""
    return jnp.asarray(reward, next_value.dtype) + discounted(discount, next_value)


def n_step_return(rewards: ArrayLike, discounts: ArrayLike, bootstrap: ArrayLike = 0.0) -> Array:
    """R₁ + γ₁ R₂ + … + γ₁⋯γₙ `bootstrap`, from `rewards` and `discounts` of shape `[n]` (7.1).

    >>> float(n_step_return([1.0, 2.0], [0.5, 0.5], bootstrap=16.0))
    6.0
    """
    rewards = as_floats(rewards)
    steps = rewards, jnp.asarray(discounts)
    last = jnp.asarray(bootstrap, rewards.dtype)
    return lax.scan(lambda later, step: (back_up(*step, later), None), last, steps, reverse=True)[0]


def nudge(table: Array, index: Sequence[ArrayLike], error: Array, alpha: Any) -> Array:
    # Written as a read and a write: `.at[].add` rounds differently with and without `vmap`.
    old = read(table, *index)
    # As with `.at[]`, an index out of range changes nothing.
    return write(table, index, jnp.where(in_range(table, index), old + jnp.asarray(alpha, table.dtype) * error, old))


def toward(table: ArrayLike, index: Sequence[ArrayLike], target: ArrayLike, alpha: Any) -> Array:
    """Move the entry at `index`, `(state,)` or `(state, action)`, a share `alpha` of the way to `target` (2.4).

    With a return as the target, this is constant-α Monte Carlo (6.1) or an n-step method (7.2, 7.5).

    >>> toward([0.0, 0.0], (1,), target=4.0, alpha=0.25)
    Array([0., 1.], dtype=float32)
    """
    table = as_floats(table)
    return nudge(table, index, jnp.asarray(target, table.dtype) - read(table, *index), alpha)


class SampleAverage(NamedTuple):
    """A table of means, with the counts and the rounding errors that keep them right over 10⁹ samples."""

    mean: Array
    excess: Array
    samples: Array

    @classmethod
    def start(cls, table: ArrayLike) -> "SampleAverage":
        """No samples yet; each entry of `table` stands until its first."""
        table = as_floats(table)
        return cls(table, jnp.zeros_like(table), jnp.zeros(table.shape, np.uint32))


def sample_average(average: SampleAverage, index: Sequence[ArrayLike], target: ArrayLike) -> SampleAverage:
    """Count `target` into the mean at `index` (2.3).

    >>> average = SampleAverage.start([0.0])
    >>> for target in (3.0, 2.0, 1.0):
    ...     average = sample_average(average, (0,), target)
    >>> average.mean
    Array([2.], dtype=float32)
    """
    mean, excess, samples = (read(table, *index) for table in average)
    samples = jnp.minimum(samples, np.uint32(2**32 - 2)) + 1
    moved = Sum(mean, excess).plus((jnp.asarray(target, mean.dtype) - mean) / samples.astype(mean.dtype))
    return jax.tree.map(lambda table, x: write(table, index, x), average, SampleAverage(*moved, samples))
