"""Does optimism find the far bank of RiverSwim sooner than ε-greedy, and with how large a bonus? A study to copy."""

import numpy as np
from matplotlib import pyplot

import jaxrl_tabular as jt

SEEDS, EPISODES = 200, 20_000

env = jt.envs.river_swim(6, time_limit=20)
agents = {"UCBVI": jt.UCBVI(), "UCB Q-learning": jt.UCBQLearning(), "ε-greedy Q-learning": jt.QLearning(epsilon=0.1)}
grid = {"bonus": [0.003, 0.01, 0.03, 0.1, 0.3, 1]}
runs = jt.sweep(env, agents, grid=grid, seeds=SEEDS, episodes=EPISODES, every=EPISODES, record=["regret"])

regret = runs["regret"]
final = regret.isel(checkpoint=-1, drop=True)
print("Regret", final.mean("seed").to_pandas().round(), sep="\n")
# 1 is linear regret, and the papers' bounds grow with the power 1/2.
growth = np.log2(final.mean("seed") / regret.sel(checkpoint=EPISODES // 2).mean("seed"))
print("Its power of time, over the second half", growth.to_pandas().round(2), sep="\n")

left, right = pyplot.figure(figsize=(11, 4.5), layout="constrained").subplots(1, 2)
best = final.mean("seed").idxmin("bonus")
jt.plot.curves(regret.sel(bonus=best), ax=left).set(title="Each with its best bonus")
jt.plot.curves(final, along="bonus", ax=right).set(title=f"After {EPISODES:,} episodes", xscale="log", yscale="log")
pyplot.show()
