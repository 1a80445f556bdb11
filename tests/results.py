"""Results as `sweep` gives them, made from given numbers."""

import numpy as np
import xarray as xr


def result(values, name="episode_return", time="episode", **outer):
    """From `[*outer, seed, time]`."""
    values = np.array(values, float)
    dims = (*outer, "seed")
    variables = {name: ((*dims, time), values), "diverged": (dims, np.zeros(values.shape[:-1], bool))}
    return xr.Dataset(variables, outer | {"seed": range(values.shape[-2]), time: range(1, values.shape[-1] + 1)})


def noise(seeds=12, points=5, **outer):
    return result(np.random.default_rng(0).normal(size=(*map(len, outer.values()), seeds, points)), **outer)


def pooled(runs):
    """As with `per_seed=False`."""
    kept, diverged = runs["episode_return"].where(~runs["diverged"]), runs["diverged"]
    moments = {"episode_return": kept.mean("seed"), "episode_return_std": kept.std("seed", ddof=1)}
    return xr.Dataset(moments | {"seeds": (~diverged).sum("seed"), "diverged": diverged.sum("seed")})
