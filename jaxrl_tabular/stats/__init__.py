"""Statistics over seeds.

Each function takes the result of `sweep` and the name of a `variable` in it, by default its curve of rewards; or one
array with the same dimensions. Runs that diverged are counted, and never averaged in.
"""

from jaxrl_tabular.stats.comparisons import compare
from jaxrl_tabular.stats.intervals import bootstrap_interval, mean_interval, median_interval, tolerance_interval
from jaxrl_tabular.stats.scores import auc, final, time_to_threshold
from jaxrl_tabular.stats.tables import Table, table
from jaxrl_tabular.stats.tuning import Tuning, tune

__all__ = [
    "Table",
    "Tuning",
    "auc",
    "bootstrap_interval",
    "compare",
    "final",
    "mean_interval",
    "median_interval",
    "table",
    "time_to_threshold",
    "tolerance_interval",
    "tune",
]
