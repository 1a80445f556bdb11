"""How fast does the error fall with the samples from a generative model, on random MDPs? A study to copy."""

import numpy as np
from matplotlib import pyplot

import jaxrl_tabular as jt
from jaxrl_tabular.schedules import Polynomial, RescaledLinear

GARNETS, SWEEPS, GAMMA = 1000, 10_000, 0.8

env = jt.envs.garnet(10, 4, 3, gamma=GAMMA)
polynomial = Polynomial(power=0.7, by="visit")
agents = {
    "α = 1/n": jt.QLearning(alpha=Polynomial(by="visit")),
    "α = 1/n^0.7": jt.QLearning(alpha=polynomial),
    "rescaled linear α": jt.QLearning(alpha=RescaledLinear(gamma=GAMMA)),
    "averaged, α = 1/n^0.51": jt.AveragedQLearning(),
    "Speedy": jt.SpeedyQLearning(),
}
runs = jt.sweep(
    env,
    {name: jt.Synchronous(agent) for name, agent in agents.items()},
    seeds=GARNETS,
    episodes=SWEEPS,
    every=SWEEPS,
    record=["max_error"],
    checkpoints=np.geomspace(1, SWEEPS, 41).round(),
)

# A straight line through the last decade. Noise falls with the slope -1/2 at best; the first guess can fade faster.
error = runs["max_error"].sel(checkpoint=slice(1, None))
late = error.sel(checkpoint=slice(SWEEPS / 10, None)).mean("seed")
slopes = np.polyfit(np.log(late["checkpoint"]), np.log(late).T, 1)[0]
print(late.isel(checkpoint=-1).to_pandas().to_frame("error").assign(slope=slopes).round(3))

error = error.assign_coords(agent=[f"{name}: slope {slope:.2f}" for name, slope in zip(agents, slopes, strict=True)])
jt.plot.curves(error).set(xscale="log", yscale="log", xlabel="Samples of each state and action")
pyplot.show()
