"""Whole programs, each timed in a fresh process from its start to its exit."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FIRST_EXAMPLE = """
import jaxrl_tabular as jt

runs = jt.sweep(
    jt.envs.cliff_walking(),
    {"Sarsa": jt.Sarsa(epsilon=0.1), "Q-learning": jt.QLearning(epsilon=0.1)},
    grid={"alpha": [0.1, 0.5, 0.9]},
    seeds=1000,
    episodes=500,
)
runs["episode_return"].sel(agent="Sarsa", alpha=0.5).mean("seed")
jt.plot.curves(runs)
"""

LARGE_SOLVE = f"""
import sys
sys.path.append({str(Path(__file__).parents[1])!r})
import jaxrl_tabular as jt
from benchmarks.problems import random_mdp

jt.dp.solve(random_mdp(1_000_000, 4, 5, ending=0))
"""

GALLERY = "from jaxrl_tabular.cli import app; app(['reproduce', 'all'])"

# A child's peak memory starts from its parent's, so a small process in between does the measuring.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-c", sys.argv[1]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def measure(program):
    """Its seconds, its peak gigabytes, and what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        command, env = [sys.executable, "-c", MEASURE, program], os.environ | {"MPLBACKEND": "agg"}
        printed = subprocess.check_output(command, cwd=folder, env=env, text=True)
        return time.perf_counter() - began, int(printed.split()[-1]) / 1e9, printed
