"""Ordinary importance sampling can have infinite variance: ten runs still jump after 10⁸ episodes."""

import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt

EPISODES = 10**8


def draw(figure: Figure) -> None:
    env, always_left = jt.envs.infinite_variance(), [0]
    agent = jt.OffPolicyMonteCarloPrediction(target=always_left, sampling="ordinary", first_visit=True)
    checkpoints = np.geomspace(1, EPISODES, 2000).round()
    runs = jt.sweep(
        env, agent, seeds=10, episodes=EPISODES, every=EPISODES, record=["snapshots"], checkpoints=checkpoints
    )
    estimates, ax = runs["snapshots"].sel(state=0).drop_sel(checkpoint=0), figure.subplots()
    ax.semilogx(estimates["checkpoint"], estimates.T, linewidth=0.8)
    ax.axhline(jt.dp.evaluate(env, always_left).v[0], color="black", linestyle="--", label="exact")
    ax.set(xlabel="Episodes", ylabel="Estimate of the state's value", ylim=(0, 3))
    ax.legend()
