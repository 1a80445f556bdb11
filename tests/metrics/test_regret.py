import jax
import numpy as np
import pytest

import jaxrl_tabular as jt
from tests.problems import tangle


def test_its_mean_is_what_a_policy_loses_within_the_time_limit():
    env = tangle()
    best = env.start @ jt.dp.solve(env.replace(gamma=1), horizon=7).v
    regret = jt.sweep(env, jt.TD0(), seeds=2000, episodes=50, record=["regret"], checkpoints=5)["regret"]
    assert (regret.diff("checkpoint") >= 0).all()
    lost = 50 * (best - jt.dp.expected_return(env, jt.dp.uniform(env)))
    assert abs(regret[:, -1].mean() - lost) < 4 * regret[:, -1].std() / np.sqrt(2000)


def test_with_no_time_limit_and_no_noise_it_is_the_return_forgone():
    runs = jt.sweep(jt.envs.cliff_walking(), jt.Sarsa(), seeds=2, episodes=50, record=["regret"])
    np.testing.assert_array_equal(runs["regret"][:, 1:], (-13 - runs["episode_return"]).cumsum("episode"))


def test_on_a_bandit_it_counts_the_pulls_of_each_arm():
    env = jt.envs.bandit()
    run = jt.run(env, jt.Bandit(), jax.random.key(1), steps=500, record=["regret", "visits"])
    means = env.reset(jax.random.key(1)).means
    assert run["regret"][-1] == pytest.approx(float(run["visits"][-1, 0] @ (means.max() - means)), rel=1e-5)
