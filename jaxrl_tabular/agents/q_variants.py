"""Variants of Q-learning that change its bias or its rate of convergence."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tabular import schedules, updates
from jaxrl_tabular.agents.agent import Spec, WithRoom
from jaxrl_tabular.agents.estimates import Estimates, step_size
from jaxrl_tabular.agents.temporal_difference import QLearning
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.precision import one_more
from jaxrl_tabular.core.pytree import field
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.core.tables import largest, read, write
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.schedules import Polynomial
from jaxrl_tabular.updates import SampleAverage
from jaxrl_tabular.updates.q_variants import greedy_target, speedy_step

MAX_TABLES = 1024


class Ensemble(NamedTuple):
    """The `[S, N, A]` tables, and their minimum, which is kept so that acting costs the same for any N."""

    members: Estimates
    lowest: Array


class MaxminQLearning(QLearning, WithRoom):
    """Acts on, bootstraps from and reports the minimum of several tables. Each step updates one, drawn at random.

    Lan, Pan, Fyshe and White (2020), "Maxmin Q-learning", Algorithm 1, without its replay buffer.

    Attributes:
        tables: one is Q-learning, and more turn its overestimates into underestimates.
    """

    counts_updates: ClassVar[bool] = True

    tables: int = field(default=2, check=lambda name, value: checks.whole(name, value, high=MAX_TABLES))

    def __post_init__(self) -> None:
        super().__post_init__()
        if checks.is_traced(self.tables):
            raise TypeError("tables fixes the agent's memory, so jit must not trace it. Vary it in a sweep's grid.")
        vars(self)["_room"] = self.tables

    def start(self, spec: Spec) -> Ensemble:
        q = super().start(spec)
        # Room that only others in the grid need is never the minimum.
        in_use = jnp.arange(self._room, dtype=np.int32) < self.tables
        return Ensemble(Estimates.start(jnp.where(in_use[None, :, None], q[:, None], np.inf), self.alpha), q)

    def table(self, state: Ensemble) -> Array:
        return state.lowest

    def update(self, state: Any, t: Transition, last: Array, rng: Rng) -> tuple[Rng, Any]:
        rng, bits = rng.bits()
        learner = lax.rem(bits, jnp.asarray(self.tables, np.uint32))
        target = greedy_target(t, read(state.lowest, t.next_state))
        members = state.members.learn((t.state, learner, t.action), target, self.alpha)
        corner = (t.state, jnp.zeros_like(t.state), t.action)
        column = lax.dynamic_slice(members.table, corner, (1, self._room, 1), allow_negative_indices=False)
        return rng, Ensemble(members, write(state.lowest, (t.state, t.action), -largest(-column.ravel())))


class Momentum(NamedTuple):
    """Q, and for each entry its value before its last update, the `clock` at that update, and their number."""

    q: Array
    previous: Array
    updated: Array
    counts: Array
    clock: Array


class SpeedyQLearning(QLearning):
    """Passes a change in the next state's value on at once, where Q-learning passes on a share `alpha` of it.

    Azar, Munos, Ghavamzadeh and Kappen (2011), "Speedy Q-learning". The paper updates every entry in each round, and
    under `Synchronous` this is its algorithm. Along a trajectory, an entry of the next state counts as changed only if
    it has been updated since this one was, or equally often. Passing one change on at every visit would diverge.

    Attributes:
        alpha: a step size, or `None` for the paper's: 1/n at an entry's n-th update.
    """

    counts_updates: ClassVar[bool] = True

    alpha: schedules.Rate = field(default=None, check=schedules.fraction)

    @property
    def step_sizes(self) -> Sequence[Any]:
        return [Polynomial(by="visit") if self.alpha is None else self.alpha]

    def start(self, spec: Spec) -> Momentum:
        q = super().start(spec)
        never = jnp.zeros(q.shape, np.uint32)
        return Momentum(q, q, never, never, jnp.zeros((), np.uint32))

    def table(self, state: Momentum) -> Array:
        return state.q

    def update(self, state: Any, t: Transition, last: Array, rng: Rng) -> tuple[Rng, Any]:
        entry, tables, clock = (t.state, t.action), state[:4], one_more(state.clock)
        value, _, then, count = (read(table, *entry) for table in tables)
        row, previous, updated, counts = (read(table, t.next_state) for table in tables)
        changed = (updated > then) | (counts == count)
        # A product, because a choice between floats compiles to a branch that is hard to predict.
        earlier = row + changed.astype(row.dtype) * (previous - row)
        q = speedy_step(state.q, t, step_size(count, self.alpha, row.dtype), earlier)
        records = zip(tables[1:], (value, clock, one_more(count)), strict=True)
        return rng, Momentum._make([q, *(write(table, entry, x) for table, x in records), clock])


class Averaged(NamedTuple):
    iterate: Array
    average: SampleAverage


class AveragedQLearning(QLearning):
    """Q-learning that reports, for each entry, the mean of its values after each of its updates (Polyak-Ruppert).

    Li, Yang, Liang, Zhang and Jordan (2023), "A statistical analysis of Polyak-Ruppert averaged Q-learning". It acts
    on and bootstraps from the latest values.
    """

    counts_updates: ClassVar[bool] = True

    alpha: schedules.Rate = field(default=Polynomial(power=0.51, by="visit"), check=schedules.fraction)

    def start(self, spec: Spec) -> Averaged:
        q = super().start(spec)
        return Averaged(q, SampleAverage.start(q))

    def table(self, state: Averaged) -> Array:
        return state.average.mean

    def row(self, state: Averaged, observation: Array, mask: Array) -> Array:
        return read(state.iterate, observation)

    def update(self, state: Any, t: Transition, last: Array, rng: Rng) -> tuple[Rng, Any]:
        entry = t.state, t.action
        alpha = step_size(read(state.average.samples, *entry), self.alpha, state.iterate.dtype)
        value = read(state.iterate, *entry) + alpha * updates.q_learning_error(state.iterate, t)
        return rng, Averaged(write(state.iterate, entry, value), updates.sample_average(state.average, entry, value))
