import jax
import numpy as np

from jaxrl_tabular.core import powers


def test_they_match_float64_and_are_exact_at_their_ends():
    x = -np.float32(np.append(0, np.geomspace(1e-9, 120, 20_000)))
    np.testing.assert_allclose(jax.jit(powers.exp2)(x), np.exp2(x.astype(float)), rtol=3e-7)
    x = np.float32(np.geomspace(1, 1e30, 20_001))
    np.testing.assert_allclose(jax.jit(powers.log2)(x), np.log2(x.astype(float)), rtol=3e-7, atol=3e-7)
    assert powers.exp2(np.float32([0, -200, -np.inf])).tolist() == [1, 0, 0]
    assert powers.log2(np.float32([1, 2, 1024])).tolist() == [0, 1, 10]


def test_their_derivatives():
    np.testing.assert_allclose(jax.grad(lambda x: powers.exp2(-0.5 * powers.log2(x)))(4.0), -1 / 16, rtol=1e-6)
