import numpy as np
import pytest

import jaxrl_tabular as jt

# A machine that breaks for good half of the time.
P, R = [[[0.5, 0.5], [0, 1]]], [1, 0]


def test_episodes_that_could_be_caught_in_an_absorbing_state_are_refused_before_the_run():
    machine = jt.from_arrays(P, R, gamma=0.9, state_names=["working", "broken"])
    with pytest.raises(ValueError, match=r"never ends.*terminal="):
        jt.sweep(machine, jt.TD0(), seeds=1, episodes=1)


def test_each_remedy_that_the_refusal_names_is_accepted():
    jt.from_arrays(P, R).check_length("step")
    jt.from_arrays(P, R, time_limit=9).check_length("episode")
    runs = jt.sweep(jt.from_arrays(P, R, terminal=[1]), jt.TD0(), seeds=1, episodes=2000)
    assert runs["episode_length"].mean() == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("env", [jt.envs.gridworld_5x5(), jt.envs.river_swim(time_limit=None)])
def test_a_problem_that_never_ends_is_not_run_by_episodes(env):
    with pytest.raises(ValueError, match=r"never ends\. Give steps="):
        jt.sweep(env, jt.QLearning(), seeds=1, episodes=1)


def test_a_closed_loop_of_states_is_refused_only_if_an_episode_can_get_there():
    ends, loop = [(1.0, 0, 0.0, True)], [[[(1.0, 3, 0.0, False)]], [[(1.0, 2, 0.0, False)]]]
    fork = jt.MDP([[ends], [ends, [(1.0, 2, 0.0, False)]], *loop], state_names=["safe", "fork", "ping", "pong"])
    fork.check_length("episode")
    with pytest.raises(ValueError, match="enters state 'ping' can never end"):
        jt.sweep(fork.starting_at("fork"), jt.QLearning(), seeds=1, episodes=1)


@pytest.mark.parametrize("seed", range(20))
def test_traps_are_the_states_from_which_no_walk_reaches_an_ending(seed):
    rng, size = np.random.default_rng(seed), 12
    successor, ending = rng.integers(size, size=(size, 2)), rng.random((size, 2)) < 0.15
    allowed = np.column_stack([np.ones(size, bool), rng.random(size) < 0.4])
    mdp = jt.MDP([[[(1.0, successor[s, a], 0.0, ending[s, a])] for a in (0, 1)] for s in range(size)], mask=allowed)
    can_end = np.zeros(size, bool)
    for _ in range(size):
        can_end = (allowed & (ending | can_end[successor])).any(axis=1)
    np.testing.assert_array_equal(mdp.outcomes.traps(mdp.allowed), ~can_end)
