import io

import matplotlib
import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot
from scipy import stats

import jaxrl_tabular as jt


@pytest.fixture
def runs():
    returns = np.random.default_rng(0).normal(size=(2, 2, 12, 5))
    dims = ("agent", "alpha", "seed")
    variables = {"episode_return": ((*dims, "episode"), returns), "diverged": (dims, np.zeros((2, 2, 12), bool))}
    yield xr.Dataset(variables, {"agent": [r"$\oops$", "_b"], "alpha": [0.1, 0.5], "episode": range(1, 6)})
    pyplot.close("all")


def test_intervals_are_scipys(runs):
    values = runs["episode_return"]
    expected = stats.ttest_1samp(values, 0, axis=2).confidence_interval(0.9)
    summary = jt.stats.mean_interval(values, confidence=0.9)
    np.testing.assert_allclose(summary["low"], expected.low)
    np.testing.assert_allclose(summary["high"], expected.high)


def test_a_curve_and_a_band_for_each_cell_with_names_as_typed(runs):
    style = dict(matplotlib.rcParams)
    ax = jt.plot.curves(runs)
    ax.figure.savefig(io.BytesIO())
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == [rf"{name}, alpha = {alpha}" for name in (r"$\oops$", "_b") for alpha in (0.1, 0.5)]
    assert "12 seeds, 95% confidence" in ax.get_legend().get_title().get_text()
    np.testing.assert_allclose(ax.lines[1].get_ydata(), runs["episode_return"][0, 1].mean("seed"))
    top = jt.stats.mean_interval(runs["episode_return"])["high"][0, 1].max()
    assert ax.collections[1].get_paths()[0].vertices[:, 1].max() == pytest.approx(top)
    assert dict(matplotlib.rcParams) == style


def test_diverged_runs_are_left_out_and_counted(runs):
    runs["diverged"][0, 0, :2], runs["episode_return"][0, 0, :2] = True, np.nan
    line = jt.plot.curves(runs).lines[0]
    assert "2 diverged" in line.get_label()
    np.testing.assert_allclose(line.get_ydata(), runs["episode_return"][0, 0, 2:].mean("seed"))


def test_selections_and_given_axes(runs):
    ax = pyplot.subplots()[1]
    assert jt.plot.curves(runs.isel(agent=0, seed=0), ax=ax) is ax
    jt.plot.curves(runs["episode_return"].isel(agent=0, alpha=0), ax=ax)
    assert len(ax.lines) == 3
    with pytest.raises(ValueError, match="Did you mean 'episode_return'"):
        jt.plot.curves(runs, "episode_returns")
