"""Pictures of results. Each function takes and returns matplotlib axes, and changes no global style."""

from jaxrl_tabular.plot.lines import curves, sensitivity
from jaxrl_tabular.plot.scores import distribution, heatmap
from jaxrl_tabular.plot.solutions import policy, values

__all__ = ["curves", "distribution", "heatmap", "policy", "sensitivity", "values"]
