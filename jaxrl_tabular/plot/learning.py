"""Learning curves."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxrl_tabular import stats
from jaxrl_tabular.core import checks
from jaxrl_tabular.plot.style import COLOURS, DASHES, new_axes

MAX_CURVES = 100
_LISTED = "curve"
_LABELS = {
    "rms_error": "RMS error",
    "max_error": "Largest error",
    "greedy_value": "Value of the greedy policy",
    "greedy_return": "Expected return of the greedy policy",
    "greedy_optimal": "Share of greedy actions that are optimal",
    "optimal_actions": "Share of actions that were optimal",
    "episode_return": "Sum of rewards in the episode",
    "episode_length": "Steps in the episode",
    "reward": "Reward per step",
    "episodes": "Episodes completed",
}


def curves(
    runs: xr.Dataset | xr.DataArray,
    variable: str | None = None,
    *,
    exact: Mapping[str, float] | None = None,
    along: str | None = None,
    confidence: float = 0.95,
    zoom: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """One curve for each agent and grid value: the mean over seeds, in a band that is its confidence interval.

    Runs that diverged are left out, and the legend counts them.

    Args:
        runs: the result of `sweep`, or one array with its dimensions.
        variable: what to draw; by default `episode_return`, or `reward` for a sweep by steps.
        exact: reference levels by name, such as `dp.expected_return` of a policy.
        along: the dimension on the x axis; by default episode, step or checkpoint.
        zoom: if the first twentieth of the curves would dwarf the rest, let it run off the axes.
    """
    if isinstance(runs, xr.Dataset):
        variable = variable or ("reward" if "reward" in runs else "episode_return")
    summary = stats.mean_interval(runs, variable, confidence=confidence)
    name, time = str(variable or getattr(runs, "name", None) or ""), _x_dimension(summary["mean"], along)
    sizes = [size for dim, size in summary["mean"].sizes.items() if dim != time]
    if np.prod(sizes) > MAX_CURVES:
        raise ValueError(f"That would be over {MAX_CURVES} curves. Choose some first, with runs.sel(...).")
    ax = ax or new_axes()
    for number, (index, label, curve) in enumerate(_each_curve(summary, time)):
        if left_out := int(curve["left_out"].max()):
            label += f" ({left_out:,} diverged, left out)"
        if infinite := int(np.isinf(curve["mean"]).sum()):
            label += f" (infinite at {infinite:,} points)"
        style: dict[str, Any] = _style(index, number, sizes) | {
            "linewidth": 1.3,
            "marker": "o" * (curve[time].size <= 20),
            "markersize": 3,
        }
        ax.plot(curve[time], curve["mean"], label=label, gid=_LISTED, **style)
        ax.fill_between(curve[time], curve["low"], curve["high"], color=style["color"], alpha=0.2, linewidth=0)
    if zoom and time in ("episode", "step"):
        _fit_after_start(ax, summary["mean"], time)
    for number, (label, level) in enumerate((exact or {}).items()):
        ax.axhline(level, color="black", linestyle=DASHES[1 + number % 3], linewidth=1, label=label, gid=_LISTED)
        low, high = ax.get_ylim()
        ax.set_ylim(min(low, level - (high - low) / 20), max(high, level + (high - low) / 20))
    unit = runs[time].attrs.get("units", time) if time in runs.coords else time
    ax.set_xlabel(unit.capitalize(), parse_math=False)
    ax.set_ylabel(_LABELS.get(name, name.replace("_", " ")), parse_math=False)
    seeds = int((summary["seeds"] + summary["left_out"]).max())
    title = f"Mean of {seeds:,} seeds, {confidence * 100:g}% confidence band" if seeds > 1 else None
    # Explicit handles and no maths, so that a name such as "_x" or "$a$" shows as typed.
    lines = [line for line in ax.lines if line.get_gid() == _LISTED or not str(line.get_label()).startswith("_")]
    legend = ax.legend(
        lines, [str(line.get_label()) for line in lines], title=title, fontsize="small", title_fontsize="small"
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return ax


def _x_dimension(means: xr.DataArray, along: str | None) -> str:
    times = [dim for dim in ("episode", "step", "checkpoint") if dim in means.dims]
    if along is None and not times:
        raise ValueError(f"There is no dimension of time among {means.dims}. Say which is the x axis, with along=.")
    return times[0] if along is None else checks.one_of("dimension", along, map(str, means.dims))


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
