"""Monte Carlo values of sticking on 20 or 21 in blackjack, beside the exact ones."""

import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    env = jt.envs.blackjack()
    policy = np.where(np.arange(200) % 100 >= 80, 0, 1)
    counts = [10_000, 500_000]
    runs = jt.sweep(
        env,
        jt.MonteCarloPrediction(policy=policy),
        seeds=1,
        episodes=counts[-1],
        record=["snapshots"],
        checkpoints=counts,
    )
    tables = {f"{n:,} episodes": runs["snapshots"].sel(seed=0, checkpoint=n).values for n in counts}
    tables["exact"] = jt.dp.evaluate(env, policy).v
    figure.set_size_inches(13, 7.5)
    for axes, (name, v) in zip(figure.subplots(2, 3).T, tables.items(), strict=True):
        for ax, usable in zip(axes, (1, 0), strict=True):
            jt.plot.values(env, v, panel=usable, ax=ax, vmin=-1, vmax=1, cmap="RdBu")
            ax.set_title(f"{ax.get_title()}; {name}")
