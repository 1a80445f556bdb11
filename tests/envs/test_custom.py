import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrl_tabular as jt
from tests.problems import generators


class Walk(jt.CustomEnv):
    """The five-state random walk, with a hidden count of its steps."""

    num_states = 5
    num_actions = 1
    right: float = 0.5

    def reset(self, key):
        return {"place": 2, "time": 0}

    def step(self, key, state, action):
        place = state["place"] + jnp.where(jax.random.bernoulli(key, self.right), 1, -1)
        return {"place": place, "time": state["time"] + 0.1}, place == 5, (place < 0) | (place > 4)

    def observe(self, state):
        return state["place"]


def test_it_learns_the_exact_values_over_a_grid_in_one_compilation(compilations):
    with compilations() as seen:
        runs = jt.sweep(Walk(), jt.MonteCarloPrediction(), grid={"right": [1, 0.5]}, seeds=50, episodes=500, record="v")
    assert len(seen) == 1
    np.testing.assert_allclose(runs["v"].mean("seed"), [[0, 0, 1, 1, 1], np.arange(1, 6) / 6], atol=0.015)


def test_it_passes_the_checks():
    jt.testing.check_env(Walk())


def test_exact_metrics_are_refused_unless_the_truth_is_given():
    with pytest.raises(TypeError, match="needs a transition table, which Walk does not have"):
        jt.sweep(Walk(), jt.TD0(), seeds=1, episodes=1, record=["rms_error"])
    record = {"error": jt.metrics.Error(truth=np.arange(1, 6) / 6)}
    result = jt.run(Walk(), jt.TD0(init=0.5), jax.random.key(0), episodes=1, record=record)
    assert result["error"][0].item() == pytest.approx(0.235702, abs=1e-6)


def test_a_state_out_of_range_is_never_silent():
    with pytest.warns(RuntimeWarning, match="num_states"):
        assert jt.sweep(Walk(num_states=3, right=1), jt.TD0(), seeds=2, episodes=1)["diverged"].all()
    with pytest.raises(AssertionError, match="In state 2, action 0 leads to state 3, but num_states is 3"):
        jt.testing.check_env(Walk(num_states=3))


def test_masks_a_size_that_is_a_setting_and_poisson_draws():
    class Shop(jt.CustomEnv):
        size: int = jt.field(default=2, static=True)
        num_actions = 2
        num_states = property(lambda self: self.size + 1)

        def reset(self, key):
            return self.size

        def step(self, key, state, action):
            return state, jax.random.poisson(key, 3.0) + 100 * action, True

        def action_mask(self, observation):
            return jnp.array([True, observation < 0])

    runs = jt.sweep(Shop(size=4), jt.QLearning(init=[[0, 9]] * 5), seeds=1, episodes=10_000)
    assert runs["episode_return"].mean() == pytest.approx(3, abs=0.07)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"observe": lambda self, state: state}, "one integer"),
        ({"step": lambda self, key, state, action: (state, 0.0)}, "the next state, one reward and one flag"),
        ({"step": lambda self, key, state, action: (0, 0.0, True)}, "but step one shaped"),
    ],
)
def test_a_wrong_form_is_named(methods, message):
    with pytest.raises(TypeError, match=message):
        jt.sweep(type("Wrong", (Walk,), methods)(), jt.TD0(), seeds=1, episodes=1)


def test_draws_from_related_quick_keys_are_independent():
    def draws(rng):
        key = rng.key()[1]
        left, right = jax.random.split(key)
        keys = [key, left, right, jax.random.fold_in(key, 0), jax.random.fold_in(key, 1), jax.random.split(left, 20)[0]]
        return jnp.concatenate([jax.random.bits(key, (2,)) for key in keys])

    words = np.asarray(jax.jit(jax.vmap(draws))(generators(np.arange(50_000))))
    digits = np.concatenate([words >> 29, words & 7], axis=1).T
    chances = [
        stats.chisquare(np.bincount(8 * x + y, minlength=64)).pvalue for i, x in enumerate(digits) for y in digits[:i]
    ]
    assert min(chances) > 0.01 / len(chances)
