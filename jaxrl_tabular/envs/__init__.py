"""Problems: the finite `MDP`, and a catalogue of the examples in Sutton and Barto (2018)."""

from collections.abc import Callable

from jaxrl_tabular.envs.chains import maximization_bias, random_walk
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.envs.gridworlds import cliff_walking, windy_gridworld

CATALOGUE: dict[str, Callable[..., Env]] = {
    problem.__name__: problem for problem in (cliff_walking, maximization_bias, random_walk, windy_gridworld)
}

__all__ = ["CATALOGUE", "cliff_walking", "maximization_bias", "random_walk", "windy_gridworld"]
