import numpy as np
import pytest

import jaxrl_tabular as jt
from jaxrl_tabular.schedules import Exponential, Linear, Polynomial, RescaledLinear
from tests.problems import corridor


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (Linear(end=0.2, over=4), [1, 0.6, 0.2, 0.2]),
        (Exponential(start=0.5, half_life=2), [0.5, 0.25, 0.125, 0.0625]),
        (Polynomial(power=2, scale=2), [1, 1 / 4, 1 / 9, 1 / 16]),
        (RescaledLinear(gamma=0.75), [1, 1 / 1.5, 1 / 2, 1 / 2.5]),
    ],
)
def test_values(schedule, expected):
    steps = [jt.updates.td0([0], jt.Transition(0, 0, 1, 0, 0), schedule, step=count) for count in (0, 2, 4, 6)]
    np.testing.assert_allclose(np.ravel(steps), expected, rtol=1e-6)


@pytest.mark.parametrize("kind", [jt.QLearning, jt.NStepSarsa])
@pytest.mark.parametrize(
    ("by", "expected"), [("step", [1, 1 / 2, 1 / 3]), ("episode", [1, 1, 1 / 2]), ("visit", [1, 1, 1])]
)
def test_each_clock(kind, by, expected):
    agent = kind(alpha=Polynomial(by=by), **({"n": 1} if kind is jt.NStepSarsa else {}))
    q = jt.replay(agent, [[(0, 1), (1, 1)], [(2, 1)]], gamma=0)["q"]
    np.testing.assert_allclose(q[-1, :, 0], expected, rtol=1e-6)


@pytest.mark.parametrize("kind", [jt.TD0, jt.MonteCarloPrediction])
def test_one_over_visits_is_the_sample_average(kind):
    episodes = [[(0, 3), (0, 3)], [(1, 5)], [(0, 9), (0, 9)]]
    np.testing.assert_allclose(
        jt.replay(kind(alpha=Polynomial(by="visit")), episodes, gamma=0)["v"][-1], [6, 5], rtol=1e-6
    )


def test_epsilon_by_visit_counts_each_state_apart():
    def fork(next_state, ends):
        return [[(1.0, next_state, 0, ends)]] * 2

    # The second state comes up far less often.
    env = jt.MDP([fork(0, True), fork(1, True)], start=[0.9, 0.1])
    agent = jt.QLearning(alpha=0, epsilon=Linear(over=20, by="visit"), init=[[1, 0], [1, 0]])
    visits = jt.sweep(env, agent, seeds=2000, episodes=1000, record=["visits"], checkpoints=1)["visits"]
    np.testing.assert_allclose(visits.isel(checkpoint=1, action=1).mean("seed"), 10.5 / 2, rtol=0.04)


def test_their_parameters_are_swept_in_one_compilation(compilations):
    agent = jt.Sarsa(alpha=Polynomial(by="episode"), policy=jt.policies.Softmax(Exponential(half_life=5)))
    grid = {"alpha.start": [0.25, 0.5], "half_life": [1, 9]}
    with compilations() as seen:
        q = jt.sweep(corridor([1.0]), agent, grid=grid, seeds=1, episodes=1, record=["q"])["q"]
    assert len(seen) == 1
    assert q.squeeze().values.tolist() == [[0.25, 0.25], [0.5, 0.5]]
    with pytest.raises(ValueError, match=r"ambiguous. Write 'agent.*start' or 'agent.*start'"):
        jt.sweep(corridor([1.0]), agent, grid={"start": [0.1]}, seeds=1, episodes=1)
