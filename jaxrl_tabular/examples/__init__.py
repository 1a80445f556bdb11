"""The gallery. Each module draws one figure with `draw(figure)`, using only the public API.

Figure and example numbers are those of Sutton and Barto, *Reinforcement Learning: An Introduction* (2018).
"""

import importlib
import pkgutil
from types import ModuleType


def gallery() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return {name: importlib.import_module(f"{__name__}.{name}") for name in names}
