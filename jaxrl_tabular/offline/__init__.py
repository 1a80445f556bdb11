"""Learning from episodes that are given."""

from jaxrl_tabular.offline.batch import batch_monte_carlo, batch_q_learning, batch_td, certainty_equivalent
from jaxrl_tabular.offline.episodes import Episodes
from jaxrl_tabular.offline.importance import importance_sampling
from jaxrl_tabular.offline.sampling import sample

__all__ = [
    "Episodes",
    "batch_monte_carlo",
    "batch_q_learning",
    "batch_td",
    "certainty_equivalent",
    "importance_sampling",
    "sample",
]
