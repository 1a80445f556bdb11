"""Q-learning that rehearses between real steps: on a model, as in Sutton and Barto's chapter 8, or on its memories."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tabular.agents.agent import Spec, WithRoom
from jaxrl_tabular.agents.estimates import Estimates
from jaxrl_tabular.agents.model import Model
from jaxrl_tabular.agents.temporal_difference import QLearning
from jaxrl_tabular.core import checks, random
from jaxrl_tabular.core.pytree import field
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.core.tables import MAX_UNROLLED, Buffer, largest, read, write
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.updates.targets import back_up


def _count(name: str, value: Any) -> Any:
    return checks.whole(name, value, 0)


class Planning(QLearning):
    """Makes `planning_steps` more updates after each real step. A step size by visit counts those too."""

    counts_updates: ClassVar[bool] = True

    planning_steps: int = field(default=5, check=_count)

    @property
    def updates_per_step(self) -> Any:
        return 1 + self.planning_steps

    def table(self, state: Any) -> Array:
        return state.estimates.table


class Modelling(Planning):
    """Plans on a model that holds each pair's mean reward, and how often it has led where.

    Attributes:
        changes: how often a pair's result may switch and still be taken for a change of the world, after which the
            model repeats the last result. One more switch shows chance, and the model uses all that it has counted.
        outcomes: room for next states, for each pair on average. By default what the env needs, or 64 if it cannot say.
    """

    changes: int = field(default=1, check=_count)
    outcomes: int | None = field(default=None, static=True, check=checks.whole)


class Rehearsal(NamedTuple):
    """The state of a `Rehearsing` agent.

    Attributes:
        rng: the run's private generator, which moves in here at the first step so that `drain` can draw from it.
        cue: what to recall next. It is chosen one update ahead, so that the loads of the two overlap.
    """

    estimates: Estimates
    memory: Any
    rng: Rng
    cue: Any
    waiting: Array


class Rehearsing(Planning):
    """Learns alike from a real step and from those that it recalls."""

    @abc.abstractmethod
    def blank(self, spec: Spec) -> Any:
        """Its memory before the first step."""

    @abc.abstractmethod
    def remember(self, memory: Any, t: Transition) -> Any: ...

    @abc.abstractmethod
    def choose(self, memory: Any, bits: Array) -> Any:
        """A cue, at random."""

    @abc.abstractmethod
    def recall(self, memory: Any, cue: Any, rng: Rng) -> tuple[Rng, Transition]: ...

    def start(self, spec: Spec) -> Rehearsal:
        estimates, memory = Estimates.start(super().start(spec), self.alpha), self.blank(spec)
        zero = jnp.zeros((), np.uint32)
        cue = jax.tree.map(jnp.zeros_like, jax.eval_shape(self.choose, memory, zero))
        return Rehearsal(estimates, memory, Rng(zero, zero, zero, zero), cue, jnp.zeros((), np.int32))

    def update(self, state: Any, t: Transition, last: Array, rng: Rng) -> tuple[Rng, Any]:
        unseeded = (state.rng.a | state.rng.b | state.rng.c | state.rng.d) == 0
        own, bits = Rng(*(jnp.where(unseeded, x, y) for x, y in zip(rng, state.rng, strict=True))).bits()
        estimates, memory = self._learn(state.estimates, t), self.remember(state.memory, t)
        return rng, Rehearsal(
            estimates, memory, own, self.choose(memory, bits), jnp.asarray(self.planning_steps, np.int32)
        )

    def pending(self, state: Rehearsal) -> Array:
        return state.waiting > 0

    def drain(self, state: Rehearsal) -> Rehearsal:
        rng, t = self.recall(state.memory, state.cue, state.rng)
        rng, bits = rng.bits()
        cue = self.choose(state.memory, bits)
        return Rehearsal(self._learn(state.estimates, t), state.memory, rng, cue, state.waiting - 1)

    def _learn(self, estimates: Estimates, t: Transition) -> Estimates:
        target = back_up(t.reward, t.discount, largest(read(estimates.table, t.next_state), t.next_mask))
        return estimates.learn((t.state, t.action), target, self.alpha)


class Explored(NamedTuple):
    """A model, and the `length` states that have been acted in.

    Attributes:
        actions: for each state, the `tried` actions in the order of their first try, then a spare slot.
    """

    model: Model
    states: Buffer
    length: Array
    actions: Array
    tried: Array


class DynaQ(Rehearsing, Modelling):
    """Q-learning that also learns from steps sampled from its model (§8.2; Sutton, 1990)."""

    def blank(self, spec: Spec) -> Any:
        zero, actions = jnp.zeros((), np.int32), jnp.zeros((spec.num_states, spec.num_actions + 1), np.int32)
        states = Buffer.like(zero, spec.num_states + 1)
        return Explored(Model.empty(spec, self.outcomes), states, zero, actions, jnp.zeros(spec.num_states, np.int32))

    def remember(self, memory: Any, t: Transition) -> Any:
        model, states, length, actions, tried = memory
        before = read(tried, t.state)
        after = before + (~model.has_tried(t.state, t.action)).astype(np.int32)
        return Explored(
            model.counting(t, self.changes),
            states.put(length, t.state),
            length + (before == 0).astype(np.int32),
            write(actions, (t.state, before), t.action),
            write(tried, (t.state,), after),
        )

    def choose(self, memory: Any, bits: Array) -> tuple[Array, Array]:
        state = memory.states.get(random.below(bits, memory.length, memory.states.capacity))
        return state, self._action_in(memory, state, random.again(bits))

    def recall(self, memory: Any, cue: Any, rng: Rng) -> tuple[Rng, Transition]:
        rng, bits = rng.bits()
        t = memory.model.sample(bits, *cue)
        return rng, t._replace(next_mask=memory.model.mask(t.next_state))

    def _action_in(self, memory: Explored, state: Array, bits: Array) -> Array:
        choice = random.below(bits, read(memory.tried, state), memory.actions.shape[1])
        return read(memory.actions, state, choice)


class Timed(NamedTuple):
    """`tried_at` is `[S, A]`, in steps."""

    explored: Explored
    tried_at: Array
    time: Array


class DynaQPlus(DynaQ):
    """Dyna-Q that plans with a bonus of `kappa` √τ for a pair last tried τ steps ago (§8.3; Sutton, 1990).

    It also plans with actions that it has never tried, as if they stayed in place and paid nothing.
    """

    kappa: float = field(default=1e-3, check=checks.not_negative)

    def blank(self, spec: Spec) -> Timed:
        never = jnp.zeros((), np.uint32)
        return Timed(super().blank(spec), jnp.broadcast_to(never, spec[:2]), never)

    def remember(self, memory: Timed, t: Transition) -> Timed:
        explored, time = super().remember(memory.explored, t), memory.time + 1
        tried_at = write(memory.tried_at, (t.state, t.action), time)
        return Timed(explored, tried_at, time)

    def choose(self, memory: Timed, bits: Array) -> tuple[Array, Array]:
        return super().choose(memory.explored, bits)

    def recall(self, memory: Timed, cue: Any, rng: Rng) -> tuple[Rng, Transition]:
        model, (rng, t) = memory.explored.model, super().recall(memory.explored, cue, rng)
        tried = model.has_tried(t.state, t.action)
        next_state, discount = jnp.where(tried, t.next_state, t.state), jnp.where(tried, t.discount, model.gamma)
        idle = (memory.time - read(memory.tried_at, t.state, t.action)).astype(t.reward.dtype)
        reward = t.reward + self.kappa * jnp.sqrt(idle)
        return rng, Transition(t.state, t.action, reward, discount, next_state, next_mask=model.mask(next_state))

    def _action_in(self, memory: Explored, state: Array, bits: Array) -> Array:
        mask = memory.model.mask(state)
        return random.pick(bits, jnp.ones(memory.model.newest.shape[1], bool) if mask is None else mask)


class Recent(NamedTuple):
    """A ring of `length` steps. The next goes in `slot`."""

    steps: Buffer
    slot: Array
    length: Array


class ReplayQLearning(Rehearsing, WithRoom):
    """Q-learning that also replays steps drawn evenly from its last `capacity` (Lin, 1992)."""

    capacity: int = field(default=10_000, check=checks.whole)

    def __post_init__(self) -> None:
        super().__post_init__()
        if checks.is_traced(self.capacity):
            raise TypeError("capacity sizes a buffer, so it cannot be traced. To try several, use sweep's grid.")
        vars(self)["_room"] = self.capacity

    def blank(self, spec: Spec) -> Recent:
        step, zero = Transition.blank(spec.num_actions, spec.dtype), jnp.zeros((), np.int32)
        kept = step.keeping()._replace(next_state=step.next_state, next_mask=step.next_mask if spec.masked else None)
        return Recent(Buffer.like(kept, self._room), zero, zero)

    def remember(self, memory: Recent, t: Transition) -> Recent:
        steps, slot, length = memory
        following = jnp.where(slot + 1 == self.capacity, 0, slot + 1)
        return Recent(steps.put(slot, t.only(steps.slots)), following, jnp.maximum(length, slot + 1))

    def choose(self, memory: Recent, bits: Array) -> Transition:
        # For tiny ranges `below` rounds another way, which would make a run depend on the other capacities in its grid.
        return memory.steps.get(random.below(bits, memory.length, max(self._room, MAX_UNROLLED + 1)))

    def recall(self, memory: Recent, cue: Transition, rng: Rng) -> tuple[Rng, Transition]:
        return rng, cue
