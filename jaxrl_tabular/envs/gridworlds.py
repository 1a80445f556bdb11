"""The textbook's gridworlds. State `row * columns + column` counts from the top left."""

import numpy as np
from numpy.typing import ArrayLike

from jaxrl_tabular.envs.mdp import MDP
from jaxrl_tabular.envs.outcomes import Outcomes

# Up, right, down, left: the order of Gymnasium's CliffWalking.
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


def cliff_walking(*, gamma: float = 1.0, time_limit: int | None = None) -> MDP:
    """Cross a 4×12 grid at −1 a step. The cliff costs −100 and leads back to the start (Example 6.6)."""
    start, goal = 36, 47
    reached = _moves(4, 12)
    fell = (start < reached) & (reached < goal)
    outcomes = _deterministic(np.where(fell, start, reached), np.where(fell, -100, -1), goals=[goal])
    return MDP(outcomes, start=start, gamma=gamma, time_limit=time_limit)


def windy_gridworld(*, gamma: float = 1.0, time_limit: int | None = None) -> MDP:
    """Cross a 7×10 grid at −1 a step, through a wind that blows upward (Example 6.5)."""
    reached = _moves(7, 10, wind=[0, 0, 0, 1, 1, 1, 2, 2, 1, 0])
    return MDP(_deterministic(reached, -1, goals=[37]), start=30, gamma=gamma, time_limit=time_limit)


def _moves(rows: int, columns: int, wind: ArrayLike = 0) -> np.ndarray:
    """`[S, A]`: where each move leads. The wind of the column that is left lifts the mover."""
    row, column = np.divmod(np.arange(rows * columns)[:, None], columns)
    lift = np.broadcast_to(wind, columns)[column]
    return np.ravel_multi_index((row + MOVES[:, 0] - lift, column + MOVES[:, 1]), (rows, columns), mode="clip")


def _deterministic(reached: np.ndarray, reward: ArrayLike, goals: list[int]) -> Outcomes:
    """Entering a goal ends the episode. A goal leads only to itself, for nothing."""
    reached, reward = reached.copy(), np.broadcast_to(reward, reached.shape).copy()
    for goal in goals:
        reached[goal], reward[goal] = goal, 0
    return Outcomes.from_padded(1.0, reached[..., None], reward[..., None], np.isin(reached, goals)[..., None])
