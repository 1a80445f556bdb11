"""Iterative evaluation of the random policy. From the third sweep on, its greedy policy is optimal."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    env = jt.envs.gridworld_4x4()
    iterates = jt.dp.iterative_evaluation(env, jt.dp.uniform(env), sweeps=10, iterates=True).iterates
    assert iterates is not None
    stages = {f"k = {k}": iterates[k] for k in (0, 1, 2, 3, 10)} | {"exact": jt.dp.evaluate(env, jt.dp.uniform(env)).v}
    figure.set_size_inches(14, 5.4)
    for (top, bottom), (title, v) in zip(figure.subplots(2, 6).T, stages.items(), strict=True):
        jt.plot.values(env, v, ax=top).set_title(title)
        jt.plot.policy(env, jt.dp.greedy(env, v), ax=bottom)
