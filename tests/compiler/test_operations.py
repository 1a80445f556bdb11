"""Each rule against XLA."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from jax import lax

from jaxrl_tabular.compiler.program import Unsupported
from jaxrl_tabular.core.keys import QUICK
from tests.compiler.harness import assert_means_what_jax_means, awkward, in_lanes, traced

pytestmark = pytest.mark.oldest
WHOLE, REAL = ("int8", "uint8", "int32", "uint32", "int64"), ("float32", "float64")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [*WHOLE, *REAL, "bool"])
def test_arithmetic_on_awkward_numbers(dtype, random):
    def everything(x, y):
        found = [x < y, x <= y, x == y, x != y, x > y, x >= y, jnp.maximum(x, y), jnp.minimum(x, y), x + y, x * y]
        found += [x.astype(other) for other in (*WHOLE, *REAL, "bool")]
        if dtype != "bool":
            found += [x - y, -x, lax.div(x, y), lax.rem(x, y), abs(x), lax.sign(x), x**3, x**0, lax.clamp(x, y, x + 3)]
        if dtype in REAL:
            found += [lax.floor(x), lax.ceil(x), lax.round(x), jnp.round(x), lax.sqrt(x), jnp.isfinite(x), x**-2]
        else:
            found += [x & y, x | y, x ^ y, ~x]
        if dtype in WHOLE:
            found += [lax.shift_left(x, y), lax.shift_right_logical(x, y), lax.shift_right_arithmetic(x, y)]
            found += [lax.population_count(x), lax.clz(x), x // y, x % y]
        return found

    x, y = (awkward(random, dtype, cases=256) for _ in range(2))
    if dtype in WHOLE:
        x[0], y[0] = np.iinfo(dtype).min, np.array(-1).astype(dtype)
    with jax.enable_x64():
        assert_means_what_jax_means(everything, x, y)


ARRAY_CODE = {
    "read": lambda x, i, j: (x[i], x[i, j], x[:, j], x[i, 1:], lax.dynamic_slice(x, (i, j), (2, 2)), x.ravel()[i]),
    "gather": lambda x, i, j: (
        x[jnp.array([i, j, 1])],
        x[jnp.array([i, 0]), jnp.array([j, 1])],
        jnp.take(x, jnp.array([i, j]), axis=1),
        jnp.take(x, jnp.array([i, j]), mode="clip"),
        x.at[i, j].get(mode="fill", fill_value=7),
        jnp.take_along_axis(x, jnp.arange(len(x))[:, None] - j, 1),
    ),
    "write": lambda x, i, j: (
        x.at[i].set(1),
        x.at[i, j].add(x[j, i]),
        x.at[:, j].multiply(2),
        x.at[i, j].max(3, mode="clip"),
        x.at[i].set(x[j]).at[j].set(x[i]),
        lax.dynamic_update_slice(x, x[:2, :2], (i, j)),
    ),
    "scatter": lambda x, i, j: (
        x.at[jnp.array([i, j, i])].add(1),
        x.at[jnp.arange(len(x)), j].min(x[:, 0]),
        jax.vmap(lambda row, k: row.at[k].set(9))(x, jnp.arange(len(x)) - j),
        jnp.bincount(x.ravel().astype(int), length=40),
    ),
    "move": lambda x, i, j: (
        x.T,
        x[::-1, ::2],
        (x + 1).T.reshape(x.shape),
        jnp.concatenate([x, x[:1], x * 2]),
        jnp.stack([x, -x], axis=1),
        lax.pad(x, 5.0, [(1, -1, 1), (-1, 2, 0)]),
        jnp.tile(x, (1, 2)),
        jnp.roll(x, j % 5, 0),
        jnp.split(x, [1], axis=1),
        jnp.unstack(x, axis=1),
        lax.bitcast_convert_type(lax.bitcast_convert_type(jnp.nan_to_num(x), np.uint8)[..., ::-1], np.int32),
        jnp.where(jnp.arange(x.shape[1]) == j, x[:, :1], x),
        x[:0].sum(),
    ),
    "reduce": lambda x, i, j: [
        (f(x), f(x, 0), f(x, 1))
        for f in (jnp.max, jnp.min, jnp.argmax, jnp.argmin, jnp.any, jnp.all, lambda x, k=None: jnp.sum(tame(x), k))
    ],
    "multiply": lambda x, i, j: (
        (y := tame(x)) @ y[i],
        y.T @ y,
        jnp.einsum("sa,sa->s", y, y),
        jnp.einsum("sa,sb->bas", y, y),
        jnp.prod(jnp.sign(y) + 2 * (y == 0)),
    ),
    "run along": lambda x, i, j: (tame(x).cumsum(0), tame(x)[i].cumsum(), lax.cummax(tame(x), 1, reverse=True)),
    "sort": lambda x, i, j: (
        jnp.sort(x[i]),
        jnp.argsort(x, axis=0),
        jnp.argsort(x.ravel(), descending=True),
        lax.top_k(tame(x[:, j]), 2),
        jnp.searchsorted(jnp.sort(x[:, 0]), x[i]),
    ),
    "branch": lambda x, i, j: (
        lax.cond(i < j, lambda a, b: (a.at[i].set(b[j]), b), lambda a, b: (a, b.at[j].set(a[i])), x, x + 1),
        lax.cond(i < j, lambda a, b: (b, a), lambda a, b: (a, a), x, -x),
        lax.switch(j % 5 - 1, [lambda: x[i], lambda: x[0] + 1, lambda: jnp.zeros(x.shape[1])]),
    ),
    "loop": lambda x, i, j: (
        lax.fori_loop(0, i % 7, lambda k, pair: (pair[1].at[k, j].add(x[k, 0]), pair[0]), (x, x)),
        lax.scan(lambda c, row: (jnp.maximum(c, row), c[j]), x[i], x, reverse=True),
        jax.vmap(lambda y: lax.while_loop(lambda y: y < 3, lambda y: y + 1, y))(tame(x[i])),
        lax.fori_loop(0, j % 3, lambda _, y: y[::-1] + 1, x),
    ),
}


CORNERS = {
    "empty arrays": lambda x, i: (
        jnp.sort(x[:0]),
        jnp.argsort(x[:, :0]),
        x[:, :0].cumsum(1),
        x[:0].T @ x[:0],
        lax.scatter_add(x[0, :0], i[None, None], x[0, :1], lax.ScatterDimensionNumbers((), (0,), (0,))),
        lax.scan(lambda total, row: (total + row, total), x[0], x[:0], unroll=2),
    ),
    "a broadcast that transposes": lambda x, i: lax.broadcast_in_dim(x, (3, 1, 4), (2, 0)),
    "more rows than the index type counts": lambda x, i: jax.vmap(lax.dynamic_update_slice, (0, None, 0))(
        jnp.zeros((300, 3)), x[0, :1], [(jnp.arange(300) + i).astype("uint8") % 3]
    ),
    "fills": lambda x, i: (
        1 / x.at[i].get(mode="fill", fill_value=-0.0),
        jax.random.key_data(jnp.take(jax.random.split(jax.random.key(i)), i[None])),
    ),
    "a choice by platform": lambda x, i: lax.platform_dependent(x, tpu=jnp.sign, default=jnp.abs),
    "library code": lambda x, i: (
        jnp.sinc(x),
        jnp.polyval(x[0], x),
        jax.scipy.special.ndtri(x / 6),
        jax.scipy.special.gamma(x / 2 + 0.1),
        jax.grad(lambda x: jnp.tanh(x / 4).sum())(x),
    ),
    "a long chain": lambda x, i: functools.reduce(lambda y, _: lax.neg(y), range(1200), jnp.tile(x, (20, 1))),
}


@pytest.mark.parametrize("name", CORNERS)
def test_a_corner_of_jax(name, random):
    x, i = np.float32(random.integers(-20, 20, (4, 4, 3)) / 4), np.int32([1, -1, 5, -7])
    assert_means_what_jax_means(CORNERS[name], x, i, widths=(1, 4), rtol=1e-4, atol=1e-6)


def tame(x):
    return jnp.where(abs(x) < 100, x, 0)


@pytest.mark.parametrize("shape", [(4, 3), (37, 5), (3, 35)], ids=str)
@pytest.mark.parametrize("name", ARRAY_CODE)
def test_array_code_with_any_index(name, shape, random):
    indices = (
        np.where(random.random(16) < 0.5, awkward(random, "int32"), random.integers(-4, 4, 16, "int32")) for _ in "ij"
    )
    assert_means_what_jax_means(ARRAY_CODE[name], awkward(random, "float32", shape), *indices, widths=(1, 8))


UNARY = ["exp", "exp2", "expm1", "log", "log1p", "logistic", "tanh", "rsqrt", "cbrt", "sin", "cos", "tan", "atan"]
UNARY += ["asin", "acos", "sinh", "cosh", "atanh", "erf", "erfc", "erf_inv", "asinh", "acosh"]


@pytest.mark.parametrize("dtype", REAL)
def test_elementary_functions(dtype, random):
    def everything(x, y):
        return (
            [getattr(lax, name)(x) for name in UNARY],
            jnp.log2(x),
            lax.pow(x, y),
            lax.atan2(x, y),
            jnp.nextafter(x, y),
        )

    odd = [0.0, 1.0, -1.0, 2.0, -3.0, 0.5, np.inf, -np.inf, np.nan]
    pairs = np.array(list(itertools.product(odd, odd))).T
    x, y = np.hstack([pairs, random.normal(size=(2, 431)) * 10.0 ** random.uniform(-4, 1.2, (2, 431))]).astype(dtype)
    with jax.enable_x64():
        tolerance = 40 * np.finfo(dtype).eps if dtype == "float32" else 1e-12
        assert_means_what_jax_means(everything, x, y, widths=(1, 8), rtol=tolerance, atol=np.finfo(dtype).tiny)


@pytest.mark.parametrize("dtype", REAL)
def test_gamma_functions(dtype, random):
    """Against SciPy, since older versions of JAX are less accurate here."""
    odd = [0.0, 1.0, -1.0, 2.0, -3.0, 0.5, np.inf, np.nan]
    x = np.hstack([odd, random.normal(size=504) * 10.0 ** random.uniform(-4, 1.2, 504)]).astype(dtype)
    with jax.enable_x64():
        found = in_lanes(traced(lambda x: (lax.lgamma(x), lax.digamma(x)), x), (x,), 8)
    wanted = [function(np.float64(x)) for function in (scipy.special.gammaln, scipy.special.digamma)]
    np.testing.assert_allclose(found, wanted, rtol=np.finfo(dtype).eps if dtype == "float32" else 1e-12)


@pytest.mark.parametrize("impl", ["threefry2x32", QUICK], ids=str)
def test_jax_random(impl, random):
    def draws(words):
        key, weights = jax.random.wrap_key_data(words, impl=impl), jnp.arange(1.0, 6.0)
        keys = jax.random.split(jax.random.fold_in(key, words[0]), 40)
        return (
            jax.random.key_data(keys[words[1] % 40]),
            jax.random.key_data(jax.random.key(words[0], impl=impl)),
            jax.random.uniform(keys[0], (3, 20)),
            jax.random.normal(keys[1], (2,)),
            jax.random.randint(keys[2], (), 0, 7),
            jax.random.categorical(keys[3], weights),
            jax.random.choice(keys[4], 5, p=weights / 15),
            jax.random.permutation(keys[5], 20),
            jax.random.dirichlet(keys[6], weights / 2),
            jax.vmap(jax.random.bernoulli)(keys),
            # Apart, since JAX gives the small rates of a mixed call a stand-in at which rounding decides the draws.
            [jax.random.poisson(keys[7], rates) for rates in (weights, 8 + 4 * weights) if impl != QUICK],
        )

    assert_means_what_jax_means(draws, random.integers(2**32, size=(16, 2), dtype="u4"), widths=(1, 4), rtol=1e-4)


def test_an_operation_with_no_rule_names_its_line():
    with pytest.raises(Unsupported, match="cholesky") as error:
        traced(lambda x: jnp.linalg.cholesky(x), np.ones((1, 2, 2), "float32"))
    assert "test_operations.py" in error.value.line
