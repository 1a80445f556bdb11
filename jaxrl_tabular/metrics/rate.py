"""What an average-reward agent has learned besides its table."""

from typing import Self

from jax import Array

from jaxrl_tabular.agents.agent import Agent
from jaxrl_tabular.agents.differential import DifferentialQLearning
from jaxrl_tabular.agents.synchronous import Generations
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.metrics.metric import Metric, Moment


class RewardRate(Metric):
    """The agent's estimate of the best reward per step, to lay against `dp.optimal_gain`."""

    def prepared(self, env: Env, agent: Agent) -> Self:
        if not isinstance(learner := getattr(agent, "agent", agent), DifferentialQLearning):
            raise ValueError(f"{type(learner).__name__} learns no reward rate. The curve 'reward' is what it earns.")
        return self

    def measure(self, tally: None, now: Moment) -> tuple[None, Array]:
        state = now.agent_state
        return tally, (state.old if isinstance(state, Generations) else state).rate.value
