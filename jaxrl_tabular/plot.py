"""Pictures of results. Each function takes and returns matplotlib axes, and changes no global style."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxrl_tabular import stats
from jaxrl_tabular.core import checks

__all__ = ["curves"]

MAX_CURVES = 100
# Okabe and Ito's palette, which the colour-blind can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DASHES = ("-", "--", ":", "-.")
_LABELS = {
    "episode_return": "Sum of rewards in the episode",
    "episode_length": "Steps in the episode",
    "reward": "Reward per step",
    "episodes": "Episodes completed",
}


def curves(
    runs: xr.Dataset | xr.DataArray,
    variable: str | None = None,
    *,
    confidence: float = 0.95,
    zoom: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """One curve for each agent and grid value: the mean over seeds, in a band that is its confidence interval.

    Runs that diverged are left out, and the legend counts them.

    Args:
        runs: the result of `sweep`, or one array with its dimensions.
        variable: what to draw; by default `episode_return`, or `reward` for a sweep by steps.
        zoom: if the first twentieth of the curves would dwarf the rest, let it run off the axes.
    """
    values, keep = _curve_values(runs, variable)
    time = _time_dimension(values)
    summary = stats.mean_interval(values, confidence=confidence, keep=keep)
    if summary["mean"].size > MAX_CURVES * values.sizes[time]:
        raise ValueError(f"That would be over {MAX_CURVES} curves. Choose some first, with runs.sel(...).")
    ax = ax or _new_axes()
    seeds, lines = values.sizes.get("seed", 1), []
    for index, label, curve in _each_curve(summary, time):
        left_out = seeds - int(curve["seeds"].min())
        label += f" ({left_out:,} diverged, left out)" if left_out else ""
        style = _style(index, len(lines), [size for dim, size in summary["mean"].sizes.items() if dim != time])
        lines += ax.plot(
            curve[time], curve["mean"], label=label, linewidth=1.3, marker="o" * (curve[time].size == 1), **style
        )
        ax.fill_between(curve[time], curve["low"], curve["high"], color=style["color"], alpha=0.2, linewidth=0)
    if zoom:
        _fit_after_start(ax, summary["mean"], time)
    ax.set_xlabel(time.capitalize())
    ax.set_ylabel(_LABELS.get(str(values.name), str(values.name or "").replace("_", " ")), parse_math=False)
    title = f"Mean of {seeds:,} seeds, {confidence * 100:g}% confidence band" if seeds > 1 else None
    # Explicit handles and no maths, so that a name such as "_x" or "$a$" shows as typed.
    legend = ax.legend(
        lines, [line.get_label() for line in lines], title=title, fontsize="small", title_fontsize="small"
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return ax


def _curve_values(runs: xr.Dataset | xr.DataArray, variable: str | None) -> tuple[xr.DataArray, xr.DataArray | None]:
    if isinstance(runs, xr.DataArray):
        return runs, None
    variable = variable or ("reward" if "reward" in runs else "episode_return")
    values = runs[checks.one_of("variable", variable, map(str, runs.data_vars))]
    return values, runs["diverged"] == 0 if "diverged" in runs else None


def _time_dimension(values: xr.DataArray) -> str:
    for dim in ("episode", "step"):
        if dim in values.dims:
            return dim
    raise ValueError(f"A curve needs the dimension episode or step, but {values.name!r} has {values.dims}.")


def _each_curve(summary: xr.Dataset, time: str) -> Iterator[tuple[tuple[int, ...], str, xr.Dataset]]:
    dims = [dim for dim in summary["mean"].dims if dim != time]
    for index in np.ndindex(*(summary.sizes[dim] for dim in dims)):
        curve = summary.isel(dict(zip(dims, index, strict=True)))
        yield index, ", ".join(setting_label(str(dim), curve[dim].item()) for dim in dims) or "mean", curve


def setting_label(dim: str, value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return text if dim == "agent" else f"{dim} = {text}"


def _style(index: tuple[int, ...], number: int, sizes: list[int]) -> dict[str, Any]:
    """Colour for the first dimension and dashes for the second where that is enough; else both in turn."""
    if len(sizes) == 2 and 1 < sizes[0] <= len(COLOURS) and sizes[1] <= len(DASHES):
        return {"color": COLOURS[index[0]], "linestyle": DASHES[index[1]]}
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": DASHES[number // len(COLOURS) % len(DASHES)]}


def _fit_after_start(ax: Axes, means: xr.DataArray, time: str) -> None:
    later = means.isel({time: slice(means.sizes[time] // 20, None)})
    low, high = float(later.min()), float(later.max())
    if 0 < 4 * (high - low) < float(means.max() - means.min()):
        ax.set_ylim(low - 0.3 * (high - low), high + 0.3 * (high - low))


def _new_axes() -> Axes:
    # pyplot picks a window system when it is imported, which a caller with its own axes need not pay for.
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(7, 4.5), layout="constrained")[1]
