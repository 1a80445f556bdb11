"""Shown four trajectories again and again, Monte Carlo tells s1 from s2, and TD finds their true, equal value."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt

EPISODES = [[(0, 0), (1, 0), (3, 1)]] * 3 + [[(0, 0), (2, 0), (3, -1)]]


def draw(figure: Figure) -> None:
    env, alpha = jt.envs.four_trajectories(), jt.schedules.Polynomial(by="visit", power=0.8)
    agents = {"Monte Carlo": jt.MonteCarloPrediction(), "TD(0)": jt.TD0(alpha=alpha)}
    figure.set_size_inches(11, 4.5)
    for ax, (name, agent) in zip(figure.subplots(1, 2, sharey=True), agents.items(), strict=True):
        v = jt.replay(agent, EPISODES * 100, env=env)["v"]
        ax.plot(v.values[:, :4], linewidth=1, label=["s0", "s1", "s2", "s3"])
        ax.axhline(jt.dp.solve(env).v[0], color="black", linestyle="--", label="exact, for all four")
        ax.set(title=name, xlabel="Update", ylabel="Value")
        ax.legend(loc="center right", bbox_to_anchor=(1, 0.35))
