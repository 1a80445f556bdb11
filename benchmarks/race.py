"""Timing us and a peer in turns, and checking that both learned the same."""

import sys
import time
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

# Over the few hundred comparisons of a full run, chance alone passes this once in a few thousand runs.
MOST_STANDARD_ERRORS = 5


class Lap(NamedTuple):
    """What one call did: its work in steps, and a curve of `[seed, point]`."""

    steps: int
    curve: np.ndarray


class Side(NamedTuple):
    speed: float
    seconds: float
    compile_seconds: float
    curve: np.ndarray


def race(ours, peer, repeats):
    """Each is called once to compile, then `repeats` times. The best counts, since noise only ever adds time."""
    seconds, laps = ([], []), [None, None]
    for _ in range(1 + repeats):
        for i, work in enumerate((ours, peer)):
            began = time.perf_counter()
            laps[i] = work()
            seconds[i].append(time.perf_counter() - began)
    return [
        Side(lap.steps / min(later), min(later), max(first - min(later), 0), lap.curve)
        for lap, (first, *later) in zip(laps, seconds, strict=True)
    ]


def disagreement(one, other):
    """The largest gap between two mean curves, in standard errors, over five stretches of them."""
    gaps = []
    for x, y in zip(*(np.array_split(np.float64(c), min(5, c.shape[1]), axis=1) for c in (one, other)), strict=True):
        x, y = x.mean(axis=1), y.mean(axis=1)
        error = np.sqrt(x.var(ddof=1) / len(x) + y.var(ddof=1) / len(y))
        gaps.append(abs(x.mean() - y.mean()) / (error + 1e-12))
    return np.max(gaps)


class Report:
    """Prints Markdown tables as it goes, and remembers what fell short."""

    def __init__(self, repeats):
        self.repeats, self.failures, self.rows, self.title = repeats, [], [], ""

    def table(self, title, peer):
        self.title = title
        print(f"\n### {title}\n")
        print(
            f"| agent | problem | M steps/s | {peer} | ratio | a call, s | compile, s | {peer}'s, s | curve gap, s.e. |"
        )
        print("| --- | --- |" + " ---: |" * 7, flush=True)

    def row(self, agent, problem, ours, peer, compare=True):
        us, them = race(ours, peer, self.repeats)
        ratio, compare = us.speed / them.speed, compare and len(us.curve) > 1
        gap = disagreement(us.curve, them.curve) if compare else np.nan
        speeds = (np.format_float_positional(x.speed / 1e6, 3, fractional=False, trim="-") for x in (us, them))
        figures = (f"{x:.2f}" for x in (ratio, us.seconds, us.compile_seconds, them.compile_seconds))
        print("|", " | ".join([agent, problem, *speeds, *figures, f"{gap:.1f}"]), "|", flush=True)
        self.rows.append((ratio, f"{agent} on {problem}"))
        if compare and not gap < MOST_STANDARD_ERRORS:
            self.failures.append(f"{agent} on {problem}: the curves differ")
        return ratio

    def target(self, name, value, *, at_least=-np.inf, under=np.inf):
        bound = f"under {under:g}" if under < np.inf else f"at least {at_least:g}"
        print(f"\n{name}: **{value:.2f}** (target: {bound})", flush=True)
        if not at_least <= value < under:
            self.failures.append(f"{name}: {value:.2f}, not {bound}")

    def targets(self, ratios, *, mean, worst):
        self.target(f"{self.title}: geometric mean", geometric_mean(ratios), at_least=mean)
        self.target(f"{self.title}: worst cell", min(ratios), at_least=worst)

    def exit(self):
        sys.exit("\n".join(["\nFell short:", *self.failures]) if self.failures else 0)
