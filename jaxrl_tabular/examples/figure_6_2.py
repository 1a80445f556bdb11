"""Trained to convergence on the same batch of random walks, TD still beats Monte Carlo."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import jaxrl_tabular as jt

SEEDS, SIZES = 100, [1, 2, 3, 4, 6, 8, 10, 13, 16, 20, 25, 30, 40, 50, 60, 70, 80, 90, 100]


def draw(figure: Figure) -> None:
    env = jt.envs.random_walk()
    exact, methods = (
        jt.dp.solve(env).v,
        {"batch TD": jt.offline.batch_td, "batch Monte Carlo": jt.offline.batch_monte_carlo},
    )
    batches = [jt.offline.sample(env, episodes=SIZES[-1], seed=seed) for seed in range(SEEDS)]
    values = [
        [[method(batch.head(n), num_states=5) for n in SIZES] for batch in batches] for method in methods.values()
    ]
    # A state not yet seen keeps its initial value.
    errors = np.sqrt(np.mean((np.nan_to_num(values, nan=0.5) - exact) ** 2, axis=-1))
    curves = xr.DataArray(errors, {"agent": list(methods), "seed": range(SEEDS), "episode": SIZES}, name="rms_error")
    jt.plot.curves(curves, zoom=False, ax=figure.subplots()).set_ylim(0)
