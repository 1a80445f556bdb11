"""Driving home: Monte Carlo moves each prediction to the outcome, and TD to the next prediction."""

import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt

PLACES = ["leaving\noffice", "reach\ncar", "exiting\nhighway", "secondary\nroad", "home\nstreet", "home"]
LEGS, GUESSES = [5, 15, 10, 10, 3], [30, 35, 15, 10, 3]


def draw(figure: Figure) -> None:
    env, elapsed = jt.envs.driving_home(), np.cumsum([0, *LEGS])
    agents = {"Monte Carlo": jt.MonteCarloPrediction(alpha=1, init=GUESSES), "TD(0)": jt.TD0(alpha=1, init=GUESSES)}
    figure.set_size_inches(11, 4.5)
    for ax, (name, agent) in zip(figure.subplots(1, 2, sharey=True), agents.items(), strict=True):
        before, *_, after = elapsed[:-1] + jt.replay(agent, [list(enumerate(LEGS))], env=env)["v"].values
        ax.plot(PLACES, [*before, elapsed[-1]], "ko-", label="predicted")
        ax.axhline(jt.dp.solve(env).v[0], color="black", linestyle="--", linewidth=1, label="actual outcome")
        ax.quiver(
            range(5),
            before,
            np.zeros(5),
            after - before,
            angles="xy",
            scale_units="xy",
            scale=1,
            color="#D55E00",
            minlength=0,
        )
        ax.set(title=f"{name}, α = 1", ylabel="Predicted total travel time")
        ax.legend(loc="lower right")
