"""Asking for memory before it is needed."""

from typing import Any

from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

_prefetch = Primitive("prefetch")


def prefetching(table: Any, row: Array) -> Array:
    """`row`, unchanged. In a kernel, the processor also begins to fetch that row of `table`; XLA does nothing."""
    return _prefetch.bind(table, row)


_prefetch.def_impl(lambda table, row: row)
_prefetch.def_abstract_eval(lambda table, row: row)
mlir.register_lowering(_prefetch, lambda context, table, row: [row])
batching.primitive_batchers[_prefetch] = lambda inputs, axes: (inputs[1], axes[1])
