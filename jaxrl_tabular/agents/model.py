"""What a planning method learns of the world. Memory follows the number of outcomes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tabular.agents.agent import Spec
from jaxrl_tabular.core import random
from jaxrl_tabular.core.precision import Sum, one_more
from jaxrl_tabular.core.tables import Buffer, entries, read, write
from jaxrl_tabular.core.transition import Transition

# The outcomes that there is room for, for each pair on average, in an env that does not say how many it has.
_ROOM = 64
# Lists up to this long are walked without a branch, which the processor could not predict.
_SHORT = 4


class Outcome(NamedTuple):
    """Where a pair has led, and how often. `older` is the number of the pair's outcome before it, or 0."""

    next_state: Any
    goes_on: Any
    times: Any
    older: Any


class Pair(NamedTuple):
    """The outcomes from `first` on count as often as they were seen, up to `weight` in all.

    Attributes:
        newest: the head of the list of all its outcomes.
        switches: how often a result differed from the one before.
    """

    first: Any
    weight: Any
    newest: Any
    switches: Any
    visits: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Model:
    """For each state and action, a linked list of the outcomes seen. They are numbered from 1.

    An `Outcome` or a `Pair` is stored as one row, so that it takes one trip to memory.

    Attributes:
        rewards: `[S, A, 3]`: the reward to plan with, and the mean reward as a `Sum`.
        masks: `[S, A]`, the actions allowed in the states seen; `None` if all always are.
        gamma: the largest discount seen.
        widest: a bound on the length of a list.
    """

    outcomes: Buffer
    size: Array
    pairs: Array
    rewards: Array
    masks: Any
    gamma: Array
    widest: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def empty(cls, spec: Spec, room: int | None) -> "Model":
        """`room` is for each pair on average."""
        shape, (widest, total) = spec[:2], spec.branching
        if room or not total:
            total = spec.num_states * spec.num_actions * min(room or _ROOM, widest)
        return cls(
            Buffer.like(np.zeros(len(Outcome._fields), np.uint32), total + 1),
            jnp.zeros((), np.uint32),
            jnp.zeros((*shape, len(Pair._fields)), np.uint32),
            jnp.zeros((*shape, 3), spec.dtype),
            jnp.ones(shape, bool) if spec.masked else None,
            jnp.zeros((), spec.dtype),
            widest,
        )

    def mask(self, state: Array) -> Array | None:
        return None if self.masks is None else read(self.masks, state)

    def has_tried(self, state: Array, action: Array) -> Array:
        return self._pair(state, action).weight > 0

    def counting(self, t: Transition, changes: Any) -> "Model":
        """With one more step counted. Until its result has switched over `changes` times, a pair repeats its last."""
        entry, pair = (t.state, t.action), self._pair(t.state, t.action)
        believed, *mean = entries(read(self.rewards, *entry))
        next_state, goes_on = t.next_state.astype(np.uint32), (t.discount != 0).astype(np.uint32)

        def differs(number: Array) -> Array:
            outcome = self._outcome(number)
            return (number > 0) & ((outcome.next_state != next_state) | (outcome.goes_on != goes_on))

        number = self._walk(self.widest, differs, lambda number: self._outcome(number).older, pair.newest)
        is_new, known = number == 0, self._outcome(number)
        times, older = jnp.where(is_new, 1, one_more(known.times)), jnp.where(is_new, pair.newest, known.older)
        # An outcome that finds no room must not pass unnoticed, so it makes the run diverge. Slot 0 takes it.
        added = is_new & (self.size + 1 < self.outcomes.capacity)
        size, reward = self.size + added.astype(np.uint32), jnp.where(is_new & ~added, np.nan, t.reward)
        number, newest = jnp.where(added, size, number), jnp.where(added, size, pair.newest)

        switched = (pair.visits > 0) & ((number != pair.first) | (reward != believed))
        switches, visits = jnp.where(switched, one_more(pair.switches), pair.switches), one_more(pair.visits)
        average = Sum(*mean).plus((reward - mean[0]) / visits.astype(reward.dtype))
        by_chance = switches > jnp.asarray(changes, np.uint32)
        pair = Pair(jnp.where(by_chance, newest, number), jnp.where(by_chance, visits, 1), newest, switches, visits)
        rewards = jnp.where(by_chance, average.value, reward), *average
        masks = self.masks
        if masks is not None:
            masks = write(write(masks, (t.state,), t.mask), (t.next_state,), t.next_mask)
        return Model(
            self.outcomes.put(number, jnp.stack(Outcome(next_state, goes_on, times, older))),
            size,
            write(self.pairs, entry, jnp.stack(pair)),
            write(self.rewards, entry, jnp.stack(rewards)),
            masks,
            jnp.where(t.discount > self.gamma, t.discount, self.gamma),
            self.widest,
        )

    def sample(self, bits: Array, state: Array, action: Array) -> Transition:
        """A step from a pair that has been tried."""
        pair = self._pair(state, action)

        def lies_beyond(at: tuple[Array, Array]) -> Array:
            return (at[1] >= self._outcome(at[0]).times) & (at[0] > 0)

        def onward(at: tuple[Array, Array]) -> tuple[Array, Array]:
            outcome = self._outcome(at[0])
            return outcome.older, at[1] - outcome.times

        rank = random.below(bits, pair.weight, 2**32)
        outcome = self._outcome(self._walk(self.widest - 1, lies_beyond, onward, (pair.first, rank))[0])
        discount = jnp.where(outcome.goes_on > 0, self.gamma, 0)
        return Transition(
            state, action, read(self.rewards, state, action, 0), discount, outcome.next_state.astype(np.int32)
        )

    def expected_target(self, state: Array, action: Array, value: Callable[[Array], Array]) -> Array:
        """The mean of R + γ `value(S′)` after a pair that has been tried."""
        pair = self._pair(state, action)

        def onward(at: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            outcome, (_, weight, total) = self._outcome(at[0]), at
            times = jnp.minimum(outcome.times, weight)
            total += times.astype(total.dtype) * jnp.where(outcome.goes_on > 0, value(outcome.next_state), 0)
            return outcome.older, weight - times, total

        outset = pair.first, pair.weight, jnp.zeros_like(self.gamma)
        total = self._walk(self.widest, lambda at: (at[0] > 0) & (at[1] > 0), onward, outset)[2]
        return read(self.rewards, state, action, 0) + self.gamma * (
            total / jnp.maximum(pair.weight, 1).astype(total.dtype)
        )

    def _pair(self, state: Array, action: Array) -> Pair:
        return Pair(*entries(read(self.pairs, state, action)))

    def _outcome(self, number: Array) -> Outcome:
        return Outcome(*entries(self.outcomes.get(number)))

    def _walk(self, most: int, goes_on: Callable[[Any], Array], onward: Callable[[Any], Any], at: Any) -> Any:
        """A `while_loop` along one list, that takes `most` turns at most."""
        if self.widest > _SHORT:
            return lax.while_loop(goes_on, onward, at)
        for _ in range(most):
            at = jax.tree.map(functools.partial(jnp.where, goes_on(at)), onward(at), at)
        return at
