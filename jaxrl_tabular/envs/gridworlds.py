"""The textbook's gridworlds. State `row * columns + column` counts from the top left."""

import numpy as np
from numpy.typing import ArrayLike

from jaxrl_tabular.envs.layout import Layout
from jaxrl_tabular.envs.mdp import MDP
from jaxrl_tabular.envs.outcomes import Outcomes

# Up, right, down, left: the order of Gymnasium's CliffWalking.
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
CLIFF = Layout.map([" " * 12] * 3 + ["SCCCCCCCCCCG"])


def cliff_walking(*, gamma: float = 1.0, time_limit: int | None = None) -> MDP:
    """Cross a 4×12 grid at −1 a step. The cliff costs −100 and leads back to the start (Example 6.6)."""
    start, reached = _cells(CLIFF, "S")[0], _moves(CLIFF)
    fell = np.isin(reached, _cells(CLIFF, "C"))
    outcomes = _deterministic(CLIFF, np.where(fell, start, reached), np.where(fell, -100, -1))
    return MDP(outcomes, start=start, gamma=gamma, time_limit=time_limit, layout=CLIFF)


def windy_gridworld(*, gamma: float = 1.0, time_limit: int | None = None) -> MDP:
    """Cross a 7×10 grid at −1 a step, through a wind that blows upward (Example 6.5)."""
    layout = Layout.map([" " * 10] * 3 + ["S      G  "] + [" " * 10] * 3)
    outcomes = _deterministic(layout, _moves(layout, wind=[0, 0, 0, 1, 1, 1, 2, 2, 1, 0]), -1)
    return MDP(outcomes, start=_cells(layout, "S")[0], gamma=gamma, time_limit=time_limit, layout=layout)


def gridworld_4x4(*, gamma: float = 1.0, time_limit: int | None = None) -> MDP:
    """From anywhere, reach one of two opposite corners at −1 a step (Example 4.1)."""
    layout = Layout.map(["G   ", "    ", "    ", "   G"])
    start = np.isin(np.arange(16), _cells(layout, " ")) / 14
    return MDP(
        _deterministic(layout, _moves(layout), -1), start=start, gamma=gamma, time_limit=time_limit, layout=layout
    )


def gridworld_5x5(*, gamma: float = 0.9, time_limit: int | None = None) -> MDP:
    """Never ends. Any move from A pays 10 and leads to a; from B, 5 and b. The edge costs −1 (Example 3.5)."""
    layout = Layout.map([" A B ", "     ", "   b ", "     ", " a   "])
    reached = _moves(layout)
    reward = np.where(reached == np.arange(25)[:, None], -1, 0)
    for source, prize in (("A", 10), ("B", 5)):
        reached[_cells(layout, source)], reward[_cells(layout, source)] = _cells(layout, source.lower()), prize
    outcomes = _deterministic(layout, reached, reward)
    return MDP(outcomes, start=np.full(25, 1 / 25), gamma=gamma, time_limit=time_limit, layout=layout)


def _cells(layout: Layout, mark: str) -> list[int]:
    return [state for state, found in enumerate(layout.marks or "") if found == mark]


def _moves(layout: Layout, wind: ArrayLike = 0) -> np.ndarray:
    """`[S, A]`: where each move leads. The wind of the column that is left lifts the mover."""
    rows, columns = layout.shape
    row, column = np.divmod(np.arange(rows * columns)[:, None], columns)
    lift = np.broadcast_to(wind, columns)[column]
    return np.ravel_multi_index((row + MOVES[:, 0] - lift, column + MOVES[:, 1]), layout.shape, mode="clip")


def _deterministic(layout: Layout, reached: np.ndarray, reward: ArrayLike) -> Outcomes:
    """Entering a goal, G, ends the episode. A goal leads only to itself, for nothing."""
    reached, reward, goals = reached.copy(), np.broadcast_to(reward, reached.shape).copy(), _cells(layout, "G")
    for goal in goals:
        reached[goal], reward[goal] = goal, 0
    return Outcomes.from_padded(1.0, reached[..., None], reward[..., None], np.isin(reached, goals)[..., None])
