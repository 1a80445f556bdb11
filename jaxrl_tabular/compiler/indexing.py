"""The rules for operations that move or combine entries. Each says how to get one entry of its result."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax

from jaxrl_tabular.compiler import arithmetic
from jaxrl_tabular.compiler.arrays import (
    ZERO,
    Array,
    Index,
    clamped,
    divided,
    minus,
    plus,
    ravel,
    times,
    unravel,
)
from jaxrl_tabular.compiler.builder import BOOL, INDEX, TYPES, Builder, Scalar, Variable, constant
from jaxrl_tabular.compiler.memory import SMALL
from jaxrl_tabular.compiler.program import Value

Entry = Callable[[Index], Scalar]
# A long sum is kept as this many partial sums, on every machine, so that it rounds alike on all.
_PARTIAL_SUMS = 16


def _reshape(b: Builder, out: Value, x: Array, dimensions: Any = None, **_: Any) -> Entry:
    if dimensions is not None:
        x = Array(tuple(x.shape[i] for i in dimensions), x.dtype, _transpose(b, out, x, dimensions))
    if x.linear or [size for size in x.shape if size > 1] != [size for size in out.shape if size > 1]:
        return lambda index: x.flat(b, ravel(b, index, out.shape))

    def at(index: Index) -> Scalar:
        moving = (i for i, size in zip(index, out.shape, strict=True) if size > 1)
        return x.at([next(moving) if size > 1 else ZERO for size in x.shape])

    return at


def _transpose(b: Builder, out: Value, x: Array, permutation: Sequence[int]) -> Entry:
    return lambda index: x.at([index[axis] for axis in np.argsort(permutation)])


def _broadcast(b: Builder, out: Value, x: Array, broadcast_dimensions: Sequence[int], **_: Any) -> Entry:
    axes = list(zip(broadcast_dimensions, x.shape, strict=True))
    return lambda index: x.at([index[axis] if size > 1 else ZERO for axis, size in axes])


def _slice(b: Builder, out: Value, x: Array, start_indices: Any, strides: Any, **_: Any) -> Entry:
    axes = list(zip(start_indices, strides or [1] * len(x.shape), strict=True))
    return lambda index: x.at(
        [plus(b, times(b, i, by), constant(first)) for i, (first, by) in zip(index, axes, strict=True)]
    )


def corner(b: Builder, starts: Sequence[Array], shape: Sequence[int], sizes: Sequence[int]) -> Index:
    """As in XLA, a block that would stick out is moved until it fits."""
    return [clamped(b, i.at([]), whole - part) for i, whole, part in zip(starts, shape, sizes, strict=True)]


def _dynamic_slice(b: Builder, out: Value, x: Array, *starts: Array, **_: Any) -> Entry:
    start = corner(b, starts, x.shape, out.shape)
    return lambda index: x.at([plus(b, first, i) for first, i in zip(start, index, strict=True)])


def overlaid(b: Builder, out: Value, x: Array, block: Array, *starts: Array) -> Entry:
    """`dynamic_update_slice`, for an array in registers."""
    start = corner(b, starts, x.shape, block.shape)

    def at(index: Index) -> Scalar:
        within = [
            minus(b, i, first.constant) if first.constant is not None else b.binary("sub", i, first)
            for i, first in zip(index, start, strict=True)
        ]
        return _if_inside(b, within, block, x.at(index))

    return at


def _if_inside(b: Builder, index: Index, x: Array, otherwise: Scalar) -> Scalar:
    """The entry at an index that may be out of range."""
    axes = list(zip(index, x.shape, strict=True))
    if not x.size or any(i.constant is not None and not 0 <= i.constant < size for i, size in axes):
        return otherwise
    entry = x.at([clamped(b, i, size - 1) for i, size in axes])
    inside = [b.binary("icmp ult", i, size, BOOL) for i, size in axes if i.constant is None]
    return b.select(functools.reduce(functools.partial(b.binary, "and"), inside), entry, otherwise) if inside else entry


def _concatenate(b: Builder, out: Value, *parts: Array, dimension: int) -> Entry:
    firsts = list(itertools.accumulate((part.shape[dimension] for part in parts), initial=0))

    def at(index: Index) -> Scalar:
        entry = constant(0, out.dtype)
        for part, first in zip(parts, firsts, strict=False):
            within = [minus(b, i, first) if axis == dimension else i for axis, i in enumerate(index)]
            entry = _if_inside(b, within, part, entry)
        return entry

    return at


def _stack(b: Builder, out: Value, *parts: Array, axis: int) -> Entry:
    shape = (*out.shape[:axis], 1, *out.shape[axis + 1 :])
    slabs = [Array(shape, x.dtype, lambda index, x=x: x.at([*index[:axis], *index[axis + 1 :]])) for x in parts]  # type: ignore[misc]
    return _concatenate(b, out, *slabs, dimension=axis)


def _pad(b: Builder, out: Value, x: Array, padding: Array, padding_config: Any) -> Entry:
    def source(i: Scalar, low: int, _: int, gaps: int) -> Scalar:
        i = minus(b, i, low)
        if not gaps:
            return i
        whole, rest = divided(b, i, gaps + 1)
        if rest.constant is not None:
            return constant(-1) if rest.constant else whole
        return b.select(b.binary("and", b.compare("eq", rest, 0), b.compare("ge", i, 0)), whole, -1)

    return lambda index: _if_inside(
        b, [source(i, *config) for i, config in zip(index, padding_config, strict=True)], x, padding.at([])
    )


def _reverse(b: Builder, out: Value, x: Array, dimensions: Sequence[int]) -> Entry:
    def mirrored(i: Scalar, size: int) -> Scalar:
        return b.binary("sub", constant(size - 1), i) if i.constant is None else constant(size - 1 - i.constant)

    return lambda index: x.at([mirrored(i, x.shape[k]) if k in dimensions else i for k, i in enumerate(index)])


def _gather(b: Builder, out: Value, x: Array, indices: Array, **params: Any) -> Entry:
    axes, sizes = params["dimension_numbers"], params["slice_sizes"]
    dropped = {*axes.collapsed_slice_dims, *axes.operand_batching_dims}

    def at(index: Index) -> Scalar:
        batch = [i for axis, i in enumerate(index) if axis not in axes.offset_dims]
        offsets = (index[axis] for axis in axes.offset_dims)
        source, fits = (
            [ZERO if axis in dropped else next(offsets) for axis in range(len(x.shape))],
            constant(True, BOOL),
        )
        for axis, of_indices in zip(axes.operand_batching_dims, axes.start_indices_batching_dims, strict=True):
            source[axis] = batch[of_indices]
        for k, axis in enumerate(axes.start_index_map):
            asked = indices.at([*batch, constant(k)])
            start = clamped(b, asked, x.shape[axis] - sizes[axis])
            fits = b.binary("and", fits, b.compare("eq", arithmetic.convert(b, start, asked.dtype), asked))
            source[axis] = plus(b, start, source[axis])
        if params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
            return x.at(source)
        return b.select(fits, x.at(source), constant(params["fill_value"] or 0, x.dtype))

    return at


def _bitcast(b: Builder, out: Value, x: Array, **_: Any) -> Entry:
    """A wider type takes up the last axis, low bytes first, and a narrower one adds one."""
    old, new = (np.dtype(f"u{dtype.itemsize}") for dtype in (x.dtype, out.dtype))

    def as_type(entry: Scalar, dtype: np.dtype) -> Scalar:
        return entry if entry.dtype == dtype else b.cast("bitcast", entry, dtype)

    def at(index: Index) -> Scalar:
        if new.itemsize > old.itemsize:
            parts = (b.cast("zext", as_type(x.at([*index, constant(k)]), old), new) for k in range(x.shape[-1]))
            shifted = (b.binary("shl", part, 8 * old.itemsize * k) for k, part in enumerate(parts))
            return as_type(functools.reduce(functools.partial(b.binary, "or"), shifted), out.dtype)
        if new.itemsize < old.itemsize:
            places = arithmetic.convert(b, times(b, index[-1], 8 * new.itemsize), old)
            return as_type(b.cast("trunc", b.binary("lshr", as_type(x.at(index[:-1]), old), places), new), out.dtype)
        return as_type(x.at(index), out.dtype)

    return at


# Reductions


def _along(b: Builder, x: Array, axes: Sequence[int], rest: Index) -> Callable[[Scalar], Scalar]:
    """The entries along `axes` by their position, where the other axes are at `rest`."""
    shape = tuple(x.shape[axis] for axis in axes)
    if list(axes) == list(range(len(x.shape))):
        return lambda place: x.flat(b, place)

    def entry(place: Scalar) -> Scalar:
        moving, fixed = dict(zip(axes, unravel(b, place, shape), strict=True)), iter(rest)
        return x.at([moving[axis] if axis in moving else next(fixed) for axis in range(len(x.shape))])

    return entry


def _fold(b: Builder, combine: arithmetic.Rule, empty: Scalar, count: int, entry: Callable[[Scalar], Scalar]) -> Scalar:
    def as_tree(terms: list[Scalar]) -> Scalar:
        half = len(terms) // 2
        return combine(b, as_tree(terms[:half]), as_tree(terms[half:])) if half else terms[0]

    def in_order() -> list[Scalar]:
        result = Variable(b, empty)
        with b.counting(count) as place:
            result.set(combine(b, result.get(), entry(place)))
        return [result.get()]

    def in_parts() -> list[Scalar]:
        dtype = np.dtype(np.float64) if count > 2**12 else empty.dtype
        kind = TYPES[dtype]
        parts = b.allocate(f"[{_PARTIAL_SUMS} x {kind}]")
        b.lines.append(f"store <{_PARTIAL_SUMS} x {kind}> zeroinitializer, ptr {parts}")

        def part(k: Scalar) -> tuple[str, Scalar]:
            address = b.pure(f"getelementptr inbounds {kind}, ptr {parts}, i32 {k.text}")
            return address, Scalar(b.emit(f"load {kind}, ptr {address}"), dtype)

        def add_terms(first: Scalar, length: int) -> None:
            with b.counting(length) as k:
                term = arithmetic.convert(b, entry(plus(b, first, k)), dtype)
                address, total = part(k)
                b.lines.append(f"store {kind} {combine(b, total, term).text}, ptr {address}")

        with b.counting(count // _PARTIAL_SUMS) as block:
            add_terms(times(b, block, _PARTIAL_SUMS), _PARTIAL_SUMS)
        if rest := count % _PARTIAL_SUMS:
            add_terms(constant(count - rest), rest)
        return [arithmetic.convert(b, as_tree([part(constant(k))[1] for k in range(_PARTIAL_SUMS)]), empty.dtype)]

    if count <= SMALL:
        return as_tree([entry(constant(place)) for place in range(count)] or [empty])
    return b.from_each_lane(
        [empty.dtype], in_parts if combine is arithmetic.add and empty.dtype.kind == "f" else in_order
    )[0]


def _reduction(name: str, empty: Callable[[np.dtype], Any]) -> Callable[..., Entry]:
    def rule(b: Builder, out: Value, x: Array, axes: Sequence[int], **_: Any) -> Entry:
        count, start = math.prod(x.shape[axis] for axis in axes), constant(empty(x.dtype), x.dtype)
        return lambda index: _fold(b, arithmetic.RULES[name], start, count, _along(b, x, sorted(axes), index))

    return rule


def _bounds(dtype: np.dtype) -> tuple[Any, Any]:
    return (
        (-np.inf, np.inf)
        if dtype.kind == "f"
        else (0, 1)
        if dtype == BOOL
        else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )


def _first_extreme(relation: str, b: Builder, out: Value, x: Array, axes: Sequence[int], **_: Any) -> Entry:
    """The place of the first NaN, or else of the first largest or smallest entry."""
    count = x.shape[axes[0]]

    def search(entry: Callable[[Scalar], Scalar]) -> list[Scalar]:
        best, found = Variable(b, entry(ZERO)), Variable(b, ZERO)

        def consider(place: Scalar) -> None:
            old, new = best.get(), entry(place)
            better = b.binary("or", b.compare(relation, new, old), b.compare("ne", new, new))
            better = b.binary("and", better, b.compare("eq", old, old))
            best.set(b.select(better, new, old))
            found.set(b.select(better, place, found.get()))

        if count <= SMALL:
            for place in range(1, count):
                consider(constant(place))
        else:
            with b.counting(count) as counter:
                consider(counter)
        return [found.get()]

    def at(index: Index) -> Scalar:
        searching = functools.partial(search, _along(b, x, axes, index))
        return arithmetic.convert(
            b, (searching() if count <= SMALL else b.from_each_lane([INDEX], searching))[0], out.dtype
        )

    return at


def _dot(b: Builder, out: Value, x: Array, y: Array, dimension_numbers: Any, **_: Any) -> Entry:
    (summed_x, summed_y), (batch_x, batch_y) = dimension_numbers
    free_x = len(x.shape) - len(summed_x) - len(batch_x)

    def factor(z: Array, summed: Any, batch: Any, index: Index, free: Index) -> Callable[[Scalar], Scalar]:
        moving = iter(free)
        rest = [
            index[list(batch).index(k)] if k in batch else next(moving) for k in range(len(z.shape)) if k not in summed
        ]
        entry = _along(b, z, summed, rest)
        return lambda place: arithmetic.convert(b, entry(place), out.dtype)

    def at(index: Index) -> Scalar:
        free = index[len(batch_x) :]
        left, right = (
            factor(x, summed_x, batch_x, index, free[:free_x]),
            factor(y, summed_y, batch_y, index, free[free_x:]),
        )
        count, zero = math.prod(x.shape[axis] for axis in summed_x), constant(0, out.dtype)
        return _fold(b, arithmetic.add, zero, count, lambda place: arithmetic.multiply(b, left(place), right(place)))

    return at


REDUCTIONS: dict[str, Callable[..., Entry]] = {
    "reduce_sum": _reduction("add", lambda _: 0),
    "reduce_prod": _reduction("mul", lambda _: 1),
    "reduce_max": _reduction("max", lambda dtype: _bounds(dtype)[0]),
    "reduce_min": _reduction("min", lambda dtype: _bounds(dtype)[1]),
    "reduce_and": _reduction("and", lambda dtype: ~dtype.type(0)),
    "reduce_or": _reduction("or", lambda _: 0),
    "reduce_xor": _reduction("xor", lambda _: 0),
    "argmax": functools.partial(_first_extreme, "gt"),
    "argmin": functools.partial(_first_extreme, "lt"),
    "dot_general": _dot,
}

RULES: dict[str, Callable[..., Entry]] = REDUCTIONS | {
    "reshape": _reshape,
    "squeeze": lambda b, out, x, **_: _reshape(b, out, x),
    "transpose": _transpose,
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "dynamic_slice": _dynamic_slice,
    "concatenate": _concatenate,
    "stack": _stack,
    "pad": _pad,
    "rev": _reverse,
    "gather": _gather,
    "tile": lambda b, out, x, **_: (
        lambda index: x.at([divided(b, i, n)[1] for i, n in zip(index, x.shape, strict=True)])
    ),
    "iota": lambda b, out, dimension, **_: lambda index: arithmetic.convert(b, index[dimension], out.dtype),
    "empty": lambda b, out, **_: lambda index: constant(0, out.dtype),
    "bitcast_convert_type": _bitcast,
    "random_wrap": _bitcast,
    "random_unwrap": _bitcast,
}
