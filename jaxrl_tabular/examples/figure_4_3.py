"""Value iteration on the gambler's problem, and every optimal stake."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    env = jt.envs.gambler(p=0.4)
    exact = jt.dp.solve(env)
    figure.set_size_inches(7, 7.5)
    top, bottom = figure.subplots(2)
    for sweeps in (1, 2, 3, 32):
        top.plot(
            range(1, 100), jt.dp.value_iteration(env, in_place=True, sweeps=sweeps).v[1:100], label=f"sweep {sweeps}"
        )
    top.plot(range(1, 100), exact.v[1:100], "k:", label="exact")
    top.set(xlabel="Capital", ylabel="Chance of reaching 100")
    top.legend()
    jt.plot.policy(env, exact.best_actions, ax=bottom).set_ylabel("Stake")
    bottom.step(
        range(1, 100), exact.best_actions.argmax(axis=1)[1:100], "k", where="mid", linewidth=0.8, label="the smallest"
    )
    bottom.legend()
