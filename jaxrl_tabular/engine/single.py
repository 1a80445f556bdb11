"""One run, as a pure function."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import sequential_vmap
from jax.typing import DTypeLike

from jaxrl_tabular.agents.agent import Agent
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.engine import finishing, health, loops, memory
from jaxrl_tabular.engine.gradients import differentiable
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.preparing import prepared
from jaxrl_tabular.engine.requests import Record, requested
from jaxrl_tabular.engine.spreading import over_cores
from jaxrl_tabular.engine.state import Seed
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
    """Train `agent` in `env` once. Pure, so it works under `jit`, `vmap` and `grad`.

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
    job = prepared(job)._with(env=env.for_sampling())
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
    batching = {"scalar": over_cores, "plain": sequential_vmap, "vmap": lambda runner: runner}[job.plan.strategy]
    return finishing.in_jax(job, differentiable(batching(loops.to_the_end))(job, Seed.of(Rng.from_key, key)))
