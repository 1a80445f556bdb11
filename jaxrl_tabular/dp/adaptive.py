"""Modified policy iteration for large problems: on every core, and evaluating each policy only as far as pays."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from jaxrl_tabular.core.machine import cores
from jaxrl_tabular.dp.iteration import Bounds
from jaxrl_tabular.dp.model import Model, best, rounding
from jaxrl_tabular.dp.solution import Solution

# Sweeps of one policy's values before a linear solve takes over.
_PATIENCE = 60
_MOST_IMPROVEMENTS = 10_000
# Fewer states than this are not worth a thread.
_BAND = 25_000


class Band:
    """One thread's share of the states. Each method reads all of `v`, and writes this band's part of `out`."""

    def __init__(self, model: Model, start: int, stop: int) -> None:
        self.model, self.states = model.band(start, stop), slice(start, stop)
        self.first_pair = np.arange(0, self.model.reward.size, self.model.reward.shape[1], dtype=np.int32)
        self.q = self.model.reward
        self.pairs, self.gathered = self.first_pair.copy(), self.first_pair - 1

    def improve(self, v: np.ndarray, out: np.ndarray, first: bool) -> tuple[float, float, int]:
        """Gives the range of the change in value, and how many actions changed."""
        self.q = self.q if first else self.model.q(v)
        out[self.states] = top = best(self.q)
        changed = np.flatnonzero(self.q.ravel()[self.pairs] < top)
        self.pairs[changed] = self.first_pair[changed] + self.q.take(changed, axis=0).argmax(axis=1)
        return *self.range_of_change(v, out), len(changed)

    def fix_policy(self) -> None:
        """Gathering a policy's rows costs several sweeps, so while few have changed, those are patched in."""
        self.stale = np.flatnonzero(self.pairs != self.gathered)
        if len(self.stale) > len(self.pairs) // 8:
            self.chain, self.gathered, self.stale = self.model.rows(self.pairs), self.pairs.copy(), self.stale[:0]
        self.patch = self.model.rows(self.pairs[self.stale])

    def evaluate(self, v: np.ndarray, out: np.ndarray, first: bool) -> tuple[float, float]:
        if first:
            self.fix_policy()
        own = self.chain.backup(v, self.model.gamma, out[self.states])
        if len(self.stale):
            own[self.stale] = self.patch.backup(v, self.model.gamma)
        return self.range_of_change(v, out)

    def range_of_change(self, v: np.ndarray, out: np.ndarray) -> tuple[float, float]:
        change = out[self.states] - v[self.states]
        return change.min(), change.max()


def adaptive(model: Model, tolerance: float) -> Solution | None:
    """`None` if rounding stops it short of the tolerance. The result does not depend on the number of cores."""
    states, can_end = len(model.reward), bool(model.ending.any() and model.ending[model.allowed].any())
    edges = np.linspace(0, states, 1 + int(np.clip(states // _BAND, 1, cores())), dtype=int)
    bands = [Band(model, *pair) for pair in itertools.pairwise(edges)]
    v, spare = np.zeros(states), np.empty(states)

    def policy() -> np.ndarray:
        return np.concatenate([band.pairs - band.first_pair for band in bands], dtype=np.int64)

    with ThreadPoolExecutor(len(bands)) as pool:

        def sweep(method: Callable[..., Any], first: bool) -> tuple[Bounds, list[Any]]:
            nonlocal v, spare
            others = [pool.submit(method, band, v, spare, first) for band in bands[1:]]
            found = [method(bands[0], v, spare, first), *(future.result() for future in others)]
            v, spare = spare, v
            return Bounds.of(np.array([x[:2] for x in found]), model.gamma, can_end), found

        for improvement in range(_MOST_IMPROVEMENTS):
            bounds, found = sweep(Band.improve, improvement == 0)
            if bounds.width <= tolerance:
                q = np.concatenate([band.q for band in bands])
                return Solution(v + bounds.shift, np.add(q, bounds.shift, out=q), policy(), bounds.width)
            if improvement > 10 and bounds.width * (1 - model.gamma) <= rounding(v) / 10:
                break
            # The fewer actions change, the further this policy is worth evaluating.
            changed = sum(x[2] for x in found) / states
            aim = max(bounds.width * min(0.3, changed**0.5), 0.7 * tolerance)
            for count in range(_PATIENCE):
                if sweep(Band.evaluate, count == 0)[0].width <= aim:
                    break
            else:
                v = model.chain(policy()).values(model.gamma)
    return None
