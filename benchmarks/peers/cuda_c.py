"""Launches `q_learning.cu` with CuPy, in whichever of a few configurations is quickest for the work."""

import math
import time
from pathlib import Path
from typing import NamedTuple

import cupy
import numpy as np

SOURCE = Path(__file__).with_name("q_learning.cu").read_text()
WARP, ROW_BYTES = 32, 16


class Launch(NamedTuple):
    """With no `shared_bytes`, the tables are in global memory."""

    blocks: int
    threads: int
    shared_bytes: int = 0


def launches(states, runs):
    """Shared memory is quickest but holds few tables. In global memory, fewer threads miss the cache less."""
    device = cupy.cuda.Device().attributes
    found = {
        Launch(min(math.ceil(runs / (2 * WARP)), blocks * device["MultiProcessorCount"]), 2 * WARP)
        for blocks in (1, 4, 12, 32)
    }
    if WARP * states * ROW_BYTES <= device["MaxSharedMemoryPerBlockOptin"]:
        found.add(Launch(math.ceil(runs / WARP), WARP, WARP * states * ROW_BYTES))
    return found


def tuned_q_learning(world, runs, points, steps_per_point, alpha, epsilon):
    """A function that does the runs, and gives what a sweep does on the host, with the mean rewards first."""
    states, actions, width = world.reward.shape
    assert actions == 4 and not len(world.start_cumulative)
    thresholds = (np.float64(world.cumulative[..., :-1]).clip(max=1) * 2**31).astype(np.uint32)
    outcomes = np.stack([world.next_state | world.terminated.astype(np.uint32) << 31, world.reward.view(np.uint32)], -1)
    problem = [cupy.asarray(x.ravel()) for x in (thresholds, outcomes, world.starts)]
    sizes = f"-DSTATES={states}", f"-DOUTCOMES={width}", f"-DSTARTS={len(world.starts)}"
    kernels = [cupy.RawKernel(SOURCE, "q_learning", options=(*sizes, f"-DIN_SHARED_MEMORY={x}")) for x in (0, 1)]

    def start(launch, steps):
        kernel = kernels[launch.shared_bytes > 0]
        if launch.shared_bytes:
            kernel.max_dynamic_shared_size_bytes = launch.shared_bytes
        tables = cupy.empty((1 if launch.shared_bytes else launch.blocks * launch.threads, states, 4), np.float32)
        results = [cupy.empty((runs, points), dtype) for dtype in (np.float32, np.uint32)]
        results += [cupy.empty(runs, dtype) for dtype in (np.uint32, np.bool_)]
        counts = map(np.uint32, (runs, points, steps, world.limit, min(int(epsilon * 2**32), 2**32 - 1)))
        arguments = (*problem, tables, *results, *counts, np.float32(alpha), np.float32(world.gamma))
        kernel((launch.blocks,), (launch.threads,), arguments, shared_mem=launch.shared_bytes)
        cupy.cuda.Device().synchronize()
        return results

    def trial_seconds(launch):
        start(launch, 1)  # Compiles and allocates.
        began = time.perf_counter()
        start(launch, max(1, steps_per_point // 5))
        return time.perf_counter() - began

    best = min(launches(states, runs), key=trial_seconds)
    return lambda: [x.get() for x in start(best, steps_per_point)]
