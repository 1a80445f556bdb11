"""From a TOML file, through a stored sweep and unbiased tuning, to a figure and a LaTeX table.

It writes in the current folder. Stop it at any time: it goes on from its store.
"""

from pathlib import Path

from matplotlib import pyplot

import jaxrl_tabular as jt

experiment = jt.read_experiment(Path(__file__).with_suffix(".toml"))
runs = jt.sweep(**experiment, store="paper-store")

# Half of the seeds choose each agent's settings, and only the other half are reported.
tuning = jt.stats.tune(runs)
print(tuning, jt.stats.table(jt.stats.compare(tuning.held_out)), sep="\n\n")
Path("paper.tex").write_text(jt.stats.table(tuning.held_out).to_latex(), encoding="utf-8")

env = experiment["env"]
best = jt.dp.expected_return(env, jt.dp.best_epsilon_soft(env, 0.1).policy)
figure, (left, right) = pyplot.subplots(1, 2, figsize=(12, 4.5), layout="constrained")
jt.plot.curves(tuning.held_out, exact={"best ε-soft policy": best}, ax=left)
jt.plot.sensitivity(runs.sel(n=3), along="alpha", ax=right)
figure.savefig("paper.png", dpi=130)
