"""One table of agents drives the same tests for all."""

import functools
import math
import re

import jax
import numpy as np
import pytest

import jaxrl_tabular as jt
from jaxrl_tabular.engine import chunks, workers
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.requests import requested
from tests.agents import textbook
from tests.problems import tangle

ENV = tangle()
RANDOM = np.random.default_rng(1)
# Starting without ties leaves the transcriptions no choices of their own to make.
Q0, V0 = RANDOM.normal(size=(6, 3)), RANDOM.normal(size=6)
POLICY = RANDOM.uniform(0.5, 1, (6, 3)) * ENV.allowed
POLICY /= POLICY.sum(axis=1, keepdims=True)
CONTROL = {"init": Q0, "epsilon": 0.3}
EPISODES, SEED = 30, 7

AGENTS = {
    "td0": (jt.TD0(alpha=0.3, init=V0, policy=POLICY), textbook.td0),
    "sarsa": (jt.Sarsa(alpha=0.3, **CONTROL), textbook.sarsa),
    "q-learning": (jt.QLearning(alpha=0.3, **CONTROL), textbook.q_learning),
    "expected-sarsa": (jt.ExpectedSarsa(alpha=0.3, **CONTROL), textbook.expected_sarsa),
    "double-q": (jt.DoubleQLearning(alpha=0.3, **CONTROL), textbook.double_q_learning),
    "n-step-sarsa": (jt.NStepSarsa(n=3, alpha=0.3, **CONTROL), textbook.n_step_sarsa),
    "monte-carlo": (jt.MonteCarloControl(**CONTROL), textbook.monte_carlo),
    "monte-carlo-constant": (jt.MonteCarloControl(first_visit=False, alpha=0.3, **CONTROL), textbook.monte_carlo),
}


# Tests of one agent stay in one process, and share what it has compiled.
@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in AGENTS])
def name(request):
    return request.param


def table_of(agent):
    return "qv"[np.ndim(agent.init) == 1]


def sweep(agent, **options):
    options = {"seeds": [SEED], "episodes": EPISODES, "record": [table_of(agent)]} | options
    return jt.sweep(ENV, agent, **options)


@functools.cache
def spy_class(kind):
    log = []

    class Spy(kind):
        def update(self, state, transition, last, rng):
            jax.debug.callback(lambda *step: log.append(step), transition, last, rng.bits()[1] & 1)
            return super().update(state, transition, last, rng)

    return Spy, log


def spied_on(agent):
    """The episodes that `agent` lives through. The callback keeps this run out of the tuned kernel."""
    spy, log = spy_class(type(agent))
    log.clear()
    runs = sweep(spy(**agent.settings()))
    episodes, steps = [], []
    for t, last, coin in jax.device_get(log):
        steps.append((t, int(coin)))
        if last:
            states = [int(t.state) for t, _ in steps] + [int(t.next_state)]
            actions = [int(t.action) for t, _ in steps] + [None if t.next_action is None else int(t.next_action)]
            rewards = [None] + [float(t.reward) for t, _ in steps]
            episodes.append(textbook.Episode(states, actions, rewards, t.discount == 0, [coin for _, coin in steps]))
            steps = []
    return episodes, runs


def test_agrees_with_the_textbook(name):
    agent, transcription = AGENTS[name]
    episodes, spied = spied_on(agent)
    assert len(episodes) == EPISODES
    assert 0 < sum(e.terminated for e in episodes) < EPISODES
    assert all(ENV.allowed[s, a] for e in episodes for s, a in zip(e.S[:-1], e.A, strict=False))
    expected = agent.init.copy()
    transcription(expected, episodes, textbook.World(ENV.gamma, ENV.allowed, lambda *_: None), agent)

    for runs in (spied, sweep(agent)):
        run = runs.sel(seed=SEED)
        np.testing.assert_allclose(run[table_of(agent)], expected, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(run["episode_return"], [sum(e.R[1:]) for e in episodes], rtol=1e-5, atol=1e-6)
        np.testing.assert_array_equal(run["episode_length"], [e.T for e in episodes])
        assert run["truncated_episodes"] == sum(not e.terminated for e in episodes)


def test_chooses_each_action_when_the_textbook_does(name):
    agent, transcription = AGENTS[name]
    if "epsilon" not in agent.settings():
        pytest.skip("follows a fixed policy")
    agent, greedy = agent.replace(epsilon=0.0, init=agent.init + 5), []

    def choose(row, state, action):
        greedy.append(action == np.argmax(np.where(ENV.allowed[state], row, -np.inf)))

    transcription(agent.init.copy(), spied_on(agent)[0], textbook.World(ENV.gamma, ENV.allowed, choose), agent)
    assert len(greedy) >= EPISODES
    assert all(greedy)


def test_strategies_agree(name):
    agent = AGENTS[name][0]
    scalar, lockstep = (sweep(agent, seeds=16, strategy=strategy) for strategy in ("scalar", "vmap"))
    np.testing.assert_array_equal(scalar["episode_length"], lockstep["episode_length"])
    for variable in scalar.data_vars:
        np.testing.assert_allclose(scalar[variable], lockstep[variable], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("strategy", ["scalar", "vmap"])
def test_a_seed_does_not_depend_on_its_batch(name, strategy):
    agent = AGENTS[name][0]
    alone = sweep(agent, strategy=strategy, workers=1).sel(seed=SEED)
    many = 3000 if strategy == "scalar" else 8
    crowd = sweep(agent, strategy=strategy, seeds=many, grid={"gamma": [0.5, 0.9]}, workers=3)
    assert alone.equals(crowd.sel(seed=SEED, gamma=0.9, drop=True).assign_coords(seed=SEED))
    assert not alone["episode_return"].equals(crowd["episode_return"].sel(seed=0, gamma=0.9, drop=True))


def test_more_numbers_and_seeds_compile_nothing(name, compilations):
    agent = AGENTS[name][0]
    sweep(agent)
    grid = {key: [0.2, 1] for key in ("alpha", "epsilon") if agent.settings().get(key)} | {"gamma": [0.3, 1]}
    grid |= {"n": [1, 2, 5]} if hasattr(agent, "n") else {}
    with compilations() as seen:
        sweep(agent)
        sweep(agent, seeds=40, grid=grid)
    assert seen == []


@functools.cache
def large_env():
    return tangle(states=211, time_limit=300)


@pytest.mark.parametrize("strategy", ["scalar", "vmap"])
def test_no_table_is_copied_inside_the_loop(name, strategy):
    """A copy on each step changes no result, and makes a large problem a hundred times slower."""
    env, agent = large_env(), AGENTS[name][0]
    tables = {
        key: env.allowed / env.allowed.sum(1, keepdims=True)
        for key, x in agent.settings().items()
        if isinstance(x, jt.policies.Fixed)
    }
    job = Job(env=env, agent=agent.replace(init=0.0, **tables), **requested(400, strategy=strategy))
    group = workers.Group({0: job}, np.arange(8), 1, jax.devices()[0])
    chunk = group.chunk(0, 8)[2]
    if strategy == "scalar":
        batcher = chunks.OneAfterAnother(group.shapes)
        batcher.begin(chunk)
        lowered = chunks._advance_queue.lower(chunk, batcher.queue, np.int32(1))
    else:
        lowered = chunks._advance_all.lower(chunk, chunks._start_all.eval_shape(chunk), np.int32(1))
    assert ("xla_cpu_small_call" in lowered.as_text()) == (strategy == "scalar")
    in_loops = lowered.compile().as_text().split("\nENTRY")[0]
    shapes = re.findall(r"= \w+\[([\d,]+)\]\S* (?:copy|select)\(", in_loops)
    large = [shape for shape in shapes if math.prod(map(int, shape.split(","))) >= 200]
    assert large == []
