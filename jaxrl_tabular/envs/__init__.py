"""Problems: the finite `MDP`, and a catalogue of the examples in Sutton and Barto (2018) and the lectures."""

from collections.abc import Callable

from jaxrl_tabular.envs.bandits import bandit
from jaxrl_tabular.envs.chains import maximization_bias, random_walk
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.envs.games import blackjack, blackjack_state, gambler
from jaxrl_tabular.envs.garnets import garnet
from jaxrl_tabular.envs.gridworlds import cliff_walking, gridworld_4x4, gridworld_5x5, windy_gridworld
from jaxrl_tabular.envs.outcomes import Outcomes
from jaxrl_tabular.envs.rental import car_rental
from jaxrl_tabular.envs.worked_examples import a_b, board_example, driving_home, four_trajectories, infinite_variance

__all__ = [
    "Outcomes",
    "a_b",
    "bandit",
    "blackjack",
    "blackjack_state",
    "board_example",
    "car_rental",
    "cliff_walking",
    "driving_home",
    "four_trajectories",
    "gambler",
    "garnet",
    "gridworld_4x4",
    "gridworld_5x5",
    "infinite_variance",
    "maximization_bias",
    "random_walk",
    "windy_gridworld",
]

CATALOGUE: dict[str, Callable[..., Env]] = {
    name: globals()[name] for name in __all__ if name not in ("Outcomes", "blackjack_state")
}
