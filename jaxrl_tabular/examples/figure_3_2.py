"""The 5×5 gridworld: the random policy's exact values, and the optimal values and policy of Figure 3.5."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    env = jt.envs.gridworld_5x5()
    optimal = jt.dp.solve(env)
    figure.set_size_inches(11, 4.2)
    axes = figure.subplots(1, 3)
    jt.plot.values(env, jt.dp.evaluate(env, jt.dp.uniform(env)).v, ax=axes[0]).set_title("Random policy")
    jt.plot.values(env, optimal.v, ax=axes[1]).set_title("Optimal values")
    jt.plot.policy(env, optimal.best_actions, ax=axes[2]).set_title("Optimal actions")
