"""From agents and a grid to the distinct jobs that fill it."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_tabular.agents.agent import Agent
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.pytree import Pytree
from jaxrl_tabular.engine.job import Job

MAX_CELLS = 10**6

# The way from a job to one of its settings, such as ("agent", "policy", "temperature").
Path = tuple[str, ...]


class Axis(NamedTuple):
    """One key of the grid. `paths` says, for each agent that has it, which setting it is."""

    name: str
    labels: list[Any]
    values: list[Any]
    paths: dict[str, Path]


class Grid:
    """A cell for each agent and each combination of values."""

    def __init__(self, env: Any, agents: Any, grid: Mapping[str, Any] | None, request: dict[str, Any]) -> None:
        bases = {name: Job(env=env, agent=agent, **request) for name, agent in _named(agents).items()}
        if not isinstance(grid, Mapping | None):
            raise TypeError(f"grid must be a dict such as {{'alpha': [0.1, 0.5]}}, got {grid!r}.")
        self.bases, self.compares_agents = bases, isinstance(agents, Mapping)
        self.axes = [Axis(key, *_labelled(key, values), _paths(key, bases)) for key, values in (grid or {}).items()]
        self.shape = (len(bases), *(len(axis.values) for axis in self.axes))
        if math.prod(self.shape) > MAX_CELLS:
            raise ValueError(f"The grid has {math.prod(self.shape):,} cells; the limit is {MAX_CELLS:,}.")
        for one, other in itertools.permutations(self.axes, 2):
            if any(_overrides(path, other.paths.get(agent, ())) for agent, path in one.paths.items()):
                raise ValueError(f"The grid keys {one.name!r} and {other.name!r} change the same setting. Keep one.")
        gauges = next(iter(bases.values())).gauges
        for name in {axis.name for axis in self.axes}.intersection(gauges.metrics if gauges else ()):
            raise ValueError(f"{name!r} names both a grid key and a metric. Rename the metric.")

    def jobs(self) -> tuple[list[Job], np.ndarray]:
        """The jobs to run, and for each cell the position of its job. An agent runs once for a key that it lacks."""
        jobs: list[Job] = []
        cells = np.empty(self.shape, np.intp)
        for row, (name, base) in enumerate(self.bases.items()):
            own = [axis for axis in self.axes if name in axis.paths]
            envs, agents = (_variants(base, part, own, name) for part in ("env", "agent"))
            together = type(base.agent).compiled_together(list(agents.values()))
            agents = dict(zip(agents, together, strict=True))
            variants = []
            for index in np.ndindex(*(len(axis.values) for axis in own)):
                env, agent = (
                    tuple(i for i, x in zip(index, own, strict=True) if x.paths[name][0] == part)
                    for part in ("env", "agent")
                )
                variants.append(base._with(env=envs[env], agent=agents[agent]).prepared())
            shape = [len(axis.values) if name in axis.paths else 1 for axis in self.axes]
            cells[row] = len(jobs) + np.arange(len(variants)).reshape(shape)
            jobs += variants
        return jobs, cells


def _variants(base: Job, part: str, axes: list[Axis], agent_name: str) -> dict[tuple[int, ...], Any]:
    """The job's env or agent for each combination of its own values. Each is made once, and so solved once."""
    variants: dict[tuple[int, ...], Any] = {(): getattr(base, part)}
    for axis in axes:
        owner, *path = axis.paths[agent_name]
        if owner == part:
            values = list(enumerate(axis.values))
            variants = {
                (*index, i): _changed(x, tuple(path), value) for index, x in variants.items() for i, value in values
            }
    return variants


def _named(agents: Any) -> dict[str, Agent]:
    if not isinstance(agents, Mapping):
        if isinstance(agents, list | tuple):
            raise TypeError("To compare several agents, name them in a dict: {'Sarsa': Sarsa(), ...}.")
        return {type(agents).__name__: agents}
    if not agents or not all(isinstance(name, str) for name in agents):
        raise ValueError(f"agents needs at least one entry, and its names must be strings, got {list(agents)}.")
    return dict(agents)


def _labelled(key: str, values: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(values, Mapping):
        labels, values = [str(label) for label in values], list(values.values())
    elif isinstance(values, str | set) or not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        raise TypeError(f"grid[{key!r}] must be a list of values, got {values!r}.")
    else:
        labels = values = list(np.asarray(values) if isinstance(values, jax.Array) else values)
        if any(callable(value) or np.ndim(value) for value in values):
            raise TypeError(f"grid[{key!r}] holds schedules or tables, which need labels: give {{'label': value}}.")
        if not all(isinstance(value, Real | np.bool_) for value in values):
            labels = [str(value) for value in values]
    if not values or len(set(labels)) < len(labels):
        raise ValueError(f"grid[{key!r}] needs at least one value and no repeats, got {labels}.")
    return labels, values


def _settings(owner: Pytree, path: Path) -> Iterator[tuple[Path, Any]]:
    for name, value in owner.settings().items():
        yield (*path, name), value
        if isinstance(value, Pytree):
            yield from _settings(value, (*path, name))


def _paths(key: str, bases: dict[str, Job]) -> dict[str, Path]:
    """A key is the end of a path: "alpha", "agent.alpha", "temperature" or "policy.temperature"."""
    parts = tuple(str(key).split("."))
    paths, given = {}, {}
    known: dict[str, None] = {}
    for name, job in bases.items():
        settings = dict([*_settings(job.agent, ("agent",)), *_settings(job.env, ("env",))])
        known |= {path[-1]: None for path in settings}
        matches = [path for path in settings if path[-len(parts) :] == parts]
        if len(matches) > 1:
            raise ValueError(
                f"The grid key {key!r} is ambiguous. Write {' or '.join(repr('.'.join(m)) for m in matches)}."
            )
        for path in matches:
            paths[name], given[name] = path, settings[path]
    if not paths:
        raise ValueError(checks.unknown("grid key", key, known))
    for (one, x), (other, y) in itertools.pairwise(given.items()):
        if not _same(x, y):
            raise ValueError(
                f"The grid would override {key!r}, in which {one!r} ({x}) and {other!r} ({y}) differ. "
                f"Give them the same {key}, or leave it out of the grid."
            )
    return paths


def _overrides(path: Path, other: Path) -> bool:
    return other[: len(path)] == path or (path, other) == (("agent", "policy"), ("agent", "epsilon"))


def _same(x: Any, y: Any) -> bool:
    structures: Any = map(jax.tree.structure, (x, y))
    alike = len(set(structures)) == 1
    return alike and all(map(np.array_equal, jax.tree.leaves(x), jax.tree.leaves(y)))


def _changed(owner: Any, path: Path, value: Any) -> Any:
    name, rest = path[0], path[1:]
    return owner.replace(**{name: _changed(getattr(owner, name), rest, value) if rest else value})
