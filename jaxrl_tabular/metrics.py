"""What `record=` can measure at checkpoints, against the exact solution."""

import abc
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tabular.agents.agent import Agent, Spec
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.precision import Count, one_more
from jaxrl_tabular.core.pytree import Pytree, field
from jaxrl_tabular.core.tables import largest, read, write
from jaxrl_tabular.envs.bandits import Testbed
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.envs.mdp import MDP
from jaxrl_tabular.policies import Fixed, Uniform

__all__ = ["Error", "Snapshot"]


class Metric(Pytree, abc.ABC):
    """Something read from a run at each checkpoint. It may keep a `tally`, which sees every step.

    Attributes:
        finishes_on_host: whether what `measure` gives is not yet the value, but the input of `finish`.
    """

    finishes_on_host: ClassVar[bool] = False

    def prepared(self, env: Env, agent: Agent) -> Self:
        """With whatever must be worked out before the run."""
        return self

    def start(self, spec: Spec) -> Any:
        return None

    def count(self, tally: Any, state: Any, observation: Array, action: Array) -> Any:
        return tally

    @abc.abstractmethod
    def measure(self, tally: Any, table: Array, state: Any) -> tuple[Any, Array]:
        """The next tally, and the value: a number, or an array over states or over states and actions."""

    def finish(self, measured: np.ndarray, env: Any) -> np.ndarray:
        """From `[B, …]` measurements to `[B]` values, in NumPy."""
        return measured


class Error(Metric):
    """The root mean square or the largest error, over the states that can be reached and the actions allowed there.

    Attributes:
        truth: the table to compare with. By default the values of the policy that the agent learns about, if that
            is a fixed one, and otherwise the optimal values.
    """

    norm: str = field(
        default="rms", static=True, check=lambda name, x: checks.one_of(name, x, ("rms", "max")), kw_only=False
    )
    truth: Any = field(default=None, check=checks.finite)
    _counted: Any = field(default=None, init=False)

    def prepared(self, env: Env, agent: Agent) -> Self:
        truth, by_action = self.truth, agent.learns_action_values
        if truth is None and isinstance(env, Testbed) and by_action:
            return self
        if truth is None:
            truth = getattr(_solution(_solvable(env), agent.target_policy), agent.table_name)
        env = env if isinstance(env, Testbed) else _solvable(env)
        counted = _kept(env, ("counted", by_action), lambda: env.live[:, None] & env.allowed if by_action else env.live)
        if np.shape(truth) != counted.shape:
            raise ValueError(f"truth must have the shape of the agent's table, {counted.shape}, got {np.shape(truth)}.")
        if not checks.is_traced(truth) and not np.isfinite(truth[counted]).all():
            raise ValueError("Some true values are not finite, so there is no error to measure. Use a gamma below 1.")
        return self._with(truth=truth, _counted=counted)

    def measure(self, tally: None, table: Array, state: Any) -> tuple[None, Array]:
        counted = jnp.ones(table.shape, bool) if self._counted is None else self._counted
        errors = jnp.where(counted, abs(table - (state.means[None] if self.truth is None else self.truth)), 0)
        if self.norm == "max":
            return tally, errors.max()
        return tally, jnp.sqrt(jnp.square(errors).sum() / counted.sum(dtype=table.dtype))


class Snapshot(Metric):
    """The agent's table, or its entry for a `state` or for a `state` and an `action`."""

    state: Any = field(default=None, kw_only=False)
    action: Any = field(default=None, kw_only=False)

    def prepared(self, env: Env, agent: Agent) -> Self:
        if self.state is None and self.action is None:
            return self
        if (self.action is not None) != agent.learns_action_values or self.state is None:
            raise ValueError("A snapshot of one entry takes a state for V, and a state and an action for Q.")
        state = checks.whole("The snapshot's state", self.state, 0, env.num_states - 1)
        action = None if self.action is None else checks.whole("Its action", self.action, 0, env.num_actions - 1)
        return self._with(state=state, action=action)

    def measure(self, tally: None, table: Array, state: Any) -> tuple[None, Array]:
        return tally, table if self.state is None else read(table, *(self.state, self.action)[: table.ndim])


class Visits(Metric):
    """How often each action has been taken in each state."""

    def start(self, spec: Spec) -> Array:
        return jnp.zeros((spec.num_states, spec.num_actions), np.uint32)

    def count(self, visits: Array, state: Any, observation: Array, action: Array) -> Array:
        return write(visits, (observation, action), one_more(read(visits, observation, action)))

    def measure(self, visits: Array, table: Array, state: Any) -> tuple[Array, Array]:
        return visits, visits


class OptimalActions(Metric):
    """The share of the actions taken since the last checkpoint that were optimal. At the first it is NaN."""

    _best: Any = field(default=None, init=False)

    def prepared(self, env: Env, agent: Agent) -> Self:
        return self if isinstance(env, Testbed) else self._with(_best=_solution(_solvable(env)).best_actions)

    def start(self, spec: Spec) -> tuple[Count, Count]:
        return Count.of(0), Count.of(0)

    def count(self, tally: tuple[Count, Count], state: Any, observation: Array, action: Array) -> tuple[Count, Count]:
        optimal = (
            read(state.means, action) >= largest(state.means)
            if self._best is None
            else read(self._best, observation, action)
        )
        return tally[0].plus(optimal), tally[1].plus(1)

    def measure(self, tally: Any, table: Array, state: Any) -> tuple[Any, Array]:
        optimal, taken = (jax.tree.map(jnp.asarray, count).to_float(table.dtype) for count in tally)
        return jax.tree.map(jnp.zeros_like, tally), optimal / taken


class Greedy(Metric):
    """Of the policy that is greedy in the agent's Q, and shares ties equally."""

    _allowed: Any = field(default=None, init=False)

    def prepared(self, env: Env, agent: Agent) -> Self:
        if not agent.learns_action_values:
            raise ValueError(f"{type(agent).__name__} learns state values, so it has no greedy policy to measure.")
        mdp = _solvable(env)
        return self._with(_allowed=_kept(mdp, "allowed", lambda: mdp.allowed))

    def measure(self, tally: None, table: Array, state: Any) -> tuple[None, Array]:
        best = jnp.where(self._allowed, table, -np.inf).max(axis=1, keepdims=True)
        return tally, self._allowed & ~(table < best)


class GreedyValue(Greedy):
    """Its exact value from the start distribution; with `discounted=False`, its `dp.expected_return`."""

    finishes_on_host: ClassVar[bool] = True

    discounted: bool = field(default=True, static=True)

    def finish(self, measured: np.ndarray, env: MDP) -> np.ndarray:
        from jaxrl_tabular.dp.returns import start_values

        return start_values(env, measured, self.discounted)


class GreedyOptimal(Greedy):
    """Its chance of an optimal action, averaged over the states that can be reached."""

    _best: Any = field(default=None, init=False)
    _live: Any = field(default=None, init=False)

    def prepared(self, env: Env, agent: Agent) -> Self:
        mdp = _solvable(env)
        return (
            super()
            .prepared(env, agent)
            ._with(_best=_solution(mdp).best_actions, _live=_kept(mdp, "live", lambda: mdp.live))
        )

    def measure(self, tally: None, table: Array, state: Any) -> tuple[None, Array]:
        _, greedy = super().measure(tally, table, state)
        chance = (greedy & self._best).sum(axis=1, dtype=table.dtype) / greedy.sum(axis=1, dtype=table.dtype)
        return tally, jnp.where(self._live, chance, 0).sum() / self._live.sum(dtype=table.dtype)


BY_NAME: dict[str, Metric] = {
    "rms_error": Error("rms"),
    "max_error": Error("max"),
    "greedy_value": GreedyValue(),
    "greedy_return": GreedyValue(discounted=False),
    "greedy_optimal": GreedyOptimal(),
    "optimal_actions": OptimalActions(),
    "visits": Visits(),
    "snapshots": Snapshot(),
}

_KEPT: weakref.WeakKeyDictionary[Env, dict[Any, Any]] = weakref.WeakKeyDictionary()


def _kept(env: Env, key: Any, work: Callable[[], Any]) -> Any:
    """Worked out once for each problem, so that a grid's jobs share the same arrays."""
    known = _KEPT.setdefault(env, {})
    if key not in known:
        known[key] = work()
    return known[key]


def _solvable(env: Env) -> MDP:
    if not isinstance(env, MDP):
        raise TypeError(f"This metric needs a transition table, which {type(env).__name__} does not have.")
    if checks.is_traced(env):
        raise TypeError("Exact metrics solve the env before the run, so close over it instead of passing it to jit.")
    return env


def _solution(mdp: MDP, policy: Any = None) -> Any:
    from jaxrl_tabular import dp

    if isinstance(policy, Uniform):
        return _kept(mdp, "uniform", lambda: dp.evaluate(mdp, dp.uniform(mdp)))
    if isinstance(policy, Fixed):
        if checks.is_traced(policy):
            raise TypeError("A traced policy cannot be solved before the run. Give metrics.Error(truth=...).")
        table = np.asarray(policy.table)
        return _kept(mdp, (table.shape, table.tobytes()), lambda: dp.evaluate(mdp, table))
    return _kept(mdp, "optimal", lambda: dp.solve(mdp))
