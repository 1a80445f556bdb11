import numpy as np
import pytest

import jaxrl_tabular as jt
from jaxrl_tabular import offline

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def pulls(action, probability, state=0):
    """One step in each episode, which pays the action's number."""
    action, probability, state = np.broadcast_arrays(action, probability, state)
    log = {"episode": np.arange(len(action)), "state": state, "action": action, "reward": action}
    ends = {"next_state": np.full(len(action), -1), "terminated": np.ones(len(action))}
    return jt.read_episodes(log | ends | {"behaviour_probability": probability})


def drawn(chance, seed=0):
    """Of two actions, with this chance of the second at each step; and the chance of the one drawn."""
    action = (np.random.default_rng(seed).random(len(chance)) < chance).astype(int)
    return action, np.where(action, chance, 1 - chance)


RISING = np.linspace(0.05, 0.95, 2000)
ACTION, PROBABILITY = drawn(RISING)
IMPOSSIBLE = {
    "certain of both": pulls([0, 1] * 10, 1.0),
    "likely of both": pulls([0, 1] * 10, 0.7),
    "a half for each of four": pulls([0, 1, 2, 3] * 10, 0.5),
    "that of the other action": pulls(ACTION, 1 - PROBABILITY),
    "that of the greedy action": pulls(ACTION, np.maximum(RISING, 1 - RISING)),
    "divided by a hundred": pulls(ACTION, PROBABILITY / 100),
    "exploration left out of the log": pulls([1] * 200, 0.8),
}


@pytest.mark.parametrize("log", IMPOSSIBLE.values(), ids=IMPOSSIBLE)
def test_probabilities_that_no_policy_has_are_refused_wherever_they_are_used(log):
    for method in (offline.importance_sampling, offline.batch_monte_carlo):
        with pytest.raises(ValueError, match="behaviour probabilities cannot be right"):
            method(log, target={0: 1})
    with pytest.raises(ValueError, match="cannot be right"):
        jt.replay(jt.OffPolicyMonteCarloControl(), log)
    assert offline.batch_td(log)[0] == pytest.approx(log.reward.mean())


def test_states_that_never_repeat_are_checked_together():
    log = pulls(ACTION, PROBABILITY / 2, state=np.arange(2000))
    with pytest.raises(ValueError, match="times out of 2,000, with probabilities such as"):
        offline.importance_sampling(log, np.ones(2000, int))


@pytest.mark.parametrize("digits", [2, 16])
@pytest.mark.parametrize(
    "chance", [RISING, np.repeat([0.1, 0.9], 500), np.tile([0.1, 0.9], 500), np.full(5000, 1 / 3)], ids=len
)
def test_a_policy_may_change_and_its_probabilities_be_rounded(chance, digits):
    for seed in range(5):
        action, probability = drawn(chance, seed)
        found = offline.importance_sampling(pulls(action, probability.round(digits)), {0: 1}, sampling="ordinary")
        assert found.value == pytest.approx(1, abs=0.25)


def test_another_behaviour_policy_than_the_logs_is_refused():
    with pytest.raises(ValueError, match="cannot be right"):
        offline.importance_sampling(pulls(ACTION, PROBABILITY), {0: 1}, behaviour={0: {0: 0.9, 1: 0.1}})


def test_an_action_that_had_no_chance_cannot_be_judged():
    either = {0: {0: 0.5, 1: 0.5}}
    for log, options in [
        (pulls([0, 1], 1.0), {"target": {0: 1}}),
        (pulls([0, 1], 0.5, state=[0, 1]), {"target": either | {1: 1}, "behaviour": {0: 0, 1: 1}}),
        (pulls([0, 1] * 10 + [2], 0.5, state=[0] * 20 + [1]), {"target": {0: {0: 0.5, 2: 0.5}, 1: 2}}),
    ]:
        with pytest.raises(ValueError, match=r"Row 0: in state 0 the target policy.*no chance"):
            offline.importance_sampling(log, **options)


def test_what_the_target_would_do_where_it_never_goes_does_not_matter():
    episodes, behaviour = [[(0, 0, 3.0)], [(0, 1, 0.0), (1, 0, 1.0)]], [[0.5, 0.5], [1, 0]]
    assert offline.importance_sampling(episodes, [0, 1], behaviour=behaviour).value == 3
