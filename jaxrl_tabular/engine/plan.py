"""How long a run is, and what it records."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxrl_tabular.core import checks

# Ends an episode that has no time limit. A random walk on the cliff grid averages 6,500 steps.
SAFETY_CAP = 2**20
# With `steps=`, curves have at most this many points unless `every=` asks for more.
DEFAULT_POINTS = 1000
STRATEGIES = ("scalar", "vmap", "plain")
TABLES = ("q", "v")
CURVES = {"episode": ("episode_return", "episode_length"), "step": ("reward", "episodes")}
HEALTH = ("truncated_episodes", "diverged")


class Plan(NamedTuple):
    """Everything but the env and the agent that a run's compiled code depends on.

    Attributes:
        unit: `"episode"` or `"step"`; what `length` and `every` count.
        every: how many of them each point of a curve covers. The last may cover fewer.
        record: the final tables to keep.
    """

    unit: str
    length: int
    every: int
    record: tuple[str, ...]
    dtype: np.dtype
    strategy: str

    @classmethod
    def checked(
        cls,
        episodes: Any,
        steps: Any,
        every: Any,
        record: str | Sequence[str] | None,
        dtype: DTypeLike,
        strategy: str | None,
    ) -> "Plan":
        if (episodes is None) == (steps is None):
            raise ValueError("Give exactly one of episodes= and steps=, the length of each run.")
        if checks.is_traced(episodes, steps, every):
            raise TypeError("episodes, steps and every fix the result's shape, so they must be static under jit.")
        unit = "episode" if steps is None else "step"
        length = checks.whole(f"{unit}s", episodes if steps is None else steps, high=10**12)
        if every is None:
            every = 1 if steps is None else -(-length // DEFAULT_POINTS)
        every = min(checks.whole("every", every), length)
        if length > every * (2**31 - 1):
            raise ValueError(f"A curve of {length // every:,} points is too large for memory. Raise every=.")
        names = [record] if isinstance(record, str) else list(record or ())
        for name in names:
            checks.one_of("name to record", name, (*TABLES, *CURVES[unit], *HEALTH))
        checks.one_of("dtype", np.dtype(dtype).name, ("float32", "float64"))
        if strategy is None:
            strategy = "scalar" if default_device().platform == "cpu" else "vmap"
        return cls(
            unit,
            length,
            every,
            tuple(name for name in TABLES if name in names),
            np.dtype(dtype),
            checks.one_of("strategy", strategy, STRATEGIES),
        )

    @property
    def points(self) -> int:
        return -(-self.length // self.every)

    @property
    def point_ends(self) -> np.ndarray:
        """How many episodes or steps have passed at each point."""
        return np.minimum(np.arange(1, self.points + 1) * self.every, self.length)


def default_device() -> Any:
    chosen = jax.config.jax_default_device
    return jax.local_devices(backend=chosen)[0] if chosen is None or isinstance(chosen, str) else chosen
