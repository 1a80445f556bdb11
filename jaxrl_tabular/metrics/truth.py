"""Exact answers, worked out once for each problem so that a grid's jobs share the same arrays."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxrl_tabular.core import checks
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.envs.mdp import MDP
from jaxrl_tabular.policies import Fixed, Uniform

MAX_GAPS = 2 * 10**8
_KEPT: weakref.WeakKeyDictionary[Env, dict[Any, Any]] = weakref.WeakKeyDictionary()


def kept(env: Env, key: Any, work: Callable[[], Any]) -> Any:
    known = _KEPT.setdefault(env, {})
    if key not in known:
        known[key] = work()
    return known[key]


def solvable(env: Env) -> MDP:
    if not isinstance(env, MDP):
        raise TypeError(
            f"An exact metric needs a transition table, which {type(env).__name__} does not have. "
            "Record 'q', 'visits' or 'snapshots', or give metrics.Error(truth=...)."
        )
    require_untraced(env)
    return env


def require_untraced(env: Env) -> None:
    if checks.is_traced(env):
        raise TypeError("Exact metrics solve the env before the run, so close over it instead of passing it to jit.")


def solution(mdp: MDP, policy: Any = None) -> Any:
    """Of `policy` if it is a fixed one, and otherwise the optimal one."""
    from jaxrl_tabular import dp

    if isinstance(policy, Uniform):
        return kept(mdp, "uniform", lambda: dp.evaluate(mdp, dp.uniform(mdp)))
    if isinstance(policy, Fixed):
        if checks.is_traced(policy):
            raise TypeError("A traced policy cannot be solved before the run. Give metrics.Error(truth=...).")
        table = np.asarray(policy.table)
        return kept(mdp, (table.shape, table.tobytes()), lambda: dp.evaluate(mdp, table))
    return kept(mdp, "optimal", lambda: dp.solve(mdp))


def gaps(mdp: MDP) -> np.ndarray:
    """V* − Q*: undiscounted for each step within the time limit, `[H, S, A]`; or with no limit `[1, S, A]`."""
    from jaxrl_tabular.dp.model import Model, best

    if mdp.time_limit is None:
        optimal = solution(mdp)
        with np.errstate(invalid="ignore"):
            return np.where(optimal.best_actions, 0, optimal.v[:, None] - optimal.q)[None]
    if mdp.time_limit * mdp.allowed.size > MAX_GAPS:
        raise ValueError(f"Regret keeps a number for each step, state and action: at most {MAX_GAPS:,}.")
    model, v = Model.of(mdp)._replace(gamma=1.0), np.zeros(mdp.num_states)
    by_step = np.empty((mdp.time_limit, *mdp.allowed.shape))
    for gap in by_step[::-1]:
        v = best(q := model.q(v))
        gap[:] = v[:, None] - q
    return by_step
