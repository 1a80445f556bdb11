"""The n-step methods of Sutton and Barto's chapter 7."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxrl_tabular import schedules, updates
from jaxrl_tabular.agents.agent import Control, Spec
from jaxrl_tabular.agents.episode import Visit
from jaxrl_tabular.agents.window import Window
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.pytree import field
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.core.tables import read
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.updates.targets import back_up


class NStepState(NamedTuple):
    table: Array
    window: Window
    bootstrap: Array


class NStepSarsa(Control):
    """Sarsa that waits for `n` rewards before it bootstraps (§7.2)."""

    acts_before_update: ClassVar[bool] = True

    n: int = field(default=4, check=checks.whole)
    alpha: schedules.Rate = field(default=0.1, check=schedules.fraction)
    _room: int = field(default=0, static=True, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["_room"] = 0 if checks.is_traced(self.n) else max(self.n, 16)

    @classmethod
    def compiled_together(cls, agents: Sequence[Self]) -> Sequence[Self]:
        room = max(agent._room for agent in agents)
        return [agent._with(_room=room) for agent in agents]

    def start(self, spec: Spec) -> NStepState:
        window = Window.empty(Visit.blank(spec.dtype), min(self._room or spec.max_length, spec.max_length))
        return NStepState(super().start(spec), window, jnp.zeros((), spec.dtype))

    def q(self, state: NStepState) -> Array:
        return state.table

    def update(self, state: NStepState, t: Transition, last: Array, rng: Rng) -> tuple[Rng, NStepState]:
        window = state.window.push(Visit(t.state, t.action, t.reward, t.discount), self.n, last)
        return rng, NStepState(state.table, window, read(state.table, t.next_state, t.next_action))

    def pending(self, state: NStepState) -> Array:
        return state.window.due > 0

    def drain(self, state: NStepState) -> NStepState:
        target = state.window.fold(lambda step, later: back_up(step.reward, step.discount, later), state.bootstrap)
        window, oldest = state.window.pop()
        q = updates.toward(state.table, (oldest.state, oldest.action), target, self.alpha)
        return NStepState(q, window, state.bootstrap)
