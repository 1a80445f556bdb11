"""`jt.sweep` against Numba and rlax."""

import functools
from statistics import geometric_mean

import jax
import numpy as np

import jaxrl_tabular as jt
from benchmarks import numba_control
from benchmarks.numba_world import Settings, world_of
from benchmarks.problems import random_mdp
from benchmarks.race import Lap

ALPHA, EPSILON, GAMMA, N = 0.1, 0.1, 0.99, 4

CONTROL = {
    "Q-learning": (jt.QLearning(alpha=ALPHA, epsilon=EPSILON), numba_control.one_step()),
    "Sarsa": (jt.Sarsa(alpha=ALPHA, epsilon=EPSILON), numba_control.one_step(sarsa=True)),
    "Double Q": (jt.DoubleQLearning(alpha=ALPHA, epsilon=EPSILON), numba_control.one_step(double=True)),
    "Monte Carlo": (jt.MonteCarloControl(epsilon=EPSILON), numba_control.monte_carlo()),
    "n-step Sarsa": (jt.NStepSarsa(n=N, alpha=ALPHA, epsilon=EPSILON), numba_control.n_step(sarsa=True)),
}


def main_tasks():
    return {
        "cliff walking": (jt.envs.cliff_walking(gamma=GAMMA), 2048, 500),
        "FrozenLake 8×8": (jt.from_gymnasium("FrozenLake8x8-v1", gamma=GAMMA), 2048, 500),
        "Taxi": (jt.from_gymnasium("Taxi-v4", gamma=GAMMA), 512, 500),
    }


def large_tasks():
    """Where XLA has been seen to give up the kernel, or to copy a table on every step, without a word."""
    return {
        "10,000 states": (random_mdp(10_000, 4, 3), 48, 1000),
        "100,000 episodes": (jt.from_gymnasium("FrozenLake-v1", gamma=GAMMA), 8, 100_000),
    }


def against_numba(report, title, tasks, agents=CONTROL):
    report.table(title, "Numba")
    ratios = []
    for name, (agent, peer) in agents.items():
        for problem, (env, seeds, episodes) in tasks.items():
            if (name, problem) == ("Monte Carlo", "cliff walking"):
                seeds, episodes = 256, 2  # With no time limit, its episodes average some 100,000 steps.
            ratios.append(numba_row(report, name, agent, peer, problem, env, seeds, episodes))
    return ratios


def lap_of(results, curve="episode_return"):
    values = np.asarray(results[curve])
    return Lap(np.asarray(results["episode_length"]).sum(dtype=np.int64), values.reshape(-1, values.shape[-1]))


def sweep_lap(env, agent, seeds, episodes, curve="episode_return", **options):
    return lap_of(jt.sweep(env, agent, seeds=seeds, episodes=episodes, progress=False, **options), curve)


def numba_lap(env, peer, seeds, episodes, gammas=None, predicts=False, **changes):
    """With `gammas`, the peer is called once for each."""
    world, settings = world_of(env), Settings(ALPHA, EPSILON, N, np.ones((1, 1)), np.ones((1, 1)))._replace(**changes)
    worlds = [world] if gammas is None else [world._replace(gamma=float(gamma)) for gamma in gammas]

    def lap():
        results = [peer(world, settings, seeds, episodes) for world in worlds]
        returns, lengths, values = results[0] if gammas is None else map(np.concatenate, zip(*results, strict=True))
        return Lap(lengths.sum(dtype=np.int64), values if predicts else returns)

    return lap


def numba_row(report, name, agent, peer, problem, env, seeds, episodes, gammas=None):
    """Control is compared by its returns, and prediction by the values that it learned."""
    ours, theirs = {} if gammas is None else {"grid": {"gamma": gammas}}, {}
    if agent.table_name == "v":
        policy, target = agent.behaviour.table, agent.target_policy.table
        cumulative = policy.cumsum(axis=1) + (np.arange(policy.shape[1]) == policy.shape[1] - 1)
        ours |= {"curve": "v", "record": ["v"]}
        theirs = {"predicts": True, "policy": cumulative, "ratio": target / policy}
    ours = functools.partial(sweep_lap, env, agent, seeds, episodes, **ours)
    # A grid repeats a few seeds, so its rows are not independent, and give no standard error.
    return report.row(name, problem, ours, numba_lap(env, peer, seeds, episodes, gammas, **theirs), gammas is None)


def against_rlax(report, tasks, seeds=2048, points=10, every=2000):
    from benchmarks.peers import with_rlax

    report.table(f"Q-learning, {seeds:,} runs by steps, against rlax vmap(scan)", "rlax")
    agent, steps, ratios = CONTROL["Q-learning"][0], points * every, []
    for problem, (env, _, _) in tasks.items():

        def ours(env=env):
            runs = jt.sweep(env, agent, seeds=seeds, steps=steps, every=every, progress=False)
            return Lap(seeds * steps, runs["reward"].values)

        def theirs(world=jax.device_put(world_of(env))):  # noqa: B008
            return Lap(seeds * steps, np.asarray(with_rlax.q_learning(world, seeds, points, every, ALPHA, EPSILON)))

        ratios.append(report.row("Q-learning", problem, ours, theirs))
    return geometric_mean(ratios)
