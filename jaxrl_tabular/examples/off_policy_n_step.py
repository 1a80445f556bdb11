"""Three n-step methods learn the optimal action values while acting at random."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    greedy = jt.policies.EpsilonGreedy(0)
    agents = {
        kind.__name__: kind(n=2, alpha=0.02, epsilon=1, target=greedy)
        for kind in (jt.NStepSarsa, jt.NStepExpectedSarsa, jt.TreeBackup)
    }
    runs = jt.sweep(jt.envs.gridworld_4x4(), agents, seeds=500, episodes=2000, record=["rms_error"])
    jt.plot.curves(runs, "rms_error", ax=figure.subplots()).set(
        yscale="log", ylabel="RMS error against the exact optimal values"
    )
