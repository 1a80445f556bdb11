"""Measuring a run at its checkpoints."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tabular.agents.agent import Agent, Spec
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.precision import Count
from jaxrl_tabular.core.pytree import Pytree
from jaxrl_tabular.core.tables import Buffer, read
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.metrics import Metric

DEFAULT_CHECKPOINTS = 100
MAX_CHECKPOINTS = 10**7
_NEVER = 2**62


class Readings(NamedTuple):
    """The values at the checkpoints `taken` so far, each metric's running tally, and the `next` checkpoint."""

    values: Buffer
    tallies: dict[str, Any]
    taken: Array
    next: Count
    due: Array


class Gauges(Pytree):
    """Metrics, and the counts of episodes or steps at which they are read. A last mark is never reached."""

    metrics: dict[str, Metric]
    marks: Count

    @classmethod
    def checked(cls, metrics: Mapping[str, Metric], checkpoints: Any, length: int) -> "Gauges | None":
        if not metrics:
            if checkpoints is not None:
                raise ValueError(
                    "checkpoints= says when metrics are read, but record= names none, such as 'rms_error'."
                )
            return None
        if isinstance(checkpoints, Iterable) and getattr(checkpoints, "ndim", 1) > 0:
            marks = np.array([checks.whole("A checkpoint", mark, 0, length) for mark in checkpoints], np.int64)
        else:
            count = DEFAULT_CHECKPOINTS if checkpoints is None else checkpoints
            count = min(checks.whole("checkpoints", count, high=MAX_CHECKPOINTS), length)
            marks = np.rint(np.linspace(0, length, count + 1)).astype(np.int64)
        return cls(metrics=dict(metrics), marks=Count.of(np.union1d(marks, [0, _NEVER])))

    @property
    def checkpoints(self) -> np.ndarray:
        return self.marks.to_int64()[:-1]

    def prepared(self, env: Env, agent: Agent) -> "Gauges":
        return self._with(metrics={name: metric.prepared(env, agent) for name, metric in self.metrics.items()})

    def start(self, spec: Spec, table: Array, state: Any) -> Readings:
        tallies = {name: metric.start(spec) for name, metric in self.metrics.items()}
        values = Buffer.like(self._measured(tallies, table, state)[1], len(self.marks.low) - 1)
        return Readings(values, tallies, jnp.zeros((), np.int32), Count.of(0), jnp.ones((), bool))

    def count(self, readings: Readings, state: Any, observation: Array, action: Array) -> Readings:
        tallies = {
            name: x.count(readings.tallies[name], state, observation, action) for name, x in self.metrics.items()
        }
        return readings._replace(tallies=tallies)

    def measure(self, readings: Readings, table: Array, state: Any) -> Readings:
        (tallies, values), taken = self._measured(readings.tallies, table, state), readings.taken + 1
        following = jax.tree.map(lambda words: read(words, taken), self.marks)
        return Readings(readings.values.put(readings.taken, values), tallies, taken, following, jnp.zeros((), bool))

    def _measured(self, tallies: dict[str, Any], table: Array, state: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        pairs = {name: metric.measure(tallies[name], table, state) for name, metric in self.metrics.items()}
        return {name: pair[0] for name, pair in pairs.items()}, {name: pair[1] for name, pair in pairs.items()}
