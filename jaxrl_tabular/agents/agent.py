"""The interface between an algorithm and the engine."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxrl_tabular import schedules
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.pytree import Pytree, field
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.core.tables import read
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.envs.env import Env, OutcomeBounds
from jaxrl_tabular.policies import EpsilonGreedy, Fixed, Policy, Uniform, as_policy, fixed_policy
from jaxrl_tabular.schedules import Clock, Schedule

OBJECTIVES = ("discounted", "time_limit", "average", "immediate")
# Taken for the step size of a rule that has no setting for one.
_SMALL_STEP = 0.01


class Spec(NamedTuple):
    """What an agent needs to know to lay out its state.

    Attributes:
        masked: whether any action is ever forbidden.
        max_length: a bound on the length of an episode.
        outcome_bounds: the env's.
    """

    num_states: int
    num_actions: int
    masked: bool
    max_length: int
    dtype: np.dtype
    outcome_bounds: OutcomeBounds


class Agent(Pytree, abc.ABC):
    """An algorithm: its hyperparameters, and pure functions over a `state` that the engine keeps.

    Unless `start` and `table` say otherwise, the state is one table of estimates. By the time a method is called,
    each schedule has been replaced by its current value.

    Attributes:
        init: the value that every estimate starts at, or a whole table of them.
        objective: what metrics judge it by: the `"discounted"` return, the return within the `"time_limit"`, the
            `"average"` reward per step, or the `"immediate"` reward.
        acts_before_update: whether `update` needs `transition.next_action`.
        needs_episodes: whether nothing is learned until an episode ends.
        counts_updates: whether step sizes that go by visit are left for the agent to work out.
        samples_every_pair: whether an episode is one step from each state and action, in place of a trajectory.
        update_learns: whether `update` changes an estimate, and so earns a row in a replay.
        drain_only_tidies: whether `drain` changes nothing that it acts on, and so earns no row in a replay.
    """

    objective: ClassVar[str] = "discounted"
    acts_before_update: ClassVar[bool] = False
    needs_episodes: ClassVar[bool] = False
    counts_updates: ClassVar[bool] = False
    samples_every_pair: ClassVar[bool] = False
    update_learns: ClassVar[bool] = True
    drain_only_tidies: ClassVar[bool] = False

    _check_float = staticmethod(schedules.within(-np.inf, np.inf))

    init: Any = field(default=0.0, check=checks.finite)

    @property
    @abc.abstractmethod
    def behaviour(self) -> Policy:
        """The policy that it follows."""

    @property
    def target_policy(self) -> Policy:
        """The policy that it learns about."""
        return self.behaviour

    @property
    def needs_probabilities(self) -> bool:
        """Whether `update` needs `transition.probability`, and `next_probability` with `next_action`."""
        return False

    @property
    def learns_action_values(self) -> bool:
        return True

    @property
    def table_name(self) -> str:
        return "q" if self.learns_action_values else "v"

    @property
    def starts_at_random(self) -> bool:
        """Whether each episode begins in a random state, with a random action."""
        return False

    @property
    def step_sizes(self) -> Sequence[Any]:
        """The numbers or schedules that its updates are multiplied by, which decide whether float32 will do.

        By default `alpha`, or if there is none, every setting that could be a step size.
        """
        settings = {name: x for name, x in self.settings().items() if name not in ("init", "epsilon")}
        if settings.get("alpha", 0) is None:
            return [1.0]  # Sample averages are compensated, so only their targets round.
        candidates = settings.get("alpha", [x for x in settings.values() if not isinstance(x, Policy | int)])
        leaves = jax.tree.leaves(candidates, is_leaf=lambda x: isinstance(x, Schedule))
        numbers = [x for x in leaves if isinstance(x, Schedule | int | float) or hasattr(x, "shape")]
        return [x.min() if getattr(x, "ndim", 0) else x for x in numbers] or [_SMALL_STEP]

    @property
    def updates_per_step(self) -> Any:
        """How often one step can update one entry."""
        return 1

    def start(self, spec: Spec) -> Any:
        """The state before any learning."""
        shape = (spec.num_states, spec.num_actions)[: 1 + self.learns_action_values]
        if jnp.shape(self.init) not in ((), shape):
            raise ValueError(f"init must be a number or a table of shape {shape}, got {jnp.shape(self.init)}.")
        return jnp.broadcast_to(jnp.asarray(self.init, spec.dtype), shape)

    def table(self, state: Any) -> Array:
        """The estimates so far: Q, of shape `[S, A]`, or V, of shape `[S]`."""
        return state

    def stage_tables(self, state: Any) -> Array:
        """With the objective `"time_limit"`, Q for each step of an episode, `[H, S, A]`, or for all, `[1, S, A]`."""
        return self.table(state)[None]

    def row(self, state: Any, observation: Array, mask: Array) -> Array:
        """The action values that it acts on."""
        table = self.table(state)
        return read(table, observation) if self.learns_action_values else jnp.zeros(len(mask), table.dtype)

    def act(self, state: Any, observation: Array, mask: Array, rng: Rng) -> tuple[Rng, Array]:
        """Choose an action among those that `mask`, of shape `[A]`, allows."""
        if len(mask) == 1:
            return rng, jnp.zeros((), np.int32)
        rng, bits = rng.bits()
        return rng, self.behaviour.sample(bits, self.row(state, observation, mask), mask, observation)

    @abc.abstractmethod
    def update(self, state: Any, transition: Transition, last: Array, rng: Rng) -> tuple[Rng, Any]:
        """Learn from one step, or store it. `last` says that the episode terminated or was truncated."""

    def pending(self, state: Any) -> Array | bool:
        """Whether deferred work is waiting. The engine calls `drain` until none is, before it goes on."""
        return False

    def drain(self, state: Any) -> Any:
        """Do one piece of the deferred work."""
        return state

    def drain_learns(self, state: Any) -> Array | bool:
        """Whether the next `drain` updates an estimate, and so earns a row in a replay."""
        return not self.drain_only_tidies

    def check(self, env: Env) -> None:
        """Raise if these settings do not fit `env`, whatever its gamma."""
        for name, policy in vars(self).items():
            if isinstance(policy, Fixed) and not checks.is_traced(policy, env):
                env.policy_probs(policy.table, name)

    def prepared(self, env: Env) -> Self:
        """With whatever it must know of `env` before the run, such as its time limit."""
        return self

    def truth(self, env: Any) -> np.ndarray | None:
        """What its table tends to in the MDP `env`, if not the usual values of the policy that it learns about."""
        return None

    @classmethod
    def compiled_together(cls, agents: Sequence[Self]) -> Sequence[Self]:
        """The variants of one agent in a grid, with buffers of one size, so that they compile once."""
        return agents

    def at(self, acting: Clock, learning: Clock, dtype: DTypeLike) -> Self:
        """With the schedules of its policies read at `acting`, and the others at `learning`."""
        if self.counts_updates:
            learning = learning._replace(visit=None)
        clocks = {
            name: acting if name == "epsilon" or isinstance(x, Policy) else learning for name, x in vars(self).items()
        }
        return self._with(**{name: schedules.resolve(getattr(self, name), clocks[name], dtype) for name in clocks})


class Control(Agent):
    """An agent that learns action values, and acts on them.

    Attributes:
        epsilon: how often the default, ε-greedy policy explores; 0.1 unless set.
        policy: another policy to follow, in place of `epsilon`: a `Policy`, `[S, A]` probabilities or `[S]` actions.
    """

    default_epsilon: ClassVar[float] = 0.1

    epsilon: schedules.Rate = field(default=None, check=schedules.fraction)
    policy: Any = field(default=None, check=as_policy)

    def __post_init__(self) -> None:
        if self.policy is None and self.epsilon is None:
            vars(self)["epsilon"] = self.default_epsilon
        elif self.policy is not None and self.epsilon is not None:
            raise ValueError("Give epsilon or policy, not both: epsilon=x is short for policy=EpsilonGreedy(x).")
        super().__post_init__()

    def replace(self, **changes: Any) -> Self:
        if changes.get("policy") is not None and "epsilon" in self.settings():
            changes = {"epsilon": None} | changes
        return super().replace(**changes)

    def settings(self) -> dict[str, Any]:
        return {name: x for name, x in super().settings().items() if name != "epsilon" or self.policy is None}

    @property
    def behaviour(self) -> Policy:
        return EpsilonGreedy(self.epsilon) if self.policy is None else self.policy


class Prediction(Agent):
    """An agent that follows a given policy, and learns state values.

    Attributes:
        policy: `[S, A]` probabilities or `[S]` actions. By default, every allowed action equally often.
    """

    policy: Any = field(default=Uniform(), check=fixed_policy)

    @property
    def behaviour(self) -> Policy:
        return self.policy

    @property
    def learns_action_values(self) -> bool:
        return False


class WithRoom(Agent):
    """An agent with a setting that sizes its memory. In a grid, all take the largest `_room`, and so compile once."""

    _room: int = field(default=0, static=True, init=False)

    @classmethod
    def compiled_together(cls, agents: Sequence[Self]) -> Sequence[Self]:
        room = max(agent._room for agent in agents)
        return [agent._with(_room=room) for agent in agents]


class WithTarget(Agent):
    """An agent that can learn about one policy while it follows another.

    Attributes:
        target: the policy to learn about, if not the one that it follows.
    """

    target: Any = field(default=None, check=as_policy)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target is not None and not self.learns_action_values:
            fixed_policy("target", self.target)
        if schedules.counts_visits(self.target):
            raise ValueError("A target policy cannot have a schedule by visit. Use one by step or by episode.")

    @property
    def target_policy(self) -> Policy:
        return self.behaviour if self.target is None else self.target

    def check(self, env: Env) -> None:
        super().check(env)
        if self.target is None or checks.is_traced(self, env):
            return
        uncovered = self.target.may_take(env.allowed) & ~self.behaviour.always_tries(env.allowed)
        if uncovered.any():
            for state, action in np.argwhere(uncovered & env.live[:, None])[:1]:
                state, action = env._names.state(state), env._names.action(action)
                raise ValueError(
                    f"The behaviour policy does not cover the target: in state {state}, the target may take "
                    f"action {action}, which the agent might never try. Give that action some probability."
                )
