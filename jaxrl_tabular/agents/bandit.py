"""The action-value method of Sutton and Barto's chapter 2."""

from typing import ClassVar

from jax import Array

from jaxrl_tabular import schedules
from jaxrl_tabular.agents.agent import Control, Spec
from jaxrl_tabular.agents.estimates import Estimates
from jaxrl_tabular.core.pytree import field
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.core.transition import Transition


class Bandit(Control):
    """Estimates each action's immediate reward (§2.4). `epsilon=0` is greedy, and a high `init` optimistic.

    Attributes:
        alpha: a step size (§2.5), or `None` for sample averages.
    """

    counts_updates: ClassVar[bool] = True

    alpha: schedules.Rate = field(default=None, check=schedules.fraction)

    def start(self, spec: Spec) -> Estimates:
        return Estimates.start(super().start(spec), self.alpha)

    def table(self, estimates: Estimates) -> Array:
        return estimates.table

    def update(self, estimates: Estimates, t: Transition, last: Array, rng: Rng) -> tuple[Rng, Estimates]:
        return rng, estimates.learn((t.state, t.action), t.reward, self.alpha)
