"""TD inherits bias from its initial values but varies little. Monte Carlo varies more, and its targets have no bias."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    env, centre = jt.envs.random_walk(), 2
    agents = {
        "TD(0), α = 0.1": jt.TD0(alpha=0.1),
        "Monte Carlo, α = 0.1": jt.MonteCarloPrediction(alpha=0.1),
        "Monte Carlo, averages": jt.MonteCarloPrediction(),
    }
    runs = jt.sweep(
        env, agents, seeds=20_000, episodes=100, record={"v_C": jt.metrics.Snapshot(centre)}, per_seed=False
    )
    figure.set_size_inches(11, 4.5)
    left, right = figure.subplots(1, 2)
    jt.plot.curves(runs, "v_C", exact={"exact": jt.dp.solve(env).v[centre]}, ax=left).set_ylabel(
        "Mean estimate of the centre state"
    )
    jt.plot.curves(runs["v_C_std"].drop_sel(checkpoint=0) ** 2, ax=right).set(
        yscale="log", ylabel="Its variance over seeds"
    )
