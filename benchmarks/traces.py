"""Eligibility traces and planning against Numba, on small tables and on 10,000 states."""

from statistics import geometric_mean

import jax

import jaxrl_tabular as jt
from benchmarks import numba_traces as peers
from benchmarks.families import skewed
from benchmarks.learners import ALPHA, EPSILON, GAMMA, N, numba_row
from benchmarks.problems import random_mdp


def cases():
    """For each method: the agent for an env, its peer, its problems with the large one last, and the ratio to reach."""
    large = random_mdp(10_000, 4, 3)
    lake = jt.from_gymnasium("FrozenLake8x8-v1", gamma=GAMMA)
    walks = {
        "random walk, 19": (jt.envs.random_walk(19, left_reward=-1, time_limit=10_000), 2048, 200),
        "10,000 states": (large, 128, 2000),
    }
    grids = {
        "cliff walking": (jt.envs.cliff_walking(gamma=GAMMA, time_limit=1000), 1024, 500),
        "FrozenLake 8×8": (lake, 1024, 500),
        "10,000 states": (large, 128, 2000),
    }
    mazes = {
        "Dyna maze": (jt.envs.dyna_maze(time_limit=100), 1024, 200),
        "FrozenLake 8×8": (lake, 256, 300),
        "10,000 states": (large, 32, 1000),
    }
    traces, control = {"lam": peers.LAM, "alpha": ALPHA}, {"alpha": ALPHA, "epsilon": EPSILON}

    def follows(kind):
        return lambda env: kind(policy=skewed(env, 0.2), **traces)

    def plans(kind, **options):
        return lambda _: kind(planning_steps=N, **control | options)

    sweeping = plans(jt.PrioritizedSweeping, alpha=1.0, threshold=peers.THRESHOLD)
    return {
        "TD(λ)": (follows(jt.TDLambda), peers.prediction(), walks, 2),
        "true online TD(λ)": (follows(jt.TrueOnlineTDLambda), peers.prediction(true_online=True), walks, 2),
        "Sarsa(λ)": (lambda _: jt.SarsaLambda(**traces | control), peers.control(), grids, 2),
        "Watkins's Q(λ)": (lambda _: jt.WatkinsQLambda(**traces | control), peers.control(watkins=True), grids, 2),
        "Dyna-Q": (plans(jt.DynaQ), peers.dyna(), mazes, 2),
        "Dyna-Q+": (plans(jt.DynaQPlus, kappa=peers.KAPPA), peers.dyna(plus=True), mazes, 1),
        "prioritized sweeping": (sweeping, peers.prioritized_sweeping(), mazes, 1),
        "Q-learning with replay": (plans(jt.ReplayQLearning, capacity=peers.CAPACITY), peers.replay(), mazes, 1),
    }


def part(report):
    report.table("Traces and planning, in real steps", "Numba")
    results = {
        name: ([numba_row(report, name, agent(task[0]), peer, problem, *task) for problem, task in tasks.items()], goal)
        for name, (agent, peer, tasks, goal) in cases().items()
    }
    for name, ((*small, large), goal) in results.items():
        # Older JAX emits slower kernels, and is held to nothing here.
        goal *= jax.__version_info__ >= (0, 12)
        report.target(f"{name}, small tables", geometric_mean(small), at_least=goal)
        report.target(f"{name}, 10,000 states", large, at_least=goal)
