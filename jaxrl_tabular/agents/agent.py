"""The interface between an algorithm and the engine."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tabular import schedules
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.pytree import Pytree, field
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.core.tables import read
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.envs.mdp import MDP
from jaxrl_tabular.policies import EpsilonGreedy, Fixed, Policy, Uniform, as_policy, fixed_policy


class Spec(NamedTuple):
    """What an agent needs to know to lay out its state. `max_length` bounds the length of an episode."""

    num_states: int
    num_actions: int
    max_length: int
    dtype: np.dtype


class Agent(Pytree, abc.ABC):
    """An algorithm: its hyperparameters, and pure functions over a `state` that the engine keeps.

    By the time a method is called, the engine has replaced each schedule by its current value.

    Attributes:
        init: the value that every estimate starts at, or a whole table of them.
        acts_before_update: whether `update` needs `transition.next_action`.
        needs_episodes: whether nothing is learned until an episode ends.
    """

    acts_before_update: ClassVar[bool] = False
    needs_episodes: ClassVar[bool] = False

    init: Any = field(default=0.0, check=checks.finite)

    @abc.abstractmethod
    def start(self, spec: Spec) -> Any:
        """The state before any learning."""

    @abc.abstractmethod
    def act(self, state: Any, observation: Array, mask: Array, rng: Rng) -> tuple[Rng, Array]:
        """Choose an action among those that `mask`, of shape `[A]`, allows."""

    @abc.abstractmethod
    def update(self, state: Any, transition: Transition, last: Array, rng: Rng) -> tuple[Rng, Any]:
        """Learn from one step, or store it. `last` says that the episode terminated or was truncated."""

    def pending(self, state: Any) -> Array | bool:
        """Whether deferred work is waiting. The engine calls `drain` until none is, before it goes on."""
        return False

    def drain(self, state: Any) -> Any:
        """Do one piece of the deferred work."""
        return state

    @abc.abstractmethod
    def tables(self, state: Any) -> dict[str, Array]:
        """The estimates so far: `"q"` of shape `[S, A]`, or `"v"` of shape `[S]`."""

    def check(self, env: Env) -> None:
        """Raise if these settings do not fit `env`."""
        for name, policy in self.settings().items():
            if isinstance(policy, Fixed) and isinstance(env, MDP) and not checks.is_traced(policy, env):
                env.policy_probs(policy.table, name)

    @classmethod
    def compiled_together(cls, agents: Sequence[Self]) -> Sequence[Self]:
        """The variants of one agent in a grid, with buffers of one size, so that they compile once."""
        return agents

    def initial_table(self, spec: Spec, *shape: int) -> Array:
        if jnp.shape(self.init) not in ((), shape):
            raise ValueError(f"init must be a number or a table of shape {shape}, got {jnp.shape(self.init)}.")
        return jnp.broadcast_to(jnp.asarray(self.init, spec.dtype), shape)


class Control(Agent):
    """An agent that learns action values, and acts on them. By default its state is the table Q.

    Attributes:
        epsilon: how often the default, ε-greedy policy explores; 0.1 unless set.
        policy: another policy to act by, in place of `epsilon`.
    """

    epsilon: Any = field(default=None, check=schedules.fraction)
    policy: Any = field(default=None, check=as_policy)

    def __post_init__(self) -> None:
        if self.policy is None and self.epsilon is None:
            vars(self)["epsilon"] = 0.1
        elif self.policy is not None and self.epsilon is not None:
            raise ValueError("Give epsilon or policy, not both: epsilon=x is short for policy=EpsilonGreedy(x).")
        super().__post_init__()

    def settings(self) -> dict[str, Any]:
        return {name: x for name, x in super().settings().items() if name != "epsilon" or self.policy is None}

    @property
    def behaviour(self) -> Policy:
        return EpsilonGreedy(self.epsilon) if self.policy is None else self.policy

    def start(self, spec: Spec) -> Any:
        return self.initial_table(spec, spec.num_states, spec.num_actions)

    def q(self, state: Any) -> Array:
        return state

    def q_row(self, state: Any, observation: Array) -> Array:
        return read(self.q(state), observation)

    def act(self, state: Any, observation: Array, mask: Array, rng: Rng) -> tuple[Rng, Array]:
        return _choose(self.behaviour, self.q_row(state, observation), observation, mask, rng)

    def tables(self, state: Any) -> dict[str, Array]:
        return {"q": self.q(state)}


class Prediction(Agent):
    """An agent that follows a given policy and learns state values. By default its state is the table V.

    Attributes:
        policy: `[S, A]` probabilities or `[S]` actions. By default, every allowed action equally often.
    """

    policy: Any = field(default=Uniform(), check=fixed_policy)

    @property
    def behaviour(self) -> Policy:
        return self.policy

    def start(self, spec: Spec) -> Any:
        return self.initial_table(spec, spec.num_states)

    def v(self, state: Any) -> Array:
        return state

    def act(self, state: Any, observation: Array, mask: Array, rng: Rng) -> tuple[Rng, Array]:
        return _choose(self.behaviour, jnp.zeros(len(mask), self.v(state).dtype), observation, mask, rng)

    def tables(self, state: Any) -> dict[str, Array]:
        return {"v": self.v(state)}


def _choose(policy: Policy, q_row: Array, observation: Array, mask: Array, rng: Rng) -> tuple[Rng, Array]:
    if len(mask) == 1:
        return rng, jnp.zeros((), np.int32)
    rng, bits = rng.bits()
    return rng, policy.sample(bits, q_row, mask, observation)
