"""Dyna-Q in a maze: the more it plans after each step, the fewer episodes it needs."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    env = jt.envs.dyna_maze()
    runs = jt.sweep(env, jt.DynaQ(), grid={"planning_steps": [0, 5, 50]}, seeds=300, episodes=50, record=["q"])
    figure.set_size_inches(12, 4.8)
    curves, maze = figure.subplots(1, 2)
    # The first episode is a random walk, however much it plans.
    later = runs["episode_length"].isel(episode=slice(1, None))
    jt.plot.curves(later, exact={"the shortest path": 14}, zoom=False, ax=curves).set_ylim(0, 850)
    greedy = jt.dp.greedy(env, runs["q"].sel(planning_steps=50).mean("seed").values)
    jt.plot.policy(env, greedy, ax=maze).set_title("50 planning steps: greedy in the mean table")
