"""Writing a program's blocks, and deciding where each array lives.

An array is overwritten in place only by the block that owns its buffer, and only after everything that is still
needed and reads that buffer has been saved elsewhere. `Scope.claim` is the one place that sees to it.
"""

import collections
import contextlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jaxrl_tabular.compiler import arithmetic, arrays, indexing
from jaxrl_tabular.compiler.arrays import ZERO, Array, Index
from jaxrl_tabular.compiler.builder import Builder, Scalar, Variable, constant
from jaxrl_tabular.compiler.memory import SMALL, Buffer, Memory
from jaxrl_tabular.compiler.program import Block, Operation, Value

# An array that costs more than this for each entry is stored, if its entries are needed more than once.
_CHEAP = 6
# A `when` of no more operations than this, all in registers, costs less than a branch that cannot be predicted.
_BRIEF = 24
_REREADING = {"broadcast_in_dim", "dot_general", "gather", "tile", "while", "when"}


class Writer:
    """What the blocks of one kernel share.

    Attributes:
        constants: the large constant arrays by the name of their pointer, which the kernel takes as arguments.
        copied: the shapes of the stored arrays that had to be copied before a write, in code that all lanes run.
        loops_over_arrays: whether such code goes over a large array.
    """

    def __init__(self, lanes: int, near: int) -> None:
        self.builder = Builder(lanes)
        self.memory = Memory(self.builder, near)
        self.constants: dict[str, np.ndarray] = {}
        self.copied: list[tuple[int, ...]] = []
        self.loops_over_arrays = False
        self.is_rare = False

    def constant(self, array: np.ndarray) -> Array:
        if not array.ndim:
            return arrays.scalar(constant(array, array.dtype))
        if array.size <= SMALL:
            entries = [constant(x, array.dtype) for x in array.flat]
            return arrays.in_registers(self.builder, array.shape, array.dtype, entries)
        if not any(array.strides):
            return Array(array.shape, array.dtype, lambda _: constant(array.flat[0], array.dtype), linear=True)
        pointer = next((name for name, known in self.constants.items() if known is array), f"%c{len(self.constants)}")
        self.constants[pointer] = array
        return arrays.stored(self.memory, array.shape, self.memory.shared(pointer, array.size, array.dtype))

    def note_loop(self, size: int) -> None:
        self.loops_over_arrays |= size > SMALL and not self.is_rare


class Scope:
    """One block being written.

    Attributes:
        values: those that are still needed.
        owned: the buffers that it may overwrite.
    """

    def __init__(self, writer: Writer, block: Block, values: dict[Value, Array], owned: Iterable[Buffer] = ()) -> None:
        self.writer, self.b, self.memory, self.block = writer, writer.builder, writer.memory, block
        self.uses = collections.Counter(x for op in block.operations for x in op.inputs + op.captured)
        self.uses.update(block.outputs)
        self.reread = {x for op in block.operations if op.name in _REREADING for x in op.inputs + op.captured}
        self.values, self.owned = {x: array for x, array in values.items() if self.uses[x]}, set(owned)

    def run(self) -> "Scope":
        for operation in self.block.operations:
            results = _SPECIAL.get(operation.name, Scope.compute)(self, operation)
            self.values.update((x, array) for x, array in zip(operation.outputs, results, strict=True) if self.uses[x])
        return self

    def peek(self, value: Value) -> Array:
        return self.values[value] if value.constant is None else self.writer.constant(value.constant)

    def take(self, value: Value) -> Array:
        """One of its uses."""
        array = self.peek(value)
        self.uses[value] -= 1
        if not self.uses[value]:
            self.values.pop(value, None)
        return array

    # Where arrays live

    def in_registers(self, array: Array) -> Array:
        entries = arrays.entries_of(self.memory, array) if array.size else []
        return (
            arrays.in_registers(self.b, array.shape, array.dtype, entries) if array.shape else arrays.scalar(*entries)
        )

    def saved(self, array: Array) -> Array:
        """A copy that depends on no buffer but one of its own."""
        if array.buffer and not self.writer.is_rare:
            self.writer.copied.append(array.shape)
        if array.size <= SMALL:
            return self.in_registers(array)
        self.owned.add(buffer := self.memory.private(array.size, array.dtype))
        self.write(copy := arrays.stored(self.memory, array.shape, buffer), [ZERO] * len(array.shape), array)
        return copy

    def claim(self, array: Array) -> Array:
        """The same entries, in registers or in a buffer that may now be overwritten."""
        if array.buffer not in self.owned:
            return self.saved(array)
        for value, other in self.values.items():
            if array.buffer in other.reads:
                self.values[value] = self.saved(other)
        return array

    def write(self, target: Array, start: Index, block: Array) -> None:
        if block.size:
            self.writer.note_loop(block.size)
            arrays.write(self.memory, target, start, block)

    def assign(self, places: Sequence[Array | list[Variable]]) -> None:
        """Put the block's outputs in their places, as if all at once."""
        pairs = list(zip(places, self.block.outputs, strict=True))
        numbers = [(place, self.in_registers(self.take(x))) for place, x in pairs if isinstance(place, list)]
        for place, value in pairs:
            if isinstance(place, Array) and (new := self.take(value)).buffer is not place.buffer:
                new = self.saved(new) if place.buffer in new.reads_elsewhere else new
                self.write(self.claim(place), [ZERO] * len(place.shape), new)
        for variables, new in numbers:
            for variable, x in zip(variables, new.entries or (), strict=True):
                variable.set(x)

    # Operations

    def compute(self, operation: Operation) -> list[Array]:
        """An operation that overwrites nothing."""
        name, (out,), inputs = operation.name, operation.outputs, [self.take(x) for x in operation.inputs]
        if name in ("reshape", "squeeze") and inputs[0].buffer and out.shape and not operation.params.get("dimensions"):
            return [arrays.stored(self.memory, out.shape, inputs[0].buffer)]
        if (
            name == "dynamic_slice"
            and inputs[0].buffer
            and 0 < out.size <= SMALL
            and arrays.is_contiguous(out.shape, inputs[0].shape)
        ):
            return [self.row(out, *inputs)]
        inputs = [self.in_registers(x) if x.buffer and x.size <= out.size <= SMALL else x for x in inputs]
        if not out.shape and name in arithmetic.RULES:
            return [arrays.scalar(arithmetic.RULES[name](self.b, *(x.at([]) for x in inputs), **operation.params))]
        array = (
            self.pointwise(operation, inputs)
            if name == "map" or name in arithmetic.RULES
            else self.moved(operation, inputs)
        )
        if out.size <= SMALL:
            return [self.in_registers(array)]
        return [self.saved(array) if array.cost > _CHEAP and (self.uses[out] > 1 or out in self.reread) else array]

    def row(self, out: Value, table: Array, *starts: Array) -> Array:
        """Neighbouring entries take one load in each lane."""
        assert table.buffer
        start = indexing.corner(self.b, starts, table.shape, out.shape)
        place, multiple = arrays.ravel(self.b, start, table.shape), arrays.multiple_of(start, table.shape)
        return arrays.in_registers(
            self.b, out.shape, out.dtype, self.memory.load(table.buffer, place, out.size, multiple)
        )

    def pointwise(self, operation: Operation, inputs: list[Array]) -> Array:
        (out,), function = operation.outputs, operation.params.get("function")

        def at(index: Index) -> Scalar:
            entries = [
                x.at(
                    [i if n > 1 else ZERO for i, n in zip(index, x.shape, strict=False)]
                    if x.shape != out.shape
                    else index
                )
                for x in inputs
            ]
            if not function:
                return arithmetic.RULES[operation.name](self.b, *entries, **operation.params)
            scope = Scope(self.writer, function, dict(zip(function.inputs, map(arrays.scalar, entries), strict=True)))
            return scope.run().take(function.outputs[0]).at([])

        return Array(
            out.shape,
            out.dtype,
            at,
            linear=all(x.size == 1 or (x.linear and x.shape == out.shape) for x in inputs),
            reads=_union(x.reads for x in inputs),
            reads_elsewhere=_union(x.reads_elsewhere if x.shape == out.shape else x.reads for x in inputs),
            cost=sum(x.cost for x in inputs) + (len(function.operations) if function else 1),
        )

    def moved(self, operation: Operation, inputs: list[Array]) -> Array:
        name, (out,), reads = operation.name, operation.outputs, _union(x.reads for x in inputs)
        at, cost = indexing.RULES[name](self.b, out, *inputs, **operation.params), sum(x.cost for x in inputs)
        if name in indexing.REDUCTIONS:
            self.writer.note_loop(max(x.size for x in inputs))
            cost += _CHEAP + 1
        spread = name == "broadcast_in_dim" and inputs[0].size == 1
        reshaped = name in ("reshape", "squeeze") and inputs[0].linear and not operation.params.get("dimensions")
        return Array(out.shape, out.dtype, at, spread or reshaped, reads, reads, cost)

    def update(self, operation: Operation) -> list[Array]:
        # The block is taken after the claim, which saves it first if it reads the target.
        target = self.claim(self.take(operation.inputs[0]))
        block, *starts = (self.take(x) for x in operation.inputs[1:])
        if target.buffer:
            self.write(target, indexing.corner(self.b, starts, target.shape, block.shape), block)
            return [target]
        at = indexing.overlaid(self.b, operation.outputs[0], target, block, *starts)
        return [self.in_registers(Array(target.shape, target.dtype, at))]

    def fetch_and_add(self, operation: Operation) -> list[Array]:
        counters, amount = self.claim(self.take(operation.inputs[0])), self.take(operation.inputs[1]).at([])
        assert counters.buffer
        return [counters, arrays.scalar(self.memory.fetch_and_add(counters.buffer, operation.params["index"], amount))]

    def count_lanes(self, operation: Operation) -> list[Array]:
        return [arrays.scalar(self.b.count_lanes(self.take(operation.inputs[0]).at([])))]

    def region(self, operation: Operation) -> list[Array]:
        b, body = self.b, operation.blocks[-1]
        places: list[Array | list[Variable]] = []
        for value in operation.inputs[: len(body.inputs)]:
            array = self.claim(self.take(value))
            places.append(array if array.buffer else [Variable(b, x) for x in array.entries or ()])
        owned = [place.buffer for place in places if isinstance(place, Array) and place.buffer]
        captured = {value: self.take(value) for value in operation.captured}

        def current() -> list[Array]:
            return [
                place if isinstance(place, Array) else self.holding(like, [variable.get() for variable in place])
                for place, like in zip(places, body.inputs, strict=True)
            ]

        def scope(block: Block, owned: Iterable[Buffer] = ()) -> Scope:
            return Scope(self.writer, block, captured | dict(zip(block.inputs, current(), strict=True)), owned).run()

        was_rare = self.writer.is_rare
        with contextlib.ExitStack() as stack:
            if operation.name == "while":
                test = operation.blocks[0]
                stack.enter_context(b.loop(lambda: scope(test).take(test.outputs[0]).at([])))
            elif operation.params["lane_by_lane"]:
                stack.enter_context(b.only_if(self.take(operation.inputs[-1]).at([])))
                stack.enter_context(b.lane_by_lane())
                self.writer.is_rare = True
            else:
                brief = len(body.operations) <= _BRIEF and not any(
                    x.shape or op.blocks for op in body.operations for x in op.inputs
                )
                stack.enter_context(b.only_if(self.take(operation.inputs[-1]).at([]), branch=not brief))
            scope(body, owned).assign(places)
        self.writer.is_rare = was_rare
        return current()

    def holding(self, like: Value, entries: list[Scalar]) -> Array:
        return arrays.in_registers(self.b, like.shape, like.dtype, entries) if like.shape else arrays.scalar(*entries)


def _union(sets: Iterable[frozenset[Buffer]]) -> frozenset[Buffer]:
    return frozenset().union(*sets)


_SPECIAL: dict[str, Callable[[Scope, Operation], list[Array]]] = {
    "dynamic_update_slice": Scope.update,
    "fetch_and_add": Scope.fetch_and_add,
    "count_lanes": Scope.count_lanes,
    "while": Scope.region,
    "when": Scope.region,
}
