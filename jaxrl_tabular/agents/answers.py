"""Exact answers, worked out once for each problem so that a grid's jobs share the same arrays."""

import hashlib
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxrl_tabular.core import checks
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.envs.mdp import MDP
from jaxrl_tabular.policies import Fixed, Uniform

# Answers are kept for the latest instances, up to this many states × actions in all, which is a few hundred megabytes.
_MAX_SHARED_PAIRS = 2**24
_PAIRS_OF_OVERHEAD = 256


class _Answers:
    """What is known of one problem. A thread that asks for what another is working out waits for it."""

    def __init__(self) -> None:
        self.known: dict[Any, Any] = {}
        self.lock = threading.RLock()


_BY_ADDRESS: dict[int, _Answers] = {}
_BY_CONTENT: OrderedDict[bytes, _Answers] = OrderedDict()
_INSTANCES: OrderedDict[bytes, Env] = OrderedDict()
_LOCK = threading.Lock()


def kept(env: Env, key: Any, work: Callable[[], Any]) -> Any:
    answers = _attached(env, _Answers())
    with answers.lock:
        if key not in answers.known:
            answers.known[key] = work()
        return answers.known[key]


def instance_of(env: Env, state: Any) -> Env:
    """`env.instance(state)`, with the answers that were found for an equal one. The latest are not built again."""
    return _recent(_INSTANCES, _MAX_SHARED_PAIRS // 16, env, state, lambda: sharing_answers(env.instance(state)))


def sharing_answers(instance: Env) -> Env:
    _attached(instance, _recent(_BY_CONTENT, _MAX_SHARED_PAIRS, instance, None, _Answers))
    return instance


def _recent(cache: OrderedDict[bytes, Any], pairs: int, env: Env, state: Any, make: Callable[[], Any]) -> Any:
    """What `cache` holds for an equal env and state. It keeps the latest, for about so many states × actions in all."""
    leaves, structure = jax.tree.flatten((env, state))
    digest = hashlib.sha256(str(structure).encode())
    for leaf in leaves:
        digest.update(np.ascontiguousarray(leaf).data)
    key, room = digest.digest(), max(2, pairs // (env.num_states * env.num_actions + _PAIRS_OF_OVERHEAD))
    found = cache.get(key) or make()
    with _LOCK:
        found = cache[key] = cache.pop(key, found)
        while len(cache) > room:
            cache.popitem(last=False)
    return found


def _attached(env: Env, answers: _Answers) -> _Answers:
    """The env's answers. If it has none yet, it has these for as long as it lives."""
    if (found := _BY_ADDRESS.setdefault(id(env), answers)) is answers:
        weakref.finalize(env, _BY_ADDRESS.pop, id(env), None)
    return found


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


def at_gamma(mdp: MDP, gamma: float) -> MDP:
    return mdp if mdp.gamma == gamma else mdp._replaced({"gamma": gamma})


def solution(mdp: MDP, policy: Any = None, *, gamma: float | None = None, horizon: int | None = None) -> Any:
    """Of `policy` if it is a fixed one, and otherwise the optimal one."""
    from jaxrl_tabular import dp

    gamma = mdp.gamma if gamma is None else gamma
    if not isinstance(policy, Fixed | Uniform):
        return kept(mdp, ("optimal", gamma, horizon), lambda: dp.solve(at_gamma(mdp, gamma), horizon=horizon))
    if checks.is_traced(policy):
        raise TypeError("A traced policy cannot be solved before the run. Give metrics.Error(truth=...).")

    def evaluated() -> Any:
        table = policy.table if isinstance(policy, Fixed) else dp.uniform(mdp)
        return dp.evaluate(at_gamma(mdp, gamma), table, horizon=horizon)

    return kept(mdp, (policy_key(policy), gamma, horizon), evaluated)


def policy_key(policy: Any) -> Any:
    """Equal for fixed policies that are equal, and `None` for all that depend on action values."""
    if isinstance(policy, Fixed):
        return np.shape(policy.table), np.asarray(policy.table).tobytes()
    return "uniform" if isinstance(policy, Uniform) else None


def optimal_gain(mdp: MDP) -> Any:
    from jaxrl_tabular import dp

    return kept(mdp, "gain", lambda: dp.optimal_gain(mdp))
