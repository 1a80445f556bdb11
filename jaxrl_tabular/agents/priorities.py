"""A priority queue of states and actions."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxrl_tabular.core.tables import larger, largest, read, write
from jaxrl_tabular.policies import greedy_action


class Priorities(NamedTuple):
    """A tournament tree. Unlike a heap's, its changes follow a path of fixed length, and so need no loop.

    Attributes:
        pairs: `[S, A]`, where 0 means not queued.
        tree: node i holds the larger of nodes 2i and 2i + 1. The second half holds each state's highest priority.
        first: the lowest pair of the highest priority.
    """

    pairs: Array
    tree: Array
    first: tuple[Array, Array]

    @classmethod
    def empty(cls, num_states: int, num_actions: int, dtype: DTypeLike) -> "Priorities":
        tree, zero = jnp.zeros(2 << (num_states - 1).bit_length(), dtype), jnp.zeros((), np.int32)
        return cls(jnp.zeros((num_states, num_actions), dtype), tree, (zero, zero))

    @property
    def highest(self) -> Array:
        return read(self.tree, 1)

    def of(self, state: Array, action: Array) -> Array:
        return read(self.pairs, state, action)

    def with_priority(self, state: Array, action: Array, priority: Array) -> "Priorities":
        """`priority` raises the pair's, or is 0 to take the first pair out."""
        row = jnp.where(np.arange(self.pairs.shape[1], dtype=np.int32) == action, priority, read(self.pairs, state))
        leaf = state + (1 << self._height)
        path, maxima, tree = [leaf >> level for level in range(self._height + 1)], [largest(row)], self.tree
        for node in path[:-1]:
            maxima.append(larger(maxima[-1], read(tree, node ^ 1)))
        # The lower pair wins a tie, which 1 more in the last bit turns into a lead.
        wins_ties = (state - self.first[0]) * len(row) < self.first[1] - action
        leads = jnp.where(wins_ties, _bits(priority) + 1, _bits(priority)) > _bits(self.highest)
        leader = jnp.where(leads, state, self.first[0]), jnp.where(leads, action, self.first[1])
        taken = _bits(priority) == 0
        for node, maximum in zip(path, maxima, strict=True):
            tree = write(tree, (node,), maximum)
        changed = self._replace(pairs=write(self.pairs, (state, action), priority), tree=tree)
        return changed._replace(first=lax.cond(taken, changed._first, lambda: leader))

    def _first(self) -> tuple[Array, Array]:
        node = jnp.ones((), np.uint32)
        for _ in range(self._height):
            node = 2 * node + (_bits(read(self.tree, 2 * node)) < _bits(self.highest)).astype(np.uint32)
        state = (node - (1 << self._height)).astype(np.int32)
        return state, greedy_action(jnp.zeros((), np.uint32), read(self.pairs, state), None)

    @property
    def _height(self) -> int:
        return len(self.tree).bit_length() - 2


def _bits(priority: Array) -> Array:
    """They have the order of the priorities, and compare in half the time."""
    return lax.bitcast_convert_type(priority, f"uint{8 * priority.dtype.itemsize}")
