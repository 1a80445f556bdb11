"""Which back end does some runs, and on which devices."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_tabular.compiler.program import Unsupported
from jaxrl_tabular.core.machine import is_nvidia
from jaxrl_tabular.engine import loops, memory
from jaxrl_tabular.engine.backends import cpu, gpu, queue, xla
from jaxrl_tabular.engine.backends.batcher import Batcher, Chunk
from jaxrl_tabular.engine.job import Job

# A GPU's thread is some fifty times slower than a CPU's core, so it takes many runs for each core to make up for that.
_RUNS_PER_CORE = 64
# The steps for each core below which a CPU is done before a GPU has its kernel and its inputs.
_STEPS_PER_CORE = 10**6
_USUAL_EPISODE = 50
# Why each kernel that has been tried on a device cannot be used there, or `None`.
_FAULTS: dict[Any, str | None] = {}

# Gives the first so many of the runs.
Sample = Callable[[int], Chunk]


class Resources(NamedTuple):
    """What the caller's thread may use.

    Attributes:
        devices: all of the default backend's, unless `jax.default_device` has `chosen` one.
    """

    workers: int
    devices: list[Any]
    chosen: bool

    @classmethod
    def here(cls, workers: int) -> "Resources":
        return cls(workers, default_devices(), jax.config.jax_default_device is not None)


class Placement(NamedTuple):
    """Where runs go, and why.

    Attributes:
        path: the strategy that is used.
        devices: one for each thread that takes part.
        batcher: makes a thread's batcher for its device, and compiles what that needs.
    """

    path: str
    reason: str
    devices: list[Any]
    batcher: Callable[[Any], Batcher]


def default_devices() -> list[Any]:
    """All of the default backend's, unless `jax.default_device` has chosen one."""
    chosen = jax.config.jax_default_device
    return jax.local_devices(backend=chosen) if chosen is None or isinstance(chosen, str) else [chosen]


def single_numbers(job: Job) -> tuple[bool, ...]:
    return tuple(not leaf.ndim for leaf in jax.tree.leaves(job))


@contextlib.contextmanager
def own_settings(job: Job) -> Iterator[None]:
    """JAX's settings for a batcher. Its progress and results may well be infinite or NaN."""
    with jax.enable_x64(job.plan.dtype == np.float64), jax.debug_nans(False), jax.debug_infs(False):
        yield


def place(job: Job, runs: int, resources: Resources, sample: Sample | None = None, varying: Any = None) -> Placement:
    """For `runs` runs of typed jobs like `job`. It compiles nothing without a `sample` of them.

    Args:
        varying: marks the leaves of the job that the runs do not share; by default its single numbers.
    """
    workers, devices, _ = resources
    path, reason = job.plan.strategy, "it was asked for."
    varying = varying or single_numbers(job)
    if path == "scalar":
        try:
            return _in_kernel(job, varying, runs, resources, sample)
        except Unsupported as obstacle:
            # Under `vmap`, a callback would also be made for the moves that are not due.
            path = "plain" if loops.traits(job.signature()).has_effects else "vmap"
            reason = (
                f"{obstacle} at {obstacle.line or 'an unknown line'} cannot go into a kernel. "
                "So XLA dispatches each operation apart, which is many times slower."
            )
            # On a CPU, so that the bits do not depend on the machine's devices.
            devices = jax.local_devices(backend="cpu")
    threads = [devices[i % len(devices)] for i in range(workers)] if _is_cpu(devices[0]) else devices[:workers]
    if path == "plain":
        return Placement(path, reason, threads, lambda _: xla.OneAfterAnother(job))
    return Placement(path, reason, threads, functools.partial(xla.SideBySide, job, runs, len(threads)))


def _is_cpu(device: Any) -> bool:
    return device.platform == "cpu"


def _in_kernel(
    job: Job, varying: tuple[bool, ...], runs: int, resources: Resources, sample: Sample | None
) -> Placement:
    reason, devices = "every operation of a step fits in one CPU kernel.", resources.devices[: resources.workers]
    if not _is_cpu(devices[0]):
        layout, share = gpu.layout_on_gpu(job, varying, memory.limit(devices[0])), -(-runs // len(devices))
        objection = _against_gpu(job, layout, runs, resources)
        if not objection and sample and (objection := _fault(layout, share, devices, sample)):
            warnings.warn(f"This sweep runs on the CPU, because {objection}", RuntimeWarning, stacklevel=2)
        if not objection:
            reason = "every operation of a step fits in one GPU kernel."
            return Placement("scalar", reason, devices, lambda x: gpu.OnGpu(layout, *gpu.plan_launch(layout, share, x)))
        reason += f" The GPU is not used, because {objection}"
    on_cpu = cpu.layout_on_cpu(job, varying)
    queue.program_of(on_cpu)
    lanes = cpu.lanes_for(on_cpu, runs / resources.workers)
    return Placement("scalar", reason, [None] * resources.workers, lambda _: cpu.OnCpu(on_cpu, lanes))


def _against_gpu(job: Job, layout: queue.Layout, runs: int, resources: Resources) -> str | None:
    workers, (device, *_), chosen = resources
    if not is_nvidia(device):
        return "it is not one of NVIDIA's."
    if not gpu.is_installed():
        return "cuda-core is missing: pip install 'jaxrl-tabular[cuda]'."
    if chosen:
        queue.program_of(layout)
        return None
    steps = job.plan.length * (
        1 if job.plan.unit == "step" else min(_USUAL_EPISODE, job.episode_limit or _USUAL_EPISODE)
    )
    if runs < _RUNS_PER_CORE * workers or runs * steps < _STEPS_PER_CORE * workers:
        return "the CPU is faster for so few runs or steps."
    if not queue.program_of(layout).starts_runs:
        return "each run begins by calling Python."
    if (kernel := cpu.kernel(layout, 1)).loops_over_arrays:
        return "the CPU is faster for a step that goes over long rows."
    if min(layout.capacity, memory.available(device) // (2 * kernel.stride)) < _RUNS_PER_CORE * workers:
        return "too few of these runs fit in its memory."
    return None


def _fault(layout: queue.Layout, runs: int, devices: list[Any], sample: Sample) -> str | None:
    """Each kernel is tried once on each device."""
    for device in devices:
        try:
            if (code := gpu.plan_launch(layout, runs, device)[0]) not in _FAULTS:
                _FAULTS[code] = (
                    None
                    if gpu.agrees_with_cpu(layout, code, sample(gpu.TRIAL_RUNS))
                    else f"{device} gave other bits than it."
                )
        except Unsupported:
            raise
        except Exception as error:  # cuda.core's errors have no base class of their own.
            return f"the kernel failed on {device}: {error}"
        if _FAULTS[code]:
            return _FAULTS[code]
    return None
