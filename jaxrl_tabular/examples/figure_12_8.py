"""True online TD(λ), the online λ-return algorithm, on the 19-state random walk: stable at every step size."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt
from jaxrl_tabular.examples.figure_12_6 import against_alpha


def draw(figure: Figure) -> None:
    against_alpha(figure, jt.TrueOnlineTDLambda())
