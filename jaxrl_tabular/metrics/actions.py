"""Metrics of the actions that a run takes."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tabular.agents.agent import Agent, Spec
from jaxrl_tabular.core.precision import Count, Sum, one_more
from jaxrl_tabular.core.pytree import field
from jaxrl_tabular.core.tables import largest, read, write
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.envs.bandits import Arms, Testbed
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.metrics.metric import Metric, Moment
from jaxrl_tabular.metrics.truth import gaps, kept, solution, solvable


class Visits(Metric):
    """How often each action has been taken in each state."""

    def start(self, spec: Spec) -> Array:
        return jnp.zeros((spec.num_states, spec.num_actions), np.uint32)

    def count(self, visits: Array, t: Transition, last: Array, env_state: Any) -> Array:
        return write(visits, (t.state, t.action), one_more(read(visits, t.state, t.action)))

    def measure(self, visits: Array, now: Moment) -> tuple[Array, Array]:
        return visits, visits


class OptimalActions(Metric):
    """The share of the actions taken since the last checkpoint that were optimal. At the first it is NaN."""

    _best: Any = field(default=None, init=False)

    def prepared(self, env: Env, agent: Agent) -> Self:
        return self if isinstance(env, Testbed) else self._with(_best=solution(solvable(env)).best_actions)

    def start(self, spec: Spec) -> tuple[Count, Count]:
        return Count.of(0), Count.of(0)

    def count(self, tally: tuple[Count, Count], t: Transition, last: Array, env_state: Any) -> tuple[Count, Count]:
        optimal = _arm_gap(env_state, t) == 0 if self._best is None else read(self._best, t.state, t.action)
        return tally[0].plus(optimal), tally[1].plus(1)

    def measure(self, tally: Any, now: Moment) -> tuple[Any, Array]:
        optimal, taken = (jax.tree.map(jnp.asarray, count).to_float(now.table.dtype) for count in tally)
        return jax.tree.map(jnp.zeros_like, tally), optimal / taken


class Regret(Metric):
    """The sum of V* − Q* over the actions taken so far.

    An episode's gaps have the mean V*(s₀) − V^π(s₀), without the noise of its rewards. Unlike that difference,
    they are also defined when the policy changes within the episode.
    """

    _gaps: Any = field(default=None, init=False)

    def prepared(self, env: Env, agent: Agent) -> Self:
        return self if isinstance(env, Testbed) else self._with(_gaps=kept(env, "gaps", lambda: gaps(solvable(env))))

    def start(self, spec: Spec) -> tuple[Sum, Array]:
        return Sum.zero(spec.dtype), jnp.zeros((), np.uint32)

    def count(self, tally: tuple[Sum, Array], t: Transition, last: Array, env_state: Any) -> tuple[Sum, Array]:
        total, age = tally
        # With no time limit there is one table of gaps, and a read past the end gives the last.
        gap = _arm_gap(env_state, t) if self._gaps is None else read(self._gaps, age, t.state, t.action)
        return total.plus(gap), jnp.where(last, 0, age + 1)

    def measure(self, tally: tuple[Sum, Array], now: Moment) -> tuple[Any, Array]:
        # A compensated sum turns an infinite gap into NaN.
        return tally, jnp.where(jnp.isnan(tally[0].value), np.inf, tally[0].value)


def _arm_gap(arms: Arms, t: Transition) -> Array:
    return largest(arms.means) - read(arms.means, t.action)
