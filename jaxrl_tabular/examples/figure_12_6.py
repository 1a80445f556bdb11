"""TD(λ) on the 19-state random walk: a λ between 0 and 1 is best, and large steps make it unstable."""

import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt


def against_alpha(figure: Figure, agent: Any) -> None:
    grid = {"lam": [0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1], "alpha": np.linspace(0, 1, 41) ** 2}
    env = jt.envs.random_walk(19, left_reward=-1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*non-finite")  # Only far above the top of the axes.
        runs = jt.sweep(env, agent, grid=grid, seeds=200, episodes=10, record=["rms_error"])
    errors = runs["rms_error"].drop_sel(checkpoint=0).mean("checkpoint", skipna=False).fillna(np.inf)
    means = errors.mean("seed").clip(max=1)
    ax = figure.subplots()
    for lam in means["lam"].values:
        ax.plot(means["alpha"], means.sel(lam=lam), label=f"λ = {lam:g}")
    ax.set(xlabel="α", ylim=(0.25, 0.55), ylabel="RMS error against the exact values, first 10 episodes")
    ax.legend(title="Mean of 200 seeds", loc="upper left", bbox_to_anchor=(1, 1))
    figure.set_size_inches(9, 5)


def draw(figure: Figure) -> None:
    against_alpha(figure, jt.TDLambda())
