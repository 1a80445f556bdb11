"""Choosing by upper confidence bounds beats ε-greedy, once each arm has been tried."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    agents = {"UCB, c = 2": jt.UCBBandit(c=2), "ε-greedy, ε = 0.1": jt.Bandit(epsilon=0.1)}
    runs = jt.sweep(jt.envs.bandit(), agents, seeds=2000, steps=1000)
    jt.plot.curves(runs, zoom=False, ax=figure.subplots())
