"""A table with eligibility traces, whose step costs one row however many traces are alive.

Between two visits to a state, its traces fade as all others do, and meet the same TD errors. So one running sum of
faded errors serves every state, and a row is brought up to date when it is needed (Wiering and Schmidhuber, 1998).
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from jaxrl_tabular.core.precision import Sum
from jaxrl_tabular.core.tables import Buffer, as_floats, read, write
from jaxrl_tabular.core.transition import Transition

# A trace `z` after a visit.
_AFTER_VISIT = {
    "accumulating": lambda z, alpha, one: z + alpha * one,
    "replacing": lambda z, alpha, one: alpha * one,
    "dutch": lambda z, alpha, one: z + alpha * (one - z),
}


@jax.custom_jvp
def _keeping_traces(lam: Array, discount: Array) -> Array:
    """`lam`. Its derivative is taken where a trace outlives one step, since one that is dropped would show none."""
    return lam


@functools.partial(_keeping_traces.defjvp, symbolic_zeros=True)
def _just_above_the_cut_off(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Any]:
    lam, discount = primals
    if isinstance(tangents[0], SymbolicZero):
        return lam, tangents[0]
    least = jnp.minimum(2 * jnp.finfo(lam.dtype).eps / jnp.where(discount > 0, discount, 1), 1)
    return lam + lax.stop_gradient(jnp.maximum(least - lam, 0)), tangents[0]


class Rows(NamedTuple):
    """What is kept for each state, or for one.

    Attributes:
        values: the estimates when the sum of errors stood at `mark`.
        traces: times their step sizes, and over the scale. `None` reads the values as they are.
        recency: the share of its traces that is left since the last visit, over the scale; 0 if it has none.
    """

    values: Array
    traces: Any
    mark: Sum
    recency: Array

    def at(self, state: ArrayLike) -> "Rows":
        return jax.tree.map(lambda table: read(table, state), self)

    def put(self, index: tuple[Any, ...], **parts: Any) -> "Rows":
        """With those parts of a row, or of an entry, replaced."""
        old = {name: getattr(self, name) for name in parts}
        return self._replace(**jax.tree.map(lambda table, x: write(table, index, x), old, parts))

    def current(self, errors: Sum) -> Array:
        if self.traces is None:
            return self.values
        missed = (errors.value - self.mark.value) - (errors.excess - self.mark.excess)
        return self.values + self.traces * jnp.expand_dims(missed, range(missed.ndim, self.values.ndim))


class Traces(NamedTuple):
    """Estimates and their eligibility traces. `Traces.start(table)` makes them, and `.table` reads the estimates.

    Attributes:
        rows: one for each state, and a spare that takes the write after an episode's last step.
        active: a ring of the states that have traces, from `head` to `tail`. Those before `due` wait for `rescale`.
        scale: how far traces have faded since they were last rescaled.
        errors: the sum of the errors since then, each times the scale of its step.
        bootstrap: the estimate that the last step bootstrapped from, for true online TD(λ).
    """

    rows: Rows
    active: Buffer
    head: Array
    due: Array
    tail: Array
    scale: Array
    errors: Sum
    bootstrap: Array

    @classmethod
    def start(cls, table: ArrayLike) -> "Traces":
        table = as_floats(table)
        table = jnp.pad(table, [(0, 1)] + [(0, 0)] * (table.ndim - 1))
        none, zero, column = jnp.zeros((), np.int32), jnp.zeros((), table.dtype), jnp.zeros(len(table), table.dtype)
        rows = Rows(table, jnp.zeros_like(table), Sum(column, column), column)
        active = Buffer.like(none, 1 << (len(table) - 1).bit_length())
        return cls(rows, active, none, none, none, zero + 1, Sum(zero, zero), zero)

    @property
    def table(self) -> Array:
        return self.rows.current(self.errors)[:-1]

    @property
    def cut_off(self) -> float:
        """A state's traces are dropped once they have faded by this factor since its last visit."""
        return float(jnp.finfo(self.scale.dtype).eps)

    @property
    def waiting(self) -> Array:
        """Whether `rescale` has states to do. No step may come before they are done."""
        return self.head != self.due

    def row(self, state: ArrayLike) -> Array:
        """`table[state]`, without working out the rest."""
        return self.rows.at(state).current(self.errors)

    def value(self, state: ArrayLike, action: Any) -> Array:
        """One entry of `table`."""
        row = self.row(state)
        return read(row, action) if row.ndim else row

    def estimate(self, t: Transition) -> Array:
        """The entry of `t`, whose state has been arrived at."""
        return read(self.rows.values, *t.entry(self.rows.values))

    def arriving_at(self, state: ArrayLike) -> "Traces":
        """With that state's row up to date, as a step from it needs. Each step leaves its next state so."""
        return self._replace(rows=self.rows.put((state,), values=self.row(state), mark=self.errors))

    def nudged(self, t: Transition, change: Array) -> "Traces":
        """With the entry of `t` alone moved by `change`."""
        return self._replace(rows=self.rows.put(t.entry(self.rows.values), values=self.estimate(t) + change))

    def ended(self, t: Transition, cut: Array) -> "Traces":
        """If `cut`, without the traces of the steps before `t`. The error that `credit` then passes back must be 0."""
        # Fading them past the cut-off at once leaves it to `rescale` to clear the traces of other states.
        scale = jnp.where(cut, self.scale * (self.cut_off / 2), self.scale)
        traces = read(self.rows.traces, t.state) * (~cut).astype(scale.dtype)
        return self._replace(rows=self.rows.put((t.state,), traces=traces), scale=scale)

    def credit(
        self, t: Transition, next_row: Array, error: Array, alpha: Any, lam: Any, last: Any, trace: str
    ) -> "Traces":
        """Give the entry of `t` its trace, pass `error` back along all traces, and fade them.

        Args:
            next_row: `row(t.next_state)`, which the rule has worked out already.
            trace: its kind, one of `_AFTER_VISIT`.
        """
        rows, scale, recency, entry = self.rows, self.scale, 1 / self.scale, t.entry(self.rows.values)
        tail = self.tail + (read(rows.recency, t.state) == 0).astype(np.int32)
        rows = rows.put(entry, traces=_AFTER_VISIT[trace](read(rows.traces, *entry), alpha, recency))
        rows = rows.put((t.state,), mark=self.errors, recency=recency)

        errors, next_row = self.errors.plus(scale * error), next_row + read(rows.traces, t.next_state) * (scale * error)
        # The state that an episode terminates in may be any, and must not even change how a row rounds.
        rows = rows.put((jnp.where(last, len(rows.values) - 1, t.next_state),), values=next_row, mark=errors)

        discount = jnp.asarray(t.discount, scale.dtype)
        faded = jnp.where(last, 0, scale * (discount * _keeping_traces(jnp.asarray(lam, scale.dtype), discount)))
        # The sum has twice the digits of the table. Rescaling this early keeps a third of the spare ones in hand.
        due = jnp.where(faded < self.cut_off ** (2 / 3), tail, self.head)
        active = self.active.put(self._slot(self.tail), t.state)
        return Traces(rows, active, self.head, due, tail, faded, errors, self.bootstrap)

    def rescale(self) -> "Traces":
        """Bring one waiting state to a scale of 1, and drop its traces if they have faded to rounding."""
        state, head, zero = self.active.get(self._slot(self.head)), self.head + 1, Sum.zero(self.scale.dtype)
        row, done = self.rows.at(state), head == self.due
        stays = row.recency * self.scale >= self.cut_off
        scale = jnp.where(stays, self.scale, 0)
        rescaled = Rows(row.current(self.errors), row.traces * scale, zero, row.recency * scale)
        return self._replace(
            rows=self.rows.put((state,), **rescaled._asdict()),
            active=self.active.put(self._slot(self.tail), state),
            head=head,
            tail=self.tail + stays.astype(np.int32),
            scale=jnp.where(done, 1, self.scale),
            errors=Sum(*(jnp.where(done, 0, x) for x in self.errors)),
        )

    def _slot(self, place: Array) -> Array:
        return place & (self.active.capacity - 1)
