"""A priority queue of states and actions."""

import itertools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxrl_tabular.core.tables import largest, read, write

_BITS = 3
_FAN = 1 << _BITS


class Path(NamedTuple):
    """A pair, with the priorities from its own up to the root's."""

    state: Array
    action: Array
    priorities: list[Array]


class Priorities(NamedTuple):
    """A tournament tree. Unlike a heap's, its changes follow a path of fixed length, and so need no loop.

    Attributes:
        levels: first `[S, A]`, where 0 means not queued. Each later one holds the maxima of the rows of the one before.
        top: the highest priority.
    """

    levels: list[Array]
    top: Array

    @classmethod
    def empty(cls, num_states: int, num_actions: int, dtype: DTypeLike) -> "Priorities":
        levels = [jnp.zeros((num_states, num_actions), dtype)]
        while len(levels[-1]) > 1:
            levels.append(jnp.zeros((-(-len(levels[-1]) // _FAN), _FAN), dtype))
        return cls(levels, jnp.zeros((), dtype))

    def of(self, state: Array, action: Array) -> Array:
        return read(self.levels[0], state, action)

    def path_to(self, state: Array, action: Array) -> Path:
        places = zip(self.levels, self._places(state, action), strict=True)
        return Path(state, action, [*(read(level, *place) for level, place in places), self.top])

    def path_of_top(self) -> Path:
        """To the lowest pair of the highest priority, as it will be once that has left the queue."""
        row: Any = np.int32(0)
        rivals = []
        for level in reversed(self.levels):
            children, numbers = read(level, row), np.arange(level.shape[1], dtype=np.int32)
            child = -largest(jnp.where(children == self.top, -numbers, -numbers[-1]))
            rivals.append(largest(jnp.where(numbers == child, 0, children)))
            state, row = row, row * _FAN + child
        left = itertools.accumulate(reversed(rivals), jnp.maximum, initial=jnp.zeros_like(self.top))
        return Path(jnp.asarray(state), child, list(left))

    def with_at_least(self, path: Path, priority: Array) -> "Priorities":
        """With `path` written down, and its pair queued at `priority` unless it stands higher already."""
        *lower, top = (jnp.where(priority > x, priority, x) for x in path.priorities)
        return Priorities(list(map(write, self.levels, self._places(path.state, path.action), lower)), top)

    def _places(self, state: Array, action: Array) -> list[tuple[Array, Array]]:
        rows = [state >> (_BITS * height) for height in range(len(self.levels))]
        return list(zip(rows, [action, *(row & (_FAN - 1) for row in rows[:-1])], strict=True))
