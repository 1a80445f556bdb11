"""Many runs in one compiled call, which stops after a budget of steps and can be called again to go on."""

import abc
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tabular.core.tables import Buffer, read, write
from jaxrl_tabular.engine import loops, memory
from jaxrl_tabular.engine.job import Job, Shapes
from jaxrl_tabular.engine.state import MANY, Run, Seed

SLICE_SECONDS = 0.1


class Chunk(NamedTuple):
    """The inputs of `count` runs, padded to the capacity that the compiled code has.

    Attributes:
        arrays: a job with `None` for each single number. All the runs share it.
        numbers: a job with only those numbers, each as `[capacity]`.
        words: `[capacity, 8]`, the state of each run's generators.
    """

    arrays: Job
    numbers: Job
    words: Any
    count: Any

    def job(self, numbers: Job) -> Job:
        return jax.tree.map(lambda a, b: b if a is None else a, self.arrays, numbers, is_leaf=lambda x: x is None)


class Batcher(abc.ABC):
    """Takes chunks of like-shaped jobs to their results. Each thread has its own.

    Attributes:
        budget: the steps in a slice. It starts safely small.
    """

    budget: int

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes

    @classmethod
    @abc.abstractmethod
    def capacity(cls, shapes: Shapes, runs: int, workers: int, device: Any) -> int:
        """How many of `runs` a chunk should hold."""

    def slices(self, chunk: Chunk) -> Iterator[float]:
        """Work through a chunk, and give the runs done, with fractions, about every `SLICE_SECONDS` until all are."""
        while True:
            began = time.perf_counter()
            if (progress := self.advance(chunk, self.budget)) == np.inf:
                return
            pace = SLICE_SECONDS / max(time.perf_counter() - began, SLICE_SECONDS / 16)
            self.budget = int(np.clip(self.budget * pace, 1, MANY))
            yield progress

    def resume(self, rows: np.ndarray, state: list[np.ndarray]) -> None:
        """After `begin`, let those rows go on from what `pause` gave. If its layout is another, they start anew."""
        leaves, structure = jax.tree.flatten(self.shapes.run)
        if [(x.shape[1:], x.dtype) for x in state] == [(x.shape, x.dtype) for x in leaves]:
            self.restore(rows, jax.tree.unflatten(structure, state))

    @property
    @abc.abstractmethod
    def state(self) -> Run:
        """Of the runs in progress."""

    @abc.abstractmethod
    def pause(self, chunk: Chunk) -> tuple[int, np.ndarray, list[np.ndarray]]:
        """How many rows have their results; and for those in progress after them, their shares done and states."""

    @abc.abstractmethod
    def restore(self, rows: np.ndarray, runs: Run) -> None: ...

    @abc.abstractmethod
    def begin(self, chunk: Chunk) -> None: ...

    @abc.abstractmethod
    def advance(self, chunk: Chunk, budget: int) -> float:
        """Work on, and give the runs done so far, with fractions; or infinity when all are."""

    @abc.abstractmethod
    def results(self, chunk: Chunk) -> dict[str, Any]:
        """Arrays of `[capacity, …]`, valid until the next `begin`."""


class _Queue(NamedTuple):
    done: Any
    started: Any
    run: Run
    results: dict[str, Any]


class OneAfterAnother(Batcher):
    """For CPUs. Only one run is in memory at a time, so its tables stay in the cache."""

    budget = 2**16
    queue: Any = None

    @classmethod
    def capacity(cls, shapes: Shapes, runs: int, workers: int, device: Any) -> int:
        # Not a function of `runs`, so that asking for more seeds compiles nothing.
        return int(np.clip(2**21 // memory.size(shapes.results), 1, 8192))

    def begin(self, chunk: Chunk) -> None:
        if self.queue is None:
            run, results = self.shapes
            run = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), run)
            results = jax.tree.map(lambda x: np.zeros((len(chunk.words), *x.shape), x.dtype), results)
            self.queue = _Queue(np.int32(0), np.False_, run, results)

    def advance(self, chunk: Chunk, budget: int) -> float:
        self.queue, progress = _advance_queue(chunk, self.queue, np.int32(budget))
        return float(progress)

    def results(self, chunk: Chunk) -> dict[str, Any]:
        return self.queue.results

    @property
    def state(self) -> Run:
        return self.queue.run

    def pause(self, chunk: Chunk) -> tuple[int, np.ndarray, list[np.ndarray]]:
        runs = jax.tree.map(lambda x: np.array(x)[None][: int(self.queue.started)], self.state)
        return int(self.queue.done), np.asarray(chunk.arrays.progress(runs)), jax.tree.leaves(runs)

    def restore(self, rows: np.ndarray, runs: Run) -> None:
        self.queue = self.queue._replace(started=np.True_, run=jax.tree.map(lambda x: x[0].copy(), runs))


@functools.partial(jax.jit, donate_argnums=1)
def _advance_queue(chunk: Chunk, queue: _Queue, budget: Array) -> tuple[_Queue, Array]:
    def work(carry: tuple[_Queue, Array]) -> tuple[_Queue, Array]:
        (done, started, run, results), budget = carry
        numbers, words = jax.tree.map(lambda column: read(column, done), (chunk.numbers, chunk.words))
        job = chunk.job(numbers)
        run = _if(~started, lambda old: _with_buffers_of(old, job.start(Seed.from_words(words))), run)
        run, budget = loops.advance(job, run, budget)
        finished = job.finished(run)

        def store(results: dict[str, Any]) -> dict[str, Any]:
            return jax.tree.map(lambda rows, row: write(rows, (done,), row), results, job.results(run))

        # Charged for clearing its tables, a brief run in a large problem cannot outstay the budget.
        budget -= jnp.where(started, 0, job.table_cost)
        return _Queue(done + finished.astype(np.int32), ~finished, run, _if(finished, store, results)), budget

    queue, _ = lax.while_loop(lambda c: (c[1] > 0) & (c[0].done < chunk.count), work, (queue, budget))
    progress = queue.done.astype(np.float32) + jnp.where(queue.started, chunk.arrays.progress(queue.run), 0)
    complete = queue.done == chunk.count
    return queue._replace(done=jnp.where(complete, 0, queue.done)), jnp.where(complete, np.inf, progress)


def _if(condition: Array, function: Callable[[Any], Any], state: Any) -> Any:
    """A loop of at most one turn, because `lax.cond` would copy the tables."""
    return lax.while_loop(lambda c: c[0], lambda c: (jnp.zeros((), bool), function(c[1])), (condition, state))[1]


def _with_buffers_of(old: Run, new: Run) -> Run:
    def is_buffer(node: Any) -> bool:
        return isinstance(node, Buffer)

    return jax.tree.map(lambda b, a: a if is_buffer(b) else b, new, old, is_leaf=is_buffer)


class SideBySide(Batcher):
    """For accelerators: all of a chunk's runs step together, under `vmap`."""

    budget = 16
    runs: Any = None

    @classmethod
    def capacity(cls, shapes: Shapes, runs: int, workers: int, device: Any) -> int:
        most = max(1, memory.available(device) // (4 * workers * memory.size(shapes)))
        most = min(most, 2048 if device.platform == "cpu" else 2**20)
        chunks = workers * -(-runs // (workers * most))
        # XLA compiles a tiny batch differently, which could change how a seed rounds.
        return min(most, 8 * -(-runs // (8 * chunks)))

    def begin(self, chunk: Chunk) -> None:
        self.runs = None  # Free the last chunk's memory first.
        self.runs, self.count = _start_all(chunk), chunk.count

    def advance(self, chunk: Chunk, budget: int) -> float:
        self.runs, progress = _advance_all(chunk, self.runs, np.int32(budget))
        return float(progress)

    def results(self, chunk: Chunk) -> dict[str, Any]:
        return _results_of_all(chunk, self.runs)

    @property
    def state(self) -> Run:
        return self.runs

    def pause(self, chunk: Chunk) -> tuple[int, np.ndarray, list[np.ndarray]]:
        runs = jax.tree.map(lambda x: np.asarray(x)[: chunk.count].copy(), self.state)
        return 0, np.asarray(chunk.arrays.progress(runs)), jax.tree.leaves(runs)

    def restore(self, rows: np.ndarray, runs: Run) -> None:
        def merged(fresh: Array, saved: np.ndarray) -> np.ndarray:
            # Padding that started from nothing would keep the whole chunk waiting.
            result = np.array(fresh)
            result[rows] = saved
            result[self.count :] = result[self.count - 1]
            return result

        self.runs = jax.tree.map(merged, self.runs, runs)


@jax.jit
def _start_all(chunk: Chunk) -> Run:
    return jax.vmap(lambda numbers, words: chunk.job(numbers).start(Seed.from_words(words)))(chunk.numbers, chunk.words)


@functools.partial(jax.jit, donate_argnums=1)
def _advance_all(chunk: Chunk, runs: Run, budget: Array) -> tuple[Run, Array]:
    runs = jax.vmap(lambda numbers, run: loops.advance(chunk.job(numbers), run, budget)[0])(chunk.numbers, runs)
    progress = chunk.arrays.progress(runs).mean() * chunk.count.astype(np.float32)
    return runs, jnp.where(chunk.arrays.finished(runs).all(), np.inf, progress)


@jax.jit
def _results_of_all(chunk: Chunk, runs: Run) -> dict[str, Any]:
    return jax.vmap(lambda numbers, run: chunk.job(numbers).results(run))(chunk.numbers, runs)


def forget_compiled() -> None:
    """JAX knows a user's function by its address, and would not see that a constant or helper of it has changed."""
    for function in (_advance_queue, _start_all, _advance_all, _results_of_all):
        function.clear_cache()  # type: ignore[attr-defined]
