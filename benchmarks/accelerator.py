"""Q-learning on the default device against rlax `vmap(scan)`, from 1,000 to 1,000,000 runs."""

import jax

from benchmarks import learners


def part(report):
    if jax.default_backend() == "cpu":
        print("\n### Accelerator\n\nThere is none here. The part `rlax` makes the same comparison on a CPU.")
        return
    tasks = learners.main_tasks()
    ratios = []
    for seeds in (10**3, 10**4, 10**5, 10**6):
        # rlax holds every run's table at once, and a million of Taxi's would take 12 GB, twice.
        fitting = {name: task for name, task in tasks.items() if seeds * task[0].allowed.size < 10**9}
        ratios.append(learners.against_rlax(report, fitting, seeds, every=500))
    report.target("Worst geometric mean", min(ratios), at_least=2)
