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
from jaxrl_tabular.core.precision import one_more
from jaxrl_tabular.core.tables import Buffer, read, write
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.updates.targets import SampleAverage, sample_average

# The outcomes that there is room for, for each pair on average, in an env that does not say how many it has.
_ROOM = 64


class Outcome(NamedTuple):
    """Where a pair has led, and how often.

    Attributes:
        end: twice the next state, plus 1 if the episode went on.
        older: the number of the pair's outcome before it, or 0.
    """

    end: Array
    times: Array
    older: Array

    @property
    def next_state(self) -> Array:
        return self.end >> 1

    def if_it_goes_on(self, value: Array) -> Array:
        return jnp.where(self.end & 1, value, 0)


class Belief(NamedTuple):
    """A pair pays `reward`. Its outcomes from `first` on count as often as they were seen, up to `weight` in all."""

    first: Array
    weight: Array
    reward: Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Model:
    """For each state and action, a linked list of the outcomes seen. They are numbered from 1.

    Attributes:
        newest: `[S, A]`, the head of each list.
        switches: `[S, A]`, how often a result differed from the one before.
        masks: `[S, A]`, the actions allowed in the states seen; `None` if all always are.
        gamma: the discount of a step that does not terminate; 0 until one has been seen.
        widest: a bound on the length of a list.
    """

    outcomes: Buffer
    size: Array
    newest: Array
    rewards: SampleAverage
    switches: Array
    beliefs: Belief
    masks: Any
    gamma: Array
    widest: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def empty(cls, spec: Spec, room: int | None) -> "Model":
        """`room` is for each pair on average."""
        shape, (widest, total) = spec[:2], spec.outcome_bounds
        if room or not total:
            total = spec.num_states * spec.num_actions * min(room or _ROOM, widest)
        none, zeros, values = jnp.zeros((), np.uint32), jnp.zeros(shape, np.uint32), jnp.zeros(shape, spec.dtype)
        outcomes = Buffer.like(Outcome(jnp.zeros((), np.int32), none, none), total + 1)
        masks = jnp.ones(shape, bool) if spec.masked else None
        beliefs, gamma = Belief(zeros, zeros, values), jnp.zeros((), spec.dtype)
        return cls(outcomes, none, zeros, SampleAverage.start(values), zeros, beliefs, masks, gamma, widest)

    def mask(self, state: Array) -> Array | None:
        return None if self.masks is None else read(self.masks, state)

    def has_tried(self, state: Array, action: Array) -> Array:
        return read(self.beliefs.weight, state, action) > 0

    def counting(self, t: Transition, changes: Any) -> "Model":
        """With one more step counted. Until its result has switched over `changes` times, a pair repeats its last."""
        pair, goes_on = (t.state, t.action), t.discount != 0
        end = 2 * t.next_state + goes_on.astype(np.int32)
        newest, believed = read(self.newest, *pair), self._belief(*pair)

        def differs(number: Array) -> Array:
            return (number > 0) & (self.outcomes.get(number).end != end)

        number = self._walk(self.widest, differs, lambda number: self.outcomes.get(number).older, newest)
        is_new, known = number == 0, self.outcomes.get(number)
        size = self.size + is_new.astype(np.uint32)
        older = jnp.where(is_new, newest, known.older)
        outcome = Outcome(end, jnp.where(is_new, 1, one_more(known.times)), older)
        # An outcome that finds no room must not pass unnoticed, so it makes the run diverge. Slot 0 takes it.
        fits = size < self.outcomes.capacity
        size, reward = jnp.where(fits, size, self.size), jnp.where(fits, t.reward, np.nan)
        number, newest = jnp.where(is_new & fits, size, number), jnp.where(is_new & fits, size, newest)

        switches = read(self.switches, *pair)
        switched = (believed.weight > 0) & ((number != believed.first) | (reward != believed.reward))
        switches = jnp.where(switched, one_more(switches), switches)
        rewards = sample_average(self.rewards, pair, reward)
        counted = Belief(newest, read(rewards.samples, *pair), read(rewards.mean, *pair))
        by_chance = switches > jnp.asarray(changes, np.uint32)
        belief = jax.tree.map(
            lambda x, y: jnp.where(by_chance, x, y), counted, Belief(number, jnp.ones_like(number), reward)
        )
        masks = self.masks
        if masks is not None:
            masks = write(write(masks, (t.state,), t.mask), (t.next_state,), t.next_mask)
        return Model(
            self.outcomes.put(number, outcome),
            size,
            write(self.newest, pair, newest),
            rewards,
            write(self.switches, pair, switches),
            jax.tree.map(lambda table, x: write(table, pair, x), self.beliefs, belief),
            masks,
            jnp.where(goes_on, t.discount, self.gamma),
            self.widest,
        )

    def sample(self, bits: Array, state: Array, action: Array) -> Transition:
        """A step from a pair that has been tried."""
        belief = self._belief(state, action)

        def lies_beyond(at: tuple[Array, Array]) -> Array:
            return (at[1] >= self.outcomes.get(at[0]).times) & (at[0] > 0)

        def onward(at: tuple[Array, Array]) -> tuple[Array, Array]:
            outcome = self.outcomes.get(at[0])
            return outcome.older, at[1] - outcome.times

        rank = random.below(bits, belief.weight, 2**32)
        outcome = self.outcomes.get(self._walk(self.widest - 1, lies_beyond, onward, (belief.first, rank))[0])
        return Transition(state, action, belief.reward, outcome.if_it_goes_on(self.gamma), outcome.next_state)

    def expected_target(self, state: Array, action: Array, value: Callable[[Array], Array]) -> Array:
        """The mean of R + γ `value(S′)` after a pair that has been tried."""
        belief = self._belief(state, action)

        def onward(at: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            outcome, (_, weight, total) = self.outcomes.get(at[0]), at
            times = jnp.minimum(outcome.times, weight)
            total += times.astype(total.dtype) * outcome.if_it_goes_on(self.gamma * value(outcome.next_state))
            return outcome.older, weight - times, total

        outset = belief.first, belief.weight, jnp.zeros_like(belief.reward)
        total = self._walk(self.widest, lambda at: (at[0] > 0) & (at[1] > 0), onward, outset)[2]
        return belief.reward + total / jnp.maximum(belief.weight, 1).astype(total.dtype)

    def _belief(self, state: Array, action: Array) -> Belief:
        return Belief(*(read(table, state, action) for table in self.beliefs))

    @staticmethod
    def _walk(most: int, goes_on: Callable[[Any], Array], onward: Callable[[Any], Any], at: Any) -> Any:
        """A `while_loop` along one list, that takes `most` turns at most."""
        if most > 1:
            return lax.while_loop(goes_on, onward, at)
        return jax.tree.map(functools.partial(jnp.where, goes_on(at)), onward(at), at) if most else at
