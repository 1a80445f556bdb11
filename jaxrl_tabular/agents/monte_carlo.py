"""The on-policy Monte Carlo methods of Sutton and Barto's chapter 5."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_tabular import schedules, updates
from jaxrl_tabular.agents.agent import Control, Spec
from jaxrl_tabular.agents.episode import Episode, Visit
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.pytree import field
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.core.tables import read
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.updates import SampleAverage


class MonteCarloState(NamedTuple):
    estimates: Array | SampleAverage
    episode: Episode


class MonteCarloControl(Control):
    """On-policy control from the returns of whole episodes (§5.4).

    Attributes:
        first_visit: whether only the first visit to a pair in each episode counts, or every visit.
        alpha: a step size, or `None` for sample averages.
    """

    acts_before_update: ClassVar[bool] = True
    needs_episodes: ClassVar[bool] = True

    first_visit: bool = field(default=True, static=True, check=checks.flag)
    alpha: schedules.Rate | None = field(default=None, check=schedules.fraction)

    @property
    def _in_order(self) -> bool:
        """Order matters only when one entry takes several constant steps."""
        return self.alpha is not None and not self.first_visit

    def start(self, spec: Spec) -> MonteCarloState:
        q = super().start(spec)
        estimates = SampleAverage.start(q) if self.alpha is None else q
        return MonteCarloState(estimates, Episode.empty(q, spec.max_length, self.first_visit))

    def q(self, state: MonteCarloState) -> Array:
        return state.estimates.mean if isinstance(state.estimates, SampleAverage) else state.estimates

    def update(self, state: MonteCarloState, t: Transition, last: Array, rng: Rng) -> tuple[Rng, MonteCarloState]:
        visit = Visit(t.state, t.action, t.reward, t.discount)
        bootstrap = read(self.q(state), t.next_state, t.next_action)
        return rng, state._replace(episode=state.episode.add(visit, last, bootstrap, self._in_order))

    def pending(self, state: MonteCarloState) -> Array:
        return state.episode.waiting > 0

    def drain(self, state: MonteCarloState) -> MonteCarloState:
        episode, visit, value, ready = state.episode.pop(self._in_order)
        entry = visit.entry(self.q(state))
        if isinstance(state.estimates, SampleAverage):
            return MonteCarloState(updates.sample_average(state.estimates, entry, value), episode)
        return MonteCarloState(updates.toward(state.estimates, entry, value, jnp.where(ready, self.alpha, 0)), episode)
