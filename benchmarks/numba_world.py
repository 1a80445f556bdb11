"""What the Numba peers share: the problem as arrays, and the choice of an action.

Speed here comes from branches that skip work: no draw where there is one outcome, no tie-break without a tie.
"""

from typing import NamedTuple

import numba
import numpy as np

inline = numba.njit(inline="always")


class World(NamedTuple):
    cumulative: np.ndarray
    next_state: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    starts: np.ndarray
    start_cumulative: np.ndarray
    limit: int
    gamma: float


def world_of(mdp):
    table = mdp.outcomes
    assert mdp.mask is None and table.reward_std is None
    counts = table.counts.ravel()
    slots = np.arange(counts.max()) < counts[:, None]

    def padded(values, dtype):
        result = np.zeros(slots.shape, dtype)
        result[slots] = values
        return result.reshape(mdp.num_states, mdp.num_actions, -1)

    cumulative = padded(table.probability, np.float64).cumsum(axis=2)
    starts = np.flatnonzero(mdp.start)
    chances = mdp.start[starts]
    return World(
        np.where(cumulative > 1 - 1e-9, 2, cumulative).astype(np.float32),
        padded(table.next_state, np.int32),
        padded(table.reward, np.float32),
        padded(table.terminated, np.bool_),
        starts,
        np.empty(0) if np.ptp(chances) < 1e-12 else chances.cumsum()[:-1],
        mdp.time_limit or 2**20,
        mdp.gamma,
    )


@inline
def reset(starts, start_cumulative):
    if len(starts) == 1:
        return starts[0]
    if len(start_cumulative):
        return starts[np.searchsorted(start_cumulative, np.random.random())]
    return starts[np.random.randint(len(starts))]


@inline
def outcome(cumulative, s, a):
    k = 0
    if cumulative.shape[2] > 1:
        u = np.random.random()
        while cumulative[s, a, k] <= u:
            k += 1
    return k


@inline
def largest(Q, s):
    top = Q[s, 0]
    for a in range(1, Q.shape[1]):
        top = max(top, Q[s, a])
    return top


@inline
def greedy(Q, s):
    top, choice, tied = Q[s, 0], 0, 1
    for a in range(1, Q.shape[1]):
        if Q[s, a] > top:
            top, choice, tied = Q[s, a], a, 1
        elif Q[s, a] == top:
            tied += 1
    if tied > 1:
        to_pass = int(np.random.random() * tied)
        while to_pass:
            choice += 1
            to_pass -= Q[s, choice] == top
    return choice


@inline
def epsilon_greedy(Q, s, epsilon):
    return np.random.randint(Q.shape[1]) if np.random.random() < epsilon else greedy(Q, s)


@inline
def from_table(cumulative_policy, s):
    a = 0
    if cumulative_policy.shape[1] > 1:
        u = np.random.random()
        while cumulative_policy[s, a] <= u:
            a += 1
    return a


@inline
def softmax(Q, s, temperature, weights):
    top, total = largest(Q, s), 0.0
    for a in range(Q.shape[1]):
        total += np.exp(np.float32((Q[s, a] - top) / temperature))
        weights[a] = total
    u, a = np.random.random() * total, 0
    while a < Q.shape[1] - 1 and weights[a] <= u:
        a += 1
    return a


@inline
def greedy_share(Q, s, a):
    """The greedy policy's probability of `a`."""
    tied = 0
    for b in range(Q.shape[1]):
        if Q[s, b] > Q[s, a]:
            return 0.0
        tied += Q[s, b] == Q[s, a]
    return 1 / tied


@inline
def soft_value(Q, s, epsilon):
    total = 0.0
    for a in range(Q.shape[1]):
        total += Q[s, a]
    return epsilon * total / Q.shape[1] + (1 - epsilon) * largest(Q, s)


@numba.njit(fastmath=True)
def rms_error(Q, truth):
    estimates, exact, total = Q.ravel(), truth.ravel(), np.float32(0)
    for i in range(len(exact)):
        total += (estimates[i] - exact[i]) ** 2
    return np.sqrt(total / len(exact))


class Settings(NamedTuple):
    """`policy` is cumulative, and `ratio` is the target's probability over the policy's."""

    alpha: float
    epsilon: float
    n: int
    policy: np.ndarray
    ratio: np.ndarray


def over_seeds(run):
    """`run(world, settings, returns, lengths, V)` for each seed, under `prange`. Prediction learns in `V`."""
    run = inline(run)

    @numba.njit(parallel=True)
    def all_runs(w0, w1, w2, w3, w4, w5, limit, gamma, alpha, epsilon, n, policy, ratio, seeds, episodes):
        returns, lengths = np.zeros((seeds, episodes), np.float32), np.zeros((seeds, episodes), np.int32)
        values = np.zeros((seeds, len(w0)), np.float32)
        for seed in numba.prange(seeds):
            np.random.seed(seed)
            # Plain tuples, built in here, so that Numba still knows that the arrays do not overlap.
            world, settings = (w0, w1, w2, w3, w4, w5, limit, gamma), (alpha, epsilon, n, policy, ratio)
            run(world, settings, returns[seed], lengths[seed], values[seed])
        return returns, lengths, values

    return lambda world, settings, seeds, episodes: all_runs(*world, *settings, seeds, episodes)
