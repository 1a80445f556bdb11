"""Agents, policies and metrics as users write them."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl_tabular as jt

ENV = jt.testing.tangle()
OPTIONS = {"seeds": 8, "episodes": 30, "record": ["q"]}


class Own(jt.Control):
    alpha: float = 0.1
    scale: object = 1
    unused: float = 1
    mistake: str = ""

    def update(self, q, t, last, rng):
        row = jnp.where(t.next_mask | (self.mistake == "mask"), q[t.next_state], -jnp.inf)
        best = row.max()
        if self.mistake == "inverse":
            best *= jnp.linalg.inv(jnp.eye(2))[0, 0]
        if self.mistake == "print":
            jax.debug.print("{}", best)
        discount = 0.9 if self.mistake == "termination" else t.discount
        q = q.at[t.state, t.action].add(self.scale * self.alpha * (t.reward + discount * best - q[t.state, t.action]))
        return {"no rng": q, "shape": (rng, q[0])}.get(self.mistake, (rng, q))


def test_a_field_takes_whole_numbers_fractions_and_schedules():
    own = jt.sweep(ENV, Own(), grid={"scale": [1, 0.5]}, **OPTIONS)["q"]
    np.testing.assert_allclose(
        own, jt.sweep(ENV, jt.QLearning(), grid={"alpha": [0.1, 0.05]}, **OPTIONS)["q"], atol=1e-5
    )
    fading = optax.linear_schedule(1.0, 0.0, 100)
    own, ours = (jt.sweep(ENV, kind(alpha=fading), **OPTIONS)["q"] for kind in (Own, jt.QLearning))
    np.testing.assert_allclose(own, ours, atol=1e-5)
    with pytest.raises(ValueError, match="unused must be finite"):
        Own(unused=np.nan)


def test_a_subclass_changes_a_default_and_keeps_its_check():
    class Hasty(jt.QLearning):
        alpha = 0.9

    assert Hasty().alpha == 0.9
    with pytest.raises(ValueError, match=r"alpha must be in \[0, 1\]"):
        Hasty(alpha=2)


@pytest.mark.parametrize(("mistake", "message"), [("mask", "next_mask"), ("termination", "transition.discount")])
def test_the_checks_find_mistakes(mistake, message):
    with pytest.raises(AssertionError, match=message):
        jt.testing.check_agent(Own(mistake=mistake))


@pytest.mark.parametrize(
    ("mistake", "message"), [("no rng", "return rng, q"), ("shape", r"returned one shaped \(3,\)")]
)
def test_an_update_of_the_wrong_form_is_named(mistake, message):
    with pytest.raises(TypeError, match=message):
        jt.sweep(ENV, Own(mistake=mistake), **OPTIONS)


def test_the_user_can_ask_which_path_is_taken_and_why():
    assert jt.explain(ENV, Own()).path == "scalar"
    assert str(jt.explain(ENV, Own(), strategy="vmap")) == "vmap: it was asked for."
    for mistake, expected, operation in (("inverse", "vmap", "`lu` at"), ("print", "plain", "`debug_print` at")):
        path, reason = jt.explain(ENV, Own(mistake=mistake), episodes=5)
        assert (path, operation in reason, "test_own_agents.py" in reason) == (expected, True, True)
        with pytest.raises(AssertionError, match=operation):
            jt.testing.check_speed(Own(mistake=mistake))


def test_what_no_kernel_can_hold_runs_on_xla():
    found, expected = (jt.sweep(ENV, Own(mistake=mistake), **OPTIONS)["q"] for mistake in ("inverse", ""))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_check_of_speed_finds_a_copy():
    class Swapping(jt.QLearning):
        def start(self, spec):
            return (super().start(spec),) * 2

        def table(self, state):
            return state[0]

        def update(self, state, t, last, rng):
            return rng, (jt.updates.q_learning(state[0], t, 0.1), state[0])

    with pytest.raises(AssertionError, match="copies whole arrays"):
        jt.testing.check_speed(Swapping())


def test_own_metrics_see_every_step():
    class Earned(jt.metrics.Metric):
        def start(self, spec):
            return 0.0

        def count(self, total, t, last, env_state):
            return total + t.reward

        def measure(self, total, now):
            return total, total

    record = [
        "q",
        {"earned": Earned(), "top": lambda q: q.max(axis=1), "row": lambda q: q[0], "ends": lambda q: q[::5, 0]},
    ]
    runs = jt.sweep(ENV, jt.Sarsa(), seeds=2, episodes=30, record=record)
    np.testing.assert_allclose(runs["earned"][:, 1:], runs["episode_return"].cumsum("episode"), atol=1e-4)
    np.testing.assert_array_equal(runs["top"].sel(checkpoint=30), runs["q"].max("action"))
    assert [runs[name].dims[-1] for name in ("top", "row", "ends")] == ["state", "action", "ends_0"]


def test_the_check_of_policies():
    class Careless(jt.policies.Softmax):
        def sample(self, key, q_row, mask=None, state=None):
            return jax.random.categorical(key, q_row)

    for policy in (jt.policies.Softmax(), jt.policies.EpsilonGreedy(), jt.policies.FirstBest(), jt.policies.Uniform()):
        jt.testing.check_policy(policy)
    with pytest.raises(AssertionError, match="sample gives the shares"):
        jt.testing.check_policy(Careless())


def test_a_float_is_never_cut_to_an_integer():
    class Earned(jt.metrics.Metric):
        def start(self, spec):
            return 0

        def count(self, total, t, last, env_state):
            return total + t.reward

        def measure(self, total, now):
            return total, total

    with pytest.raises(TypeError, match=r"Earned.count puts a float.*0.0"):
        jt.sweep(ENV, jt.Sarsa(), seeds=1, episodes=1, record={"earned": Earned()})
    with pytest.raises(TypeError, match=r"Buffer.put puts a float"):
        jt.Buffer.like(0, 4).put(0, 2.5)
