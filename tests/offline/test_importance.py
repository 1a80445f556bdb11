import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxrl_tabular as jt
from jaxrl_tabular import offline
from tests.offline.logs import A_B, FULL, read

KINDS = ("weighted", "ordinary", "per-decision")
# Two states. An action is the state it leads to; a step ends the episode one time in ten.
REWARD = np.array([[1.0, -1.0], [0.0, 3.0]])
ENV = jt.MDP(
    [[[(0.9, a, REWARD[s, a], False), (0.1, a, REWARD[s, a], True)] for a in (0, 1)] for s in (0, 1)], gamma=0.9
)
TARGET, BEHAVIOUR = np.array([[0.4, 0.6], [0.3, 0.7]]), np.full((2, 2), 0.5)


def episodes(count, seed, limit):
    random = np.random.default_rng(seed)
    action = random.integers(2, size=(count, limit))
    state = np.pad(action[:, :-1], ((0, 0), (1, 0)))
    length, time = random.geometric(0.1, (count, 1)), np.arange(1, limit + 1)
    ends, last = time == length, time == np.minimum(length, limit)
    columns = state, action, REWARD[state, action], action, action * 0 - 1, ends, last, BEHAVIOUR[state, action]
    return offline.Episodes(*(column[time <= length] for column in columns))


@pytest.mark.parametrize("sampling", KINDS)
def test_it_is_the_textbooks_formula(sampling):
    data, weights, terms = episodes(40, 0, 6), [], []
    for _, steps in data.to_frame().groupby("episode"):
        ratios = np.cumprod(TARGET[steps.state, steps.action] / 0.5)
        rewards = 0.9 ** np.arange(len(steps)) * steps.reward.to_numpy()
        weights.append(ratios[-1])
        terms.append(ratios @ rewards if sampling == "per-decision" else ratios[-1] * rewards.sum())
    found = offline.importance_sampling(data, TARGET, gamma=0.9, sampling=sampling, bootstrap=False, confidence=0.8)
    assert found.value == pytest.approx(sum(terms) / (sum(weights) if sampling == "weighted" else 40))
    assert found.effective_sample_size == pytest.approx(sum(weights) ** 2 / np.square(weights).sum())
    if sampling != "weighted":
        low, high = stats.t.interval(0.8, 39, np.mean(terms), stats.sem(terms))
        assert -np.inf < found.low <= low < high <= found.high < np.inf


@pytest.mark.parametrize("sampling", KINDS)
def test_the_interval_covers_the_exact_value_though_most_episodes_are_cut(sampling):
    exact = jt.dp.evaluate(ENV, TARGET).v[0]
    found = [offline.importance_sampling(episodes(300, i, 3), TARGET, gamma=0.9, sampling=sampling) for i in range(60)]
    value, low, high = np.array(found).T[:3]
    assert np.mean((low < exact) & (exact < high)) >= 0.88
    assert np.mean(high - low) / 2 == pytest.approx(1.96 * value.std(), rel=0.25)


def test_each_states_value_under_the_target():
    v = offline.batch_monte_carlo(episodes(20_000, 0, 4), gamma=0.9, target=TARGET)
    np.testing.assert_allclose(v, jt.dp.evaluate(ENV, TARGET).v, rtol=0.02)


@pytest.mark.parametrize("steps", [200, 2000])
def test_weights_beyond_floating_point(steps):
    good, bad = [(0, 0, 0)] * (steps - 1) + [(0, 0, 1)], [(0, 0, 0)] * (steps + 1)
    policies = {"target": [0], "behaviour": [[0.5, 0.5]]}
    assert offline.importance_sampling([good], **policies) == (1, -np.inf, np.inf, 1, 1)
    both = offline.importance_sampling([good, bad], **policies)
    assert (both.value, both.effective_sample_size) == pytest.approx((1 / 3, 9 / 5))
    assert offline.batch_monte_carlo([good, bad], first_visit=True, **policies) == pytest.approx([1 / 3])
    ordinary = offline.importance_sampling([good, bad], sampling="ordinary", **policies).value
    assert ordinary == pytest.approx(2.0**199 if steps == 200 else np.inf)


def test_gamma_zero_and_a_small_reward_before_huge_weights():
    episode, policies = [(0, 0, 3)] + [(0, 0, 0)] * 2000, {"target": [0], "behaviour": [[0.5, 0.5]]}
    assert offline.importance_sampling([episode], gamma=0, **policies).value == 3
    assert offline.importance_sampling([episode], sampling="per-decision", **policies).value == pytest.approx(6)


def test_every_form_of_policy(tmp_path):
    actions = {"NA": "left", "007": "left", "Köln": "right", "elsewhere": "up"}
    listed = pd.DataFrame({"state": list(actions), "action": list(actions.values())})
    listed.assign(probability=1.0).to_csv(tmp_path / "policy.csv", sep=";", decimal=",")
    wide, nested = pd.get_dummies(pd.Series(actions)), {state: {action: 1} for state, action in actions.items()}
    for target in (actions, pd.Series(actions), nested, listed, wide, tmp_path / "policy.csv", [0, 1, 0, 0]):
        assert offline.importance_sampling(read(FULL), target).value == -0.75
    v = offline.batch_monte_carlo(read(FULL), target=actions)
    assert v.dropna().to_dict() == {"007": -1.25, "Köln": -4.25, "NA": -0.75, "None": 0}


def test_an_array_is_indexed_by_labels_that_are_numbers():
    log = {"episode": [0, 1], "state": [2, 2], "action": [1, 2], "reward": [10, 20], "next_state": [0, 0]}
    log = jt.read_episodes(log | {"terminated": [1, 1], "behaviour_probability": [0.5, 0.5]})
    assert offline.importance_sampling(log, [0, 0, 1]).value == 10
    assert offline.importance_sampling(log, {"2": "2"}).value == 20


@pytest.mark.parametrize("sampling", KINDS)
def test_a_policy_that_the_log_says_nothing_about_is_unknown(sampling):
    with pytest.warns(UserWarning, match="never tries, as in state 0"):
        found = offline.importance_sampling([[(0, 0, 1)]], [1], behaviour=[[0.5, 0.5]], sampling=sampling)
    np.testing.assert_array_equal(found, [np.nan, np.nan, np.nan, 0, 1])


def test_what_is_missing_is_named():
    target, gap = dict.fromkeys(["NA", "007", "Köln"], "right"), read(FULL.replace("0.75", ""))
    assert offline.batch_td(gap).equals(offline.batch_td(read(FULL)))
    for log, policies, message in [
        (gap, {}, "Row 4, column behaviour_probability"),
        (read(FULL.replace("behaviour_", "")), {}, "needs a column 'behaviour_probability'"),
        (read(A_B), {}, "needs a column 'action'"),
        (gap, {"behaviour": target}, "Row 2: the behaviour policy gives the action taken, 'left', probability 0"),
        (read(FULL), {"target": {"NA": "left"}}, "no action for state '007'"),
        (read(FULL), {"target": target | {"NA": {"left": 0.5}}}, "state 'NA' sum to 0.5"),
        (read(FULL), {"target": target | {"NA": {"left": 2, "right": -1}}}, "target policy.*-1.0 is not a prob"),
        (read(FULL), {"target": target | {"NA": "Left"}}, "takes 'Left', and the log's actions are"),
        (read(FULL), {"target": [0, 0]}, "4 states, and the array 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            offline.importance_sampling(log, **{"target": target} | policies)
