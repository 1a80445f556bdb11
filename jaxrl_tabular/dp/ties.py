"""Which actions are the best. Two values are tied only if they differ by less than the rounding of their own terms."""

import numpy as np

from jaxrl_tabular.dp.linear import UNDERFLOW
from jaxrl_tabular.dp.model import Model, best

# The share of the terms of a value that may be nothing but the rounding of a linear solve.
ROUNDING = 1e-12


def near_best(q: np.ndarray, terms: np.ndarray | None = None) -> np.ndarray:
    """`terms` is the sum of the sizes of what was added up to give each value; by default, the value's own size."""
    terms = np.where(np.isfinite(q), abs(q), 0) if terms is None else terms
    terms_of_best = np.take_along_axis(terms, q.argmax(axis=1)[:, None], axis=1)
    return (q >= best(q)[:, None] - ROUNDING * np.maximum(terms, terms_of_best) - UNDERFLOW) & (q > -np.inf)


def best_under(model: Model, policy: np.ndarray, v: np.ndarray) -> np.ndarray:
    """`[S, A]`, the best actions for the exact values `v` of `policy`."""
    return near_best(model.q(v), model.terms(model.chain(policy).magnitudes(v, model.gamma)))


def within(q: np.ndarray, error: float) -> np.ndarray:
    """`[S, A]`, the actions that may be the best if the differences of `q` are wrong by up to `error`."""
    top = best(q)
    return (q >= (top - error - ROUNDING * abs(top))[:, None]) & (q > -np.inf)


def contested(model: Model, candidates: np.ndarray) -> np.ndarray:
    """The states with two candidates that are not the same action under two names."""
    if np.count_nonzero(candidates) == len(candidates) and candidates.any(axis=1).all():
        return np.zeros(0, int)
    states = np.flatnonzero(candidates.sum(axis=1) > 1)
    row, action = np.nonzero(candidates[states])
    pairs = states[row] * candidates.shape[1] + action
    first = pairs[np.searchsorted(row, row)]
    other_outcomes = np.diff((model.onward[pairs] != model.onward[first]).indptr) > 0
    return states[np.unique(row[other_outcomes | (model.reward.ravel()[pairs] != model.reward.ravel()[first])])]
