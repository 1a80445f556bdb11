"""The last step from what compiled code recorded to what users get, for metrics that are finished in NumPy."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_tabular.core.precision import Count
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.metrics import Metric


def shapes(job: Job) -> dict[str, Any]:
    """Of one run's results in a sweep."""
    found = {}
    for name, like in job.shapes().results.items():
        found[name] = jax.ShapeDtypeStruct(like.low.shape, np.int64) if isinstance(like, Count) else like
    return found | {name: jax.ShapeDtypeStruct(found[name].shape[:1], job.plan.dtype) for name in _unfinished(job)}


def on_host(jobs: Sequence[Job], positions: np.ndarray, results: dict[str, Any]) -> dict[str, np.ndarray]:
    """For rows of runs, each of the job at its position."""
    finished = {name: x.to_int64() if isinstance(x, Count) else x for name, x in results.items()}
    for name in _unfinished(jobs[positions[0]]):
        finished[name] = np.empty(results[name].shape[:2], jobs[0].plan.dtype)
        for position in np.unique(positions):
            job, rows = jobs[position], positions == position
            finished[name][rows] = _finish(_unfinished(job)[name], job.plan.dtype, results[name][rows], job.env, 2)
    return finished


def in_jax(job: Job, results: dict[str, Any]) -> dict[str, jax.Array]:
    """For one run, under any transformation."""
    finished = {name: x.to_int32() if isinstance(x, Count) else x for name, x in results.items()}
    for name, metric in _unfinished(job).items():
        finish = functools.partial(
            _finish, metric._with(**dict.fromkeys(vars(metric).keys() - metric.settings())), job.plan.dtype, leading=1
        )
        shape = jax.ShapeDtypeStruct(results[name].shape[:1], job.plan.dtype)
        finished[name] = jax.pure_callback(finish, shape, results[name], job.env, vmap_method="sequential")
    return finished


def _unfinished(job: Job) -> dict[str, Metric]:
    return (
        {name: metric for name, metric in job.gauges.metrics.items() if metric.finishes_on_host} if job.gauges else {}
    )


def _finish(metric: Metric, dtype: np.dtype, measured: Any, env: Any, leading: int) -> np.ndarray:
    flat = np.reshape(measured, (-1, *measured.shape[leading:]))
    return metric.finish(flat, env).reshape(measured.shape[:leading]).astype(dtype)
