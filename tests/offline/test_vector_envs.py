"""Logs made by Gymnasium's own vector envs."""

import functools

import gymnasium
import numpy as np
import pandas as pd
import pytest

import jaxrl_tabular as jt

TASKS = {"FrozenLake-v1": 8, "Taxi-v4": 12, "Blackjack-v1": None, "CliffWalking-v1": 6}
STEP = ["state", "action", "reward", "next_state", "terminated"]


def labels(observations):
    if isinstance(observations, tuple):
        return [str(list(map(int, each))) for each in zip(*observations, strict=True)]
    return observations.tolist()


@functools.cache
def logged(task, copies, mode="NextStep", steps=150, seed=0):
    """A row for each call and copy, in order of time. `reset` is the truth, which the reader does not look at."""
    make = functools.partial(gymnasium.make, task, max_episode_steps=TASKS[task])
    envs = gymnasium.vector.SyncVectorEnv([make] * copies, autoreset_mode=mode)
    envs.action_space.seed(seed)
    state, ended, episode = labels(envs.reset(seed=seed)[0]), np.zeros(copies, bool), np.arange(copies)
    rows = []
    for _ in range(steps):
        action = envs.action_space.sample()
        after, reward, terminated, truncated, _ = envs.step(action)
        columns = episode.tolist(), range(copies), state, action, reward, labels(after), terminated, truncated, ended
        rows += zip(*columns, strict=True)
        state, ended = labels(after), terminated | truncated
        episode[ended] = episode.max() + 1 + np.arange(ended.sum())
    frame = pd.DataFrame(rows, columns=["episode", "copy", *STEP, "truncated", "reset"])
    return frame.assign(reset=frame["reset"] & (mode == "NextStep"))


LAYOUTS = {
    "ids across the copies": lambda frame: (frame, {}),
    "sorted by id": lambda frame: (frame.sort_values("episode", kind="stable"), {}),
    "a column of copies": lambda frame: (frame, {"env": "copy"}),
    "one copy after another": lambda frame: (frame.sort_values("copy", kind="stable"), {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("task", TASKS)
def test_reset_rows_are_left_out_and_no_others(task, copies, layout):
    frame, columns = LAYOUTS[layout](logged(task, copies))
    assert frame["reset"].sum() > 10
    log = jt.read_episodes(frame, columns=columns)
    assert sorted(log.row) == np.flatnonzero(~frame["reset"]).tolist()
    assert log.to_frame()[STEP].values.tolist() == frame.iloc[log.row][STEP].values.tolist()
    assert log.last.sum() == frame.loc[~frame["reset"], "episode"].nunique()

    steps = frame[~frame["reset"]]
    assert len(jt.read_episodes(steps, columns=columns).row) == len(steps)


def test_one_reset_row_does_not_discount_the_next_episode():
    rows = [("a", 0, "b", 0), ("b", 8, "goal", 1), ("goal", 0, "a", 0), ("a", 0, "b", 0), ("b", 8, "goal", 1)]
    frame = pd.DataFrame(rows, columns=["state", "reward", "next_state", "terminated"])
    log = jt.read_episodes(frame, columns={"episode": None})
    assert jt.offline.batch_td(log, gamma=0.5).to_dict() == {"a": 4, "b": 8, "goal": 0}
    assert len(jt.read_episodes(frame, columns={"episode": None}, reset_rows=False).row) == 5
    with pytest.raises(ValueError, match="no reset rows"):
        jt.read_episodes(frame.drop(2), columns={"episode": None}, reset_rows=True)


def test_where_it_cannot_be_told_the_user_is_asked():
    rows = [("a", 0, "b", 0), ("b", 8, "c", 1), ("c", 0, "b", 0), ("b", 8, "a", 1)]
    frame = pd.DataFrame(rows, columns=["state", "reward", "next_state", "terminated"])
    with pytest.raises(ValueError, match=r"Row 2 starts an episode where another ended.*reset_rows=True"):
        jt.read_episodes(frame, columns={"episode": None})
    assert jt.read_episodes(frame, columns={"episode": None}, reset_rows=True).row.tolist() == [0, 1, 3]


@pytest.mark.parametrize("task", ["FrozenLake-v1", "Taxi-v4"])
def test_a_new_start_in_place_of_a_truncated_episodes_last_state_is_refused(task):
    with pytest.raises(ValueError, match="final_obs"):
        jt.read_episodes(logged(task, 2, "SameStep", 1000), columns={"env": "copy"})


def test_same_step_resets_do_no_harm_where_episodes_terminate():
    frame = logged("Blackjack-v1", 2, "SameStep")
    assert len(jt.read_episodes(frame, columns={"env": "copy"}).row) == len(frame)


def test_one_long_walk_cut_into_episodes_keeps_every_step():
    place = np.cumsum(np.random.default_rng(0).choice([-1, 1], 601)) % 9
    walk = {"episode": np.arange(600) // 20, "state": place[:-1], "next_state": place[1:], "reward": np.zeros(600)}
    walk |= {"terminated": np.zeros(600), "truncated": np.arange(600) % 20 == 19}
    assert len(jt.read_episodes(walk).row) == 600
