"""The last step from what compiled code recorded to what users get, for metrics that are finished in NumPy."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_tabular.core.precision import Count
from jaxrl_tabular.engine import host
from jaxrl_tabular.engine.job import INSTANCE, Job
from jaxrl_tabular.metrics import Metric


def shapes(job: Job) -> dict[str, Any]:
    """Of one run's results in a sweep."""
    found = {}
    for name, like in job.shapes().results.items():
        found[name] = jax.ShapeDtypeStruct(like.low.shape, np.int64) if isinstance(like, Count) else like
    found.pop(INSTANCE, None)
    return found | {name: jax.ShapeDtypeStruct(found[name].shape[:1], job.plan.dtype) for name in _unfinished(job)}


def on_host(jobs: Sequence[Job], positions: np.ndarray, results: dict[str, Any]) -> dict[str, np.ndarray]:
    """For rows of runs, each of the job at its position."""
    finished = {name: x.to_int64() if isinstance(x, Count) else x for name, x in results.items()}
    instances = finished.pop(INSTANCE, None)
    for name in _unfinished(jobs[positions[0]]):
        finished[name] = np.empty(results[name].shape[:2], jobs[0].plan.dtype)
        # Runs that share an env are finished together.
        together = (positions == position for position in np.unique(positions))
        for rows in together if instances is None else range(len(positions)):
            job, state = jobs[positions[rows].flat[0]], jax.tree.map(lambda x: x[rows], instances)  # noqa: B023
            measured, leading = results[name][rows], 2 if instances is None else 1
            finished[name][rows] = _finish(_unfinished(job)[name], job.plan.dtype, leading, measured, job.env, state)
    return finished


def in_jax(job: Job, results: dict[str, Any]) -> dict[str, jax.Array]:
    """For one run, under any transformation."""
    finished = {name: x.to_int32() if isinstance(x, Count) else x for name, x in results.items()}
    state = finished.pop(INSTANCE, None)
    for name, metric in _unfinished(job).items():
        bare = metric._with(**dict.fromkeys(vars(metric).keys() - metric.settings()))
        finish = functools.partial(_finish, bare, job.plan.dtype, 1)
        shape = jax.ShapeDtypeStruct(results[name].shape[:1], job.plan.dtype)
        finished[name] = host.call(finish, shape, results[name], job.env, state)
    return finished


def _unfinished(job: Job) -> dict[str, Metric]:
    return job.gauges.unfinished if job.gauges else {}


def _finish(metric: Metric, dtype: np.dtype, leading: int, measured: Any, env: Any, state: Any) -> np.ndarray:
    flat = np.reshape(measured, (-1, *measured.shape[leading:]))
    return metric.finish(flat, env.instance(state)).reshape(measured.shape[:leading]).astype(dtype)
