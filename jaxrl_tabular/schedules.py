"""Hyperparameters that change during a run."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxrl_tabular.core import checks
from jaxrl_tabular.core.precision import Count
from jaxrl_tabular.core.pytree import Pytree, field

# A number in [0, 1], an optax schedule or a `Schedule`. Inside an agent's methods, always a number.
Rate = Any


class Clock(NamedTuple):
    """How much of a run has passed."""

    step: Count
    episode: Count


class Schedule(Pytree, abc.ABC):
    @abc.abstractmethod
    def at(self, clock: Clock, dtype: DTypeLike) -> Array:
        """The value now."""


class ByStep(Schedule):
    """A function of the number of steps taken, such as an optax schedule."""

    function: Callable[[Array], Any] = field(static=True)

    def at(self, clock: Clock, dtype: DTypeLike) -> Array:
        return jnp.asarray(self.function(clock.step.to_int32()), dtype)


def fraction(name: str, value: Any) -> Any:
    """Check a number in [0, 1], or a schedule that stays there at each power of two of its clock."""
    if callable(value):
        value = ByStep(function=value)
    if not isinstance(value, Schedule):
        return checks.fraction(name, value)
    times = np.array([0, *2 ** np.arange(31)])
    with jax.ensure_compile_time_eval():
        values = jax.vmap(lambda time: value.at(Clock(time, time), np.float32))(Count.of(times))
    if not checks.is_traced(values):
        for time, scheduled in zip(times, np.asarray(values), strict=True):
            checks.fraction(f"{name} at count {time} of its schedule", scheduled)
    return value


def current(name: str, value: Any, step: Any) -> Any:
    """`value` for a pure function, which has no clock and so takes the step count from its caller."""
    if not callable(value):
        return checks.fraction(name, value)
    if step is None:
        raise TypeError(f"{name} is a schedule, so pass step=, the number of steps taken so far.")
    return checks.fraction(name, value(step))


def resolve(tree: Any, clock: Clock, dtype: DTypeLike) -> Any:
    """`tree` with each schedule replaced by its value now."""
    return jax.tree.map(
        lambda x: x.at(clock, dtype) if isinstance(x, Schedule) else x,
        tree,
        is_leaf=lambda x: isinstance(x, Schedule),
    )
