import jax
import numpy as np
import pytest
from scipy import stats

import jaxrl_tabular as jt


def test_each_seed_has_its_own_arms_and_every_agent_meets_the_same():
    agents = {"averages": jt.Bandit(epsilon=1), "optimist": jt.Bandit(epsilon=0, alpha=1, init=9)}
    q = jt.sweep(jt.envs.bandit(noise=0), agents, seeds=500, steps=300, record=["q"])["q"].squeeze("state")
    np.testing.assert_allclose(q[0], q[1], atol=1e-6)
    np.testing.assert_allclose(q[0, 3], jt.envs.bandit().reset(jax.random.key(3)).means, atol=1e-6)
    assert stats.kstest(q[0].values.ravel(), "norm").pvalue > 0.001


def test_the_testbed_gives_the_textbooks_figures():
    grid, record = {"epsilon": [0, 0.1]}, ["optimal_actions", "rms_error"]
    runs = jt.sweep(jt.envs.bandit(), jt.Bandit(), grid=grid, seeds=2000, steps=1000, record=record, checkpoints=10)
    np.testing.assert_allclose(runs["optimal_actions"].isel(checkpoint=-1).mean("seed"), [0.35, 0.80], atol=0.035)
    np.testing.assert_allclose(
        runs["reward"].sel(step=slice(901, None)).mean(["seed", "step"]), [1.03, 1.37], atol=0.04
    )
    assert (runs["rms_error"].sel(checkpoint=0) ** 2).mean() == pytest.approx(1, abs=0.04)


def test_the_arms_drift_independently():
    env = jt.envs.bandit(3, spread=0, drift=0.1)

    def means_after_100_pulls(key):
        return jax.lax.fori_loop(0, 100, lambda _, arms: env.step(key, arms, 0).next_state, env.reset(key)).means

    means = jax.vmap(means_after_100_pulls)(jax.random.split(jax.random.key(0), 10_000))
    np.testing.assert_allclose(np.cov(means.T), np.eye(3), atol=0.05)


def test_it_has_no_episodes():
    with pytest.raises(ValueError, match="steps="):
        jt.sweep(jt.envs.bandit(), jt.Bandit(), seeds=1, episodes=10)
