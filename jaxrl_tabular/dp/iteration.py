"""Sweeping until the values are provably close to a fixed point."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxrl_tabular.core import checks
from jaxrl_tabular.dp.model import Model
from jaxrl_tabular.dp.solution import Solution
from jaxrl_tabular.dp.ties import contested, near_best, within

# If this many sweeps have not met the tolerance, the exact solution takes over.
MAX_SWEEPS = 100_000


class Bounds(NamedTuple):
    """A fixed point lies between a backup plus `low` and the same backup plus `high` (MacQueen, 1966)."""

    low: float
    high: float
    can_end: bool

    @classmethod
    def of(cls, change: np.ndarray, gamma: float, can_end: bool) -> "Bounds":
        low, high = change.min(), change.max()
        if can_end:  # The end is one more state, whose value never changes.
            low, high = min(low, 0), max(high, 0)
        return cls(low * gamma / (1 - gamma), high * gamma / (1 - gamma), can_end)

    @property
    def width(self) -> float:
        return float(self.high - self.low)

    @property
    def shift(self) -> float:
        return 0.0 if self.can_end else (self.low + self.high) / 2


def iterate(
    model: Model,
    v: np.ndarray,
    backup: Callable[[np.ndarray], np.ndarray],
    sweep: Callable[[np.ndarray, np.ndarray], np.ndarray],
    policy_for: Callable[[np.ndarray], np.ndarray],
    exact: Callable[[], Solution],
    *,
    tolerance: float,
    sweeps: int | None,
    iterates: bool,
) -> Solution:
    """Repeat `sweep(v, q)`, where `backup(q)` is the operator whose fixed point is wanted.

    At gamma 1 no change between sweeps bounds the error, and sweeps can even settle on wrong values, so the
    distance to the `exact` solution decides. That also decides among actions whose values are within the error.
    """
    tolerance = checks.positive("tolerance", tolerance)
    history = [v] if checks.flag("iterates", iterates) else []

    def solution(v: np.ndarray, q: np.ndarray, error: float, policy: np.ndarray, best: np.ndarray) -> Solution:
        return Solution(v, q, policy, error, np.array(history) if iterates else None, _find_best=best.copy)

    def advance(v: np.ndarray, q: np.ndarray) -> np.ndarray:
        v = sweep(v, q)
        history.extend([v] * iterates)
        return v

    if sweeps is not None:
        for _ in range(checks.whole("sweeps", sweeps, 0)):
            v = advance(v, model.q(v))
        q = model.q(v)
        return solution(v, q, np.inf, policy_for(q), near_best(q, model.terms(v)))

    truth = exact() if model.gamma == 1 else None
    for _ in range(MAX_SWEEPS):
        q = model.q(v)
        if truth is None:
            backed_up = backup(q)
            # No extrapolation, so that the iterates themselves arrive at the values returned.
            bounds = Bounds.of(backed_up - v, model.gamma, can_end=True)
            if bounds.width <= tolerance:
                history.extend([backed_up] * iterates)
                candidates = within(q, 2 * bounds.width)
                if not len(contested(model, candidates)):
                    return solution(backed_up, q, bounds.width, policy_for(q), candidates)
                truth = exact()
                return solution(backed_up, q, bounds.width, truth.policy, truth.best_actions)
        else:
            finite = np.isfinite(truth.v)
            if (error := np.max(abs(v - truth.v), where=finite, initial=0)) <= tolerance:
                v = np.where(finite, v, truth.v)
                return solution(v, model.q(v), float(error), truth.policy, truth.best_actions)
        before, v = v, advance(v, q)
        if np.allclose(v, before, rtol=1e-15, atol=0):
            break
    truth = truth or exact()
    history.extend([truth.v] * iterates)
    return solution(truth.v, truth.q, truth.error, truth.policy, truth.best_actions)
