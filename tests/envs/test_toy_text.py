import gymnasium
import jax
import numpy as np
import pytest

import jaxrl_tabular as jt


def test_time_limits_and_options():
    assert jt.from_gymnasium("Taxi-v4").time_limit == 200
    assert jt.from_gymnasium("CliffWalking-v1").time_limit is None
    assert jt.from_gymnasium("FrozenLake-v1", map_name="8x8", max_episode_steps=9).num_states == 64
    made = gymnasium.make("FrozenLake-v1", max_episode_steps=9)
    assert jt.from_gymnasium(made).time_limit == 9
    assert jt.from_gymnasium(gymnasium.wrappers.TimeLimit(made, 50)).time_limit == 9
    assert jt.from_gymnasium(made.unwrapped).time_limit is None


def test_steps_match_gymnasiums_own():
    env = gymnasium.make("Taxi-v4")
    step = jax.jit(jt.from_gymnasium(env).step)
    state, _ = env.reset(seed=0)
    for action in np.random.default_rng(0).integers(6, size=150):
        ours = step(jax.random.key(0), state, action)
        state, reward, terminated, _, _ = env.step(action)
        assert ours == (state, reward, terminated)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "Blackjack-v1", "no transition table"),
        (lambda: "CartPole-v1", "no transition table"),
        (lambda: "Taxy-v4", "Did you mean 'Taxi-v4'"),
        (lambda: "Taxi-v3", "Did you mean 'Taxi-v4'"),
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (lambda: gymnasium.wrappers.TransformReward(gymnasium.make("Taxi-v4"), abs), "TransformReward"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        jt.from_gymnasium(make())
