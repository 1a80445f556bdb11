"""What the Numba peers share: a step of the problem, the choice of an action, and the loop over seeds.

Arithmetic is in float32. Indices are unsigned, which spares Numba's test for a negative one. Outcomes are drawn without
a branch where that is quicker. Branches skip work: no draw where there is one outcome, and no tie-break without a tie.
"""

import hashlib
import inspect
import types
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

from benchmarks.peers.numba_random import ONE, ZERO, below, draw, f32, seeded, u64, uniform

inline = numba.njit(inline="always", error_model="numpy")


@inline
def search(totals, point):
    """How many of the ascending `totals` lie at or below `point`, by halving without a branch."""
    first, length = u64(0), u64(len(totals))
    while length > u64(1):
        half = length >> u64(1)
        first, length = first + half * u64(totals[first + half] <= point), length - half
    return first + u64(totals[first] <= point)


@inline
def reset(starts, start_cumulative, rng):
    i = u64(0)
    if len(starts) > 1:
        rng, bits = draw(rng)
        i = search(start_cumulative, uniform(bits)) if len(start_cumulative) else below(bits, len(starts))
    return rng, u64(starts[i])


@inline
def outcome(cumulative, s, a, rng):
    k = u64(0)
    if cumulative.shape[2] > 1:
        rng, bits = draw(rng)
        point = uniform(bits)
        # A branch pays on a long list, and beyond the cache, where the processor fetches ahead by its guess.
        if cumulative.shape[2] > 32 or len(cumulative) > 5000:
            while cumulative[s, a, k] <= point:
                k += u64(1)
        else:
            for j in range(cumulative.shape[2] - 1):
                k += u64(cumulative[s, a, j] <= point)
    return rng, k


@inline
def from_table(cumulative_policy, s, rng):
    a = u64(0)
    if cumulative_policy.shape[1] > 1:
        rng, bits = draw(rng)
        point = uniform(bits)
        for b in range(cumulative_policy.shape[1] - 1):
            a += u64(cumulative_policy[s, b] <= point)
    return rng, a


@inline
def largest(Q, s):
    top = Q[s, 0]
    for a in range(1, Q.shape[1]):
        top = max(top, Q[s, a])
    return top


@inline
def greedy(Q, s, bits):
    top, choice, tied = Q[s, 0], 0, 1
    for a in range(1, Q.shape[1]):
        if Q[s, a] > top:
            top, choice, tied = Q[s, a], a, 1
        elif Q[s, a] == top:
            tied += 1
    if tied > 1:
        to_pass = np.int64(below(bits, tied))
        while to_pass:
            choice += 1
            to_pass -= Q[s, u64(choice)] == top
    return u64(choice)


@inline
def exploring(epsilon):
    """The chance as a threshold for 32 random bits."""
    return u64(epsilon * 2.0**32)


@inline
def epsilon_greedy(Q, s, explore, rng):
    rng, bits = draw(rng)
    return rng, below(bits, Q.shape[1]) if (bits & u64(0xFFFFFFFF)) < explore else greedy(Q, s, bits)


@inline
def softmax(Q, s, totals, rng):
    """At a temperature of 1."""
    top, total = largest(Q, s), ZERO
    for b in range(Q.shape[1]):
        total += np.exp(Q[s, b] - top)
        totals[b] = total
    rng, bits = draw(rng)
    point, a = uniform(bits) * total, u64(0)
    for b in range(Q.shape[1] - 1):
        a += u64(totals[b] <= point)
    return rng, a


@inline
def greedy_share(Q, s, a):
    """The greedy policy's probability of `a`."""
    tied = 0
    for b in range(Q.shape[1]):
        if Q[s, b] > Q[s, a]:
            return ZERO
        tied += Q[s, b] == Q[s, a]
    return ONE / f32(tied)


@inline
def soft_share(Q, share, epsilon):
    """The ε-greedy policy's probability of an action, from the greedy policy's."""
    return epsilon / f32(Q.shape[1]) + (ONE - epsilon) * share


@inline
def soft_value(Q, s, epsilon):
    top = total = Q[s, 0]
    for a in range(1, Q.shape[1]):
        top, total = max(top, Q[s, a]), total + Q[s, a]
    return epsilon / f32(Q.shape[1]) * total + (ONE - epsilon) * top


@numba.njit(fastmath=True, error_model="numpy")
def rms_error(Q, truth):
    estimates, exact, total = Q.ravel(), truth.ravel(), ZERO
    for i in range(len(exact)):
        total += (estimates[i] - exact[i]) ** 2
    return np.sqrt(total / f32(len(exact)))


def compiled(function, variant="", **names):
    """`function` for all cores, with `names` among its globals, and kept on disk until any peer is edited.

    Numba's cache cannot tell closures over compiled functions apart, and watches only one file. So each variant is a
    copy of the function, whose name holds a digest of every peer's source.
    """
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("numba_*.py")))
    copy = types.FunctionType(function.__code__, function.__globals__ | names)
    copy.__qualname__ += "_" + hashlib.sha256(sources + variant.encode()).hexdigest()[:16]
    return numba.njit(copy, parallel=True, error_model="numpy", cache=True)


class Settings(NamedTuple):
    """`policy` is cumulative, and `ratio` is the target's probability over the policy's."""

    alpha: np.float32
    epsilon: np.float32
    n: int
    policy: np.ndarray
    ratio: np.ndarray


def _all_runs(w0, w1, w2, w3, w4, w5, limit, gamma, alpha, epsilon, n, policy, ratio, seeds, episodes, num_values):
    returns, lengths = np.empty((seeds, episodes), np.float32), np.empty((seeds, episodes), np.int32)
    values = np.zeros((seeds, num_values), np.float32)
    for seed in numba.prange(seeds):
        # Plain tuples, built in here, so that Numba still knows that the arrays do not overlap.
        world, settings = (w0, w1, w2, w3, w4, w5, limit, gamma), (alpha, epsilon, n, policy, ratio)
        one_run(world, settings, seeded(seed), returns[seed], lengths[seed], values[seed])  # noqa: F821
    return returns, lengths, values


def over_seeds(run):
    """`run(world, settings, rng, returns, lengths, values)` for each seed, under `prange`.

    `values` has room for `num_values` numbers, in which a run leaves the table that is compared.
    """
    flags = inspect.getclosurevars(run).nonlocals
    all_runs = compiled(_all_runs, f"{run.__module__}.{run.__qualname__}{flags}", one_run=inline(run))
    return lambda world, settings, seeds, episodes, num_values: all_runs(*world, *settings, seeds, episodes, num_values)
