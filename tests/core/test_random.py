import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxrl_tabular.core import keys, random
from jaxrl_tabular.core.random import Rng
from tests.problems import generators

words = st.integers(0, 2**32 - 1)


def test_the_generator_is_xoshiro128_plus_plus():
    def rotl(x, k):
        return (x << k | x >> 32 - k) % 2**32

    s, rng = [1, 2, 3, 4], Rng(*jax.numpy.arange(1, 5, dtype="uint32"))
    for i in range(50):
        expected, t = (rotl((s[0] + s[3]) % 2**32, 7) + s[0]) % 2**32, (s[1] << 9) % 2**32
        s[2] ^= s[0]
        s[3] ^= s[1]
        s[1] ^= s[2]
        s[0] ^= s[3]
        s[2] ^= t
        s[3] = rotl(s[3], 11)
        rng, bits = rng.bits()
        assert int(bits) == expected
        assert i or bits == 641


def test_the_quarter_round_is_that_of_rfc_8439():
    mixed = random._quarter_round(Rng(*np.array([[0x11111111], [0x01020304], [0x9B8D6F43], [0x01234567]], "uint32")))
    assert np.ravel(mixed).tolist() == [0xEA2A92F4, 0xCB1CF8CE, 0x4581472E, 0x5881C4BB]


@given(words)
def test_a_seed_number_and_its_key_give_the_same_words(seed):
    assert keys.seed_words(np.array([seed]), None).tolist() == [keys.key_words(jax.random.key(seed)).tolist()]


def test_neighbouring_seeds_and_streams_are_unrelated():
    first, second = (generators(np.arange(100_000), stream).bits()[1] / 2**32 for stream in (0, 1))
    assert stats.kstest(first, "uniform").pvalue > 0.001
    for x, y in ((first[1:], first[:-1]), (first, second)):
        assert stats.chisquare(np.histogram2d(x, y, 16)[0].ravel()).pvalue > 0.001


@given(words, st.integers(1, 2**31 - 1))
def test_below_is_the_high_word_of_the_product(bits, count):
    assert random.below(jax.numpy.uint32(bits), count, 2**31) == bits * count >> 32


def test_chance_is_exact_at_the_ends_and_fine_near_zero():
    extremes = np.array([0, 2**32 - 1], "uint32")
    assert not random.chance(extremes, 0.0).any()
    assert random.chance(extremes, 1.0).all()
    assert abs(random.chance(np.arange(10_000, dtype="uint32"), 1e-6).sum() - 2**32 * 1e-6) <= 2


def test_normal_draws():
    draws = np.asarray(random.normal(jax.random.bits(jax.random.key(0), (100_000,)), np.float32))
    assert stats.kstest(draws, "norm").pvalue > 0.001
    words = np.concatenate([np.geomspace(2, 2**32 - 2, 10_000), [0]]).astype("uint32") & ~np.uint32(1)
    exact = stats.norm.isf((words >> 1 | 1) / 2**32)
    for sign, low_bit in ((1, 0), (-1, 1)):
        np.testing.assert_allclose(
            random.normal(jax.numpy.asarray(words | low_bit), np.float32), sign * exact, atol=1e-6
        )
