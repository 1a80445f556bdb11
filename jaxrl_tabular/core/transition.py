"""One step of experience."""

from typing import Any, NamedTuple


class Transition(NamedTuple):
    """What an update learns from. Every field is a scalar, except `next_mask`.

    Attributes:
        discount: gamma, or 0 on termination. A step cut off by a time limit keeps gamma.
        next_action: the action chosen in `next_state`, for Sarsa.
        next_mask: `[A]`, true for the actions allowed in `next_state`; `None` allows all.
    """

    state: Any
    action: Any
    reward: Any
    discount: Any
    next_state: Any
    next_action: Any = None
    next_mask: Any = None
