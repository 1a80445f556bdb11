"""However much evaluation follows each improvement, the two meet at the optimal values."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    env = jt.envs.car_rental()
    exact, ax = jt.dp.solve(env).v, figure.subplots()
    paths = {f"{k} sweeps of evaluation": jt.dp.modified_policy_iteration(env, k, iterates=True) for k in (3, 10, 30)}
    paths = {
        "value iteration": jt.dp.value_iteration(env, iterates=True),
        **paths,
        "policy iteration": jt.dp.policy_iteration(env, iterates=True),
    }
    for label, path in paths.items():
        ax.plot(abs(path.iterates - exact).max(axis=1)[:250], "o-", markersize=2, label=label)
    ax.set_yscale("symlog", linthresh=1e-8)
    ax.set(xlabel="Improvements", ylabel="Largest error against the exact values", ylim=(-3e-9, None))
    ax.legend()
