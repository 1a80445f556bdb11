import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrl_tabular import Transition, updates

Q = np.float32([[2, 0, 0], [1, 0, 1], [9, 2, 1]])
KEY = jax.random.key(0)
STEP = Transition(state=0, action=0, reward=1.0, discount=0.5, next_state=2, next_action=2)
CASES = {
    "td0": (updates.td0, updates.td0_error, Q[:, 0], {}, 1 + 4.5 - 2),
    "sarsa": (updates.sarsa, updates.sarsa_error, Q, {}, 1 + 0.5 - 2),
    "q": (updates.q_learning, updates.q_learning_error, Q, {}, 1 + 4.5 - 2),
    "expected": (updates.expected_sarsa, updates.expected_sarsa_error, Q, {"epsilon": 0.3}, 1 + 3.75 - 2),
    "double": (updates.double_q_learning, updates.double_q_learning_error, Q, {"other": -Q, "key": KEY}, 1 - 4.5 - 2),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def test_by_hand_and_under_each_transformation(case):
    rule, error, table, options, delta = case
    expected = table.copy()
    expected.flat[0] += 0.25 * delta
    update = functools.partial(rule, alpha=0.25, **options)
    stacked = jax.tree.map(lambda x: jnp.stack([x, x]), (table, STEP))
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert error(table, STEP, **options) == pytest.approx(delta)
        np.testing.assert_allclose(update(table, STEP), expected, rtol=1e-6)
        np.testing.assert_allclose(jax.jit(update)(table, STEP), expected, rtol=1e-6)
        np.testing.assert_allclose(jax.vmap(update)(*stacked)[1], expected, rtol=1e-6)
        scanned = jax.lax.scan(lambda q, t: (update(q, t),) * 2, table, stacked[1])[1]
        np.testing.assert_allclose(scanned[0], expected, rtol=1e-6)
    slope = jax.grad(lambda alpha: rule(table, STEP, alpha, **options).sum())(0.25)
    assert slope == pytest.approx(delta)


def test_termination_ignores_the_next_state_whatever_it_holds(case):
    rule, _, table, options, _ = case
    table = table.copy()
    table[0], table[2] = 5, np.nan
    ended = STEP._replace(discount=0.0, next_mask=[False] * 3)
    assert rule(table, ended, 1.0, **options).ravel()[0] == 1


def test_a_batch_passed_by_mistake_is_refused(case):
    rule, _, table, options, _ = case
    with pytest.raises(ValueError, match=r"updates\.batch"):
        rule(table, STEP._replace(reward=jnp.ones(2)), 0.1, **options)


def test_ties_and_masks_in_the_target():
    tied, masked = STEP._replace(next_state=1, reward=2.0, discount=1.0), STEP._replace(reward=2.0, discount=1.0)
    assert updates.expected_sarsa_error(Q, tied, 0.3) == pytest.approx(0.9)
    masked = masked._replace(next_mask=[0, 1, 1])
    assert updates.q_learning_error(Q, masked) == 2
    assert updates.expected_sarsa_error(Q, masked, 0.3) == pytest.approx(1.85)
    assert updates.double_q_learning_error(Q, masked, 10 * Q, KEY) == 20


def test_double_q_values_one_tables_choice_with_the_other():
    step, other = Transition(0, 0, 0.0, 1.0, 1), np.float32([[0, 0], [5, 3]])
    assert updates.double_q_learning([[0, 0], [1, 2]], step, 1.0, other, KEY)[0, 0] == 3
    errors = jax.vmap(lambda key: updates.double_q_learning_error([[0, 0], [1, 1]], step, other, key))
    assert errors(jax.random.split(KEY, 4000)).mean() == pytest.approx(4, abs=0.07)


@given(st.integers(0, 1000))
def test_the_monte_carlo_error_is_the_discounted_sum_of_td_errors(seed):
    random = np.random.default_rng(seed)
    v, states, rewards = random.normal(size=4), random.integers(4, size=7), random.normal(size=6)
    discounts = np.array([0.9] * 5 + [0])
    errors = jax.vmap(updates.td0_error, (None, 0))(v, Transition(states[:-1], None, rewards, discounts, states[1:]))
    monte_carlo_error = updates.n_step_return(rewards, discounts) - v[states[0]]
    assert monte_carlo_error == pytest.approx(np.asarray(errors) @ 0.9 ** np.arange(6), abs=1e-5)


def test_a_count_at_two_to_the_24_still_counts():
    average = updates.SampleAverage.start([0.0])._replace(samples=jnp.uint32([2**24]))
    average = updates.sample_average(average, (0,), 2.0**24 + 1)
    assert average.samples == 2**24 + 1
    assert average.mean == pytest.approx([1])


def test_a_schedule_is_read_at_the_step():
    assert updates.td0([0], Transition(0, 0, 1, 0, 0), optax.linear_schedule(1.0, 0.0, 4), step=1) == 0.75


def test_an_index_out_of_range_under_jit_changes_nothing():
    for stray in ({"state": 3}, {"state": -1}, {"action": 3}):
        np.testing.assert_array_equal(jax.jit(updates.q_learning)(Q, STEP._replace(**stray), 0.5), Q)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: updates.sarsa(Q, STEP._replace(next_action=None), 0.1), "next_action"),
        (lambda: updates.td0(Q, STEP, 0.1), r"shape \[S\]"),
        (lambda: updates.q_learning(Q, STEP._replace(action=3), 0.1), "action must be a whole number from 0 to 2"),
        (lambda: updates.q_learning(Q, STEP._replace(state=0.5), 0.1), "state must be an integer"),
        (lambda: updates.q_learning(Q, STEP._replace(reward=np.nan), 0.1), "reward must be finite"),
        (lambda: updates.q_learning(Q, STEP, 1.5), "alpha"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
