import tracemalloc

import jax
import numpy as np
import pytest

import jaxrl_tabular as jt
from jaxrl_tabular import dp, metrics
from tests.problems import loop, tangle

ENV = tangle()


@pytest.mark.parametrize(
    ("strategy", "agent", "length"),
    [
        ("scalar", jt.QLearning(), {"episodes": 40}),
        ("scalar", jt.NStepSarsa(), {"steps": 90}),
        ("vmap", jt.NStepSarsa(), {"steps": 90}),
        ("vmap", jt.MonteCarloES(), {"episodes": 40}),
    ],
)
def test_each_metric_follows_from_the_snapshots(strategy, agent, length):
    record = ["q", *metrics.BY_NAME.keys() - {"reward_rate"}, {"entry": metrics.Snapshot(2, 1)}]
    runs = jt.sweep(ENV, agent, seeds=3, record=record, checkpoints=[33, 1, 7], strategy=strategy, **length)
    assert runs["checkpoint"].values.tolist() == [0, 1, 7, 33]
    assert not runs["snapshots"].sel(checkpoint=0).any()
    shorter = jt.sweep(ENV, agent, seeds=3, record=["q"], **dict.fromkeys(length, 33))
    np.testing.assert_allclose(runs["snapshots"].sel(checkpoint=33), shorter["q"], atol=1e-6)

    exact, counted = dp.solve(ENV), ENV.allowed & ENV.live[:, None]
    for seed, checkpoint in np.ndindex(3, 4):
        at = runs.isel(seed=seed, checkpoint=checkpoint)
        q = at["snapshots"].values
        errors, greedy = q[counted] - exact.q[counted], dp.greedy(ENV, q)
        expected = {
            "entry": q[2, 1],
            "rms_error": np.sqrt(np.mean(errors**2)),
            "max_error": abs(errors).max(),
            "greedy_value": ENV.start @ dp.evaluate(ENV, greedy).v,
            "greedy_return": dp.expected_return(ENV, greedy),
            "greedy_optimal": (greedy * exact.best_actions).sum(axis=1)[ENV.live].mean(),
        }
        assert {name: at[name].item() for name in expected} == pytest.approx(expected, rel=1e-5, abs=1e-6)
    taken = runs["visits"].diff("checkpoint")
    optimal = (taken * exact.best_actions).sum(["state", "action"]) / taken.sum(["state", "action"])
    np.testing.assert_allclose(runs["optimal_actions"][:, 1:], optimal, rtol=1e-6)
    steps = 33 if "steps" in length else shorter["episode_length"].sum("episode")
    assert (runs["visits"].sel(checkpoint=33).sum(["state", "action"]) == steps).all()


def test_errors_before_learning_leave_out_terminal_and_unreachable_states():
    def first(env, agent):
        return jt.sweep(env, agent, seeds=1, episodes=1, record=["rms_error"])["rms_error"][0, 0].item()

    assert first(jt.envs.random_walk(), jt.TD0(init=0.5)) == pytest.approx(0.235702, abs=1e-6)
    assert first(jt.envs.random_walk(19, left_reward=-1), jt.TD0()) == pytest.approx(0.547723, abs=1e-6)
    cliff = jt.envs.cliff_walking(time_limit=5)
    assert first(cliff, jt.QLearning(init=np.where(np.arange(48)[:, None] <= 36, dp.solve(cliff).q, 99))) == 0


def test_the_truth_follows_gamma_through_a_grid():
    runs = jt.sweep(
        loop(time_limit=1), jt.TD0(), grid={"gamma": [0.5, 0.75]}, seeds=1, episodes=1, record=["max_error"]
    )
    assert runs["max_error"].sel(checkpoint=0, seed=0).values.tolist() == [2, 4]


@pytest.mark.oldest
def test_under_the_users_jit_and_vmap_on_a_table_too_large_for_one_kernel():
    taxi, options = jt.from_gymnasium("Taxi-v4", gamma=0.9), {"episodes": 6, "checkpoints": 2}
    options["record"] = ["rms_error", "greedy_value"]
    results = jax.jit(jax.vmap(lambda seed: jt.run(taxi, jt.QLearning(), jax.random.key(seed), **options)))(
        np.arange(2)
    )
    runs = jt.sweep(taxi, jt.QLearning(), seeds=2, **options)
    for name in options["record"]:
        np.testing.assert_allclose(results[name], runs[name], rtol=1e-6)


def test_summaries_equal_those_of_the_seeds():
    options = {"seeds": 20_000, "episodes": 5, "record": ["q", "rms_error"], "grid": {"init": [0, 1000]}}
    each, summary = (jt.sweep(ENV, jt.Sarsa(), per_seed=per_seed, **options) for per_seed in (True, False))
    assert "seed" not in summary.dims
    assert (summary["seeds"] == 20_000).all()
    assert summary["truncated_episodes"].equals(each["truncated_episodes"].sum("seed"))
    for name in ("episode_return", "episode_length", "q", "rms_error"):
        np.testing.assert_allclose(summary[name], each[name].astype(float).mean("seed"), rtol=1e-9)
        np.testing.assert_allclose(summary[f"{name}_std"], each[name].astype(float).std("seed", ddof=1), atol=1e-7)
    from_summary, from_each = (jt.stats.mean_interval(runs, "episode_return")["high"] for runs in (summary, each))
    np.testing.assert_allclose(from_summary, from_each, rtol=1e-5)


def test_summaries_count_diverged_runs_and_leave_them_out():
    env = jt.MDP([[[(0.5, 0, 3e38, True), (0.5, 0, 1.0, True)]]])
    with pytest.warns(RuntimeWarning, match="of 100 runs went non-finite"):
        summary = jt.sweep(env, jt.TD0(alpha=1, init=-3e38), seeds=100, episodes=1, per_seed=False)
    assert 30 < summary["diverged"] < 70
    assert summary["diverged"] + summary["seeds"] == 100
    assert summary["episode_return"] == 1
    with pytest.raises(ValueError, match="not a mean over seeds"):
        jt.stats.mean_interval(summary, "truncated_episodes")


def test_the_memory_of_summaries_does_not_grow_with_the_seeds():
    def peak(seeds):
        tracemalloc.start()
        jt.sweep(jt.envs.a_b(), jt.TD0(), seeds=seeds, episodes=4, per_seed=False, workers=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak(50_000)  # The first large sweep has costs that are paid once.
    assert peak(1_000_000) < 1.5 * peak(50_000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"record": ["rms_eror"]}, "Did you mean 'rms_error'"),
        ({"record": ["rms_error"], "checkpoints": [6]}, "from 0 to 5"),
        ({"checkpoints": 3}, "record= names none"),
        ({"record": [metrics.Snapshot()]}, "Name each metric"),
        ({"record": {"seed": metrics.Snapshot()}}, "cannot name a metric"),
        ({"record": {"x": metrics.Snapshot(9, 0)}}, "from 0 to 5"),
        ({"record": ["greedy_value"], "agents": jt.TD0()}, "no greedy policy"),
        ({"record": ["snapshots"], "agents": {"v": jt.TD0(), "q": jt.Sarsa()}}, "one shape"),
        ({"record": ["rms_error"], "env": loop(-1), "agents": jt.TD0()}, "not finite"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jt.sweep(**({"env": ENV, "agents": jt.Sarsa(), "seeds": 2, "episodes": 5} | options))
