"""Many runs in one call."""

import importlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxrl_tabular.agents.agent import Agent
from jaxrl_tabular.core import checks
from jaxrl_tabular.engine import health, memory
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.plan import Plan
from jaxrl_tabular.engine.workers import Crew, default_workers
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.sweeps.grid import Grid, named
from jaxrl_tabular.sweeps.progress import progress_bar
from jaxrl_tabular.sweeps.results import Rows, dataset

if TYPE_CHECKING:
    import xarray as xr


def sweep(
    env: Env,
    agents: Agent | Mapping[str, Agent],
    *,
    seeds: int | Iterable[int],
    episodes: int | None = None,
    steps: int | None = None,
    grid: Mapping[str, Any] | None = None,
    record: Sequence[str] | None = None,
    every: int | None = None,
    dtype: DTypeLike = np.float32,
    strategy: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> "xr.Dataset":
    """Train each agent, with each combination of the grid's values, once for each seed.

    Args:
        agents: one agent, or a dict of them, which adds the dimension `agent`.
        seeds: a count, or the seed numbers.
        episodes, steps: the length of each run; give one. With `episodes`, the curves are `episode_return` and
            `episode_length`. With `steps`, they are `reward` per step and the `episodes` completed.
        grid: settings of the agents or the env, each with a list of values. Each key becomes a dimension.
        record: what to keep beside the curves: the final tables `"q"` or `"v"`.
        every: how many episodes or steps each point of a curve averages. By default one episode, or as few
            steps as give at most 1,000 points.
        dtype: of the tables and curves; float32 or float64.
        strategy: `"scalar"`, the default on a CPU; `"vmap"`, the default on an accelerator; or `"plain"`, which
            is `"scalar"` without any hint to the compiler, and far slower.
        workers: the number of threads; by default one for each core.
        progress: whether a long sweep shows a bar on a terminal.

    >>> import jaxrl_tabular as jt
    >>> runs = sweep(jt.envs.cliff_walking(), jt.Sarsa(), grid={"alpha": [0.1, 0.5]}, seeds=10, episodes=50)
    >>> runs["episode_return"].sizes
    Frozen({'alpha': 2, 'seed': 10, 'episode': 50})
    """
    plan = Plan.checked(episodes, steps, every, record, dtype, strategy)
    workers = default_workers() if workers is None else checks.whole("workers", workers, high=4096)
    seed_numbers = _seed_numbers(seeds)
    with jax.enable_x64(plan.dtype == np.float64):
        layout = Grid({name: Job.checked(env, agent, plan) for name, agent in named(agents).items()}, grid)
        jobs, cells = layout.jobs()
        kept = cells.size + (len(jobs) if len(jobs) < cells.size else 0)
        working = max(memory.size(jobs[row.flat[-1]].shapes()) for row in cells[:, None])
        result = kept * len(seed_numbers) * memory.size(jobs[0].shapes().results)
        memory.require(result + workers * working, "This sweep")
        rows = Rows(jobs[0], len(jobs), len(seed_numbers))

    seed_array = np.asarray(seed_numbers)
    with progress_bar(f"{len(jobs) * len(seed_array):,} runs", progress) as report:
        with Crew(jobs, seed_array, workers, rows.collect) as crew:
            # Half a second, the first time, that is better spent while the threads compile.
            importlib.import_module("xarray")
            crew.wait(report)

    for row in cells[:, None]:
        own = np.unique(row)
        unlimited = [i for i in own if jobs[i].env.time_limit is None]
        health.warn(jobs[own[0]].agent, rows.arrays["truncated_episodes"][unlimited], rows.arrays["diverged"][own])
    runs = dataset(rows, layout, cells, seed_array)
    return runs if isinstance(agents, Mapping) else runs.squeeze("agent", drop=True)


def _seed_numbers(seeds: Any) -> Sequence[int] | np.ndarray:
    if not isinstance(seeds, Iterable) or getattr(seeds, "ndim", 1) == 0:
        return range(checks.whole("seeds", seeds, high=2**32))
    numbers = np.asarray(seeds if hasattr(seeds, "ndim") else list(seeds))
    if numbers.ndim != 1 or not numbers.size or numbers.dtype.kind not in "iu":
        raise ValueError("seeds must be a count, or a list of whole numbers that is not empty.")
    for extreme in (numbers.min(), numbers.max()):
        checks.whole("A seed", extreme, 0, 2**32 - 1)
    if len(np.unique(numbers)) < len(numbers):
        raise ValueError("seeds holds a number twice, which would count one run as two.")
    return numbers.astype(np.int64)
