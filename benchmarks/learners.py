"""`jt.sweep` against Numba and rlax."""

import functools
from statistics import geometric_mean

import jax
import numpy as np

import jaxrl_tabular as jt
from benchmarks import numba_peers
from benchmarks.numba_world import world_of
from benchmarks.race import Lap
from jaxrl_tabular.envs.outcomes import Outcomes

ALPHA, EPSILON, GAMMA, N = 0.1, 0.1, 0.99, 4

CONTROL = {
    "Q-learning": (jt.QLearning(alpha=ALPHA, epsilon=EPSILON), numba_peers.one_step("q")),
    "Sarsa": (jt.Sarsa(alpha=ALPHA, epsilon=EPSILON), numba_peers.one_step("sarsa")),
    "Double Q": (jt.DoubleQLearning(alpha=ALPHA, epsilon=EPSILON), numba_peers.one_step("double")),
    "Monte Carlo": (jt.MonteCarloControl(epsilon=EPSILON), numba_peers.monte_carlo_control()),
    "n-step Sarsa": (jt.NStepSarsa(n=N, alpha=ALPHA, epsilon=EPSILON), numba_peers.n_step_sarsa()),
}


def random_mdp(states, actions, outcomes, *, gamma=GAMMA, ending=0.02, time_limit=200):
    random, shape = np.random.default_rng(0), (states, actions, outcomes)
    table = Outcomes.from_padded(
        random.dirichlet(np.ones(outcomes), shape[:2]),
        random.integers(states, size=shape, dtype=np.int32),
        random.normal(size=shape),
        random.random(shape) < ending,
    )
    return jt.MDP(table, gamma=gamma, time_limit=time_limit)


def main_tasks():
    return {
        "cliff walking": (jt.envs.cliff_walking(gamma=GAMMA), 2048, 500),
        "FrozenLake 8×8": (jt.from_gymnasium("FrozenLake8x8-v1", gamma=GAMMA), 2048, 500),
        "Taxi": (jt.from_gymnasium("Taxi-v4", gamma=GAMMA), 512, 500),
    }


def other_tasks():
    return {
        "windy gridworld": (jt.envs.windy_gridworld(gamma=GAMMA, time_limit=1000), 512, 200),
        "rainy Taxi": (jt.from_gymnasium("Taxi-v4", gamma=GAMMA, is_rainy=True), 256, 300),
        "random, 300 × 10 × 8": (random_mdp(300, 10, 8), 256, 500),
        "random, 100 × 40 × 2": (random_mdp(100, 40, 2), 256, 500),
        "50,000 runs of 5 episodes": (jt.from_gymnasium("FrozenLake-v1", gamma=GAMMA), 50_000, 5),
    }


def large_tasks():
    """Where XLA has been seen to give up the kernel, or to copy a table on every step, without a word."""
    return {
        "10,000 states": (random_mdp(10_000, 4, 3), 64, 1000),
        "100,000 episodes": (jt.from_gymnasium("FrozenLake-v1", gamma=GAMMA), 16, 100_000),
    }


def against_numba(report, title, tasks, agents=CONTROL):
    report.table(title, "Numba")
    ratios = []
    for name, (agent, peer) in agents.items():
        for problem, (env, seeds, episodes) in tasks.items():
            if (name, problem) == ("Monte Carlo", "cliff walking"):
                seeds, episodes = 256, 2  # With no time limit, its episodes average some 100,000 steps.
            ours = functools.partial(_our_lap, env, agent, seeds, episodes)
            theirs = functools.partial(_numba_lap, peer, world_of(env), seeds, episodes)
            ratios.append(report.row(name, problem, ours, theirs))
    return ratios


def _our_lap(env, agent, seeds, episodes):
    runs = jt.sweep(env, agent, seeds=seeds, episodes=episodes, progress=False)
    return Lap(runs["episode_length"].values.sum(dtype=np.int64), runs["episode_return"].values)


def _numba_lap(peer, world, seeds, episodes):
    returns, lengths = peer(world, seeds, episodes, ALPHA, EPSILON, N)
    return Lap(lengths.sum(dtype=np.int64), returns)


def against_rlax(report, seeds=2048, points=10, every=2000):
    from benchmarks import rlax_peer

    report.table("Q-learning by steps, against rlax vmap(scan)", "rlax")
    agent, steps, ratios = CONTROL["Q-learning"][0], points * every, []
    for problem, (env, _, _) in main_tasks().items():

        def ours(env=env):
            runs = jt.sweep(env, agent, seeds=seeds, steps=steps, every=every, progress=False)
            return Lap(seeds * steps, runs["reward"].values)

        def theirs(world=jax.device_put(world_of(env))):  # noqa: B008
            return Lap(seeds * steps, np.asarray(rlax_peer.q_learning(world, seeds, points, every, ALPHA, EPSILON)))

        ratios.append(report.row("Q-learning", problem, ours, theirs))
    return geometric_mean(ratios)
