"""`jaxrl-tabular fit` on CSV logs, each in a fresh process."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks import processes

# States, and the mean length of an episode.
SHAPES = {"short episodes": (1000, 4), "long episodes": (1000, 10**6), "a state for every ten rows": (None, 20)}


def write(folder, rows, states, length):
    """A log with text labels, 4 actions and rewards at full precision, and a policy to evaluate on it."""
    random, names = np.random.default_rng(0), pa.array([f"s{i}" for i in range(states)])
    actions = pa.array(["up", "right", "down", "left"])
    state, last = random.integers(states, size=rows), np.append(random.random(rows - 1) < 1 / length, True)
    log = {
        "episode": np.cumsum(np.roll(last, 1)),
        "state": names.take(state),
        "action": actions.take(random.integers(4, size=rows)),
        "reward": random.normal(size=rows),
        "next_state": names.take(np.where(last, random.choice(state, rows), np.roll(state, -1))),
        "terminated": last & (random.random(rows) < 0.9),
        "behaviour_probability": np.full(rows, 0.25),
    }
    csv.write_csv(pa.table(log), folder / "log.csv")
    policy = {"state": names.take(np.arange(4 * states) // 4), "action": actions.take(np.arange(4 * states) % 4)}
    csv.write_csv(pa.table(policy | {"probability": np.tile([0.3, 0.3, 0.2, 0.2], states)}), folder / "policy.csv")


def fit(folder, method):
    """Seconds and peak gigabytes."""
    words = ["fit", str(folder / "log.csv"), "--method", method, "--gamma", "0.99", "--out", "values.csv"]
    words += ["--target", str(folder / "policy.csv")] if method == "is" else []
    return processes.measure(f"from jaxrl_tabular.cli import app; app({words!r})")[:2]


def part(report, sizes=(1000, 10**6, 10**7)):
    print("\n### fit, in a fresh process\n\n| log | method | rows | seconds | peak GB |\n| --- | --- |" + " ---: |" * 3)
    found = {}
    for rows in sizes:
        for shape, (states, length) in SHAPES.items():
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder), rows, states or rows // 10, length)
                for method in ("td", "mc", "q", "is") if rows == sizes[-1] else ("td",):
                    seconds, gigabytes = found[rows, shape, method] = fit(Path(folder), method)
                    print(f"| {shape} | {method} | {rows:,} | {seconds:.1f} | {gigabytes:.2f} |", flush=True)
    report.target(f"Most seconds, up to {sizes[-1]:,} rows", max(seconds for seconds, _ in found.values()), under=30)
    report.target("Peak GB", max(gigabytes for _, gigabytes in found.values()), under=3)
    growth = max(found[sizes[-1], shape, "td"][0] / found[sizes[-2], shape, "td"][0] for shape in SHAPES)
    report.target("Growth in time over growth in rows", growth * sizes[-2] / sizes[-1], under=1.2)
