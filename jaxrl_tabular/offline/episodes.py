"""Episodes as data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl_tabular.core import checks


class Episodes(NamedTuple):
    """Their steps, one after another, in NumPy arrays.

    Attributes:
        last: whether a step ends its episode. If it is not `terminated` too, the episode was truncated.
        next_action: the action chosen in `next_state`, or −1 where that is unknown.
    """

    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray
    next_action: np.ndarray
    terminated: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, episodes: Any) -> "Episodes":
        """From a list of episodes, each a list of `(state, action, reward)`, or `(state, reward)` with one action.

        An episode terminates with its last step, unless a final `[state]` or `[state, action]` list says where it
        was truncated.

        >>> Episodes.of([[(0, 0.0), (1, 1.0)], [(0, 2.0), [1]]]).terminated
        array([False,  True, False])
        """
        if isinstance(episodes, Episodes):
            return episodes
        rows = [row for number, episode in enumerate(episodes) for row in _rows(episode, f"episode {number}")]
        if not rows:
            raise ValueError("There must be at least one episode.")
        return cls(*map(np.array, zip(*rows, strict=True)))

    @property
    def first(self) -> np.ndarray:
        return np.roll(self.last, 1)

    @property
    def num_states(self) -> int:
        return int(max(self.state.max(), self.next_state.max())) + 1

    @property
    def num_actions(self) -> int:
        return int(max(self.action.max(), self.next_action.max())) + 1

    def head(self, count: int) -> "Episodes":
        """The first `count` episodes."""
        ends = np.flatnonzero(self.last)
        return Episodes(*(column[: ends[checks.whole("count", count, high=len(ends)) - 1] + 1] for column in self))


def _rows(episode: Any, name: str) -> list[tuple]:
    def index(what: str, value: Any) -> int:
        return checks.whole(f"In {name}, {what}", value, 0, 10**7)

    steps = list(episode) if isinstance(episode, Sequence) else []
    cut = steps.pop() if steps and isinstance(steps[-1], list) and len(steps[-1]) in (1, 2) else None
    if not steps or not all(isinstance(step, tuple) and len(step) in (2, 3) for step in steps):
        raise ValueError(f"Expected {name} to be a list of (state, action, reward) tuples, got {episode!r}.")
    places = [(index("a state", step[0]), index("an action", step[1]) if len(step) == 3 else 0) for step in steps]
    if cut is None:
        places.append((places[-1][0], -1))
    else:
        places.append((index("a state", cut[0]), index("an action", cut[1]) if len(cut) == 2 else -1))
    rewards, end = [checks.number(f"In {name}, a reward", step[-1]) for step in steps], len(steps) - 1
    return [(*places[t], r, *places[t + 1], t == end and cut is None, t == end) for t, r in enumerate(rewards)]
