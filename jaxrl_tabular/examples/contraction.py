"""Value iteration contracts: its largest error shrinks at least by gamma with each sweep."""

import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    ax = figure.subplots()
    for gamma in (0.7, 0.9, 0.97):
        env = jt.envs.gridworld_5x5(gamma=gamma)
        errors = abs(jt.dp.value_iteration(env, sweeps=60, iterates=True).iterates - jt.dp.solve(env).v).max(axis=1)
        (line,) = ax.semilogy(errors, "o", markersize=3, markevery=2, label=f"γ = {gamma}")
        ax.semilogy(
            errors[0] * gamma ** np.arange(61),
            "--",
            color=line.get_color(),
            linewidth=1,
            label="its bound, γᵏ times the first error",
        )
    ax.set(xlabel="Sweep k", ylabel="Largest error against the exact values")
    ax.legend()
