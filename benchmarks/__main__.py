"""Time jaxrl_tabular beside its peers. Exits with 1 if a target is missed or the curves disagree."""

import argparse
import platform
import re
import warnings
from statistics import geometric_mean, median

import jax
import numba

from benchmarks import (
    baselines,
    families,
    figures,
    interfaces,
    learners,
    logs,
    matrix,
    processes,
    scale,
    startup,
    traces,
)
from benchmarks.race import Report
from jaxrl_tabular.engine.workers import default_workers

# Older JAX emits slower kernels, and is held only to level with Numba.
NEWEST = jax.__version_info__ >= (0, 12)


def quick(report):
    ratios = learners.against_numba(report, "Large tables and long runs", learners.large_tasks())
    # The slowdowns that this looks for are ten times or worse.
    report.target("Worst ratio to Numba", min(ratios), at_least=0.7 if NEWEST else 0.4)


def control(report):
    ratios = learners.against_numba(report, "Control, against Numba prange", learners.main_tasks())
    report.target("Geometric mean", geometric_mean(ratios), at_least=2 if NEWEST else 1)


def rlax(report):
    report.target("Geometric mean", learners.against_rlax(report, learners.main_tasks()), at_least=15 if NEWEST else 1)


def first_example(report):
    print("\n### The README's example, in a fresh process")
    seconds, gigabytes, _ = zip(*(processes.measure(processes.FIRST_EXAMPLE) for _ in range(5)), strict=True)
    report.target("Seconds, median of five", median(seconds), under=6)
    report.target("Peak GB", max(gigabytes), under=1)


def learner_families(report):
    ratios = families.against_numba(report)
    print("\nBy family: " + "; ".join(f"{family} {ratio:.2f}" for family, ratio in ratios.items()))
    report.target("Geometric mean", geometric_mean(ratios.values()), at_least=2 if NEWEST else 0)
    report.target(f"Worst family, {min(ratios, key=ratios.get)}", min(ratios.values()), at_least=1.5 if NEWEST else 0)


def dp(report):
    from benchmarks import solvers

    report.target("Worst ratio", min(solvers.against_quantecon(report)), at_least=2)
    report.target(
        "Peak GB to build and solve 1,000,000 × 4 × 5",
        processes.measure(processes.LARGE_SOLVE)[1],
        under=2,
    )


def gallery(report):
    print("\n### reproduce all, in a fresh process")
    seconds, gigabytes, printed = processes.measure(processes.GALLERY)
    report.target("Minutes for Figure 6.3", float(re.search(r"figure_6_3.png in (\S+) s", printed)[1]) / 60, under=4)
    report.target("Minutes for all", seconds / 60, under=10)
    report.target("Peak GB", gigabytes, under=2)


PARTS = {part.__name__: part for part in (first_example, control, rlax, quick, learner_families, dp, gallery)}
for module in (baselines, traces, matrix, interfaces, startup, figures, logs, scale):
    PARTS[module.__name__.removeprefix("benchmarks.")] = module.part
PARTS["traces"] = traces.part

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--quick", action="store_true", help="only the check for silent slowdowns, in under a minute")
parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="only these parts")
parser.add_argument("--repeats", type=int, default=3, help="timed calls of each side")
options = parser.parse_args()

warnings.filterwarnings("ignore", ".*safety cap")
print(
    f"JAX {jax.__version__} on {jax.default_backend()}, Numba {numba.__version__}, Python {platform.python_version()}; "
    f"{default_workers()} threads for us and {numba.get_num_threads()} for Numba"
)
report = Report(repeats=1 if options.quick else options.repeats)
for name in ["quick"] if options.quick else options.only:
    PARTS[name](report)
report.exit()
