"""Limits and exact answers. The table of agents checks each step against the papers."""

import numpy as np
import pytest

import jaxrl_tabular as jt
from jaxrl_tabular.schedules import Polynomial
from tests.problems import tangle


def test_maxmin_with_one_table_is_q_learning_and_no_seed_depends_on_the_grid(compilations):
    options = {"seeds": 20, "episodes": 50, "record": ["q"]}
    alpha = Polynomial(power=0.6, by="visit")
    with compilations() as seen:
        runs = jt.sweep(tangle(), jt.MaxminQLearning(alpha=alpha), grid={"tables": [1, 3, 20]}, **options)
    assert len(seen) == 1
    assert runs.sel(tables=1, drop=True).equals(jt.sweep(tangle(), jt.QLearning(alpha=alpha), **options))
    assert runs.sel(tables=3, drop=True).equals(
        jt.sweep(tangle(), jt.MaxminQLearning(alpha=alpha, tables=3), **options)
    )
    assert (np.diff(runs["q"].mean(["seed", "state", "action"])) < 0).all()


def test_synchronous_speedy_and_averaged_q_learning_are_the_papers():
    env = tangle(outcomes=1)
    agents = {"speedy": jt.Synchronous(jt.SpeedyQLearning()), "averaged": jt.Synchronous(jt.AveragedQLearning())}
    learned, counted = jt.sweep(env, agents, seeds=1, episodes=9, record=["q"])["q"], env.allowed & env.live[:, None]

    def T(q):
        return np.where(counted, jt.dp.action_values(env, np.where(env.allowed, q, -np.inf).max(axis=1)), 0)

    speedy, plain = [np.zeros((6, 3))] * 2, [np.zeros((6, 3))]
    for k in range(9):
        before, q = speedy[-2:]
        speedy.append(q + (T(before) - q) / (k + 1) + k / (k + 1) * (T(q) - T(before)))
        plain.append(plain[-1] + (k + 1) ** -0.51 * (T(plain[-1]) - plain[-1]))
    np.testing.assert_allclose(learned[:, 0], [speedy[-1], np.mean(plain[1:], axis=0)], atol=1e-5)


def test_speedy_q_learning_converges_along_trajectories():
    """Some entries come up far more often than others here, and momentum that ignores this diverges."""
    env = jt.envs.cliff_walking(gamma=0.99)
    q = jt.sweep(env, jt.SpeedyQLearning(), seeds=8, steps=300_000, record=["q"])["q"]
    np.testing.assert_allclose(q.sel(state=36).max("action"), jt.dp.solve(env).v[36], atol=0.05)


@pytest.mark.parametrize("env", [jt.envs.access_control(3, p=0.2), tangle()], ids=["endless", "episodic"])
def test_the_learned_reward_rate_reaches_the_exact_gain(env):
    agent = jt.DifferentialQLearning(alpha=Polynomial(scale=100), eta=0.2, epsilon=1)
    runs = jt.sweep(env, agent, seeds=4, steps=4 * 10**6, record=["reward_rate", "rms_error"], checkpoints=1)
    np.testing.assert_allclose(runs["reward_rate"], [[0, jt.dp.optimal_gain(env).rate]] * 4, atol=0.02)
    assert (runs["rms_error"][:, 1] < runs["rms_error"][:, 0] / 20).all()


def test_optimism_crosses_the_river_and_stays_above_the_truth():
    env, agents = jt.envs.river_swim(), {"VI": jt.UCBVI(), "Q": jt.UCBQLearning()}
    runs = jt.sweep(env, agents, seeds=8, episodes=4000, record=["regret", "q"], checkpoints=2)
    best = jt.dp.solve(env, horizon=20)
    late = runs["regret"].diff("checkpoint").isel(checkpoint=1) / 2000
    assert late.max() < best.v[0] / 20
    assert (runs["q"].sel(agent="VI") >= best.q).all()


@pytest.mark.parametrize("shape", [(300, 4, 1), (40, 2, 20)], ids=["several blocks", "many outcomes"])
def test_without_a_bonus_ucbvi_plans_exactly_in_what_it_has_seen(shape):
    # Successors are interchangeable within each half of the states, so one sample of a pair tells all.
    random, half = np.random.default_rng(0), shape[0] // 2
    onward = half * random.integers(2, size=(2, shape[1], 1)).repeat(half, axis=0) + random.integers(half, size=shape)
    reward = 5 * random.normal(size=(2, shape[1], 1)).repeat(half, axis=0)
    outcomes = jt.envs.Outcomes.from_padded(1 / shape[2], onward, reward, False)
    env = jt.MDP(outcomes, start=np.full(shape[0], 1 / shape[0]), gamma=0.9, time_limit=3)
    agent = jt.UCBVI(bonus=0, max_reward=1000)
    runs = jt.sweep(env, agent, seeds=1, episodes=6000, record=["max_error"], checkpoints=1, dtype=np.float64)
    assert runs["max_error"][0, -1] < 1e-9


def test_ucb_beats_epsilon_greedy_on_the_testbed_with_the_spike_at_step_eleven():
    reward = jt.sweep(jt.envs.bandit(), jt.UCBBandit(), seeds=2000, steps=1000)["reward"].mean("seed")
    assert abs(reward[:10]).max() < 0.12
    assert reward[10] == pytest.approx(1.539 / 2**0.5, abs=0.1)  # The best of ten by one noisy pull of each.
    assert reward[11] < reward[10] - 0.1
    assert reward[900:].mean() == pytest.approx(1.48, abs=0.05)


@pytest.mark.parametrize(
    ("env", "agent", "record", "message"),
    [
        (jt.envs.cliff_walking(), jt.UCBQLearning(), None, "time_limit"),
        (tangle(), jt.UCBVI(max_reward=1), None, "Widen min_reward and max_reward"),
        (jt.envs.bandit().replace(time_limit=5), jt.UCBVI(), None, "Give min_reward and max_reward"),
        (tangle(time_limit=10**7), jt.UCBVI(), None, "its limit is"),
        (tangle(gamma=0), jt.DifferentialQLearning(), None, "any other gamma"),
        (tangle(), jt.QLearning(), "reward_rate", "learns no reward rate"),
        (tangle(), jt.Synchronous(jt.DifferentialQLearning()), None, "one-step agent"),
        (tangle(time_limit=6), jt.Synchronous(jt.UCBQLearning()), None, "one-step agent"),
    ],
)
def test_what_cannot_work_is_refused(env, agent, record, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jt.sweep(env, agent, seeds=1, steps=10, record=record)
