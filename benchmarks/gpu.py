"""Test jaxrl_tabular on a GPU, and time it: against the usual vmap(scan), against CUDA C, and against its own CPU path.

Exits with 1 if a test fails, a target is missed or the curves disagree. The rows against CUDA C need CuPy.
"""

import argparse
import functools
import os
import platform
import subprocess
import sys
import traceback
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import jaxrl_tabular as jt
from benchmarks.peers import usual_jax
from benchmarks.peers.world import world_of
from benchmarks.race import Lap, Report

ALPHA, EPSILON, GAMMA, POINTS = 0.1, 0.1, 0.99, 10
# Curves are compared over this many runs at most, which keeps the comparison quick.
COMPARED_RUNS = 20_000

PROBLEMS = {
    "cliff": lambda: jt.envs.cliff_walking(gamma=GAMMA, time_limit=200),
    "Garnet 300": lambda: jt.envs.garnet(300, 4, 3, gamma=GAMMA, time_limit=200, seed=0),
    "Garnet 50,000": lambda: jt.envs.garnet(50_000, 4, 3, gamma=GAMMA, time_limit=200, seed=0),
}
AGENTS = {
    "Q-learning": jt.QLearning(alpha=ALPHA, epsilon=EPSILON),
    "Monte Carlo": jt.MonteCarloControl(epsilon=EPSILON),
    "Sarsa(lambda)": jt.SarsaLambda(alpha=ALPHA, epsilon=EPSILON, lam=0.9),
    "Dyna-Q": jt.DynaQ(alpha=ALPHA, epsilon=EPSILON, planning_steps=4),
}


class Work(NamedTuple):
    """A sweep that is too brief to time alone is made `calls` times."""

    agent: str
    problem: str
    runs: int
    steps: int
    calls: int = 1

    @property
    def label(self):
        return f"{self.problem}, {self.runs:,} runs of {self.steps:,} steps"


Q_LEARNING = [
    Work("Q-learning", problem, runs, steps)
    for runs, steps in ((1000, 500_000), (100_000, 100_000), (1_000_000, 20_000))
    for problem in ("cliff", "Garnet 300")
]
SHAPES = [
    Work("Q-learning", "cliff", 8, 10_000_000),
    Work("Q-learning", "cliff", 100, 3_000_000),
    Work("Q-learning", "cliff", 1000, 500_000),
    Work("Q-learning", "cliff", 100_000, 30_000),
    Work("Q-learning", "cliff", 30, 1000, calls=10),
    Work("Q-learning", "cliff", 2000, 1000, calls=10),
    Work("Q-learning", "Garnet 300", 10_000, 100_000),
    Work("Q-learning", "Garnet 50,000", 1000, 200_000),
    Work("Monte Carlo", "cliff", 10_000, 100_000),
    Work("Sarsa(lambda)", "cliff", 10_000, 50_000),
    Work("Dyna-Q", "cliff", 10_000, 30_000),
]


@functools.cache
def env_of(problem):
    return PROBLEMS[problem]()


def our_lap(work, compared_points=POINTS):
    env, agent = env_of(work.problem), AGENTS[work.agent]
    for _ in range(work.calls):
        runs = jt.sweep(env, agent, seeds=work.runs, steps=work.steps, every=work.steps // POINTS, progress=False)
    return Lap(work.calls * work.runs * work.steps, runs["reward"].values[:COMPARED_RUNS, :compared_points])


def against_vmap(work):
    """The peer would take minutes, so it runs only as far as our first point, and is compared with that."""
    world, every = jax.device_put(world_of(env_of(work.problem))), work.steps // POINTS**2

    def peer():
        rewards = np.asarray(usual_jax.q_learning(world, work.runs, POINTS, every, ALPHA, EPSILON))
        return Lap(work.runs * POINTS * every, rewards[:COMPARED_RUNS].mean(axis=1, keepdims=True))

    return functools.partial(our_lap, work, compared_points=1), peer, 20 if work.runs <= 1000 else 3


def against_cuda(work):
    from benchmarks.peers.cuda_c import tuned_q_learning

    learn = tuned_q_learning(world_of(env_of(work.problem)), work.runs, POINTS, work.steps // POINTS, ALPHA, EPSILON)
    return functools.partial(our_lap, work), lambda: Lap(work.runs * work.steps, learn()[0][:COMPARED_RUNS]), 0.7


def against_cpu(work):
    def peer():
        with jax.default_device(jax.devices("cpu")[0]):
            return our_lap(work)

    # The aim is never to be slower. A sweep that is sent to the CPU races itself, so a tenth is allowed for noise.
    return functools.partial(our_lap, work), peer, 0.9


# For each table: the peer's name, the rows, and a function that gives a row's two sides and the ratio to reach.
TABLES = {
    "vmap": ("vmap(scan)", Q_LEARNING, against_vmap),
    "cuda": ("CUDA C", Q_LEARNING, against_cuda),
    "cpu": ("our CPU path", SHAPES, against_cpu),
}
PARTS = ["tests", *TABLES]


def tests_pass():
    """In processes that share the GPU, and so before this one has taken its memory."""
    command = [sys.executable, "-m", "pytest", "-q", "--maxprocesses", "8", "tests/test_gpu.py"]
    settings = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return subprocess.run(command, cwd=Path(__file__).parents[1], env=settings, check=False).returncode == 0


def run_row(report, peer_name, work, sides, has_target):
    name = f"{work.agent} on {work.label}, against {peer_name}"
    try:
        ours, peer, target = sides(work)
        ratio = report.row(work.agent, work.label, ours, peer)
    except Exception as error:  # A row that runs out of memory should not cost the others.
        traceback.print_exc()
        report.failures.append(f"{name}: {type(error).__name__}")
        return
    if has_target and ratio < target:
        report.failures.append(f"{name}: {ratio:.2f}, not at least {target:g}")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="only these parts")
    parser.add_argument("--rows", nargs="+", default=[""], metavar="TEXT", help="only rows with one of these texts")
    parser.add_argument("--repeats", type=int, default=1, help="timed calls of each side")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the steps of each run")
    parser.add_argument("--dry-run", action="store_true", help="tiny sweeps and no targets, to try the benchmark")
    options = parser.parse_args()
    if "tests" in options.only and not tests_pass():
        sys.exit("The tests failed.")
    on_gpu = jax.default_backend() == "gpu"
    if not on_gpu and not options.dry_run:
        parser.error("JAX has no GPU here. --dry-run tries the benchmark on a CPU.")

    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, Python {platform.python_version()}")
    report = Report(options.repeats)
    for table in (name for name in options.only if name in TABLES):
        peer_name, rows, sides = TABLES[table]
        if table == "cuda" and not on_gpu:
            continue
        report.table(f"Against {peer_name}", peer_name)
        for work in rows:
            if not any(text in f"{work.agent}, {work.label}" for text in options.rows):
                continue
            work = work._replace(steps=POINTS**2 * max(1, round(options.scale * work.steps / POINTS**2)))
            if options.dry_run:
                work = work._replace(runs=min(work.runs, 64), steps=2000, calls=1)
            run_row(report, peer_name, work, sides, has_target=not options.dry_run)
    report.exit()


if __name__ == "__main__":
    main()
