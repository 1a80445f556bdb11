"""The blocking maze: when the short way shuts, Dyna-Q+ finds the long one sooner than Dyna-Q."""

from typing import Any

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def compare(figure: Figure, maze: Any, steps: int, planning_steps: int, kappa: float) -> None:
    settings: dict[str, Any] = {"alpha": 1.0, "planning_steps": planning_steps}
    agents = {"Dyna-Q+": jt.DynaQPlus(kappa=kappa, **settings), "Dyna-Q": jt.DynaQ(**settings)}
    runs = jt.sweep(maze, agents, seeds=300, steps=steps, every=20)
    ax = jt.plot.curves(20 * runs["reward"].cumsum("step"), zoom=False, ax=figure.subplots())
    ax.axvline(maze.change_after, color="black", linestyle=":", linewidth=1)
    ax.set_ylabel("Cumulative reward")


def draw(figure: Figure) -> None:
    compare(figure, jt.envs.blocking_maze(), steps=3000, planning_steps=50, kappa=1e-3)
