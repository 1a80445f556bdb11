import numpy as np
import pytest
import xarray as xr

from jaxrl_tabular.stats import auc, final, mean_interval, time_to_threshold
from tests.results import noise, pooled, result


def test_scores_of_an_even_curve_and_of_a_slice_of_it():
    runs = noise(3, 50)
    values = runs["episode_return"].values
    np.testing.assert_allclose(auc(runs), values.mean(axis=1))
    np.testing.assert_allclose(final(runs), values[:, 45:].mean(axis=1))
    np.testing.assert_allclose(final(runs, last=0), values[:, -1])
    np.testing.assert_allclose(auc(runs.sel(episode=slice(41, None))), values[:, 40:].mean(axis=1))
    np.testing.assert_allclose(auc(runs.assign_coords(episode=range(50))), values.mean(axis=1))
    np.testing.assert_allclose(auc(runs.drop_vars("episode")), values.mean(axis=1))


@pytest.mark.parametrize("ends", [[8, 16, 20], [16, 20]])
def test_a_short_last_point_weighs_less(ends):
    each = np.random.default_rng(0).normal(size=20)
    points = [[part.mean() for part in np.split(each, ends[:-1])]]
    runs = result(points, "reward", "step").assign_coords(step=("step", ends, {"every": ends[0]}))
    assert auc(runs).item() == pytest.approx(each.mean())
    assert final(runs, last=0.2).item() == pytest.approx(each[16:].mean())
    assert final(runs, last=0.25).item() == pytest.approx((points[0][-2] + 4 * points[0][-1]) / 5)


def test_checkpoints_form_trapezoids_and_shares_do_not():
    times, curve = [0, 1, 10, 95, 100], [9.0, 5, 3, 2, 1]
    runs = result([curve], "rms_error", "checkpoint").assign_coords(checkpoint=times)
    assert auc(runs).item() == pytest.approx(np.trapezoid(curve, times) / 100)
    assert final(runs).item() == 1.5
    assert final(runs, last=0.01).item() == 1
    shares = runs.rename(rms_error="optimal_actions").where(runs["checkpoint"] > 0)["optimal_actions"]
    assert auc(shares).item() == pytest.approx((5 + 9 * 3 + 85 * 2 + 5) / 100)


def test_a_score_remembers_which_runs_diverged():
    runs = noise()
    runs["diverged"][:2] = True
    assert auc(runs).isnull().values.tolist() == [True] * 2 + [False] * 10
    summary = mean_interval(auc(runs))
    assert summary["left_out"] == 2
    assert summary["mean"].item() == pytest.approx(runs["episode_return"][2:].mean())


def test_summaries_have_a_score_but_it_has_no_interval():
    runs = noise(agent=["a", "b"])
    np.testing.assert_allclose(auc(pooled(runs)), auc(runs).mean("seed"))
    with pytest.raises(ValueError, match="per_seed=False"):
        mean_interval(auc(pooled(runs)))
    with pytest.raises(ValueError, match="per_seed=False"):
        time_to_threshold(pooled(runs), threshold=0)


def test_runs_that_never_reach_a_threshold_are_counted_and_weigh_on_the_median():
    curves = [[5, 0, 5, 5], [0, 5, 5, 0], [0, 0, 0, 5], [0, 0, 0, np.nan], [5, 5, 5, 5]]
    runs = result(curves).assign_coords(episode=[10, 20, 30, 40])
    runs["diverged"][4] = True
    times = time_to_threshold(runs, threshold=5)
    assert times["time"].values.tolist() == [10, 20, 40, np.inf, np.inf]
    assert (times["median"], times["never"], times["of_which_diverged"], times["seeds"]) == (40, 2, 1, 5)
    held = time_to_threshold(runs, threshold=5, hold=2)
    assert held["time"].values.tolist() == [30, 20, np.inf, np.inf, np.inf]
    assert held["median"] == np.inf
    errors = runs.rename(episode_return="rms_error")
    assert time_to_threshold(errors, threshold=1)["time"].values.tolist() == [20, 10, 10, 10, np.inf]


def test_mistakes():
    with pytest.raises(ValueError, match="above=True or above=False"):
        time_to_threshold(result([[1, 2]], "mine"), threshold=1)
    with pytest.raises(ValueError, match="not a curve"):
        auc(auc(noise()))
    with pytest.raises(ValueError, match="in order"):
        auc(noise().isel(episode=[2, 1]))
    with pytest.raises(ValueError, match="empty"):
        auc(noise().sel(episode=slice(9, None)))
    with pytest.raises(TypeError, match="result of sweep"):
        auc(np.zeros(3))
    with pytest.raises(ValueError, match="one array"):
        auc(xr.DataArray([1.0], dims="episode"), "rms_error")
