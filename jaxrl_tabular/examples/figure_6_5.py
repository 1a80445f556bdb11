"""Maximization bias draws Q-learning to the losing action; Double Q-learning is not fooled."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    env, agents = jt.envs.maximization_bias(), {"Q-learning": jt.QLearning(), "Double Q-learning": jt.DoubleQLearning()}
    went_left = jt.sweep(env, agents, seeds=10_000, episodes=300)["episode_length"] == 2
    exact = {"the best ε-soft policy": jt.dp.best_epsilon_soft(env, 0.1).policy[0, 0]}
    jt.plot.curves(went_left, exact=exact, ax=figure.subplots()).set(ylabel="Share of left actions from A", ylim=(0, 1))
