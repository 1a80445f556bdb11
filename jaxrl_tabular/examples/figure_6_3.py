"""Interim and asymptotic returns on the cliff. Expected Sarsa can use a step size of 1."""

import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt

ALPHAS = np.linspace(0.1, 1, 19).round(2)


def draw(figure: Figure) -> None:
    env = jt.envs.cliff_walking()
    agents = {"Sarsa": jt.Sarsa(), "Q-learning": jt.QLearning(), "Expected Sarsa": jt.ExpectedSarsa()}
    exact = {
        "the best ε-soft policy": jt.dp.expected_return(env, jt.dp.best_epsilon_soft(env, 0.1).policy),
        "ε-greedy in the optimal values": jt.dp.expected_return(
            env, jt.dp.epsilon_greedy(env, jt.dp.solve(env).q, 0.1)
        ),
    }
    figure.set_size_inches(12, 4.8)
    for ax, (seeds, episodes) in zip(figure.subplots(1, 2, sharey=True), ((50_000, 100), (10, 100_000)), strict=True):
        runs = jt.sweep(
            env, agents, grid={"alpha": ALPHAS}, seeds=seeds, episodes=episodes, every=episodes, per_seed=False
        )
        jt.plot.curves(runs.squeeze("episode"), along="alpha", exact=exact, ax=ax)
        ax.set(title=f"Mean over the first {episodes:,} episodes", ylim=(-160, 0))
