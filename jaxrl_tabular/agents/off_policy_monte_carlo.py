"""The off-policy Monte Carlo methods of Sutton and Barto's chapter 5."""

from collections.abc import Sequence
from typing import Any, ClassVar

from jax import Array

from jaxrl_tabular.agents.agent import Control, Prediction, Spec, WithTarget
from jaxrl_tabular.agents.estimates import Deferring, Remembering
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.pytree import field
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.policies import FirstBest, as_policy, fixed_policy
from jaxrl_tabular.updates.importance import SAMPLING, OffPolicyEpisode, average_for


class OffPolicyMonteCarlo(Deferring, WithTarget):
    """Averages the returns of the policy that it follows, weighted to stand for those of `target`.

    Attributes:
        sampling: the kind of importance sampling, as in `updates.off_policy_monte_carlo`.
        first_visit: whether only the first visit to an entry in each episode counts, or every visit.
    """

    needs_episodes: ClassVar[bool] = True

    sampling: str = field(default="weighted", static=True, check=lambda name, x: checks.one_of(name, x, SAMPLING))
    first_visit: bool = field(default=False, static=True, check=checks.flag)

    @property
    def needs_probabilities(self) -> bool:
        return True

    @property
    def step_sizes(self) -> Sequence[Any]:
        return [1.0]  # Its averages are compensated.

    def start(self, spec: Spec) -> Remembering:
        table = super().start(spec)
        kept = Transition.blank(spec.num_actions, spec.dtype).keeping(mask=spec.masked, probability=True)
        episode = OffPolicyEpisode.empty(table, kept, spec.max_length, self.first_visit)
        return Remembering(average_for(self.sampling, table), episode)

    def update(self, state: Remembering, t: Transition, last: Array, rng: Rng) -> tuple[Rng, Remembering]:
        return rng, state._replace(memory=state.memory.add(t, last, self.table(state), self.target))

    def pending(self, state: Remembering) -> Array:
        return state.memory.ended

    def drain_learns(self, state: Remembering) -> Array | bool:
        return state.memory.next_counts()

    def drain(self, state: Remembering) -> Remembering:
        episode, average = state.memory.learn(state.estimates, self.target, self.sampling)
        return Remembering(average, episode)


class OffPolicyMonteCarloPrediction(OffPolicyMonteCarlo, Prediction):
    """Follows `policy`, and learns the values of `target`: V, or Q with `action_values=True` (§5.5 to §5.9)."""

    target: Any = field(check=fixed_policy)
    action_values: bool = field(default=False, static=True, check=checks.flag)

    @property
    def learns_action_values(self) -> bool:
        return self.action_values


class OffPolicyMonteCarloControl(OffPolicyMonteCarlo, Control):
    """Follows a soft policy, and learns about the greedy one, whose ties go to the lowest action (§5.7)."""

    target: Any = field(default=FirstBest(), check=as_policy)
