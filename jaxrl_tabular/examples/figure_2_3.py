"""Optimistic initial values make a greedy agent explore at first."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    agents = {
        "optimistic, greedy": jt.Bandit(init=5, epsilon=0, alpha=0.1),
        "realistic, ε = 0.1": jt.Bandit(epsilon=0.1, alpha=0.1),
    }
    runs = jt.sweep(jt.envs.bandit(), agents, seeds=2000, steps=1000, record=["optimal_actions"], checkpoints=1000)
    jt.plot.curves(runs, "optimal_actions", ax=figure.subplots())
