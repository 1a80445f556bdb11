"""With discounting, weights that stop short of the episode's end cut the error of ordinary sampling."""

import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt

KINDS = ["ordinary", "discounting-aware", "per-decision", "weighted", "weighted-discounting-aware"]


def draw(figure: Figure) -> None:
    env = jt.envs.gridworld_4x4(gamma=0.5)
    agent = jt.OffPolicyMonteCarloPrediction(target=jt.dp.best_epsilon_soft(env, 0.5).policy)
    checkpoints = np.geomspace(1, 1000, 25).round()
    runs = jt.sweep(
        env, agent, grid={"sampling": KINDS}, seeds=1000, episodes=1000, record=["rms_error"], checkpoints=checkpoints
    )
    jt.plot.curves(runs.drop_sel(checkpoint=0), "rms_error", ax=figure.subplots()).set(xscale="log", yscale="log")
