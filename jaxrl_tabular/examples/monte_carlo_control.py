"""Three ways for Monte Carlo control to explore, by the exact value of their greedy blackjack policies."""

import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    env = jt.envs.blackjack()
    agents = {
        "exploring starts": jt.MonteCarloES(),
        "ε-soft, ε = 0.1": jt.MonteCarloControl(epsilon=0.1),
        "off-policy, acting at random": jt.OffPolicyMonteCarloControl(epsilon=1.0),
    }
    checkpoints = np.geomspace(100, 10**6, 30).round()
    runs = jt.sweep(
        env, agents, seeds=50, episodes=10**6, every=10**6, record=["greedy_value"], checkpoints=checkpoints
    )
    exact = {"optimal": env.start @ jt.dp.solve(env).v}
    jt.plot.curves(runs.drop_sel(checkpoint=0), "greedy_value", exact=exact, ax=figure.subplots()).set_xscale("log")
