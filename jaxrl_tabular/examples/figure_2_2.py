"""On the ten-armed testbed, a little exploration beats greed."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt

# The expected maximum of ten standard normal means.
BEST_ARM = 1.538753


def draw(figure: Figure) -> None:
    runs = jt.sweep(
        jt.envs.bandit(),
        jt.Bandit(),
        grid={"epsilon": [0, 0.01, 0.1]},
        seeds=2000,
        steps=1000,
        record=["optimal_actions"],
        checkpoints=1000,
    )
    figure.set_size_inches(11, 4.5)
    left, right = figure.subplots(1, 2)
    jt.plot.curves(runs, exact={"the best arm": BEST_ARM}, ax=left)
    jt.plot.curves(runs, "optimal_actions", exact={"the limit at epsilon = 0.1": 0.91}, ax=right)
