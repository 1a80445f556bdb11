"""Gathering the runs of a sweep into a labelled dataset."""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxrl_tabular.core.precision import Count
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.plan import CURVES, default_device
from jaxrl_tabular.sweeps.grid import Grid
from jaxrl_tabular.version import __version__

if TYPE_CHECKING:
    import xarray as xr

_TABLE_DIMS = {"q": ("state", "action"), "v": ("state",)}


class Rows:
    """Every run's results, as arrays of `[job, seed, …]`."""

    def __init__(self, job: Job, jobs: int, seeds: int) -> None:
        self.arrays = {}
        for name, like in job.shapes().results.items():
            shape, dtype = (like.low.shape, np.int64) if isinstance(like, Count) else (like.shape, like.dtype)
            self.arrays[name] = np.empty((jobs, seeds, *shape), dtype)

    def collect(self, jobs: np.ndarray, seeds: np.ndarray, results: dict[str, np.ndarray]) -> None:
        for name, rows in results.items():
            self.arrays[name][jobs, seeds] = rows


def dataset(rows: Rows, grid: Grid, cells: np.ndarray, seeds: np.ndarray) -> "xr.Dataset":
    """With the dimension `agent`, even for one."""
    import xarray as xr

    job = next(iter(grid.bases.values()))
    plan = job.plan
    coords: dict[str, Any] = {
        "agent": list(grid.bases),
        **{axis.name: axis.labels for axis in grid.axes},
        "seed": seeds,
    }
    inner = _TABLE_DIMS | dict.fromkeys(CURVES[plan.unit], (plan.unit,))
    variables = {}
    for name in sorted(rows.arrays, key=lambda name: (name not in CURVES[plan.unit], name != CURVES[plan.unit][0])):
        array = rows.arrays[name]
        # Copied only if some job fills several cells.
        array = array.reshape(*cells.shape, *array.shape[1:]) if len(array) == cells.size else array[cells]
        variables[name] = ((*coords, *inner.get(name, ())), array)
    runs = xr.Dataset(variables, coords | {plan.unit: plan.point_ends})
    runs = runs.assign_coords({dim: np.arange(runs.sizes[dim]) for dim in ("state", "action") if dim in runs.dims})
    return runs.assign_attrs(
        env=repr(job.env),
        agents="; ".join(f"{name}: {base.agent!r}" for name, base in grid.bases.items()),
        strategy=plan.strategy,
        backend=default_device().platform,
        jax_version=jax.__version__,
        jaxrl_tabular_version=__version__,
    )
