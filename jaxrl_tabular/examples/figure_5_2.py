"""Monte Carlo with exploring starts finds the optimal blackjack policy, but for near ties."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt

EPISODES = 50_000_000


def draw(figure: Figure) -> None:
    env = jt.envs.blackjack()
    q = jt.sweep(env, jt.MonteCarloES(), seeds=1, episodes=EPISODES, every=EPISODES, record=["q"])["q"].values[0]
    exact = jt.dp.solve(env)
    figure.set_size_inches(16, 7.5)
    for axes, usable in zip(figure.subplots(2, 4), (1, 0), strict=True):
        for (left, right), name, table in zip(axes.reshape(2, 2).T, ("learned", "exact"), (q, exact.q), strict=True):
            jt.plot.policy(env, table.argmax(axis=1), panel=usable, ax=left)
            jt.plot.values(env, table.max(axis=1), panel=usable, ax=right, vmin=-1, vmax=1, cmap="RdBu")
            for ax in (left, right):
                ax.set_title(f"{ax.get_title()}; {name}")
