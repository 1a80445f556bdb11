"""`jaxrl-tabular solve`."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

import jaxrl_tabular as jt
from jaxrl_tabular.cli import arguments, files
from jaxrl_tabular.envs.layout import Layout


def solve(
    problem: arguments.Problem,
    gamma: Annotated[float | None, Option(help="The discount.", show_default="the problem's")] = None,
    horizon: Annotated[int | None, Option(help="Plan for this many steps, and show the first.")] = None,
    option: arguments.Options = None,
    out: Annotated[Path | None, Option(help="Also draw them in this picture file.")] = None,
    force: arguments.Force = False,
) -> None:
    """Print a problem's exact optimal values, and draw an optimal policy."""
    mdp = arguments.problem(problem, option or [])
    if not isinstance(mdp, jt.MDP):
        raise TypeError(f"{problem} has no transition table to solve.")
    mdp = mdp if gamma is None else mdp.replace(gamma=gamma)
    out = out and (out if out.suffix else out.with_suffix(".png"))
    files.claim([out] if out else [], force)
    solution, layout = jt.dp.solve(mdp, horizon=horizon), mdp.layout
    actions = solution.policy[0].argmax(axis=1) if horizon else solution.policy
    marks = layout.marks or "·" * mdp.num_states
    acted_in = mdp.live if layout.marks else mdp.allowed.any(axis=1) & ~mdp.terminal
    symbols = [layout.symbol(a) if acts else mark for a, acts, mark in zip(actions, acted_in, marks, strict=True)]
    numbers = [f"{value + 0:.6g}" if len(layout.shape) == 1 else f"{value + 0:.4g}" for value in solution.v]
    numbers = ["#" if mark == "#" else number for number, mark in zip(numbers, marks, strict=True)]

    starts = mdp.start > 0
    print(f"{mdp}\nOptimal value of the start: {mdp.start[starts] @ solution.v[starts]:.8g}\n")
    if len(layout.shape) == 1:
        name, labels = layout.axes[0]
        print(_aligned([[name, "value", "action"], *map(list, zip(labels, numbers, symbols, strict=True))]))
    else:
        print(f"{_grids('Values', layout, numbers)}\n\n{_grids('Policy', layout, symbols)}")
    if out:
        with files.drawing(out, force) as figure:
            panels = int(np.prod(layout.shape[:-2]))
            figure.set_size_inches(12, 4.5 * panels)
            for panel, (left, right) in enumerate(figure.subplots(panels, 2, squeeze=False)):
                jt.plot.values(mdp, solution.v, panel=panel, ax=left)
                jt.plot.policy(mdp, np.eye(mdp.num_actions, dtype=bool)[actions], panel=panel, ax=right)
        print(f"\nWrote {out}")


def _grids(title: str, layout: Layout, cells: list[str]) -> str:
    (down, rows), (across, columns) = layout.axes[-2:]
    blocks = []
    for panel, grid in enumerate(np.reshape(cells, (-1, len(rows), len(columns))).tolist()):
        heading = title + (f"; {layout.axes[0][0]}: {layout.axes[0][1][panel]}" if len(layout.axes) == 3 else "")
        if not layout.marks:
            heading += f" (down: {down}; across: {across})"
            grid = [["", *columns], *([label, *row] for label, row in zip(rows, grid, strict=True))]
        blocks.append(f"{heading}\n{_aligned(grid)}")
    return "\n\n".join(blocks)


def _aligned(rows: list[list]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(f"{cell:>{width}}" for cell, width in zip(row, widths, strict=True)) for row in rows)
