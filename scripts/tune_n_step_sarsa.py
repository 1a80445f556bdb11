"""Which n and step size suit n-step Sarsa in the windy gridworld? A study to copy."""

from matplotlib import pyplot

import jaxrl_tabular as jt

env = jt.envs.windy_gridworld(time_limit=1000)
grid = {"n": [1, 2, 4, 8, 16], "alpha": [0.05, 0.1, 0.2, 0.3, 0.5, 0.7]}
runs = jt.sweep(env, jt.NStepSarsa(epsilon=0.1), grid=grid, seeds=500, episodes=200)

score = runs["episode_return"].mean("episode")
print(score.mean("seed").to_pandas().round(1))

best = jt.dp.expected_return(env, jt.dp.best_epsilon_soft(env, 0.1).policy)
jt.plot.curves(score, along="alpha", exact={"the best ε-soft policy": best})
pyplot.show()
