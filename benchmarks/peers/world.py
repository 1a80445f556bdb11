"""A problem as the plain arrays that every peer reads."""

from typing import NamedTuple

import numpy as np


class World(NamedTuple):
    """The first four are `[state, action, outcome]`. `start_cumulative` is empty if all starts are equally likely."""

    cumulative: np.ndarray
    next_state: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    starts: np.ndarray
    start_cumulative: np.ndarray
    limit: int
    gamma: np.float32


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
        padded(table.next_state, np.uint32),
        padded(table.reward, np.float32),
        padded(table.terminated, np.bool_),
        starts.astype(np.uint32),
        np.float32([] if np.ptp(chances) < 1e-12 else chances.cumsum()[:-1]),
        mdp.time_limit or 2**20,
        np.float32(mdp.gamma),
    )
