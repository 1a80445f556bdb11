"""A-B: Monte Carlo fits the returns that were seen, and TD the most likely process."""

import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt

A, B = 0, 1
EPISODES = [[(A, 0), (B, 0)], *[[(B, 1)]] * 6, [(B, 0)]]


def draw(figure: Figure) -> None:
    ax = figure.subplots()
    for shift, (name, method) in zip(
        (-0.2, 0.2),
        {"batch Monte Carlo": jt.offline.batch_monte_carlo, "batch TD": jt.offline.batch_td}.items(),
        strict=True,
    ):
        ax.bar_label(ax.bar(np.arange(2) + shift, method(EPISODES), 0.38, label=name), label_type="edge", padding=4)
    exact = jt.dp.solve(jt.offline.certainty_equivalent(EPISODES)).v
    ax.hlines(exact, np.arange(2) - 0.45, np.arange(2) + 0.45, "black", "dashed", label="certainty equivalence")
    ax.set(xticks=[A, B], xticklabels=["A", "B"], ylabel="Value", ylim=(0, 1.05))
    ax.legend()
