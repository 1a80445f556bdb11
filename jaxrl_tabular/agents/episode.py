"""What a Monte Carlo method remembers."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxrl_tabular.core.tables import Buffer, read, write
from jaxrl_tabular.updates.targets import back_up


class Visit(NamedTuple):
    """A table entry, and how its return follows from the next visit's: `reward + discount * later`."""

    state: Array
    action: Array
    reward: Array
    discount: Array

    @classmethod
    def blank(cls, dtype: DTypeLike) -> "Visit":
        return cls(*(jnp.zeros((), kind) for kind in (np.int32, np.int32, dtype, dtype)))

    def entry(self, table: Array) -> tuple[Array, ...]:
        return (self.state, self.action)[: table.ndim]


class Episode(NamedTuple):
    """The visits that count, in order. Once the episode has ended, `pop` hands them out with their returns.

    Attributes:
        seen: which entries have been visited, if only first visits count. The reward of a repeat is
            then folded into the visit before it, so even the longest episode holds each entry once.
        newest: a copy of the last visit.
        waiting: the calls of `pop` still to come.
        later: the return that follows the visit to be popped next.
    """

    visits: Buffer
    seen: Array | None
    length: Array
    newest: Visit
    waiting: Array
    later: Array

    @classmethod
    def empty(cls, table: Array, max_length: int, first_visit: bool) -> "Episode":
        blank, zero = Visit.blank(table.dtype), jnp.zeros((), np.int32)
        visits = Buffer.like(blank, min(table.size, max_length) if first_visit else max_length)
        return cls(visits, jnp.zeros(table.shape, bool) if first_visit else None, zero, blank, zero, blank.reward)

    def add(self, visit: Visit, last: Array, bootstrap: Array, in_order: bool) -> "Episode":
        seen, length = self.seen, self.length + 1
        if seen is not None:
            repeat, before = read(seen, *visit.entry(seen)), self.newest
            seen, length = write(seen, visit.entry(seen), True), length - repeat.astype(np.int32)
            reward = before.reward + before.discount * visit.reward
            merged = before._replace(reward=reward, discount=before.discount * visit.discount)
            visit = Visit(*(jnp.where(repeat, old, new) for old, new in zip(merged, visit, strict=True)))
        waiting = jnp.where(last, length * (2 if in_order else 1), 0)
        return Episode(self.visits.put(length - 1, visit), seen, length, visit, waiting, bootstrap)

    def pop(self, in_order: bool) -> tuple["Episode", Visit, Array, Array | bool]:
        """The next visit, its return, and whether to learn from it now.

        Returns are worked out from the end. To hand them out `in_order`, a first pass stores each in its
        visit, and a second goes forward.
        """
        visits, waiting = self.visits, self.waiting - 1
        ready, slot = True, waiting
        if in_order:
            ready = waiting < self.length
            slot = jnp.where(ready, self.length - 1 - waiting, waiting - self.length)
        visit = visits.get(slot)
        value = back_up(visit.reward, visit.discount, self.later)
        if in_order:
            visits = visits.put(slot, visit._replace(reward=value, discount=0))
        seen = None if self.seen is None else write(self.seen, visit.entry(self.seen), False)
        length = jnp.where(waiting > 0, self.length, 0)
        return Episode(visits, seen, length, self.newest, waiting, value), visit, value, ready
