"""The one-step methods of Sutton and Barto's chapter 6."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tabular import schedules, updates
from jaxrl_tabular.agents.agent import Control, Prediction, Spec, WithTarget
from jaxrl_tabular.agents.estimates import Estimates
from jaxrl_tabular.core.pytree import field
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.core.tables import read
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.policies import GREEDY, Policy
from jaxrl_tabular.updates.one_step import double_estimate
from jaxrl_tabular.updates.targets import back_up


class TD0(Prediction):
    """Learns the values of a policy from its own next estimate (§6.1)."""

    alpha: schedules.Rate = field(default=0.1, check=schedules.fraction)

    def update(self, v: Array, transition: Transition, last: Array, rng: Rng) -> tuple[Rng, Array]:
        return rng, updates.td0(v, transition, self.alpha)


class Sarsa(Control):
    """On-policy control: bootstraps from the action that it takes next (§6.4)."""

    acts_before_update: ClassVar[bool] = True

    alpha: schedules.Rate = field(default=0.1, check=schedules.fraction)

    def update(self, q: Array, transition: Transition, last: Array, rng: Rng) -> tuple[Rng, Array]:
        return rng, updates.sarsa(q, transition, self.alpha)


class QLearning(Control):
    """Off-policy control: bootstraps from the best next action, whichever it takes (§6.5)."""

    alpha: schedules.Rate = field(default=0.1, check=schedules.fraction)

    @property
    def target_policy(self) -> Policy:
        return GREEDY

    def update(self, q: Array, transition: Transition, last: Array, rng: Rng) -> tuple[Rng, Array]:
        return rng, updates.q_learning(q, transition, self.alpha)


class ExpectedSarsa(WithTarget, Control):
    """Bootstraps from the mean over the next actions: its own, or those of a `target` (§6.6)."""

    alpha: schedules.Rate = field(default=0.1, check=schedules.fraction)

    def update(self, q: Array, transition: Transition, last: Array, rng: Rng) -> tuple[Rng, Array]:
        return rng, updates.expected_sarsa(q, transition, self.alpha, self.target_policy)


class DoubleQLearning(QLearning):
    """Q-learning without its maximization bias: one table picks the next action, the other values it (§6.7).

    The state holds both, as `[S, 2, A]`. The agent acts on their mean, and reports it as `q`.
    """

    counts_updates: ClassVar[bool] = True

    def start(self, spec: Spec) -> Estimates:
        return Estimates.start(jnp.stack([super().start(spec)] * 2, axis=1), self.alpha)

    def table(self, both: Estimates) -> Array:
        return (both.table[:, 0] + both.table[:, 1]) / 2

    def row(self, both: Estimates, observation: Array, mask: Array) -> Array:
        return (read(both.table, observation, 0) + read(both.table, observation, 1)) / 2

    def update(self, both: Any, t: Transition, last: Array, rng: Rng) -> tuple[Rng, Any]:
        rng, bits = rng.bits()
        # The lowest bit is the coin; ties are broken by the high ones.
        learner = (bits & 1).astype(np.int32)
        chooser, judge = read(both.table, t.next_state, learner), read(both.table, t.next_state, learner ^ 1)
        target = back_up(t.reward, t.discount, double_estimate(bits, chooser, judge, t.next_mask))
        return rng, both.learn((t.state, learner, t.action), target, self.alpha)
