import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_tabular as jt
from tests.problems import corridor, tangle

ENV, KEYS = tangle(), jax.random.split(jax.random.key(3), 4)


def central_difference(function, point, direction, size=1e-6):
    return (function(point + size * direction) - function(point - size * direction)) / (2 * size)


@pytest.mark.parametrize("kind", [jt.QLearning, jt.NStepTD])
def test_the_gradient_of_a_step_size_matches_finite_differences(kind):
    @jax.jit
    def loss(alpha):
        agent, options = kind(alpha=alpha, policy=jt.policies.Uniform()), {"record": ["rms_error"], "dtype": "float64"}
        return jax.vmap(lambda key: jt.run(ENV, agent, key, steps=300, **options)["rms_error"][-1])(KEYS).mean()

    with jax.enable_x64():
        value, gradient = jax.value_and_grad(loss)(0.2)
        assert float(value) == pytest.approx(float(loss(0.2)), rel=1e-12)
        assert float(gradient) == pytest.approx(float(central_difference(loss, 0.2, 1)), rel=1e-6)


@pytest.mark.oldest
def test_the_gradient_of_a_whole_table_matches_finite_differences():
    env, (init, direction) = tangle(20), np.random.default_rng(0).normal(size=(2, 20, 3))

    @jax.jit
    def loss(init):
        result = jt.run(env, jt.Sarsa(init=init), KEYS[0], steps=200, record=["q", "rms_error"], dtype="float64")
        return jnp.square(result["q"]).sum() + result["rms_error"].sum()

    with jax.enable_x64():
        slope = np.vdot(jax.grad(loss)(init), direction)
        assert slope == pytest.approx(float(central_difference(loss, init, direction)), rel=1e-6)


@pytest.mark.parametrize("derivative", [jax.jacfwd, jax.grad, lambda f: jax.jacfwd(jax.grad(f))])
def test_by_episodes_in_each_mode(derivative):
    def value(alpha):
        return jt.run(corridor([2.0]), jt.TD0(alpha=alpha), KEYS[0], episodes=3, record=["v"])["v"][0]

    def exact(alpha):
        return 2 * (1 - (1 - alpha) ** 3)

    assert float(derivative(value)(0.25)) == pytest.approx(float(derivative(exact)(0.25)))


def test_through_a_schedule_and_a_garnet_in_float64():
    env, options = jt.envs.garnet(4, 2, 2), {"record": ["rms_error"], "checkpoints": 1, "dtype": "float64"}

    @jax.jit
    def loss(first):
        agent = jt.TD0(alpha=lambda step: first / (1 + step.astype(float)))
        return jt.run(env, agent, KEYS[0], steps=50, **options)["rms_error"][-1]

    with jax.enable_x64():
        assert float(jax.grad(loss)(0.5)) == pytest.approx(float(central_difference(loss, 0.5, 1)), rel=1e-6)


def mean_of(name, make):
    return lambda x: jt.run(ENV, make(x), KEYS[0], episodes=3, record=["q", "greedy_value"])[name].mean()


@pytest.mark.parametrize(
    ("name", "make", "setting"),
    [
        ("q", lambda x: jt.ExpectedSarsa(epsilon=x), "epsilon"),
        ("episode_return", lambda x: jt.Sarsa(policy=jt.policies.Softmax(x)), "temperature"),
        ("episode_return", lambda x: jt.QLearning(alpha=x), "alpha"),
        ("greedy_value", lambda x: jt.QLearning(alpha=x, policy=jt.policies.Uniform()), "alpha"),
    ],
)
def test_a_derivative_through_the_choice_of_actions_is_refused(name, make, setting):
    with pytest.raises(ValueError, match=f"no derivative by agent.*{setting}"):
        jax.eval_shape(jax.grad(mean_of(name, make)), 0.3)


def test_forward_mode_marks_what_it_cannot_give():
    assert np.isnan(jax.jacfwd(mean_of("episode_return", lambda x: jt.QLearning(alpha=x)))(0.3))


def test_a_derivative_that_is_zero_is_given():
    assert jax.grad(mean_of("episode_return", lambda x: jt.QLearning(alpha=x, policy=jt.policies.Uniform())))(0.3) == 0


@pytest.mark.parametrize("kind", [jt.TDLambda, jt.TrueOnlineTDLambda])
def test_the_derivative_by_lam_at_zero(kind):
    def first(lam):
        return jt.run(corridor([0.0, 0.0, 4.0]), kind(alpha=0.5, lam=lam), KEYS[0], episodes=1, record=["v"])["v"]

    # One episode leaves 2 λ², 2 λ and 2.
    np.testing.assert_allclose(jax.jacfwd(first)(0.0)[:3], [0, 2, 0], atol=1e-5)
