"""Running jobs with their seeds, on threads and devices, in slices short enough to show progress, save and stop."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_tabular.core.machine import cores
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.engine import finishing, memory
from jaxrl_tabular.engine.backlog import Backlog, Paused, Shelf, alike
from jaxrl_tabular.engine.chunks import SLICE_SECONDS, Batcher, Chunk, OneAfterAnother, SideBySide
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.plan import default_device
from jaxrl_tabular.engine.state import Seed

# The seed numbers. A count stays a range, so that memory need not grow with it.
Seeds = range | np.ndarray

PAUSE_SECONDS = 0.5
# A state is handed over so seldom that it comes to this many bytes a second, which costs a disk little time.
PAUSE_BYTES = 2e7
_SHORTEST_CALL = 0.005
_LONGEST_FAREWELL = 10.0


class Work(NamedTuple):
    """What to run, and where it goes. The functions are called on any thread.

    Attributes:
        spans: the numbers of the runs to do, each range within one job.
        collect: receives finished runs' numbers and their results, which are valid only during the call.
        begun: the states that some runs go on from.
        pause: if given, receives the states of the runs in progress from time to time, and when work is stopped.
    """

    jobs: Sequence[Job]
    seeds: Seeds
    spans: Sequence[range]
    collect: Callable[[np.ndarray, dict[str, np.ndarray]], None]
    begun: Iterable[Paused] = ()
    pause: Callable[[Paused], None] | None = None


def devices() -> list[Any]:
    """All of the default backend's, unless `jax.default_device` has chosen one."""
    chosen = jax.config.jax_default_device
    return jax.local_devices(backend=chosen) if chosen is None or isinstance(chosen, str) else [chosen]


def default_workers() -> int:
    """One thread to feed each device, and on a CPU one for each core that this process may use."""
    return max(len(devices()), cores() if default_device().platform == "cpu" else 1)


class Group:
    """Jobs that differ only in single numbers, so that one chunk can mix them."""

    def __init__(self, jobs: Sequence[Job], seeds: Seeds, backlog: Backlog, workers: int, devices: list[Any]) -> None:
        self.backlog, self.seeds = backlog, seeds
        self.positions = np.array(sorted({span.start // len(seeds) for span in backlog.spans}))
        members = [jobs[position] for position in self.positions]
        self.job = members[0].typed()
        self.kind: type[Batcher] = SideBySide if self.job.plan.strategy == "vmap" else OneAfterAnother
        self.shapes = self.job.shapes()
        self.capacity = min(self.kind.capacity(self.shapes, backlog.size, workers, device) for device in devices)
        self.arrays = {}
        for device in devices:
            # By way of the host, so that an array that its owner tied to one device does not draw all work there.
            with jax.default_device(device):
                on_host = jax.tree.map(lambda x: jax.device_get(x) if x.ndim else None, self.job)
                self.arrays[device] = jax.device_put(on_host)
        self.numbers = jax.tree.map(
            lambda typed, *values: None if typed.ndim else np.array(values, typed.dtype), self.job, *members
        )
        # By the whole sweep, so that the tasks of a cluster agree.
        self.lanes = OneAfterAnother.lanes_for(self.job, len(members) * len(seeds), workers)
        self.signature = self.job.signature(), self.capacity

    def batcher(self) -> Batcher:
        return SideBySide(self.shapes) if self.kind is SideBySide else OneAfterAnother(self.shapes, self.lanes)

    def chunk(self, runs: np.ndarray, device: Any) -> Chunk:
        def padded(values: np.ndarray) -> np.ndarray:
            result = np.empty((self.capacity, *values.shape[1:]), values.dtype)
            result[: len(runs)], result[len(runs) :] = values, values[-1]
            return result

        job, seed = np.divmod(runs, len(self.seeds))
        member = np.searchsorted(self.positions, job)
        numbers = jax.tree.map(lambda column: padded(column[member]), self.numbers)
        generators = Seed.of(Rng.from_seeds, seed_numbers(self.seeds, seed))
        words = padded(np.stack(jax.tree.leaves(generators), axis=1))
        return Chunk(self.arrays[device], numbers, words, np.int32(len(runs)))


def seed_numbers(seeds: Seeds, positions: np.ndarray) -> np.ndarray:
    return positions if isinstance(seeds, range) else seeds[positions]


class Crew:
    """Threads that do some work, from when the `with` block is entered until it is left. They share out the devices."""

    def __init__(self, work: Work, workers: int) -> None:
        self.work, self.workers, self.devices = work, workers, devices()[:workers]
        backlogs = alike(work.jobs, work.spans, len(work.seeds))
        self.groups = []
        for backlog in backlogs:
            with jax.enable_x64(work.jobs[backlog.spans[0].start // len(work.seeds)].plan.dtype == np.float64):
                self.groups.append(Group(work.jobs, work.seeds, backlog, workers, self.devices))
        self.shelf, self.done = Shelf(work.begun), [0.0] * workers
        self.lock, self.stop = threading.Lock(), threading.Event()
        self.compiling = {(x.signature, device): threading.Lock() for x in self.groups for device in self.devices}
        self.compiled: set[Any] = set()

    def __enter__(self) -> "Crew":
        self.pool = futures.ThreadPoolExecutor(self.workers, "jaxrl_tabular")
        self.running = {self.pool.submit(self.serve, worker) for worker in range(self.workers)}
        return self

    def __exit__(self, *_: object) -> None:
        # After Ctrl-C or an error, each thread ends with its slice.
        self.stop.set()
        self.pool.shutdown(wait=False)
        if self.work.pause:
            futures.wait(self.running, _LONGEST_FAREWELL)

    def wait(self, report: Callable[[float], None]) -> None:
        """Block until the threads end, and tell `report` the runs done, with fractions, about ten times a second."""
        while self.running:
            ended, self.running = futures.wait(self.running, SLICE_SECONDS, futures.FIRST_EXCEPTION)
            for future in ended:
                future.result()
            report(sum(self.done))

    def serve(self, worker: int) -> None:
        # Threads start on different groups, so that they compile side by side. JAX's settings are per thread.
        start, device = worker * len(self.groups) // self.workers, self.devices[worker % len(self.devices)]
        for group in self.groups[start:] + self.groups[:start]:
            with jax.enable_x64(group.job.plan.dtype == np.float64), jax.default_device(device):
                batcher, runs_per_second = group.batcher(), 0.0
                while not self.stop.is_set() and len(runs := self.take(group, runs_per_second)):
                    chunk = self.begin(group, batcher, runs, device)
                    began = time.perf_counter()
                    self.work_through(batcher, chunk, runs, worker)
                    runs_per_second = len(runs) / (time.perf_counter() - began)

    def take(self, group: Group, runs_per_second: float) -> np.ndarray:
        with self.lock:
            if group.kind is SideBySide:
                return group.backlog.take(group.capacity)
            # Shares shrink toward the end, so that the threads finish together, but stay worth a call.
            share = max(group.backlog.size / (1.5 * self.workers), runs_per_second * _SHORTEST_CALL)
            runs = group.backlog.take(min(group.capacity, group.lanes * math.ceil(share / group.lanes)))
            # Only the first of a queue can go on from a state.
            for cut in np.flatnonzero(np.isin(runs[1:], list(self.shelf.places)))[:1] + 1 if self.shelf.places else ():
                group.backlog.put_back(runs[cut:], len(group.seeds))
                return runs[:cut]
            return runs

    def begin(self, group: Group, batcher: Batcher, runs: np.ndarray, device: Any) -> Chunk:
        chunk, code = group.chunk(runs, device), (group.signature, device)
        with self.lock:
            begun = self.shelf.take(runs)
        with self.compiling[code]:
            batcher.begin(chunk)
            for paused in begun:
                order = np.argsort(runs)
                batcher.resume(order[np.searchsorted(runs, paused.runs, sorter=order)], paused.state)
            if code not in self.compiled:
                batcher.advance(chunk, 0)
                self.compiled.add(code)
        return chunk

    def work_through(self, batcher: Batcher, chunk: Chunk, runs: np.ndarray, worker: int) -> None:
        before, collected, paused_at = self.done[worker], np.zeros(len(runs), bool), time.monotonic()
        for progress in batcher.slices(chunk):
            self.done[worker], stop = before + progress, self.stop.is_set()
            if self.work.pause and (stop or time.monotonic() - paused_at > _pause_seconds(batcher)):
                finished, begun, states = batcher.pause(chunk)
                self.collect(batcher, chunk, runs, finished[~collected[finished]])
                if states is not None:
                    self.work.pause(
                        Paused(runs[begun], np.asarray(chunk.arrays.progress(states)), jax.tree.leaves(states))
                    )
                collected[finished], paused_at = True, time.monotonic()
            if stop:
                return
        self.done[worker] = before + len(runs)
        self.collect(batcher, chunk, runs, np.flatnonzero(~collected) if collected.any() else slice(len(runs)))

    def collect(self, batcher: Batcher, chunk: Chunk, runs: np.ndarray, rows: np.ndarray | slice) -> None:
        if len(runs := runs[rows]):
            results = jax.tree.map(lambda x: np.asarray(x)[rows], batcher.results(chunk))
            self.work.collect(runs, finishing.on_host(self.work.jobs, runs // len(self.work.seeds), results))


def _pause_seconds(batcher: Batcher) -> float:
    return max(PAUSE_SECONDS, memory.size(batcher.state) / PAUSE_BYTES)
