"""Summaries over seeds."""

import numpy as np
import xarray as xr
from scipy import special

from jaxrl_tabular.core import checks

__all__ = ["mean_interval"]


def mean_interval(
    runs: xr.Dataset | xr.DataArray, variable: str | None = None, *, confidence: float = 0.95
) -> xr.Dataset:
    """The `mean` over seeds, the ends `low` and `high` of its Student-t interval, and the number of `seeds` in it.

    Args:
        runs: one array, or the result of `sweep`, with or without `per_seed`, and then a `variable` in it. The
            runs that such a result marks as diverged are `left_out`.
    """
    if not 0 < checks.number("confidence", confidence) < 1:
        raise ValueError(f"confidence must lie between 0 and 1, such as 0.95, got {confidence}.")
    if isinstance(runs, xr.DataArray):
        runs, variable = xr.Dataset({"values": runs}), "values"
    values = runs[checks.one_of("variable", variable, map(str, runs.data_vars))]
    diverged = runs["diverged"] if "diverged" in runs else xr.DataArray(False)
    with np.errstate(invalid="ignore", divide="ignore"):
        if f"{variable}_std" in runs:
            mean, std, seeds, left_out = values, runs[f"{variable}_std"], runs["seeds"], diverged
        elif "seeds" in runs:
            raise ValueError(f"With per_seed=False, {variable!r} is not a mean over seeds, so it has no interval.")
        else:
            values = values if "seed" in values.dims else values.expand_dims("seed")
            kept = diverged == 0 if "seed" in diverged.dims else (diverged == 0).expand_dims(seed=values.sizes["seed"])
            mean, std = xr.apply_ufunc(
                _moments, values, kept, input_core_dims=[["seed"]] * 2, output_core_dims=[[]] * 2
            )
            seeds, left_out = kept.sum("seed"), (~kept).sum("seed")
        half_width = std * special.stdtrit(seeds - 1, (1 + confidence) / 2) / np.sqrt(seeds)
        return xr.Dataset(
            {"mean": mean, "low": mean - half_width, "high": mean + half_width, "seeds": seeds, "left_out": left_out}
        )


def _moments(values: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = kept.sum(axis=-1)
    mean = values.sum(axis=-1, dtype=np.float64, where=kept) / count
    deviations = values - mean[..., None].astype(np.result_type(values, np.float32))
    squares = np.square(deviations, out=deviations).sum(axis=-1, dtype=np.float64, where=kept)
    return mean, np.sqrt(squares / np.maximum(count - 1, 0))
