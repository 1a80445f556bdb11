import pytest

import jaxrl_tabular as jt

# A machine that breaks for good half of the time.
P, R = [[[0.5, 0.5], [0, 1]]], [1, 0]


def test_episodes_that_could_be_caught_in_an_absorbing_state_are_refused_before_the_run():
    machine = jt.from_arrays(P, R, gamma=0.9, state_names=["working", "broken"])
    with pytest.raises(ValueError, match=r"enters state 'broken' never leaves it.*terminal="):
        jt.sweep(machine, jt.TD0(), seeds=1, episodes=1)


def test_each_remedy_that_the_refusal_names_is_accepted():
    jt.from_arrays(P, R).check_length("step")
    jt.from_arrays(P, R, time_limit=9).check_length("episode")
    runs = jt.sweep(jt.from_arrays(P, R, terminal=[1]), jt.TD0(), seeds=1, episodes=2000)
    assert runs["episode_length"].mean() == pytest.approx(2, abs=0.15)
