import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv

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


def altered(change, base=FrozenLakeEnv, **options):
    """A task whose step passes its results through `change(env, state, reward, terminated, truncated)`."""

    class Altered(base):
        def reset(self, **arguments):
            self.steps = 0
            return super().reset(**arguments)

        def step(self, action):
            *results, info = super().step(action)
            self.steps += 1
            return *change(self, *results), info

    return Altered(**options)


class StartsElsewhere(FrozenLakeEnv):
    def reset(self, **arguments):
        super().reset(**arguments)
        self.s = 1
        return 1, {}


class FavoursOneStart(FrozenLakeEnv):
    def reset(self, **arguments):
        super().reset(**arguments)
        self.s = int(self.np_random.random() < 0.3)
        return self.s, {}


class SlipsLess(FrozenLakeEnv):
    def step(self, action):
        outcomes = self.P[self.s][action]
        _, self.s, reward, terminated = outcomes[1 if self.np_random.random() < 0.08 else self.np_random.integers(3)]
        return self.s, reward, terminated, False, {}


class Doubled(gymnasium.wrappers.TimeLimit):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 2 * reward, *rest


def patched(**attributes):
    env = FrozenLakeEnv()
    vars(env).update(attributes)
    return env


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: altered(lambda env, s, r, *ends: (s, r - 0.5, *ends)), "reward -0.5 .* not among"),
        (lambda: altered(lambda env, s, r, *ends: (s, 10 * r, *ends), desc=["S" + "F" * 300 + "G"]), "reward 10"),
        (lambda: altered(lambda env, s, r, *ends: (s, r - (env.steps > 150), *ends)), "reward -1"),
        (lambda: altered(lambda env, s, r, end, cut: (s, r, end and r > 0, cut)), "terminated=False"),
        (lambda: altered(lambda env, s, r, end, cut: (s, r, end, env.steps >= 300)), "truncates"),
        (StartsElsewhere, "reset gave state 1"),
        (lambda: FavoursOneStart(desc=["SSG"]), "initial_state_distrib"),
        (SlipsLess, "probabilit"),
        (lambda: Doubled(FrozenLakeEnv(), 10), "what Doubled does"),
        (lambda: patched(step=lambda action: (0, 7, False, False, {})), "reward 7"),
        (lambda: patched(action_space=gymnasium.spaces.Discrete(2)), r"needs Discrete\(4\)"),
    ],
)
def test_a_task_that_departs_from_its_table_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        jt.from_gymnasium(make())


@pytest.mark.parametrize(("base", "options"), [(FrozenLakeEnv, {"map_name": "8x8"}), (TaxiEnv, {"is_rainy": True})])
def test_a_step_of_ones_own_that_follows_the_table_is_accepted_and_its_env_left_alone(base, options):
    env = altered(lambda env, *results: results, base, **options)
    state, _ = env.reset(seed=3)
    found, plain = (jt.dp.solve(jt.from_gymnasium(x, gamma=0.9)).v for x in (env, base(**options)))
    np.testing.assert_array_equal(found, plain)
    assert (env.s, env.steps) == (state, 0)


def test_a_task_that_cannot_be_put_into_its_remote_states_is_refused():
    class Hidden(FrozenLakeEnv):
        s = property(lambda self: self.place[0], lambda self, state: setattr(self, "place", [state]))

    assert jt.from_gymnasium(altered(lambda env, *results: results, Hidden)).num_states == 16
    with pytest.raises(ValueError, match="cannot be checked"):
        jt.from_gymnasium(altered(lambda env, *results: results, Hidden, desc=["S" + "F" * 3000 + "G"]))
