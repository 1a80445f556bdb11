import itertools

import numpy as np
import pytest
from scipy import optimize

import jaxrl_tabular as jt
from tests.problems import dense, tangle


def long_run(mdp, probs):
    """P* r. The chain that idles half the time has the same limit, and is not periodic."""
    onward, reward = dense(mdp)
    onward += (1 - onward.sum(axis=2, keepdims=True)).round(13) * mdp.start
    limit = (np.eye(mdp.num_states) + np.einsum("sa,sat->st", probs, onward)) / 2
    for _ in range(50):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return limit @ (probs * reward).sum(axis=1)


def scattered(seed):
    """Few outcomes, mostly toward later states: cycles, several classes, ties, masks and now and then an end."""
    random = np.random.default_rng(seed)

    def outcomes(s):
        chances = random.dirichlet(np.ones(random.choice([1, 1, 2])))
        return [(p, random.integers(s // 2 * 2, 5), random.integers(4), False) for p in chances]

    table = [[outcomes(s) for _ in range(2)] for s in range(5)]
    table[random.integers(5)][1] = [] if seed % 2 else [(1.0, 0, 1, True)]
    return jt.MDP(table, start=random.dirichlet(np.ones(5)))


def test_the_optimal_gain_is_the_best_of_all_policies():
    multichain = 0
    for mdp in map(scattered, range(40)):
        policies = [np.eye(2)[list(x)] for x in itertools.product(*map(np.flatnonzero, mdp.allowed))]
        gains, best = [long_run(mdp, policy) for policy in policies], jt.dp.optimal_gain(mdp)
        np.testing.assert_allclose(best.gain, np.max(gains, axis=0), atol=1e-10)
        np.testing.assert_allclose(long_run(mdp, np.eye(2)[best.policy]), best.gain, atol=1e-10)
        assert best.rate == pytest.approx(mdp.start @ best.gain)
        np.testing.assert_allclose(jt.dp.gain(mdp, policies[-1]).gain, gains[-1], atol=1e-10)
        multichain += np.ptp(best.gain) > 0.01
    assert multichain >= 5


@pytest.mark.parametrize("mdp", [jt.envs.access_control(), jt.envs.river_swim(60)], ids=["queue", "river"])
def test_it_is_the_optimum_of_the_linear_program(mdp):
    onward, reward = dense(mdp)
    flow = (np.eye(mdp.num_states)[:, None] - onward)[mdp.allowed].T
    program = optimize.linprog(-reward[mdp.allowed], A_eq=[*flow, np.ones(flow.shape[1])], b_eq=[0] * len(flow) + [1])
    best = jt.dp.optimal_gain(mdp)
    assert best.rate == pytest.approx(-program.fun, rel=1e-6)
    np.testing.assert_allclose(best.q.max(axis=1), best.v, atol=1e-9)


def test_a_cycle_beats_idling_however_much_it_costs_to_reach():
    idle, enter = [(1.0, 0, 1, False)], [(1.0, 1, -1e9, False)]
    best = jt.dp.optimal_gain(jt.MDP([[idle, enter], [[(1.0, 2, 3, False)]], [[(1.0, 1, 0, False)]]]))
    assert (best.gain.tolist(), best.policy[0]) == ([1.5] * 3, 1)


def test_a_random_policy_with_episodes_that_end():
    mdp = tangle()
    np.testing.assert_allclose(jt.dp.gain(mdp, jt.dp.uniform(mdp)).gain, long_run(mdp, jt.dp.uniform(mdp)))


def test_a_large_problem_meets_the_optimality_equation():
    random, shape = np.random.default_rng(0), (3000, 3, 3)
    successors, reward = random.integers(3000, size=shape), random.random((3000, 3, 1))
    best = jt.dp.optimal_gain(jt.MDP(jt.envs.Outcomes.from_padded(1 / 3, successors, reward, False)))
    np.testing.assert_allclose((reward + best.v[successors]).mean(axis=2).max(axis=1), best.rate + best.v, atol=1e-9)
