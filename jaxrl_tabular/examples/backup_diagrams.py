"""What one update looks at: every successor for one step, or one sampled path for one step, n steps or all."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

DEPTH = 4
# For each method: how many steps it looks ahead, and whether along every branch.
METHODS = {
    "Dynamic programming": (1, True),
    "TD(0)": (1, False),
    "n-step TD, n = 2": (2, False),
    "Monte Carlo": (DEPTH, False),
}


def draw(figure: Figure) -> None:
    figure.set_size_inches(13, 4)
    for ax, (title, (steps, expected)) in zip(figure.subplots(1, 4), METHODS.items(), strict=True):
        _branch(ax, 0.0, 0, 2 * steps, expected, used=True)
        ax.set_title(title)
        ax.axis("off")
    figure.supxlabel("Open circles are states, dots are actions, and squares end the episode.", fontsize="medium")


def _branch(ax: Axes, x: float, level: int, levels: int, expected: bool, used: bool) -> None:
    colour, order = ("#D55E00", 3) if used else ("lightgrey", 1)
    if level == 2 * DEPTH:
        ax.plot(x, -level, "s", color=colour, zorder=order + 1)
        return
    ax.plot(
        x,
        -level,
        "o",
        color=colour,
        markerfacecolor=colour if level % 2 else "white",
        markersize=5 if level % 2 else 9,
        zorder=order + 1,
    )
    for side in (-1, 1) if level < 4 else (0,):
        child = x + side / 2**level
        follows = used and level < levels and (expected or side in (0, (-1) ** (level + 1)))
        ax.plot([x, child], [-level, -level - 1], color=colour if follows else "lightgrey", zorder=3 if follows else 1)
        _branch(ax, child, level + 1, levels, expected, follows)
