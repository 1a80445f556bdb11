"""When the arms drift, a constant step size keeps up and sample averages fall behind."""

import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    agents = {"sample averages": jt.Bandit(), "α = 0.1": jt.Bandit(alpha=0.1)}
    env = jt.envs.bandit(spread=0, drift=0.01)
    runs = jt.sweep(env, agents, seeds=2000, steps=10_000, every=100, record=["optimal_actions"])
    figure.set_size_inches(11, 4.5)
    left, right = figure.subplots(1, 2)
    # After t steps the means are N(0, 0.01² t), and the best of ten is 1.5388 standard deviations up.
    left.plot(runs["step"], 1.538753 * 0.01 * np.sqrt(runs["step"] - 50), "k--", linewidth=1, label="the best arm")
    jt.plot.curves(runs, ax=left)
    jt.plot.curves(runs, "optimal_actions", ax=right)
