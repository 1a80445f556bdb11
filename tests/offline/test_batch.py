import jax
import numpy as np
import pytest

import jaxrl_tabular as jt
from jaxrl_tabular import offline, updates
from tests.problems import tangle

A_B = [[(0, 0), (1, 0)], *[[(1, 1)]] * 6, [(1, 0)]]
FOUR = [[(0, 0), (1, 0), (3, 1)]] * 3 + [[(0, 0), (2, 0), (3, -1)]]


def test_a_b():
    assert offline.batch_monte_carlo(A_B).tolist() == [0, 0.75]
    for v in (offline.batch_td(A_B), jt.dp.solve(offline.certainty_equivalent(A_B)).v, jt.dp.solve(jt.envs.a_b()).v):
        assert v.tolist() == [0.75, 0.75]


def test_four_trajectories():
    assert offline.batch_monte_carlo(FOUR).tolist() == [0.5, 1, -1, 0.5]
    assert offline.batch_td(FOUR).tolist() == [0.5] * 4
    assert jt.dp.solve(jt.envs.four_trajectories()).v.tolist() == [0.5] * 4 + [0, 0]


def test_visits_and_states_never_seen():
    thrice = [[(1, 1)] * 3]
    np.testing.assert_array_equal(offline.batch_monte_carlo(thrice, first_visit=True), [np.nan, 3])
    np.testing.assert_array_equal(offline.batch_monte_carlo(thrice, num_states=3), [np.nan, 2, np.nan])
    np.testing.assert_allclose(offline.batch_td(thrice), [np.nan, 3])


def test_they_are_where_batch_updating_converges():
    data = offline.sample(tangle(), episodes=30)
    steps = jt.Transition(data.state, None, data.reward, 0.9 * ~data.terminated, data.next_state)
    v = jax.lax.fori_loop(0, 400, lambda _, v: updates.batch(updates.td0, v, steps, 0.5, combine="mean"), np.zeros(6))
    np.testing.assert_allclose(offline.batch_td(data, gamma=0.9), v, atol=1e-5)

    v, returns = offline.batch_monte_carlo(data, gamma=0.9), np.zeros(len(data.state) + 1)
    for t in reversed(range(len(data.state))):
        returns[t] = data.reward[t] + steps.discount[t] * (v[data.next_state[t]] if data.last[t] else returns[t + 1])
    np.testing.assert_allclose([returns[:-1][data.state == s].mean() for s in range(6)], v)


def test_samples_are_the_episodes_of_the_same_seed():
    data = offline.sample(tangle(), episodes=700, seed=5)
    runs = jt.sweep(tangle(), jt.TD0(), seeds=[5], episodes=700)
    np.testing.assert_allclose(
        np.add.reduceat(data.reward, np.flatnonzero(data.first)), runs["episode_return"][0], atol=1e-5
    )


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        ([], "at least one"),
        ([(0, 1)], "episode 0 to be a list"),
        ([[(0, 1)], [(-1, 0)]], "episode 1, a state"),
        ([[(0, np.nan)]], "reward"),
    ],
)
def test_bad_episodes(episodes, message):
    with pytest.raises(ValueError, match=message):
        offline.Episodes.of(episodes)
