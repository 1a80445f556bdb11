"""One run, as a pure function."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import sequential_vmap
from jax.typing import DTypeLike

from jaxrl_tabular.agents.agent import Agent
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.engine import finishing, health, loops, memory
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.requests import Record, requested
from jaxrl_tabular.engine.state import MANY, Seed
from jaxrl_tabular.envs.env import Env


def run(
    env: Env,
    agent: Agent,
    key: Array,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    record: Record = None,
    checkpoints: int | Iterable[int] | None = None,
    every: int | None = None,
    dtype: DTypeLike = np.float32,
    strategy: str | None = None,
) -> dict[str, Array]:
    """Train `agent` in `env` once. Pure, so it works under `jit` and `vmap`.

    The options and the names in the result are those of `sweep`, whose seed `i` is `jax.random.key(i)`.

    >>> import jaxrl_tabular as jt
    >>> result = run(jt.envs.cliff_walking(), jt.Sarsa(), jax.random.key(0), episodes=10, record=["q"])
    >>> result["episode_return"].shape, result["q"].shape
    ((10,), (48, 4))
    """
    job = Job(env=env, agent=agent, **requested(episodes, steps, record, checkpoints, every, dtype, strategy))
    plan = job.plan
    if plan.dtype != jax.dtypes.canonicalize_dtype(plan.dtype):
        raise ValueError("dtype=float64 needs JAX's x64 mode here: call run inside `with jax.enable_x64():`.")
    if not isinstance(key, jax.Array) or key.shape != (() if _is_typed(key) else (2,)):
        raise TypeError(f"key must be one JAX key, such as jax.random.key(0), got {key!r}. Use jax.vmap for several.")
    job = job.prepared()
    memory.require(memory.size(job.shapes()), "This run")
    results = _compiled(job.typed(), key)
    if not checks.is_traced(results):
        health.warn(
            agent, 0 if env.time_limit else results["truncated_episodes"], results["diverged"], results.get("episodes")
        )
    return results


def _is_typed(key: Array) -> bool:
    return jnp.issubdtype(key.dtype, jax.dtypes.prng_key)


@jax.jit
def _compiled(job: Job, key: Array) -> dict[str, Array]:
    runner = {"scalar": _tuned, "plain": sequential_vmap(_to_the_end), "vmap": _to_the_end}[job.plan.strategy]
    return finishing.in_jax(job, runner(job, Seed.of(Rng.from_key, key)))


def _to_the_end(job: Job, seed: Seed) -> dict[str, Any]:
    ended = lax.while_loop(
        lambda run: loops.in_any_run(~job.finished(run)),
        lambda run: loops.advance(job, run, jnp.asarray(MANY))[0],
        job.start(seed),
    )
    return job.results(ended)


@jax.custom_jvp
def _tuned(job: Job, seed: Seed) -> dict[str, Any]:
    return sequential_vmap(_to_the_end)(job, seed)


@_tuned.defjvp
def _without_kernels(primals: tuple[Job, Seed], tangents: tuple[Job, Seed]) -> Any:
    """Differentiating a kernel would abort the process."""

    def untuned(job: Job, seed: Seed) -> dict[str, Any]:
        return _to_the_end(job._with(plan=job.plan._replace(strategy="vmap")), seed)

    return jax.jvp(untuned, primals, tangents)
