"""Summaries over seeds."""

import numpy as np
import xarray as xr
from scipy import special

from jaxrl_tabular.core import checks

__all__ = ["mean_interval"]


def mean_interval(values: xr.DataArray, *, confidence: float = 0.95, keep: xr.DataArray | None = None) -> xr.Dataset:
    """The `mean` over seeds, the ends `low` and `high` of its Student-t interval, and the number of `seeds`.

    Args:
        keep: which runs to use, such as `~runs["diverged"]`. Any other value that is not finite spreads to the result.
    """
    if not 0 < checks.number("confidence", confidence) < 1:
        raise ValueError(f"confidence must lie between 0 and 1, such as 0.95, got {confidence}.")
    if "seed" not in values.dims:
        values = values.expand_dims("seed")
    kept = xr.DataArray(True) if keep is None else keep

    def moments(array: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, ...]:
        used = np.broadcast_to(used, (*used.shape[:-1], array.shape[-1]))
        count = used.sum(axis=-1)
        mean = array.sum(axis=-1, dtype=np.float64, where=used) / count
        deviation = array - mean[..., None].astype(np.result_type(array, np.float32))
        squares = np.square(deviation, out=deviation).sum(axis=-1, dtype=np.float64, where=used)
        half_width = special.stdtrit(count - 1, (1 + confidence) / 2) * np.sqrt(squares / (count - 1) / count)
        return mean, mean - half_width, mean + half_width, np.broadcast_to(count, mean.shape)

    if "seed" not in kept.dims:
        kept = kept.expand_dims(seed=values.sizes["seed"])
    with np.errstate(invalid="ignore", divide="ignore"):
        parts = xr.apply_ufunc(moments, values, kept, input_core_dims=[["seed"]] * 2, output_core_dims=[[]] * 4)
    return xr.Dataset(dict(zip(("mean", "low", "high", "seeds"), parts, strict=True)))
