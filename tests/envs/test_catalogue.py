import numpy as np
import pytest

import jaxrl_tabular as jt
from tests.problems import dense, exact_q


def start_value(mdp, epsilon=0.0):
    q = exact_q(mdp, epsilon)
    return mdp.start @ ((1 - epsilon) * q.max(axis=1) + epsilon * q.mean(axis=1))


@pytest.mark.parametrize(
    ("mdp", "epsilon", "expected", "digits"),
    [
        (jt.envs.cliff_walking(), 0, -13, 9),
        (jt.envs.cliff_walking(gamma=0.9), 0, -7.458134, 6),
        (jt.envs.cliff_walking(), 0.1, -20.708, 3),
        (jt.envs.windy_gridworld(), 0, -15, 9),
        (jt.envs.windy_gridworld(), 0.1, -17.048, 3),
    ],
)
def test_exact_start_values(mdp, epsilon, expected, digits):
    assert round(start_value(mdp, epsilon), digits) == expected


def test_the_cliff_is_gymnasiums():
    ours, theirs = jt.envs.cliff_walking(), jt.from_gymnasium("CliffWalking-v1")
    assert np.flatnonzero(ours.live).tolist() == list(range(37))
    for mine, other in zip(dense(ours), dense(theirs), strict=True):
        np.testing.assert_array_equal(mine[ours.live], other[ours.live])


def test_random_walks():
    v = exact_q(jt.envs.random_walk())[:, 0]
    np.testing.assert_allclose(v, np.arange(1, 6) / 6)
    assert np.sqrt(np.mean((v - 0.5) ** 2)) == pytest.approx(0.235702, abs=1e-6)
    v = exact_q(jt.envs.random_walk(19, left_reward=-1))
    assert np.sqrt(np.mean(v**2)) == pytest.approx(0.547723, abs=1e-6)


def test_maximization_bias():
    mdp = jt.envs.maximization_bias()
    assert mdp.allowed.sum(axis=1).tolist() == [2, 10]
    assert exact_q(mdp)[0, :2].tolist() == [-0.1, 0]


@pytest.mark.parametrize("name", jt.envs.CATALOGUE)
def test_each_takes_gamma(name):
    assert jt.envs.CATALOGUE[name](gamma=0.7).gamma == 0.7
