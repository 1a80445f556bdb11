"""Weighted importance sampling estimates one blackjack state with less error than ordinary."""

import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    state = jt.envs.blackjack_state(13, dealer=2, usable_ace=True)
    env, target = jt.envs.blackjack().starting_at(state), np.where(np.arange(200) % 100 >= 80, 0, 1)
    runs = jt.sweep(
        env,
        jt.OffPolicyMonteCarloPrediction(target=target),
        grid={"sampling": ["ordinary", "weighted"]},
        seeds=10_000,
        episodes=10_000,
        every=10_000,
        record={"estimate": jt.metrics.Snapshot(state)},
        checkpoints=np.geomspace(1, 10_000, 50).round(),
    )
    exact = jt.dp.evaluate(env, target).v[state]
    ax = jt.plot.curves((runs["estimate"].drop_sel(checkpoint=0) - exact) ** 2, ax=figure.subplots())
    ax.set(xscale="log", yscale="log", ylabel=f"Squared error against the exact {exact:.6f}")
