"""Q-learning on a batch of given transitions, in Numba, on one core."""

import numba
import numpy as np

from benchmarks.peers.numba_parts import largest
from benchmarks.peers.numba_random import ONE


@numba.njit(error_model="numpy")
def in_sequence(q, state, action, reward, discount, next_state, alpha):
    q = q.copy()
    for i in range(len(state)):
        best = largest(q, next_state[i])
        q[state[i], action[i]] += alpha * (reward[i] + discount[i] * best - q[state[i], action[i]])
    return q


@numba.njit(error_model="numpy")
def by_mean(q, state, action, reward, discount, next_state, alpha):
    errors, counts = np.zeros_like(q), np.zeros_like(q)
    for i in range(len(state)):
        best = largest(q, next_state[i])
        errors[state[i], action[i]] += reward[i] + discount[i] * best - q[state[i], action[i]]
        counts[state[i], action[i]] += ONE
    return q + alpha * errors / np.maximum(counts, ONE)
