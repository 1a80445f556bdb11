"""Policy iteration on Jack's car rental: the cars moved overnight, and the optimal values."""

import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    env = jt.envs.car_rental()
    solution = jt.dp.policy_iteration(env, np.full(env.num_states, 5), iterates=True)
    figure.set_size_inches(13, 7.5)
    *axes, last = figure.subplots(2, 3).ravel()
    for k, (ax, policy) in enumerate(zip(axes, solution.policy_iterates or [], strict=True)):
        jt.plot.policy(env, policy, ax=ax).set_title(f"Policy {k}")
    jt.plot.values(env, solution.v, ax=last).set_title("Optimal values")
