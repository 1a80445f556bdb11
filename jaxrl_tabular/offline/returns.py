"""Sums along episodes, and the means of returns, in time linear in the steps."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from jaxrl_tabular.dp.chains import Chain
from jaxrl_tabular.offline.episodes import Episodes


def sums(data: Episodes, values: np.ndarray, gamma: float = 1.0, *, so_far: bool = False) -> np.ndarray:
    """For each step, the discounted sum of `values` from it to its episode's end, or else from the start to it."""
    # The recurrence is a bidiagonal system. Unlike differences of one long sum, it keeps episodes apart exactly.
    band = np.zeros((2, len(values)), order="F")
    band[0, 1:][~data.last[:-1]] = -gamma
    return lapack.dtbtrs(band, values, trans="T" if so_far else "N", diag="U")[0]


def log_products(data: Episodes, ratios: np.ndarray, *, so_far: bool = False) -> np.ndarray:
    """The logarithms of products of `ratios`, over the same steps as `sums`. The products would overflow."""
    logs = sums(data, np.log(ratios, where=ratios > 0, out=np.zeros(len(ratios))), so_far=so_far)
    logs[sums(data, ratios == 0, so_far=so_far) > 0] = -np.inf
    return logs


class Returns(NamedTuple):
    """One for each visit that counts.

    Attributes:
        weight: in its state's mean.
        carried: how much of the value of `final`, the state where its episode was cut off, is still to be added.
    """

    episode: np.ndarray
    state: np.ndarray
    weight: np.ndarray
    reward: np.ndarray
    carried: np.ndarray
    final: np.ndarray

    @classmethod
    def of(cls, data: Episodes, gamma: float, first_visit: bool, ratios: np.ndarray | None) -> "Returns":
        episode, steps, states = data.episode, np.arange(len(data.last)), data.num_states
        if first_visit:
            steps = np.unique(episode * states + data.state, return_index=True)[1]
        if ratios is None:
            weight = np.ones(len(steps))
        else:
            logs, largest = log_products(data, ratios), np.full(states, -np.inf)
            steps = steps[logs[steps] > -np.inf]
            np.maximum.at(largest, data.state[steps], logs[steps])
            weight = np.exp(logs[steps] - largest[data.state[steps]])
        episode, state, reward = episode[steps], data.state[steps], sums(data, data.reward, gamma)[steps]
        end = np.flatnonzero(data.last)[episode]
        carried = np.power(gamma, end - steps + 1, where=~data.terminated[end], out=np.zeros(len(end)))
        return cls(episode, state, weight, reward, carried, data.next_state[end])

    @classmethod
    def one_step(cls, data: Episodes, gamma: float) -> "Returns":
        """TD's targets: each step as an episode that is cut off at once."""
        steps, carried = len(data.state), np.where(data.terminated, 0, gamma)
        return cls(np.arange(steps), data.state, np.ones(steps), data.reward, carried, data.next_state)

    @property
    def share(self) -> np.ndarray:
        return self.weight / np.bincount(self.state, self.weight)[self.state]

    def chain(self, states: int) -> Chain:
        """The process whose values are the mean returns, with each cut one completed by those same values."""

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(self.state, self.weight * values, states) / np.maximum(total, 1)

        # Each state's largest weight is 1.
        total, chance = np.bincount(self.state, self.weight, states), self.share * self.carried
        cut = chance > 0
        places: Any = (self.state[cut].astype(np.int32), self.final[cut].astype(np.int32))
        onward = sparse.csr_array((chance[cut], places), shape=(states, states))
        # A chance of ending that rounding would lose is none.
        return Chain(onward, mean(self.reward), (mean(1 - self.carried) > 1e-14) | (total == 0))

    def seen(self, states: int) -> np.ndarray:
        return np.bincount(self.state, minlength=states) > 0
