"""Telling the user about runs that did not go as asked."""

import warnings
from typing import Any

import numpy as np

from jaxrl_tabular.agents.agent import Agent
from jaxrl_tabular.engine.plan import SAFETY_CAP


def warn(agent: Agent, capped_episodes: Any, diverged: Any) -> None:
    name = type(agent).__name__
    if capped := int(np.sum(capped_episodes)):
        message = (
            f"{name}: the safety cap cut off {capped:,} episodes at {SAFETY_CAP:,} steps; "
            "'truncated_episodes' counts them. Set the env's time_limit to choose the cut yourself."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    if count := np.count_nonzero(diverged):
        message = f"{name}: {count:,} of {np.size(diverged):,} runs went non-finite; 'diverged' marks them."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
