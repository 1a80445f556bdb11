"""gymnax holds JAX back, so CI runs these only with the oldest."""

import pytest

import jaxrl_tabular as jt

pytest.importorskip("gymnax")
pytestmark = pytest.mark.oldest


def test_frozen_lake_has_gymnasiums_values_and_its_limit_truncates():
    env, table = jt.from_gymnax("FrozenLake-misc", gamma=0.99), jt.from_gymnasium("FrozenLake-v1", gamma=0.99)
    assert (env.num_states, env.num_actions, env.time_limit) == (16, 4, 100)
    exact = jt.dp.solve(table)
    runs = jt.sweep(env, jt.MonteCarloPrediction(policy=exact.policy), seeds=20, episodes=3000, record=["v"])
    assert runs["v"].sel(state=0).mean() == pytest.approx(exact.v[0], abs=0.01)
    assert runs["episode_return"].mean() == pytest.approx(0.740, abs=0.01)
    assert (runs["truncated_episodes"] > 0).all()


def test_an_index_numbers_other_observations_and_params_can_be_swept():
    with pytest.raises(ValueError, match="give index="):
        jt.from_gymnax("FourRooms-misc")
    env = jt.from_gymnax("FourRooms-misc", gamma=0.95, index=lambda seen: 13 * seen[0] + seen[1], num_states=169)
    runs = jt.sweep(env, jt.QLearning(alpha=0.5), grid={"fail_prob": [0, 0.3]}, seeds=4, episodes=300)
    calm, windy = runs["episode_length"].sel(episode=slice(250, None)).mean(["seed", "episode"]).values
    assert calm < windy < 100
    with pytest.raises(TypeError, match="needs a transition table"):
        jt.sweep(env, jt.QLearning(), seeds=1, episodes=1, record=["max_error"])
