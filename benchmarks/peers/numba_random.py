"""Random draws for the Numba peers. The generator is one word, kept in a register. Each draw returns it first."""

import numba
import numpy as np

f32, u64 = np.float32, np.uint64
ZERO, ONE = f32(0), f32(1)

scalar = numba.njit(forceinline=True, error_model="numpy")


@scalar
def draw(rng):
    """64 bits from SplitMix64 (Steele, Lea and Flood, 2014)."""
    rng += u64(0x9E3779B97F4A7C15)
    bits = (rng ^ (rng >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> u64(27))) * u64(0x94D049BB133111EB)
    return rng, bits ^ (bits >> u64(31))


@scalar
def seeded(seed):
    return draw(u64(seed))[1]


@scalar
def below(bits, count):
    """Uniform on `range(count)`, from the high half of `bits`."""
    return ((bits >> u64(32)) * u64(count)) >> u64(32)


@scalar
def swapped(bits):
    """The low half moved up, for a second draw from one word."""
    return bits << u64(32)


@scalar
def uniform(bits):
    """Uniform on [0, 1), from the high half of `bits`."""
    return f32(np.int64(bits >> u64(40))) * f32(2.0**-24)


def _ziggurat(layers=128, tail=3.442619855899, area=9.91256303526217e-3):
    edges = [area / np.exp(-(tail**2) / 2), tail]
    while len(edges) < layers:
        edges.append(np.sqrt(-2 * np.log(area / edges[-1] + np.exp(-(edges[-1] ** 2) / 2))))
    edges = np.append(edges, 0)
    return f32(edges), f32(np.exp(-(edges**2) / 2))


EDGES, HEIGHTS = _ziggurat()


@scalar
def normal(rng):
    """By the ziggurat of Marsaglia and Tsang (2000)."""
    while True:
        rng, bits = draw(rng)
        layer = bits & u64(127)
        value = f32(np.int64(bits) >> 39) * f32(2.0**-24) * EDGES[layer]
        if abs(value) < EDGES[layer + u64(1)]:
            return rng, value
        rng, bits = draw(rng)
        if layer:
            height = HEIGHTS[layer] + uniform(bits) * (HEIGHTS[layer + u64(1)] - HEIGHTS[layer])
            if height < np.exp(f32(-0.5) * value * value):
                return rng, value
            continue
        while True:
            beyond = -np.log(ONE - uniform(bits)) / EDGES[1]
            if f32(-2) * np.log(ONE - uniform(swapped(bits))) > beyond * beyond:
                return rng, np.copysign(EDGES[1] + beyond, value)
            rng, bits = draw(rng)


@scalar
def gamma_variate(rng, shape):
    """By the squeeze of Marsaglia and Tsang (2000). A shape under 1 is raised by 1, and the draw scaled back."""
    d = (shape + ONE if shape < ONE else shape) - f32(1 / 3)
    c = ONE / np.sqrt(f32(9) * d)
    while True:
        rng, z = normal(rng)
        rng, bits = draw(rng)
        root, u, square = ONE + c * z, ONE - uniform(bits), z * z
        v = root * root * root
        if v > ZERO and (
            u < ONE - f32(0.0331) * square * square or np.log(u) < f32(0.5) * square + d * (ONE - v + np.log(v))
        ):
            return rng, d * v * ((ONE - uniform(swapped(bits))) ** (ONE / shape) if shape < ONE else ONE)
