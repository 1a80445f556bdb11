"""Pictures of results. Each function takes and returns matplotlib axes, and changes no global style."""

from jaxrl_tabular.plot.learning import curves
from jaxrl_tabular.plot.solutions import policy, values

__all__ = ["curves", "policy", "values"]
