"""Paired comparisons."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from jaxrl_tabular.core import checks
from jaxrl_tabular.stats import labels
from jaxrl_tabular.stats.intervals import mean_interval
from jaxrl_tabular.stats.samples import Runs, bare, per_seed, sample
from jaxrl_tabular.stats.scores import scored

MAX_PAIRS = 5000


def compare(
    runs: Runs | Mapping[str, Runs],
    variable: str | None = None,
    *,
    between: str = "agent",
    baseline: Any = None,
    score: str = "auc",
    correction: str = "holm",
    confidence: float = 0.95,
) -> xr.Dataset:
    """Paired t tests: for each `pair`, the mean `difference` between runs with the same seed.

    Beside its interval come the two-sided `p_value`, and `p_corrected` for all the tests in the result. A seed on which
    either run diverged is `left_out`.

    Args:
        runs: one result, or a dict of separate ones, which are compared on the seeds that they share.
        between: the dimension of one result whose values are compared.
        baseline: compare each of the others with this one, instead of every pair.
        score: of a curve: `"auc"` or `"final"`.
        correction: `"holm"`, `"bonferroni"` or `"none"`. The first two also widen the intervals as Bonferroni does,
            so that they all hold at once.
    """
    percent = labels.percent("confidence", confidence)
    corrects = checks.one_of("correction", correction, ("holm", "bonferroni", "none")) != "none"
    sides, names = _sides(runs, variable, between, score)
    count = len(sides) - 1 if baseline is not None else len(sides) * (len(sides) - 1) // 2
    if not 1 <= count <= MAX_PAIRS:
        raise ValueError(f"Expected 1 to {MAX_PAIRS:,} pairs to compare, got {count:,}. Change the selection.")
    if baseline is None:
        pairs = list(itertools.combinations(sides, 2))
    elif baseline in sides:
        pairs = [(key, baseline) for key in sides if key != baseline]
    else:
        raise ValueError(checks.unknown("baseline", baseline, map(str, sides)))

    differences = [_difference(sides[one], sides[other]) for one, other in pairs]
    tests = sum(difference.size // difference.sizes["seed"] for difference in differences)
    level = 1 - (1 - confidence) / tests if corrects else confidence
    each = [mean_interval(difference, confidence=level) for difference in differences]
    result = xr.concat(each, "pair", coords="minimal", compat="override", join="exact").rename(mean="difference")
    result = result.assign_coords(pair=[f"{names[one]} − {names[other]}" for one, other in pairs])

    mean, freedom = result["difference"], result["seeds"] - 1
    with np.errstate(invalid="ignore", divide="ignore"):
        error = (result["high"] - mean) / special.stdtrit(freedom, (1 + level) / 2)
        p = 2 * special.stdtr(freedom, -abs(mean / error))
    # Where every seed gives the same difference there is no t, and the evidence is that of a sign test.
    alike = error.isnull() & np.isfinite(mean) & (freedom > 0)
    p = p.where(~alike, (0.5**freedom).where(mean != 0, 1))
    corrected = _holm(p.values) if correction == "holm" else np.minimum(p.values * (tests if corrects else 1), 1)
    meaning = f"Mean difference on shared seeds, {percent} confidence interval (paired t)"
    if corrects and tests > 1:
        meaning += f"; for {tests:,} tests, intervals are corrected by Bonferroni and p by {correction.capitalize()}"
    return result.assign(p_value=p, p_corrected=p.copy(data=corrected)).assign_attrs(
        statistic="difference", quantity=labels.quantity(sides[pairs[0][0]]), meaning=meaning
    )


def _sides(runs: Any, variable: str | None, between: str, score: str) -> tuple[dict[Any, xr.DataArray], dict[Any, str]]:
    """The scores to compare, and their names."""

    def scores(result: Runs) -> xr.DataArray:
        return scored(per_seed(sample(result, variable), "A paired comparison"), score)

    if isinstance(runs, Mapping) and not isinstance(runs, xr.Dataset):
        return {key: scores(result) for key, result in runs.items()}, {key: str(key) for key in runs}
    values = scores(runs)
    checks.one_of("dimension", between, (str(dim) for dim in values.dims if dim != "seed"))
    values = values.drop_vars(
        [x for x in labels.settings(values, values.dims) if x != between and between in values[x].dims]
    )
    keys = values[between].values.tolist()
    sides = {key: values.isel({between: i}, drop=True) for i, key in enumerate(keys)}
    return sides, {key: key if isinstance(key, str) else f"({between} = {labels.text(key)})" for key in keys}


def _difference(one: xr.DataArray, other: xr.DataArray) -> xr.DataArray:
    shared = np.intersect1d(one["seed"], other["seed"])
    if len(shared) < 2:
        raise ValueError(f"A paired comparison needs at least 2 seeds that both sides ran, got {len(shared)}.")
    one, other = xr.align(one.sel(seed=shared), other.sel(seed=shared), join="exact")
    difference = bare(one).astype(np.float64) - bare(other)
    difference = difference.drop_vars([name for name, x in difference.coords.items() if not x.ndim])
    return difference.assign_coords(diverged=one["diverged"].variable | other["diverged"].variable)


def _holm(p: np.ndarray) -> np.ndarray:
    """The k-th smallest of m is multiplied by m − k + 1, and none overtakes a larger one. NaN sorts last."""
    order, corrected = np.argsort(p, axis=None), np.empty(p.size)
    corrected[order] = np.maximum.accumulate(p.ravel()[order] * np.arange(p.size, 0, -1))
    return np.minimum(corrected, 1).reshape(p.shape)
