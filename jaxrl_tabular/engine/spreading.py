"""A user's `vmap` on a CPU: one run after another, on every core.

XLA runs a program's loops on one thread. So a batch that is worth it calls out to threads of our own.
"""

import functools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap, sequential_vmap

from jaxrl_tabular.core.machine import cores
from jaxrl_tabular.engine import host
from jaxrl_tabular.engine.chunks import Chunk, OneAfterAnother
from jaxrl_tabular.engine.job import Job, Shapes, blank
from jaxrl_tabular.engine.loops import Runner
from jaxrl_tabular.engine.state import MANY, Seed

# The episodes or steps in a batch below which calling out costs more than it gains.
_WORTHWHILE = 20_000
_BLOCKS_PER_CORE = 8


def over_cores(runner: Runner) -> Runner:
    def rule(size: int, batched: Any, job: Job, seed: Seed) -> tuple[Any, Any]:
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
        one = _called_out if size * job.plan.length >= _WORTHWHILE else sequential_vmap(runner)
        results = jax.vmap(one, axes)(job, seed)
        return results, jax.tree.map(lambda _: True, results)

    spreading = custom_vmap(runner)
    spreading.def_vmap(rule)
    return spreading


def _called_out(job: Job, seed: Seed) -> dict[str, Any]:
    on_threads = functools.partial(_on_threads, job.shapes(), job.signature())
    return host.call(on_threads, job.shapes().results, job, jnp.stack(jax.tree.leaves(seed)), vmap_method="expand_dims")


def _on_threads(shapes: Shapes, signature: Any, job: Job, words: np.ndarray) -> dict[str, Any]:
    """Every leaf has a first axis for each `vmap`, of size 1 where that `vmap` leaves it alone."""
    depth, device, x64 = words.ndim - 1, jax.local_devices(backend="cpu")[0], job.plan.dtype == np.float64
    batch = np.broadcast_shapes(*(leaf.shape[:depth] for leaf in jax.tree.leaves((job, words))))
    count, varies = math.prod(batch), jax.tree.map(lambda leaf: math.prod(leaf.shape[:depth]) > 1, job)
    with jax.enable_x64(x64):
        shared = jax.device_put(jax.tree.map(lambda x, own: None if own else x[(0,) * depth], job, varies), device)
        lanes = OneAfterAnother.lanes_for(blank(signature), count, cores())
    size = lanes * math.ceil(count / (_BLOCKS_PER_CORE * cores() * lanes))

    def block(first: int) -> Any:
        index = np.unravel_index(np.minimum(np.arange(first, first + size), count - 1), batch)

        def rows(leaf: np.ndarray, own: bool = True) -> np.ndarray | None:
            return np.broadcast_to(leaf, batch + leaf.shape[depth:])[index] if own else None

        chunk = Chunk(shared, jax.tree.map(rows, job, varies), rows(words), np.int32(min(size, count - first)))
        with jax.enable_x64(x64), jax.default_device(device):
            batcher = OneAfterAnother(shapes, lanes)
            batcher.begin(chunk)
            while batcher.advance(chunk, int(MANY)) < np.inf:
                pass
            return jax.device_get(batcher.results(chunk))

    with ThreadPoolExecutor(cores()) as pool:
        blocks = list(pool.map(block, range(0, count, size)))
    return jax.tree.map(lambda *rows: np.concatenate(rows)[:count].reshape(batch + rows[0].shape[1:]), *blocks)
