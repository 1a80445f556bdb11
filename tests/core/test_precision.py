import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxrl_tabular.core.precision import Count, Exact


@given(st.integers(0, 2**40), st.integers(0, 2**31 - 1))
def test_counts_carry_into_the_high_word(start, amount):
    before = jax.tree.map(jnp.asarray, Count.of(start))
    after = before.plus(amount)
    assert jax.device_get(after).to_int64() == start + amount
    assert jax.device_get(after.minus(before)).to_int64() == amount
    assert after.to_int32() == min(start + amount, 2**31 - 1)


def test_float64_numbers_survive_jit():
    values = np.array([0.1, 1 / 3, -1e-300])
    np.testing.assert_array_equal(jax.jit(lambda x: x)(Exact.of(values)).to_numpy(), values)
    with jax.enable_x64():
        np.testing.assert_array_equal(Exact.of(values).to_jax(np.float64), values)
