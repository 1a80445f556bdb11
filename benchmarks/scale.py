"""Many seeds, one long run, and what a store or a cluster costs."""

import tempfile
import time

import jaxrl_tabular as jt
from benchmarks import processes

MANY_SEEDS = """
import jaxrl_tabular as jt
runs = jt.sweep(jt.envs.cliff_walking(), jt.QLearning(), seeds={seeds}, episodes=500, per_seed=False)
assert runs["seeds"] == {seeds}
"""

# Episodes of two steps, so that both counters pass 2³², and each has a known value.
LONG_RUN = """
import jaxrl_tabular as jt
env = jt.MDP([[[(1.0, 1, 1.0, False)]], [[(1.0, 1, 3.0, True)]]])
runs = jt.sweep(env, jt.TD0(), seeds=1, steps={steps})
assert runs["step"][-1] == {steps} and (runs["episodes"] == runs["step"] // 2).all() and (runs["reward"] == 2).all()
"""


def _seconds(seeds, **options):
    began = time.perf_counter()
    # It keeps each seed's curve, of 100 points.
    jt.sweep(jt.envs.cliff_walking(), jt.QLearning(), seeds=seeds, episodes=5000, every=50, progress=False, **options)
    return time.perf_counter() - began


def part(report, scale=1.0):
    """`scale` shrinks every job, to try the benchmark itself."""
    from distributed import Client, LocalCluster

    print("\n### Scale")
    seeds, steps = int(10**6 * scale), int(10**10 * scale)
    gigabytes = processes.measure(MANY_SEEDS.format(seeds=seeds))[1]
    report.target(f"Peak GB for {seeds:,} seeds × 500 episodes with per_seed=False", gigabytes, under=1)
    short, long = (processes.measure(LONG_RUN.format(steps=count))[1] for count in (steps // 100, steps))
    report.target(f"Peak memory of a run of {steps:,} steps over one of a hundredth", long / short, under=1.1)

    trial = max(2, int(4000 * scale))
    seeds = max(2, int(60 * scale * trial / min(_seconds(trial, workers=2) for _ in range(2))))
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    laps = {"plain": [], "store": [], "cluster": []}
    for _ in range(min(report.repeats, 2)):
        laps["plain"].append(_seconds(seeds, workers=2))
        with tempfile.TemporaryDirectory() as folder:
            laps["store"].append(_seconds(seeds, workers=2, store=folder))
        with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
            _seconds(trial, client=client)  # The local threads have imported and compiled too.
            laps["cluster"].append(_seconds(seeds, client=client))
    plain, store, cluster = map(min, laps.values())
    print(f"\n{seeds:,} seeds take {plain:.1f} s on two threads, {store:.1f} s with a store, {cluster:.1f} s on Dask")
    report.target("Per cent slower with store=", 100 * (store / plain - 1), under=10)
    report.target("Per cent slower on two one-core Dask workers", 100 * (cluster / plain - 1), under=20)
