"""A user's `vmap` on a CPU: one run after another, on every core.

XLA runs a program's loops on one thread. So a batch that is worth it calls out to threads of our own.
"""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap, sequential_vmap

from jaxrl_tabular.core.machine import cores
from jaxrl_tabular.engine import host
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.state import Seed

Runner = Callable[[Job, Seed], dict[str, Any]]
# The episodes or steps in a batch below which calling out costs more than it gains.
_WORTHWHILE = 20_000
_BLOCKS_PER_CORE = 8


def over_cores(runner: Runner) -> Runner:
    def rule(size: int, batched: Any, job: Job, seed: Seed) -> tuple[Any, Any]:
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
        spread = cores() > 1 and size * job.plan.length >= _WORTHWHILE
        one = functools.partial(_called_out, runner) if spread else sequential_vmap(runner)
        results = jax.vmap(one, axes)(job, seed)
        return results, jax.tree.map(lambda _: True, results)

    spreading = custom_vmap(runner)
    spreading.def_vmap(rule)
    return spreading


def _called_out(runner: Runner, job: Job, seed: Seed) -> dict[str, Any]:
    on_threads = functools.partial(_on_threads, runner)
    return host.call(on_threads, job.shapes().results, job, seed, vmap_method="expand_dims")


def _on_threads(runner: Runner, job: Job, seed: Seed) -> dict[str, Any]:
    """Every leaf has a first axis for each `vmap`, of size 1 where that `vmap` leaves it alone."""
    leaves, structure = jax.tree.flatten((job, seed))
    depth = seed.experience.a.ndim
    batch = np.broadcast_shapes(*(leaf.shape[:depth] for leaf in leaves))
    count, device = math.prod(batch), jax.local_devices(backend="cpu")[0]
    varies = [math.prod(leaf.shape[:depth]) > 1 for leaf in leaves]
    x64 = job.plan.dtype == np.float64
    with jax.enable_x64(x64):
        shared = [None if v else jax.device_put(x[(0,) * depth], device) for x, v in zip(leaves, varies, strict=True)]
    size = -(-count // (_BLOCKS_PER_CORE * cores()))

    def block(first: int) -> Any:
        index = np.unravel_index(np.minimum(np.arange(first, first + size), count - 1), batch)
        own = [
            np.broadcast_to(x, batch + x.shape[depth:])[index] if v else None
            for x, v in zip(leaves, varies, strict=True)
        ]
        with jax.enable_x64(x64), jax.default_device(device):
            return jax.device_get(_in_turn(runner, structure, shared, own))

    with ThreadPoolExecutor(cores()) as pool:
        blocks = list(pool.map(block, range(0, count, size)))
    return jax.tree.map(lambda *rows: np.concatenate(rows)[:count].reshape(batch + rows[0].shape[1:]), *blocks)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _in_turn(runner: Runner, structure: Any, shared: list[Any], own: list[Any]) -> dict[str, Any]:
    def one(own: list[Any]) -> dict[str, Any]:
        return runner(*jax.tree.unflatten(structure, [y if x is None else x for x, y in zip(shared, own, strict=True)]))

    return lax.map(one, own)
