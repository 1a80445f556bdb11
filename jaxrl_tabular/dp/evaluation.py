"""The values of a given policy."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import linalg

from jaxrl_tabular.core import checks
from jaxrl_tabular.dp.iteration import iterate
from jaxrl_tabular.dp.model import Model, mean_under
from jaxrl_tabular.dp.operators import checked_values
from jaxrl_tabular.dp.solution import Solution, require_computable, require_defined
from jaxrl_tabular.dp.ties import best_under, near_best
from jaxrl_tabular.envs.mdp import MDP


def evaluate(mdp: MDP, policy: ArrayLike, *, horizon: int | None = None) -> Solution:
    """By solving the Bellman equation (3.14) as a linear system, or over the next `horizon` steps.

    `policy` is `[S]` actions or `[S, A]` probabilities; with a horizon, also `[horizon, S, A]`.

    >>> import jaxrl_tabular as jt
    >>> walk = jt.envs.random_walk()
    >>> evaluate(walk, jt.dp.uniform(walk)).v * 6
    array([1., 2., 3., 4., 5.])
    """
    model = Model.of(mdp)
    if horizon is not None:
        return over_horizon(mdp, model, policy, checks.whole("horizon", horizon))
    probs = mdp.policy_probs(policy)
    chain = model.chain(probs)
    if model.gamma == 1:
        require_computable(chain, model.names.state)
    v = require_defined(chain.values(model.gamma), model.names.state)
    return Solution(v, model.q(v), np.asarray(policy), _find_best=functools.partial(best_under, model, probs, v))


def over_horizon(mdp: MDP, model: Model, policy: Any, horizon: int) -> Solution:
    if np.ndim(policy) == 3 and len(policy) != horizon:
        raise ValueError(f"This policy is for {len(policy)} steps, but the horizon is {horizon}.")
    v, probs = np.zeros(mdp.num_states), None if np.ndim(policy) == 3 else mdp.policy_probs(policy)
    for step in reversed(range(horizon)):
        later, q = v, model.q(v)
        v = mean_under(mdp.policy_probs(policy[step]) if probs is None else probs, q)
    return Solution(v, q, np.asarray(policy), _find_best=near_best(q, model.terms(later)).copy)


def iterative_evaluation(
    mdp: MDP,
    policy: ArrayLike,
    *,
    in_place: bool = False,
    v: ArrayLike = 0.0,
    tolerance: float = 1e-8,
    sweeps: int | None = None,
    iterates: bool = False,
) -> Solution:
    """By repeated sweeps (§4.1).

    Args:
        in_place: use each new value at once, going through the states in order.
        v: the values to start from.
        tolerance: the most by which the values returned may be wrong.
        sweeps: make exactly this many instead.
        iterates: keep the values after each sweep.
    """
    model = Model.of(mdp)
    probs = mdp.policy_probs(policy)

    def backup(q: np.ndarray) -> np.ndarray:
        return mean_under(probs, q)

    def sweep(v: np.ndarray, q: np.ndarray) -> np.ndarray:
        # In place, each change also carries those of the states before it.
        return v + carry.solve(backup(q) - v) if in_place else backup(q)

    if checks.flag("in_place", in_place):
        earlier = sparse.eye_array(mdp.num_states) - model.gamma * sparse.tril(model.chain(probs).onward, -1)
        carry = linalg.splu(earlier.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0)
    start = checked_values(mdp, checks.finite("v", v))
    stop: dict[str, Any] = {"tolerance": tolerance, "sweeps": sweeps, "iterates": iterates}
    return iterate(model, start, backup, sweep, lambda _: np.asarray(policy), lambda: evaluate(mdp, policy), **stop)
