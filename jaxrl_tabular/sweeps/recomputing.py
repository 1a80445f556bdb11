"""Computing a few stored runs again, to see whether today's code gives them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl_tabular.engine.backlog import spans_of
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.plan import CURVES, HEALTH
from jaxrl_tabular.engine.workers import Work
from jaxrl_tabular.sweeps.collectors import Rows
from jaxrl_tabular.sweeps.folder import Folder
from jaxrl_tabular.sweeps.programs import Claim

# For each trial, but at least one for each job.
_RUNS = 16
# Of the largest value in a variable. Rounding stays well below it.
_TOLERANCE = 1e-4


class _Sample(NamedTuple):
    claim: Claim
    seed: int
    stored: Rows


class _Finding(NamedTuple):
    """The `share` of the runs that came out the same. It `is_certain` unless rounding may explain the others."""

    share: float
    is_certain: bool


def reproduced(
    claims: list[Claim],
    folder: Folder,
    jobs: Sequence[Job],
    compute: Callable[[Work], None],
    first_seed: Callable[[str, int], int | None],
) -> dict[Claim, bool]:
    """Whether each claim holds, of those whose keys have runs.

    Args:
        first_seed: the seed that a summary begins with, from its mark and count, if that is known.
    """
    stored = _some_runs(folder, {claim.key for claim in claims}, first_seed)
    trials: dict[str, list[Claim]] = {}
    for claim in claims:
        if claim.key in stored:
            trials.setdefault(claim.trial, []).append(claim)
    samples = {
        trial: [_Sample(x, *run) for x in own for run in list(stored[x.key].items())[: -(-_RUNS // len(own))]]
        for trial, own in trials.items()
    }
    findings: dict[str, list[_Finding]] = {trial: [] for trial in samples}
    # In the first stores a scalar run rounds as XLA does, which is how "plain" still rounds.
    requested = jobs[0].plan.strategy
    for strategy in ("scalar", "plain") if requested == "scalar" else (requested,):
        undecided = [trial for trial in samples if not _is_decided(findings[trial], samples[trial][0].claim)]
        wanted = [(sample.claim.position, sample.seed) for trial in undecided for sample in samples[trial]]
        changed = [job._with(plan=job.plan._replace(strategy=strategy)) for job in jobs]
        now = _computed(changed, wanted, compute) if wanted else {}
        for trial in undecided:
            results = [now[sample.claim.position, sample.seed] for sample in samples[trial]]
            findings[trial].append(_compared(samples[trial], results, jobs[trials[trial][0].position]))
    return {claim: _holds(findings[trial]) for trial, own in trials.items() for claim in own}


def _is_decided(findings: list[_Finding], claim: Claim) -> bool:
    return any(finding.share == 1 or claim.same_libraries for finding in findings)


def _holds(findings: list[_Finding]) -> bool:
    needed = 1 if any(finding.is_certain for finding in findings) else 0.5
    return max(finding.share for finding in findings) >= needed


def _some_runs(folder: Folder, keys: set[str], first_seed: Callable[[str, int], int | None]) -> dict[str, Any]:
    """For each key, a few runs by their seeds."""
    found: dict[str, dict[int, Rows]] = {}
    for kind in ("runs", "early"):
        for _, header, (job, seed, *columns) in folder.read(kind):
            for number, key in enumerate(header["jobs"]):
                room = _RUNS - len(found.get(key, ())) if key in keys else 0
                for row in np.flatnonzero(job == number)[:room]:
                    run = {name: x[row].copy() for name, x in zip(header["names"], columns, strict=True)}
                    found.setdefault(key, {})[int(seed[row])] = run
    for _, header, columns in folder.read("summaries"):
        for row, (key, count, mark) in enumerate(header["summaries"]):
            sums, first = dict(zip(header["names"], columns, strict=True)), first_seed(mark, count)
            # A summary's origin is its first run that stayed finite.
            if key in keys and first is not None and not sums["diverged"][row]:
                run = {name: x[row][0].copy() for name, x in sums.items() if name not in HEALTH}
                found.setdefault(key, {}).setdefault(first, run)
    return found


def _computed(
    jobs: Sequence[Job], wanted: list[tuple[int, int]], compute: Callable[[Work], None]
) -> dict[tuple[int, int], Rows]:
    """The results for pairs of a job's position and a seed."""
    positions, numbers = np.array(wanted, np.int64).T
    seeds, places = np.unique(numbers, return_inverse=True)
    found = {}

    def collect(runs: np.ndarray, results: Rows) -> None:
        for row, run in enumerate(runs.tolist()):
            found[run // len(seeds), int(seeds[run % len(seeds)])] = {k: x[row].copy() for k, x in results.items()}

    compute(Work(jobs, seeds, spans_of(np.unique(positions * len(seeds) + places), len(seeds)), collect))
    return found


def _compared(samples: list[_Sample], results: list[Rows], job: Job) -> _Finding:
    """A last bit can break a tie the other way, and the run then takes another path.

    That explains nothing where the last bits are the same, and does not explain other values on the same path.
    """
    curves, metrics = CURVES[job.plan.unit], job.gauges.metrics if job.gauges else {}
    pairs = [(sample.stored, result) for sample, result in zip(samples, results, strict=True)]
    same_path = np.array([_close(*pair, curves) for pair in pairs])
    same = same_path & np.array([_close(*pair, (*job.plan.record, *metrics)) for pair in pairs])
    tables = [(old[name], new[name]) for old, new in itertools.compress(pairs, same) for name in job.plan.record]
    same_rounding = any(old.any() for old, _ in tables) and all(np.array_equal(*pair) for pair in tables)
    curves_show_path = any(not _close(results[0], result, curves) for result in results)
    is_certain = samples[0].claim.same_libraries or same_rounding or bool(same.all())
    return _Finding(0 if curves_show_path and (same_path & ~same).any() else same.mean(), is_certain)


def _close(stored: Rows, now: Rows, names: Sequence[str]) -> bool:
    for name in names:
        if name not in stored or stored[name].shape != now[name].shape:
            return False
        old, new = np.asarray(stored[name], float), np.asarray(now[name], float)
        scale = abs(old[np.isfinite(old)]).max(initial=0)
        if not np.allclose(new, old, rtol=0, atol=_TOLERANCE * scale, equal_nan=True):
            return False
    return True
