"""Learning curves and sensitivity curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxrl_tabular.core import checks
from jaxrl_tabular.plot.panels import LISTED, Panels, Where
from jaxrl_tabular.plot.style import DASHES, each_line, name_ticks, noted, suit_scale
from jaxrl_tabular.stats import labels
from jaxrl_tabular.stats.intervals import centre
from jaxrl_tabular.stats.samples import TIMES, Runs, time_of
from jaxrl_tabular.stats.scores import summary_of

Exact = Mapping[str, float | xr.DataArray] | None


def curves(
    runs: Runs,
    variable: str | None = None,
    *,
    exact: Exact = None,
    along: str | None = None,
    band: str = "t",
    confidence: float = 0.95,
    zoom: bool = True,
    row: str | None = None,
    col: str | None = None,
    ax: Where = None,
) -> Any:
    """One curve for each agent and grid value, in a band that the legend explains.

    Runs that diverged are left out, and the legend counts them.

    Args:
        runs: the result of `sweep`, one array with its dimensions, or an interval from `stats`.
        variable: what to draw; by default `episode_return`, or `reward` for a sweep by steps.
        exact: reference levels by name, such as `dp.expected_return` of a policy. An array gives a level for each
            panel, or a curve.
        along: the dimension on the x axis; by default episode, step or checkpoint.
        band: the mean in its `"t"` or `"bootstrap"` confidence interval; the `"median"` or the interquartile mean
            `"iqm"` in theirs; or the median in a `"tolerance"` interval for 90% of the runs.
        zoom: if the first twentieth of the curves would dwarf the rest, let it run off the axes.
        row, col: dimensions to spread over panels. The axes, given and returned, are then an array.
    """
    summary = summary_of(runs, variable, band, confidence)
    along = time_of(centre(summary)) if along is None else along
    if along is None:
        raise ValueError(f"There is no dimension of time among {tuple(summary.dims)}. Name the x axis, with along=.")
    return _lines(summary, along, exact, zoom and along in ("episode", "step"), row, col, ax).drawn()


def sensitivity(
    runs: Runs,
    variable: str | None = None,
    *,
    along: str | None = None,
    score: str = "auc",
    exact: Exact = None,
    band: str = "t",
    confidence: float = 0.95,
    row: str | None = None,
    col: str | None = None,
    ax: Where = None,
) -> Any:
    """The score against a setting, on a logarithmic axis if its values are spaced so. The options are as in `curves`.

    Args:
        along: the setting on the x axis; by default the grid's first.
        score: of a curve: `"auc"` or `"final"`.
    """
    summary = summary_of(runs, variable, band, confidence, score)
    if along is None and not (along := next(iter(labels.hyperparameters(centre(summary), (row, col))), None)):
        raise ValueError("There is no setting to put on the x axis. Sweep a grid.")
    panels = _lines(summary, along, exact, False, row, col, ax)
    for each in panels.axes:
        suit_scale(each.xaxis, summary[along].values)
    return panels.drawn()


def _lines(
    summary: xr.Dataset, along: str, exact: Exact, zoom: bool, row: str | None, col: str | None, ax: Where
) -> Panels:
    dim = labels.dimension_of(centre(summary), along)
    numeric = summary[along].dtype.kind in "iuf"
    summary = summary.sortby(along) if numeric and along in summary.coords else summary
    x, middle = summary[along].values if numeric else np.arange(summary.sizes[dim]), centre(summary)
    # Where other settings vary along with this one, a line between the points would suggest a trend that is not there.
    joined = len(x) > 1 and labels.hyperparameters(summary[along]) in ([], [along])
    panels = Panels(middle, [str(other) for other in middle.dims if other != dim], row, col, ax)
    for panel, ax in panels:
        taken = sum(line.get_gid() == LISTED and line.get_marker() != "None" for line in ax.lines)
        for number, (index, label, look) in enumerate(each_line(middle, panels.rest, taken), taken):
            curve = summary.isel(panel | index)
            y, low, high = (curve[name].values for name in (middle.name, "low", "high"))
            left_out = curve["left_out"].max() if dim in (*TIMES, "state", "action") else curve["left_out"].sum()
            label = noted(label, {"{} diverged, left out": left_out, "infinite at {} points": np.isinf(y).sum()})
            # A few markers on a long curve, staggered so that those of different curves do not collide.
            stride = 1 if len(x) <= 25 else len(x) // 8
            (line,) = ax.plot(
                x, y, gid=LISTED, markevery=(int(stride * (0.5 + 0.382 * number)) % stride, stride), **look
            )
            line.set_label(label)
            if numeric and joined:
                ax.fill_between(x, low, high, color=look["color"], alpha=0.2, linewidth=0)
            else:
                line.set(linestyle=look["linestyle"] if joined else "none", markevery=None)
                ax.vlines(x, low, high, color=look["color"], linewidth=1)
        if not numeric:
            name_ticks(ax.xaxis, summary[along].values)
        if zoom:
            _fit_after_start(ax, summary.isel(env=panel["env"]) if "env" in panel else summary, dim)
        _references(ax, exact or {}, summary.isel(panel), dim, x)
    x_name = summary[along].attrs.get("units", along).capitalize() if along in TIMES else along
    panels.name(x_name, summary.attrs["quantity"])
    panels.share("y")
    panels.legend(summary.attrs["meaning"])
    return panels


def _references(ax: Axes, exact: Mapping[str, Any], panel: xr.Dataset, dim: str, x: np.ndarray) -> None:
    for number, (label, given) in enumerate(exact.items()):
        look: dict[str, Any] = {"color": "black", "linestyle": DASHES[1 + number % 3], "linewidth": 1, "gid": LISTED}
        if isinstance(given, xr.DataArray):
            if unknown := [x for x in given.dims if x not in panel.coords or (x != dim and panel[x].ndim)]:
                raise ValueError(f"exact[{label!r}] varies along {unknown[0]!r}. Give that its own panels, with col=.")
            given = given.sel({name: panel[name].values for name in given.dims})
        if isinstance(given, xr.DataArray) and given.ndim:
            ax.plot(x, given, label=label, **look)
        else:
            level = checks.number(f"exact[{label!r}]", given)
            ax.axhline(level, label=label, **look)
            low, high = ax.get_ylim()
            ax.set_ylim(min(low, level - (high - low) / 20), max(high, level + (high - low) / 20))


def _fit_after_start(ax: Axes, summary: xr.Dataset, time: str) -> None:
    """To the later curves, and the usual width of their bands."""
    means, lows, highs = (x.where(np.isfinite(x)) for x in (centre(summary), summary["low"], summary["high"]))
    later = {time: slice(means.sizes[time] // 20, None)}
    low = float(np.fmin(means[later].min(), lows[later].fillna(np.inf).median(time).min()))
    high = float(np.fmax(means[later].max(), highs[later].fillna(-np.inf).median(time).max()))
    bottom, top = float(np.fmin(means.min(), lows.min())), float(np.fmax(means.max(), highs.max()))
    if 0 < 4 * (span := high - low) < top - bottom:
        ax.set_ylim(max(low - 0.3 * span, bottom - span / 20), min(high + 0.3 * span, top + span / 20))
