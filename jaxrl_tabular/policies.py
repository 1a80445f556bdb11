"""Ways to choose an action from a row of action values."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrl_tabular import schedules
from jaxrl_tabular.core import checks, random, tables
from jaxrl_tabular.core.pytree import Pytree, field

__all__ = ["EpsilonGreedy", "Fixed", "Policy", "Uniform", "epsilon_greedy"]


class Policy(Pytree, abc.ABC):
    """Subclasses define `probs`, and may define a faster `sample`.

    `q_row` and `mask` have shape `[A]`; `mask` is true for the actions allowed. Only a policy that is
    a table needs `state`.
    """

    @abc.abstractmethod
    def probs(self, q_row: ArrayLike, mask: ArrayLike | None = None, state: Any = None) -> Array:
        """The probability of each action, `[A]`."""

    def sample(self, key: Array, q_row: ArrayLike, mask: ArrayLike | None = None, state: Any = None) -> Array:
        """One action drawn from `probs`, with a JAX key or one word from an `Rng`."""
        return random.categorical(random.as_bits(key), self.probs(q_row, mask, state))

    def value(self, q_row: Array, mask: ArrayLike | None = None, state: Any = None) -> Array:
        """Σₐ π(a) `q_row[a]`, over the actions that can be taken."""
        probs = self.probs(q_row, mask, state)
        return tables.total(probs * jnp.where(probs > 0, q_row, 0))


class EpsilonGreedy(Policy):
    """Any allowed action with probability `epsilon`, else a greedy one. Exact ties share equally."""

    epsilon: Any = field(default=0.1, check=schedules.fraction, kw_only=False)

    def probs(self, q_row: ArrayLike, mask: ArrayLike | None = None, state: Any = None) -> Array:
        q_row, mask = _row_and_mask(q_row, mask)
        epsilon = jnp.asarray(self.epsilon, q_row.dtype)
        allowed = jnp.ones(q_row.shape, bool) if mask is None else mask
        greedy = _at_least(tables.largest(q_row, mask), q_row, mask)
        return _shared(epsilon, allowed) + _shared(1 - epsilon, greedy)

    def sample(self, key: Array, q_row: ArrayLike, mask: ArrayLike | None = None, state: Any = None) -> Array:
        q_row, mask = _row_and_mask(q_row, mask)
        bits = random.as_bits(key)
        # Exploring is a tie between all allowed actions.
        bar = jnp.where(random.chance(bits, self.epsilon), -np.inf, tables.largest(q_row, mask))
        return random.pick(random.again(bits), _at_least(bar, q_row, mask))


class Fixed(Policy):
    """A policy that ignores action values: `[S, A]` probabilities, or `[S]` actions."""

    table: Any = field(check=checks.policy_table, kw_only=False)

    def probs(self, q_row: ArrayLike, mask: ArrayLike | None = None, state: Any = None) -> Array:
        q_row, _ = _row_and_mask(q_row, mask)
        entry = tables.read(self.table, state)
        return entry.astype(q_row.dtype) if entry.ndim else jax.nn.one_hot(entry, len(q_row), dtype=q_row.dtype)

    def sample(self, key: Array, q_row: ArrayLike, mask: ArrayLike | None = None, state: Any = None) -> Array:
        if jnp.ndim(self.table) == 1:
            return tables.read(self.table, state).astype(np.int32)
        return super().sample(key, q_row, mask, state)


class Uniform(Policy):
    """Every allowed action equally often."""

    def probs(self, q_row: ArrayLike, mask: ArrayLike | None = None, state: Any = None) -> Array:
        return EpsilonGreedy(1.0).probs(jnp.zeros_like(tables.as_floats(q_row)), mask)

    def sample(self, key: Array, q_row: ArrayLike, mask: ArrayLike | None = None, state: Any = None) -> Array:
        return EpsilonGreedy(1.0).sample(key, jnp.zeros_like(tables.as_floats(q_row)), mask)


def as_policy(name: str, value: Any) -> Policy:
    return value if isinstance(value, Policy) else Fixed(checks.policy_table(name, value))


def fixed_policy(name: str, value: Any) -> Policy:
    policy = as_policy(name, value)
    if not isinstance(policy, Fixed | Uniform):
        raise TypeError(f"{name} must not depend on action values here: give [S, A] probabilities or [S] actions.")
    return policy


def epsilon_greedy(q_row: ArrayLike, epsilon: Any, mask: ArrayLike | None = None, *, step: Any = None) -> Array:
    """The probabilities of `EpsilonGreedy`. If `epsilon` is an optax schedule, it is read at `step`.

    >>> epsilon_greedy([9.0, 2.0, 1.0], 0.3, mask=[False, True, True])
    Array([0.  , 0.85, 0.15], dtype=float32)
    """
    return EpsilonGreedy(schedules.current("epsilon", epsilon, step)).probs(q_row, mask)


def greedy_action(bits: Array, q_row: Array, mask: Array | None) -> Array:
    return random.pick(bits, _at_least(tables.largest(q_row, mask), q_row, mask))


def _at_least(bar: Array, q_row: Array, mask: Array | None) -> Array:
    # Not `>=`: a row that has diverged to NaN must still yield an allowed action.
    high_enough = ~(q_row < bar)
    return high_enough if mask is None else high_enough & mask


def _shared(probability: Array, among: Array) -> Array:
    count = tables.total(among.astype(np.int32)).astype(probability.dtype)
    return jnp.where(among, probability / jnp.maximum(count, 1), 0)


def _row_and_mask(q_row: ArrayLike, mask: ArrayLike | None) -> tuple[Array, Array | None]:
    row = tables.as_floats(q_row)
    if row.ndim != 1:
        raise ValueError(f"q_row must have shape [A], got {row.shape}. Use jax.vmap for several rows.")
    return row, tables.as_mask(mask, len(row))
