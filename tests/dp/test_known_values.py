"""Values computed in float64 apart from this project."""

import numpy as np
import pytest

import jaxrl_tabular as jt
from jaxrl_tabular import dp, envs

SOLVERS = [dp.solve, dp.policy_iteration, dp.value_iteration, dp.modified_policy_iteration]


@pytest.fixture(params=SOLVERS)
def solver(request):
    return request.param


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (envs.cliff_walking, -13),
        (lambda: envs.cliff_walking(gamma=0.9), -7.458134),
        (envs.windy_gridworld, -15),
        (lambda: envs.gridworld_5x5().starting_at(1), 24.419428),
        (lambda: jt.from_gymnasium("FrozenLake-v1"), 14 / 17),
        (lambda: jt.from_gymnasium("FrozenLake-v1", gamma=0.99), 0.542026),
        (lambda: jt.from_gymnasium("FrozenLake-v1", is_slippery=False), 1),
        (lambda: jt.from_gymnasium("Taxi-v4"), 7.93),
        (lambda: jt.from_gymnasium("Taxi-v4", gamma=0.9), -1.263323),
    ],
)
def test_start_values_and_that_the_policy_achieves_them(solver, make, expected):
    mdp = make()
    solution = solver(mdp)
    assert mdp.start @ solution.v == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(dp.evaluate(mdp, solution.policy).v, solution.v, atol=1e-8)


def test_the_gambler(solver):
    solution = solver(envs.gambler(0.4))
    np.testing.assert_allclose(solution.v[[25, 50, 75, 99]], [0.16, 0.4, 0.64, 0.964333], atol=1e-6)
    assert np.flatnonzero(solution.best_actions[51]).tolist() == [1, 49]
    assert solution.policy[1:100].min() > 0
    assert not solution.best_actions[1:100, 0].any()


def test_car_rental(solver):
    np.testing.assert_allclose(solver(envs.car_rental()).v[[0, -1]], [421.414, 636.990], atol=5e-4)


def test_the_forest(solver):
    def wait(age):
        return [(0.1, 0, 4 * (age == 2), False), (0.9, min(age + 1, 2), 4 * (age == 2), False)]

    forest = jt.MDP([[wait(age), [(1.0, 0, age, False)]] for age in range(3)], gamma=0.9)
    np.testing.assert_allclose(solver(forest).v, [26.244, 29.484, 33.484], atol=1e-8)


def test_the_random_policy_on_the_gridworlds():
    small, large = envs.gridworld_4x4(), envs.gridworld_5x5()
    assert dp.evaluate(large, dp.uniform(large)).v[:5].round(1).tolist() == [3.3, 8.8, 4.4, 5.3, 1.5]
    for in_place in (False, True):
        v = dp.iterative_evaluation(small, dp.uniform(small), in_place=in_place).v
        np.testing.assert_allclose(v[:8], [0, -14, -20, -22, -14, -18, -20, -20], atol=1e-8, rtol=0)


def test_blackjack():
    v = dp.evaluate(envs.blackjack(), np.where(np.arange(200) % 100 >= 80, 0, 1)).v
    assert v[envs.blackjack_state(13, dealer=2, usable_ace=True)] == pytest.approx(-0.277204, abs=1e-6)


def test_epsilon_soft_policies():
    cliff, windy = envs.cliff_walking(), envs.windy_gridworld()
    assert round(dp.expected_return(cliff, dp.epsilon_greedy(cliff, dp.solve(cliff).q, 0.1)), 3) == -50.800
    for mdp, expected in ((cliff, -20.708), (windy, -17.048)):
        best = dp.best_epsilon_soft(mdp, 0.1)
        assert round(mdp.start @ best.v, 3) == round(dp.expected_return(mdp, best.policy), 3) == expected


def test_frozen_lake_within_its_time_limit():
    lake = jt.from_gymnasium("FrozenLake-v1")
    planned = dp.solve(lake, horizon=100)
    assert planned.v[0] == pytest.approx(0.744190, abs=1e-6)
    assert dp.expected_return(lake, planned.policy) == pytest.approx(planned.v[0])
    assert dp.value_iteration(lake, horizon=100, iterates=True).iterates.shape == (101, 16)
    discounted = lake.replace(gamma=0.99)
    assert round(dp.expected_return(discounted, dp.solve(discounted).policy), 3) == 0.740


def test_on_a_lake_that_is_not_slippery_all_actions_tie_yet_the_policy_arrives(solver):
    lake = jt.from_gymnasium("FrozenLake-v1", is_slippery=False)
    solution = solver(lake)
    np.testing.assert_allclose(solution.q[0], 1)
    assert dp.expected_return(lake, solution.policy) == 1


def test_taxis_terminal_states_are_worth_nothing_though_not_absorbing():
    taxi = jt.from_gymnasium("Taxi-v4")
    assert taxi.terminal.sum() == 4
    assert not dp.solve(taxi).v[taxi.terminal].any()
    assert taxi.start @ dp.policy_iteration(taxi, np.zeros(500, int)).v == pytest.approx(7.93)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_an_action_listed_twice(gamma):
    action = [(0.3, 0, 0.1, False), (0.7, 0, 0.7, True)]
    solution = dp.policy_iteration(jt.MDP([[action, action[::-1]]], gamma=gamma), iterates=True)
    assert len(solution.iterates) == 1
    assert solution.best_actions.all()
