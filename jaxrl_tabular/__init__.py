"""Tabular reinforcement learning in JAX: thousands of seeds in one call."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxrl_tabular import envs, policies, updates
from jaxrl_tabular.agents.monte_carlo import MonteCarloControl
from jaxrl_tabular.agents.n_step import NStepSarsa
from jaxrl_tabular.agents.temporal_difference import TD0, DoubleQLearning, ExpectedSarsa, QLearning, Sarsa
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.engine.single import run
from jaxrl_tabular.envs.mdp import MDP
from jaxrl_tabular.envs.toy_text import from_gymnasium
from jaxrl_tabular.sweeps.sweep import sweep
from jaxrl_tabular.version import __version__

if TYPE_CHECKING:
    from jaxrl_tabular import plot, stats

__all__ = [
    "MDP",
    "TD0",
    "DoubleQLearning",
    "ExpectedSarsa",
    "MonteCarloControl",
    "NStepSarsa",
    "QLearning",
    "Sarsa",
    "Transition",
    "__version__",
    "envs",
    "from_gymnasium",
    "plot",
    "policies",
    "run",
    "stats",
    "sweep",
    "updates",
]


def __getattr__(name: str) -> Any:
    # These load xarray, SciPy and matplotlib, so they wait until they are used.
    if name in ("plot", "stats"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
