"""The learning rules, as pure functions of one transition: table in, table out.

Tables are plain `[S]` or `[S, A]` arrays. Everything here works under `jit`, `vmap` and `scan`.
"""

from jaxrl_tabular.updates.batches import batch
from jaxrl_tabular.updates.one_step import (
    double_q_learning,
    double_q_learning_error,
    expected_sarsa,
    expected_sarsa_error,
    q_learning,
    q_learning_error,
    sarsa,
    sarsa_error,
    td0,
    td0_error,
)
from jaxrl_tabular.updates.targets import SampleAverage, n_step_return, sample_average, toward

__all__ = [
    "SampleAverage",
    "batch",
    "double_q_learning",
    "double_q_learning_error",
    "expected_sarsa",
    "expected_sarsa_error",
    "n_step_return",
    "q_learning",
    "q_learning_error",
    "sample_average",
    "sarsa",
    "sarsa_error",
    "td0",
    "td0_error",
    "toward",
]
