"""Users' names for states and actions, as they appear in messages, results and plots."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from jaxrl_tabular.core import checks


class Names(NamedTuple):
    """`None` where the numbers are the names."""

    states: Sequence[Any] | None = None
    actions: Sequence[Any] | None = None

    @classmethod
    def of(cls, states: Any, actions: Any) -> "Names":
        if any(isinstance(names, set | frozenset) for names in (states, actions)):
            raise TypeError("Names must be in the order of their numbers, which a set is not. Give a list.")
        return cls(*(None if names is None else tuple(names) for names in (states, actions)))

    def checked(self, shape: tuple[int, ...]) -> "Names":
        for kind, names, count in zip(("state_names", "action_names"), self, shape, strict=True):
            if names is not None and not len(names) == len(set(names)) == count:
                raise ValueError(f"{kind} must hold {count} distinct names, got {len(set(names))} among {len(names)}.")
        return self

    def state(self, number: Any) -> str:
        return _quoted(self.states, number)

    def action(self, number: Any) -> str:
        return _quoted(self.actions, number)

    def pair(self, state: Any, action: Any) -> str:
        return f"State {self.state(state)}, action {self.action(action)}"

    def numbered(self, state: Any) -> Any:
        """The number of a state that is given by a name in text. Anything else passes through."""
        if self.states is None or not isinstance(state, str):
            return state
        if state not in self.states:
            raise ValueError(checks.unknown("state", str(state), labels(self.states[:20])))
        return self.states.index(state)


def labels(names: Sequence[Any]) -> tuple[str, ...]:
    """As text. Names that would read alike, such as 1 and "1", are told apart by their quotes."""
    plain = list(map(_plain, names))
    texts = tuple(map(str, plain))
    return texts if len(set(texts)) == len(set(map(repr, plain))) else tuple(map(repr, plain))


def coordinate(values: Sequence[Any]) -> np.ndarray:
    """In a form that netCDF can store: numbers if all are, and else text."""
    if all(isinstance(value, Real | np.bool_) for value in values) and (array := np.array(values)).dtype != object:
        return array
    return np.array(labels(values))


def _plain(name: Any) -> Any:
    """Without NumPy's scalars, which print with their type."""
    if type(name) is tuple:
        return tuple(map(_plain, name))
    return name.item() if isinstance(name, np.generic) else name


def _quoted(names: Sequence[Any] | None, number: Any) -> str:
    return repr(_plain(names[number] if names and number < len(names) else number))
