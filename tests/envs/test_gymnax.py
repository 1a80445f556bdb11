"""gymnax holds JAX back, so CI runs these only with the oldest."""

import pytest

import jaxrl_tabular as jt

gymnax = pytest.importorskip("gymnax")
purerl = pytest.importorskip("gymnax.wrappers.purerl")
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


def wrapped(change):
    """A lake whose wrapper passes `step`'s results through `change`."""

    class Changed(purerl.GymnaxWrapper):
        def step(self, key, state, action, params=None):
            return change(*self._env.step(key, state, action, params))

    return Changed(gymnax.make("FrozenLake-misc")[0])


def test_a_run_gets_the_wrappers_rewards_until_its_own_time_limit():
    env = jt.from_gymnax(
        purerl.LogWrapper(wrapped(lambda seen, state, reward, *rest: (seen, state, reward - 1, *rest)))
    )
    # Pushing up keeps it in the top row, where nothing ends an episode.
    up = jt.TD0(policy=[3] * 16)
    runs = jt.sweep(env.replace(time_limit=150), up, seeds=2, episodes=2)
    assert (runs["episode_return"] == -150).all()


def test_actions_that_always_stick_leave_only_the_first():
    lake = gymnax.make("FrozenLake-misc")[0]
    stuck = jt.from_gymnax(purerl.StickyActionWrapper(lake, 1.0))
    # It goes left whatever is asked, and so falls into a hole where going up would last until the limit.
    assert jt.sweep(stuck, jt.TD0(policy=[3] * 16), seeds=2, episodes=20)["episode_length"].mean() < 40


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda seen, *rest: (15 - seen, *rest), "but not info"),
        (lambda *results: (*results[:5], {}), "must give info"),
        (lambda seen, state, reward, end, cut, info: (seen, state, reward, end, seen == 1, info), "rule of its own"),
    ],
)
def test_what_a_run_could_not_reproduce_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        jt.from_gymnax(wrapped(change))
