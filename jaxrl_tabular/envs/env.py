"""What the engine asks of a problem."""

import abc
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxrl_tabular.core import checks
from jaxrl_tabular.core.pytree import Pytree, field
from jaxrl_tabular.core.random import Rng


class Step(NamedTuple):
    next_state: Any
    reward: Array
    terminated: Array


class Env(Pytree, abc.ABC):
    """A problem with numbered states and actions.

    Attributes:
        time_limit: the steps after which a run cuts an episode off, or `None`.
    """

    num_states: int = field(static=True)
    num_actions: int = field(static=True)
    time_limit: int | None = field(default=None, static=True, check=checks.whole)

    def reset(self, key: Array) -> Any:
        """A start state."""
        return self.draw_start(Rng.from_key(key))[1]

    def step(self, key: Array, state: Any, action: ArrayLike) -> Step:
        """The next state, the reward, and whether the episode terminated. Ignores `time_limit`; never resets."""
        return self.draw_step(Rng.from_key(key), state, action, np.float32)[1]

    def action_mask(self, state: ArrayLike) -> Array | None:
        """`[A]`, true for the actions allowed in `state`; `None` if all always are."""
        return None

    @abc.abstractmethod
    def discount(self, dtype: DTypeLike) -> Array:
        """gamma, for compiled code."""

    @abc.abstractmethod
    def draw_start(self, rng: Rng) -> tuple[Rng, Any]:
        """`reset`, on a run's own generator."""

    @abc.abstractmethod
    def draw_step(self, rng: Rng, state: Any, action: ArrayLike, dtype: DTypeLike) -> tuple[Rng, Step]:
        """`step`, on a run's own generator."""
