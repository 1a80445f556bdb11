"""Noticing that a user's code means something new. JAX knows a function by its address, and would not."""

from typing import Any

from jaxrl_tabular.engine.chunks import forget_compiled
from jaxrl_tabular.sweeps.identity import Describer, digest

# Each class or function as it last was, by its address. It is kept alive, so that no other takes the address.
_SEEN: dict[int, tuple[Any, str]] = {}


def recompile_if_edited(code: list[Any]) -> None:
    """Such as when a global that a rule mentions has changed in a notebook."""
    now = {id(item): (item, digest(Describer()(item))) for item in code}
    if any(_SEEN.get(address, seen)[1] != seen[1] for address, seen in now.items()):
        forget_compiled()
        _SEEN.clear()
    _SEEN.update(now)
