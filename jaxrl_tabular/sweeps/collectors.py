"""Keeping what the runs of a sweep return: all of it, or only summaries over seeds."""

import threading
from typing import Any

import numpy as np

from jaxrl_tabular.engine import memory
from jaxrl_tabular.engine.plan import HEALTH


class PerSeed:
    """Arrays of `[job, seed, …]`."""

    def __init__(self, shapes: dict[str, Any], jobs: int, seeds: int) -> None:
        self.kept = {name: np.empty((jobs, seeds, *like.shape), like.dtype) for name, like in shapes.items()}

    @staticmethod
    def bytes_per_job(shapes: dict[str, Any], seeds: int) -> int:
        return seeds * memory.size(shapes)

    def collect(self, jobs: np.ndarray, seeds: np.ndarray, results: dict[str, np.ndarray]) -> None:
        for name, rows in results.items():
            self.kept[name][jobs, seeds] = rows

    def arrays(self) -> dict[str, np.ndarray]:
        return self.kept


class OverSeeds:
    """Arrays of `[job, …]`: means and standard deviations over the runs that stayed finite, and totals of the rest."""

    def __init__(self, shapes: dict[str, Any], jobs: int, seeds: int) -> None:
        self.totals = {name: np.zeros(jobs, np.int64) for name in (*HEALTH, "seeds")}
        self.sums = {name: np.zeros((jobs, *like.shape)) for name, like in shapes.items() if name not in HEALTH}
        self.squares = {name: np.zeros_like(sums) for name, sums in self.sums.items()}
        self.lock = threading.Lock()

    @staticmethod
    def bytes_per_job(shapes: dict[str, Any], seeds: int) -> int:
        return 32 * sum(like.size for like in shapes.values())

    def collect(self, jobs: np.ndarray, seeds: np.ndarray, results: dict[str, np.ndarray]) -> None:
        for job, first, count in zip(*np.unique(jobs, return_index=True, return_counts=True), strict=True):
            own = {name: rows[first : first + count] for name, rows in results.items()}
            finite = ~own["diverged"]
            with self.lock, np.errstate(invalid="ignore"):
                for name in self.sums if finite.any() else ():
                    self._add(name, job, own[name] if finite.all() else own[name][finite])
                self.totals["seeds"][job] += finite.sum()
                for name in HEALTH:
                    self.totals[name][job] += own[name].sum()

    def _add(self, name: str, job: int, rows: np.ndarray) -> None:
        """Merges sums of squared deviations, which do not cancel as sums of squares would (Chan et al., 1979)."""
        earlier, total = self.totals["seeds"][job], rows.sum(axis=0, dtype=np.float64)
        deviations = rows - total / len(rows)
        self.squares[name][job] += np.einsum("i...,i...->...", deviations, deviations)
        if earlier:
            gap = total / len(rows) - self.sums[name][job] / earlier
            self.squares[name][job] += gap**2 * (earlier * len(rows) / (earlier + len(rows)))
        self.sums[name][job] += total

    def arrays(self) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        with np.errstate(invalid="ignore", divide="ignore"):
            for name, sums in self.sums.items():
                seeds = self.totals["seeds"].reshape(-1, *[1] * (sums.ndim - 1))
                found |= {name: sums / seeds, f"{name}_std": np.sqrt(self.squares[name] / np.maximum(seeds - 1, 0))}
        return found | self.totals
