import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrl_tabular import Transition, updates


def random_batch(seed, size=20):
    random = np.random.default_rng(seed)
    s, a, s2 = random.integers(3, size=(3, size))
    steps = Transition(s, a, random.normal(size=size), random.choice([0, 0.9], size), s2)
    return random.normal(size=(3, 3)), steps, random.choice([0, 0.5, 1], size)


def own_rule(q, t, alpha):
    return q.at[t.state, t.action].add(alpha * (t.reward + t.discount * q[t.next_state].max() - q[t.state, t.action]))


@pytest.mark.parametrize(("combine", "expected"), [("mean", 0.1), ("sequential", 1 - 0.9**64)])
def test_duplicates_cannot_overshoot(combine, expected):
    copies = Transition(np.zeros(64, int), 0, 1.0, 0.0, 0)
    assert updates.batch(updates.q_learning, [[0.0]], copies, 0.1, combine=combine).item() == pytest.approx(expected)


@pytest.mark.parametrize("rule", [updates.q_learning, own_rule])
@given(st.integers(0, 1000))
def test_against_plain_loops(rule, seed):
    q, steps, weights = random_batch(seed)
    in_sequence, sums, totals = q.copy(), np.zeros_like(q), np.zeros_like(q)
    for s, a, r, d, s2, w in zip(*steps[:5], weights, strict=True):
        in_sequence[s, a] += 0.3 * w * (r + d * in_sequence[s2].max() - in_sequence[s, a])
        sums[s, a] += w * (r + d * q[s2].max() - q[s, a])
        totals[s, a] += w
    padded = steps._replace(reward=np.where(weights, steps.reward, np.nan), state=np.where(weights, steps.state, -1))
    for combine, expected in (("sequential", in_sequence), ("mean", q + 0.3 * sums / np.maximum(totals, 1e-9))):
        batch = functools.partial(updates.batch, rule, combine=combine)
        np.testing.assert_allclose(batch(q, padded, 0.3, weights=weights), expected, atol=1e-5)
        if seed == 0:
            np.testing.assert_allclose(jax.jit(batch)(q, padded, 0.3, weights=weights), expected, atol=1e-5)


@pytest.mark.parametrize("combine", ["sequential", "mean"])
def test_rules_with_more_arguments(combine):
    q, steps, _ = random_batch(0)
    masked = steps._replace(next_mask=np.tile([True, False, True], (20, 1)))
    greedy = updates.batch(updates.q_learning, q, masked, 0.3, combine=combine)
    np.testing.assert_allclose(
        updates.batch(updates.expected_sarsa, q, masked, 0.3, combine=combine, epsilon=0), greedy, atol=1e-6
    )
    bound = functools.partial(updates.expected_sarsa, epsilon=0)
    np.testing.assert_allclose(updates.batch(bound, q, masked, 0.3, combine=combine), greedy, atol=1e-6)
    ends = steps._replace(discount=0.0)
    double = updates.batch(updates.double_q_learning, q, ends, 0.3, combine=combine, other=q, key=jax.random.key(0))
    np.testing.assert_allclose(double, updates.batch(updates.q_learning, q, ends, 0.3, combine=combine), atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"combine": "sum"}, "sequential, mean"),
        ({"reward": np.ones(3)}, {}, "reward has shape"),
        ({"state": 0}, {}, r"shape \[B\]"),
        ({"next_state": np.full(20, 3)}, {}, "next_state"),
        ({}, {"weights": -np.ones(20)}, "negative"),
    ],
)
def test_bad_input(changes, options, message):
    q, steps, _ = random_batch(0)
    with pytest.raises(ValueError, match=message):
        updates.batch(updates.q_learning, q, steps._replace(**changes), 0.1, **({"combine": "mean"} | options))
