"""From a large result to a picture on disk."""

import tempfile
import time
from pathlib import Path

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def part(report, seeds=10_000, episodes=1000):
    print(f"\n### A curve with its band from {seeds:,} seeds × {episodes:,} episodes, saved as PNG")
    runs = jt.sweep(jt.envs.cliff_walking(), jt.QLearning(), seeds=seeds, episodes=episodes, progress=False)
    for band in ("t", "bootstrap", "median", "iqm", "tolerance"):
        seconds = min(_lap(runs, band) for _ in range(report.repeats))
        report.target(f"Seconds with band={band!r}", seconds, under=3)


def _lap(runs, band):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        figure = Figure(figsize=(7, 4.5), layout="constrained")
        jt.plot.curves(runs, band=band, ax=figure.subplots())
        figure.savefig(Path(folder, "curve.png"), dpi=130)
        return time.perf_counter() - began
