"""Running every job with every seed, on threads, in slices short enough to show progress and to stop."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

import jax
import numpy as np

from jaxrl_tabular.core.machine import cores
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.engine import finishing
from jaxrl_tabular.engine.chunks import SLICE_SECONDS, Batcher, Chunk, OneAfterAnother, SideBySide
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.plan import default_device
from jaxrl_tabular.engine.state import Seed

# Receives each finished chunk, on a worker thread: its runs' jobs and seeds, by position, and their results.
Collect = Callable[[np.ndarray, np.ndarray, dict[str, np.ndarray]], None]

# The seed numbers. A count stays a range, so that memory need not grow with it.
Seeds = range | np.ndarray

_SHORTEST_CALL = 0.005


def default_workers() -> int:
    """One thread for each core that this process may use, or one to feed an accelerator."""
    if default_device().platform != "cpu":
        return 1
    return cores()


class Group:
    """Jobs that differ only in single numbers, so that one chunk can mix them. Runs count job by job."""

    def __init__(self, members: dict[int, Job], seeds: Seeds, workers: int, device: Any) -> None:
        self.positions, self.seeds, self.taken = np.array(list(members)), seeds, 0
        self.job, self.size = members[self.positions[0]].typed(), len(members) * len(seeds)
        self.kind: type[Batcher] = SideBySide if self.job.plan.strategy == "vmap" else OneAfterAnother
        self.shapes = self.job.shapes()
        self.capacity = self.kind.capacity(self.shapes, self.size, workers, device)
        self.arrays = jax.device_put(jax.tree.map(lambda x: x if x.ndim else None, self.job))
        self.numbers = jax.tree.map(
            lambda typed, *values: None if typed.ndim else np.array(values, typed.dtype), self.job, *members.values()
        )
        self.signature = self.job.signature(), self.capacity

    def chunk(self, first: int, count: int) -> tuple[np.ndarray, np.ndarray, Chunk]:
        """Those runs' jobs and seeds, by position, and their inputs."""

        def padded(values: np.ndarray) -> np.ndarray:
            result = np.empty((self.capacity, *values.shape[1:]), values.dtype)
            result[:count], result[count:] = values, values[-1]
            return result

        member, seed = np.divmod(np.arange(first, first + count), len(self.seeds))
        numbers = jax.tree.map(lambda column: padded(column[member]), self.numbers)
        words = padded(
            np.stack(
                jax.tree.leaves(Seed.of(Rng.from_seeds, seed if isinstance(self.seeds, range) else self.seeds[seed])),
                axis=1,
            )
        )
        return self.positions[member], seed, Chunk(self.arrays, numbers, words, np.int32(count))


class Crew:
    """Threads that run each job with each seed, from when the `with` block is entered until it is left."""

    def __init__(self, jobs: Sequence[Job], seeds: Seeds, workers: int, collect: Collect) -> None:
        self.jobs, self.workers, self.collect, self.device = jobs, workers, collect, default_device()
        self.x64 = jobs[0].plan.dtype == np.float64
        alike: dict[Any, dict[int, Job]] = {}
        for position, job in enumerate(jobs):
            leaves, structure = jax.tree.flatten(job)
            arrays = tuple(id(leaf) for leaf in leaves if getattr(leaf, "ndim", 0))
            alike.setdefault((structure, arrays), {})[position] = job
        with jax.enable_x64(self.x64):
            self.groups = [Group(members, seeds, workers, self.device) for members in alike.values()]
        self.total = sum(group.size for group in self.groups)
        self.done = [0.0] * workers
        self.lock, self.stop = threading.Lock(), threading.Event()
        self.compiling = {group.signature: threading.Lock() for group in self.groups}
        self.compiled: set[Any] = set()

    def __enter__(self) -> "Crew":
        self.pool = futures.ThreadPoolExecutor(self.workers, "jaxrl_tabular")
        self.running = {self.pool.submit(self.work, worker) for worker in range(self.workers)}
        return self

    def __exit__(self, *_: object) -> None:
        # After Ctrl-C or an error, each thread ends with its slice.
        self.stop.set()
        self.pool.shutdown(wait=False)

    def wait(self, report: Callable[[float], None]) -> None:
        """Block until all is done, and tell `report` the share that is, about ten times a second."""
        while self.running:
            ended, self.running = futures.wait(self.running, SLICE_SECONDS, futures.FIRST_EXCEPTION)
            for future in ended:
                future.result()
            report(sum(self.done) / self.total)

    def work(self, worker: int) -> None:
        # Threads start on different groups, so that they compile side by side. JAX's settings are per thread.
        start = worker * len(self.groups) // self.workers
        with jax.enable_x64(self.x64), jax.default_device(self.device):
            for group in self.groups[start:] + self.groups[:start]:
                self.work_through(group, worker)

    def work_through(self, group: Group, worker: int) -> None:
        batcher = group.kind(group.shapes)
        runs_per_second = 0.0
        while not self.stop.is_set():
            first, count = self.take(group, runs_per_second)
            if not count:
                return
            jobs, seeds, chunk = group.chunk(first, count)
            with self.compiling[group.signature]:
                batcher.begin(chunk)
                if group.signature not in self.compiled:
                    batcher.advance(chunk, 0)
                    self.compiled.add(group.signature)
            began, before = time.perf_counter(), self.done[worker]
            for progress in batcher.slices(chunk):
                self.done[worker] = before + progress
                if self.stop.is_set():
                    return
            runs_per_second = count / (time.perf_counter() - began)
            results = jax.tree.map(lambda rows: np.asarray(rows)[: len(jobs)], batcher.results(chunk))  # noqa: B023
            self.collect(jobs, seeds, finishing.on_host(self.jobs, jobs, results))

    def take(self, group: Group, runs_per_second: float) -> tuple[int, int]:
        """The first of a thread's next runs, and how many they are."""
        with self.lock:
            first, remaining = group.taken, group.size - group.taken
            count = min(group.capacity, remaining)
            if group.kind is OneAfterAnother:
                # Shares shrink toward the end, so that the threads finish together, but stay worth a call.
                count = min(count, math.ceil(max(remaining / (1.5 * self.workers), runs_per_second * _SHORTEST_CALL)))
            group.taken += count
            return first, count
