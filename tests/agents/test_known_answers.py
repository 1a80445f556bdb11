"""Small cases whose right answer is known, and limits that theory gives."""

import jax
import numpy as np
import optax
import pytest

import jaxrl_tabular as jt
from tests.problems import corridor, exact_q, loop, tangle


def final(env, agent, table="q", **length):
    return jt.sweep(env, agent, seeds=1, record=[table], **(length or {"episodes": 1}))[table].values[0].ravel()


@pytest.mark.parametrize(
    "agent",
    [jt.Sarsa, jt.QLearning, jt.ExpectedSarsa, jt.NStepSarsa, jt.MonteCarloControl],
    ids=lambda kind: kind.__name__,
)
@pytest.mark.parametrize(("terminates", "expected"), [(False, 10), (True, 1)], ids=["truncated", "both"])
def test_only_termination_stops_bootstrapping(agent, terminates, expected):
    env = jt.MDP([[[(1.0, 1, 1.0, terminates)]], [[(1.0, 1, 0.0, True)]]], gamma=0.9, time_limit=1)
    assert final(env, agent(alpha=1, init=[[5.0], [10.0]]))[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (jt.MonteCarloControl(), 3),
        (jt.MonteCarloControl(first_visit=False), 2),
        (jt.MonteCarloControl(first_visit=False, alpha=0.5), 1.375),
        (jt.NStepSarsa(n=5, alpha=0.5), 1.375),
    ],
)
def test_three_visits_to_one_state(agent, expected):
    assert final(loop(time_limit=3), agent) == pytest.approx([expected])


def test_n_step_returns_over_three_states():
    agent = jt.NStepSarsa(alpha=1, init=16)
    runs = jt.sweep(corridor([1, 2, 4], gamma=0.5), agent, grid={"n": [2, 3, 40]}, seeds=1, episodes=1, record=["q"])
    np.testing.assert_allclose(runs["q"].squeeze(), [[6, 4, 4], [3, 4, 4], [3, 4, 4]])


def test_driving_home():
    env, guesses = corridor([5, 15, 10, 10, 3]), np.array([30, 35, 15, 10, 3])
    assert final(env, jt.MonteCarloControl(alpha=1, init=guesses[:, None])).tolist() == [43, 38, 23, 13, 3]
    assert final(env, jt.TD0(alpha=1, init=guesses), "v").tolist() == [40, 30, 20, 13, 3]


def test_n_step_sarsa_runs_from_sarsa_to_monte_carlo():
    agents = {
        "sarsa": jt.Sarsa(alpha=0.2),
        "one": jt.NStepSarsa(n=1, alpha=0.2),
        "all": jt.NStepSarsa(n=10**9, alpha=0.2),
        "monte carlo": jt.MonteCarloControl(alpha=0.2, first_visit=False),
    }
    q = jt.sweep(tangle(), agents, seeds=20, episodes=40, record=["q"])["q"]
    np.testing.assert_allclose(q.sel(agent="one"), q.sel(agent="sarsa"), atol=1e-5)
    np.testing.assert_allclose(q.sel(agent="all"), q.sel(agent="monte carlo"), atol=1e-5)


def test_cliff_walking_limits():
    agents = {"q": jt.QLearning(alpha=0.5), "expected": jt.ExpectedSarsa(alpha=1.0), "sarsa": jt.Sarsa(alpha=0.5)}
    runs = jt.sweep(jt.envs.cliff_walking(), agents, seeds=300, episodes=3000, every=1000, record=["q"])
    late = jt.stats.mean_interval(runs.isel(episode=-1), "episode_return", confidence=0.9999)
    for agent, exact in (("q", -50.800), ("expected", -20.708)):
        assert late["low"].sel(agent=agent) < exact < late["high"].sel(agent=agent)
    assert late["mean"].sel(agent="sarsa") > -30
    np.testing.assert_allclose(runs["q"].sel(agent="q", state=36).max("action"), -13, atol=1e-4)


def test_q_learning_reaches_the_exact_values_under_noise():
    env = jt.from_gymnasium("FrozenLake-v1", gamma=0.9)
    agent = jt.QLearning(epsilon=1.0, alpha=optax.cosine_decay_schedule(0.1, 2_000_000))
    q = jt.sweep(env, agent, seeds=8, steps=2_000_000, record=["q"])["q"].mean("seed")
    np.testing.assert_allclose(q, exact_q(env), atol=0.03)


def test_td0_reaches_the_values_of_the_random_walk():
    v = jt.sweep(jt.envs.random_walk(), jt.TD0(alpha=0.005, init=0.5), seeds=200, episodes=5000, record=["v"])["v"]
    np.testing.assert_allclose(v.mean("seed"), np.arange(1, 6) / 6, atol=0.005)


def test_double_q_learning_escapes_the_maximization_bias():
    agents = {"single": jt.QLearning(), "double": jt.DoubleQLearning()}
    left = (jt.sweep(jt.envs.maximization_bias(), agents, seeds=2000, episodes=300)["episode_length"] == 2).mean("seed")
    np.testing.assert_allclose(left.sel(episode=1), 0.5, atol=0.04)
    assert left.sel(agent="single").max() > 0.9
    assert left.sel(agent="double").max() < 0.56
    assert 0.05 < left.sel(agent="double", episode=slice(280, None)).mean() < 0.09


def test_a_sample_average_after_a_hundred_million_visits():
    env = jt.MDP([[[(0.3, 0, 101.0, True), (0.7, 0, 100.0, True)]]])
    mean = final(env, jt.MonteCarloControl(), steps=10**8)[0]
    assert abs(mean - 100.3) < 4 * np.sqrt(0.3 * 0.7 / 1e8)


@pytest.mark.parametrize("kind", [jt.QLearning, jt.NStepSarsa])
def test_an_optax_schedule_counts_steps_from_zero(kind):
    agent = kind(alpha=lambda step: 1 / (step + 1.0))
    env = jt.MDP([[[(0.5, 0, 0.0, True), (0.5, 0, 1.0, True)]]])
    result = jt.run(env, agent, jax.random.key(0), episodes=50, record=["q"])
    assert result["q"].item() == pytest.approx(result["episode_return"].mean().item(), abs=1e-6)


def test_an_epsilon_schedule_stops_the_exploring():
    env = jt.MDP([[[(1.0, 0, 1.0, True)], [(1.0, 0, 0.0, True)]]])
    agent = jt.Sarsa(epsilon=optax.piecewise_constant_schedule(1.0, {50: 0.0}))
    reward = jt.sweep(env, agent, seeds=400, steps=100)["reward"].mean("seed").values
    np.testing.assert_allclose(reward[:50], 0.5, atol=0.11)
    assert (reward[50:] == 1).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jt.QLearning(epsilon=1.5), r"epsilon must be in \[0, 1\]"),
        (lambda: jt.QLearning(alpha=float("nan")), "alpha must be finite"),
        (lambda: jt.QLearning(alpha="0.1"), "alpha must be a number"),
        (lambda: jt.QLearning(alpha=[0.1, 0.2]), "grid="),
        (lambda: jt.QLearning(init=[[np.inf]]), "init must be finite"),
        (lambda: jt.Sarsa(epsilon=optax.linear_schedule(2.0, 0.1, 100)), "epsilon at step 0"),
        (lambda: jt.Sarsa(epsilon=0.1, policy=jt.policies.Uniform()), "not both"),
        (lambda: jt.Sarsa(alpha=jt.schedules.Linear(start=2, over=5)), "alpha at the start"),
        (lambda: jt.schedules.Linear(over=0), "over must be above 0"),
        (lambda: jt.schedules.Polynomial(by="visits"), "Did you mean 'visit'"),
        (lambda: jt.policies.Softmax(-1), "temperature"),
        (lambda: jt.NStepTD(target=jt.policies.Softmax()), "must not depend on action values"),
        (lambda: jt.OffPolicyMonteCarloPrediction(target=[0], sampling="weighed"), "Did you mean 'weighted'"),
        (lambda: jt.MonteCarloPrediction(exploring_starts=True), "action_values=True"),
        (lambda: jt.NStepSarsa(n=0), "n must be a whole number from 1"),
        (lambda: jt.NStepSarsa(n=2.5), "n must be a whole number"),
        (lambda: jt.MonteCarloControl(first_visit="no"), "True or False"),
        (lambda: jt.TD0(policy=[[0.5, 0.6]]), "state 0 sum to 1.1"),
        (lambda: jt.Sarsa().replace(alhpa=0.1), "Did you mean 'alpha'"),
        (lambda: jt.Sarsa(alhpa=0.1), "Did you mean 'alpha'"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
