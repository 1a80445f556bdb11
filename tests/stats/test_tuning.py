import numpy as np
import pytest
import xarray as xr

from jaxrl_tabular.stats import compare, tune
from tests.results import noise, pooled, result

pytestmark = pytest.mark.filterwarnings("error")


def flat(scores, name="episode_return", **outer):
    """Every run of a cell scores the same, give or take its seed."""
    return result(np.array(scores, float)[..., None, None] + np.arange(8)[:, None] / 100, name, **outer)


def test_identical_agents_show_no_selection_bias():
    runs = noise(20, 1, agent=list(map(str, range(1000))), variant=list("abcdefghijklmnopqrst"))
    honest, biased = tune(runs).best, tune(runs, hold_out=0).best
    assert abs(honest["mean"].mean()) < 3 / np.sqrt(10 * 1000)
    assert 0.93 < ((honest["low"] < 0) & (honest["high"] > 0)).mean() < 0.97
    assert biased["mean"].mean() > 0.35
    assert biased["low"].isnull().all()
    assert "interval" not in biased.attrs["meaning"]
    assert "flatters" in biased.attrs["meaning"]


def test_the_choice_sees_only_the_first_seeds_and_the_report_only_the_others():
    runs = flat([0, 1, 0], alpha=[0.1, 0.2, 0.3]).isel(seed=slice(None, None, -1))
    runs["episode_return"].loc[0.3, 7:4] = 100
    tuning = tune(runs)
    assert tuning.best["alpha"] == 0.2
    assert tuning.best["mean"].item() == pytest.approx(1.055)
    xr.testing.assert_identical(tuning.held_out, runs.sel(alpha=0.2, seed=[4, 5, 6, 7]))


def test_each_agent_and_env_is_tuned_alone_and_edges_are_named():
    sarsa, n_step = [[0, 0, 0], [1, 1, 1], [0, 0, 0]], [[0, 0, 0], [0, 0, 2], [0, 1, 0]]
    scores = [[sarsa, sarsa], [n_step, np.transpose(n_step)[::-1]]]
    runs = flat(scores, agent=["Sarsa", "n-step"], env=["x", "y"], alpha=[0.1, 0.2, 0.3], n=[1, 4, 2])
    with pytest.warns(UserWarning, match=r"edge.*: alpha, n for n-step, y\.$"):
        tuning = tune(runs)
    assert tuning.best["edge"].values.tolist() == [["", ""], ["", "alpha, n"]]
    np.testing.assert_equal(tuning.best["alpha"].values, [[0.2, 0.2], [0.2, 0.1]])
    np.testing.assert_equal(tuning.held_out["n"].values, [[np.nan, np.nan], [2, 4]])
    np.testing.assert_allclose(compare(tuning.held_out)["difference"], [[-1, -1]])
    assert "1.055" in repr(tuning)


def test_zipped_settings():
    runs = flat([[0, 1, 0], [0, 1, 0]], agent=["a", "b"], config=[0, 1, 2]).assign_coords(
        alpha=("config", [0.1, 0.2, 0.3]), n=("config", [2, 8, 4], {"unused_by": '["a"]'}), kind=("config", list("xyz"))
    )
    with pytest.warns(UserWarning, match=r": n for b\.$"):
        best = tune(runs).best
    np.testing.assert_equal(best["n"].values, [np.nan, 8])
    assert best["kind"].values.tolist() == ["y", "y"]


def test_a_setting_of_the_env_is_not_tuned_unless_named():
    runs = flat([[0, 1, 0], [5, 6, 5], [0, 2, 0]], slip=[0, 0.1, 0.2], alpha=[0.1, 0.2, 0.3])
    runs["slip"].attrs["of"] = "env"
    assert tune(runs).best["mean"].dims == ("slip",)
    assert tune(runs, over=["slip", "alpha"]).best["slip"] == 0.1


def test_errors_are_minimized_and_other_names_need_a_direction():
    scores, grid = [1, 0, 2, 1], {"alpha": [1, 2, 3, 4]}
    assert tune(flat(scores, "rms_error", **grid)).best["alpha"] == 2
    assert tune(flat(scores, "regret", **grid)).best["alpha"] == 2
    assert tune(flat(scores, "greedy_return", **grid)).best["alpha"] == 3
    assert tune(flat(scores, "mine", **grid)["mine"], maximize=False).best["alpha"] == 2
    with pytest.raises(ValueError, match="maximize=True or maximize=False"):
        tune(flat(scores, "mine", **grid))


def test_no_setting_wins_on_its_survivors():
    runs = flat([0, 1, 9, 9, 0], alpha=[1, 2, 3, 4, 5])
    runs["diverged"][2, 0], runs["episode_return"][3, 0] = True, np.nan
    assert tune(runs).best["alpha"] == 2
    runs["diverged"][3, 0] = True
    assert tune(pooled(runs), hold_out=0).best["alpha"] == 2
    runs["diverged"][:] = True
    with pytest.raises(ValueError, match="no setting has a finite"):
        tune(runs)


def test_mistakes():
    runs = flat([0, 1, 0], alpha=[1, 2, 3])
    with pytest.raises(ValueError, match="no seeds to hold out"):
        tune(pooled(runs))
    with pytest.raises(ValueError, match="Run more seeds"):
        tune(runs.isel(seed=[0, 1]))
    with pytest.raises(ValueError, match="Did you mean 'alpha'"):
        tune(runs, over="alfa")
    with pytest.raises(ValueError, match="Sweep a grid"):
        tune(runs.isel(alpha=0))
