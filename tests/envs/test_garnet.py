import itertools

import jax
import numpy as np
import pytest
from scipy import stats

import jaxrl_tabular as jt
from tests.problems import dense

ENV = jt.envs.garnet(5, 3, 2, gamma=0.8, time_limit=6)


def test_instances_follow_the_definition():
    drawn = jax.jit(jax.vmap(ENV.reset))(jax.random.split(jax.random.key(0), 1000))
    pairs = np.sort(np.reshape(drawn.next_state, (-1, 2)))
    kinds, counts = np.unique(pairs, axis=0, return_counts=True)
    assert kinds.tolist() == list(map(list, itertools.combinations(range(5), 2)))
    assert stats.chisquare(counts).pvalue > 0.001
    for uniform in (drawn.reward.ravel(), np.reshape(drawn.threshold, (-1, 2))[:, 0] / 2.0**32):
        assert stats.kstest(uniform, "uniform").pvalue > 0.001


@pytest.mark.parametrize("strategy", ["scalar", "vmap"])
def test_each_seed_is_measured_against_its_own_instance(strategy):
    record = ["snapshots", "max_error", "greedy_value"]
    runs = jt.sweep(ENV, jt.QLearning(), seeds=[4, 9], episodes=30, record=record, checkpoints=2, strategy=strategy)
    for seed, checkpoint in itertools.product([4, 9], [0, 30]):
        mdp, at = jt.envs.garnet(5, 3, 2, gamma=0.8, seed=seed), runs.sel(seed=seed, checkpoint=checkpoint)
        q = at["snapshots"].values
        assert at["max_error"] == pytest.approx(abs(q - jt.dp.solve(mdp).q).max(), rel=1e-5)
        assert at["greedy_value"] == pytest.approx(jt.dp.evaluate(mdp, jt.dp.greedy(mdp, q)).v.mean(), rel=1e-5)


def test_a_run_samples_the_table_of_its_instance():
    agent = jt.Synchronous(jt.QLearning(alpha=1, init=np.arange(5.0)[:, None].repeat(3, axis=1)))
    state = ENV.reset(jax.random.key(2))._replace(position=np.int32(3))
    steps = jax.jit(jax.vmap(lambda key: ENV.step(key, state, 1)))(jax.random.split(jax.random.key(0), 20_000))
    onward, reward = dense(ENV.seeded(2))
    np.testing.assert_allclose(np.bincount(steps.next_state.position, minlength=5) / 20_000, onward[3, 1], atol=0.015)
    np.testing.assert_allclose(steps.reward, reward[3, 1], rtol=1e-6)
    q = jt.run(ENV, agent, jax.random.key(2), episodes=1, record=["q"])["q"]
    reached = np.rint((q - reward) / 0.8).astype(int)
    assert np.take_along_axis(onward, reached[..., None], axis=2).all()
