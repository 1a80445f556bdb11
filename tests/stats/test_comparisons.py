import numpy as np
import pytest
from scipy import stats

from jaxrl_tabular.stats import compare
from tests.results import noise, pooled, result


def test_each_pair_is_scipys_paired_test_and_holm_corrects_them():
    runs = noise(agent=["a", "b", "c"])
    runs["episode_return"][0] += 0.5
    a, b, c = runs["episode_return"].mean("episode").values
    tests = [stats.ttest_rel(*pair) for pair in ((a, b), (a, c), (b, c))]
    found, plain = compare(runs), compare(runs, correction="none")
    assert found["pair"].values.tolist() == ["a − b", "a − c", "b − c"]
    np.testing.assert_allclose(found["p_value"], [test.pvalue for test in tests])
    for summary, level in ((plain, 0.95), (found, 1 - 0.05 / 3)):
        np.testing.assert_allclose(
            np.c_[summary["low"], summary["high"]], [x.confidence_interval(level) for x in tests]
        )
    p, q, r = np.sort(found["p_value"])
    np.testing.assert_allclose(np.sort(found["p_corrected"]), [3 * p, max(3 * p, 2 * q), max(3 * p, 2 * q, r)])
    np.testing.assert_allclose(plain["p_corrected"], found["p_value"])
    np.testing.assert_allclose(compare(runs, correction="bonferroni")["p_corrected"], (3 * found["p_value"]).clip(0, 1))


def test_among_equal_agents_few_families_hold_a_false_discovery():
    rng = np.random.default_rng(0)
    families = (result(rng.normal(size=(2, 20, 8, 1)), agent=["a", "b"], alpha=range(20)) for _ in range(100))
    found = [compare(runs) for runs in families]
    assert sum((x["p_value"] < 0.05).any() for x in found) > 50
    assert sum((x["p_corrected"] < 0.05).any() for x in found) <= 10


def test_separate_results_are_paired_by_seed_number():
    runs = noise(30)
    later = runs.isel(seed=slice(None, 9, -1)).copy(deep=True)
    later["episode_return"] += 1 + 1e-3 * later["seed"]
    later["diverged"].loc[10] = True
    found = compare({"old": runs.isel(seed=slice(20)), "new": later}, baseline="old").sel(pair="new − old")
    assert (found["seeds"], found["left_out"]) == (9, 1)
    assert found["difference"].item() == pytest.approx(1.015)
    assert found["high"] - found["low"] < 0.01
    with pytest.raises(ValueError, match="seeds that both"):
        compare({"old": runs.isel(seed=slice(10)), "new": later})


def test_differences_without_spread():
    found = compare(result([[[1], [2]], [[1], [2]], [[2], [3]]], alpha=[0.1, 0.2, 0.3]), between="alpha", baseline=0.1)
    assert found["pair"].values.tolist() == ["(alpha = 0.2) − (alpha = 0.1)", "(alpha = 0.3) − (alpha = 0.1)"]
    assert found["p_value"].values.tolist() == [1, stats.binomtest(2, 2).pvalue]
    assert found["difference"].values.tolist() == [0, 1]
    assert found["low"].isnull().all()


def test_mistakes():
    runs = noise(agent=["Sarsa", "TD"])
    with pytest.raises(ValueError, match="Did you mean 'Sarsa'"):
        compare(runs, baseline="sarsa")
    with pytest.raises(ValueError, match="per_seed=False"):
        compare(pooled(runs))
    with pytest.raises(ValueError, match="pairs to compare, got 0"):
        compare(runs.isel(agent=[0]))
    with pytest.raises(ValueError, match="pairs to compare, got 19,900"):
        compare(noise(alpha=range(200)), between="alpha")
