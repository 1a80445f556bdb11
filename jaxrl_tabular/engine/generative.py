"""Runs that query a generative model instead of following a trajectory."""

import jax.numpy as jnp
from jax import Array

from jaxrl_tabular.core.tables import read
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.state import Run


class Generative(Job):
    """An episode takes one step from each of `starts`, which holds `[pairs, 2]` states and actions."""

    @property
    def episode_limit(self) -> int:
        return len(self.starts)

    def begin_episode(self, run: Run) -> Run:
        state, action = read(self.starts, run.time.age, 0), read(self.starts, run.time.age, 1)
        return self.chosen(run._replace(state=self.env.placed(run.state, state)), action)

    def step(self, run: Run) -> Run:
        return super().step(run)._replace(terminated=jnp.zeros((), bool))

    def settle(self, run: Run) -> Run:
        return self.begin_episode(run)

    def episode_over(self, run: Run) -> Array:
        return run.time.age >= self.episode_limit

    def end_episode(self, run: Run) -> Run:
        return super().end_episode(run)._replace(truncations=run.truncations)
