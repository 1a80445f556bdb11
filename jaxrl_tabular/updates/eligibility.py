"""A table with eligibility traces, whose step costs one row however many traces are alive.

Between two visits to a state, its traces fade as all others do, and meet the same TD errors. So one running sum of
faded errors serves every state, and a row is brought up to date when it is needed (Wiering and Schmidhuber, 1998).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrl_tabular.core.precision import Sum
from jaxrl_tabular.core.tables import Buffer, as_floats, read, write
from jaxrl_tabular.core.transition import Transition


class Rows(NamedTuple):
    """What is kept for each state, or for one.

    Attributes:
        values: the estimates when the sum of errors stood at `mark`.
        traces: times their step sizes, and over the scale.
        recency: the share of its traces that is left since the last visit, over the scale; 0 if it has none.
    """

    values: Array
    traces: Array
    mark: Sum
    recency: Array

    def at(self, state: ArrayLike) -> "Rows":
        return jax.tree.map(lambda table: read(table, state), self)

    def put(self, state: ArrayLike, row: "Rows") -> "Rows":
        return jax.tree.map(lambda table, x: write(table, (state,), x), self, row)

    def current(self, errors: Sum, latest: Array) -> Array:
        missed = (errors.value - self.mark.value) - (errors.excess - self.mark.excess)
        missed = jnp.expand_dims(missed, range(missed.ndim, self.values.ndim))
        return (self.values + self.traces * missed) + self.traces * latest


class Traces(NamedTuple):
    """Estimates and their eligibility traces. `Traces.start(table)` makes them, and `.table` reads the estimates.

    Attributes:
        active: the `length` states that have traces.
        scale: how far traces have faded since they were last rescaled.
        errors: the sum of the errors since then, each times the scale of its step.
        latest: the last of those. It joins the sum a step later, so that the next action need not wait for that.
        waiting: how many active states `rescale` has still to do. No step may come before they are done.
        bootstrap: the estimate that the last step bootstrapped from, for true online TD(λ).
    """

    rows: Rows
    active: Buffer
    length: Array
    scale: Array
    errors: Sum
    latest: Array
    waiting: Array
    bootstrap: Array

    @classmethod
    def start(cls, table: ArrayLike) -> "Traces":
        table = as_floats(table)
        none, zero, column = jnp.zeros((), np.int32), jnp.zeros((), table.dtype), jnp.zeros(len(table), table.dtype)
        rows = Rows(table, jnp.zeros_like(table), Sum(column, column), column)
        return cls(rows, Buffer.like(none, len(table) + 1), none, zero + 1, Sum(zero, zero), zero, none, zero)

    @property
    def table(self) -> Array:
        return self.rows.current(self.errors, self.latest)

    @property
    def cut_off(self) -> float:
        """A state's traces are dropped once they have faded by this factor since its last visit."""
        return float(jnp.finfo(self.scale.dtype).eps)

    def row(self, state: ArrayLike) -> Array:
        """`table[state]`, without working out the rest."""
        return self.rows.at(state).current(self.errors, self.latest)

    def value(self, state: ArrayLike, action: Any) -> Array:
        """One entry of `table`."""
        row = self.row(state)
        return read(row, action) if row.ndim else row

    def credit(
        self,
        t: Transition,
        target: Array,
        alpha: Any,
        lam: Any,
        last: Any,
        *,
        kept: Any,
        since: Any = None,
        cut: Any = None,
    ) -> "Traces":
        """Move the entry of `t` toward `target`, pass the error back along the traces, and fade them.

        Args:
            kept: the share of the entry's earlier trace that outlives this visit.
            since: what the earlier traces measure the error from, if not the entry's estimate.
            cut: whether the earlier traces end before this step.
        """
        row, scale, entry = self.rows.at(t.state), self.scale, t.entry(self.rows.values)
        value, earlier = self.value(t.state, t.action), kept * read(self.rows.traces, *entry)
        # The entry's new trace will move it by alpha times the error that is passed back. `rest` is what that leaves.
        error, rest = (target - value, None) if since is None else (target - since, since - value)
        if cut is not None:
            error, rest, earlier = jnp.where(cut, 0, error), jnp.where(cut, error, 0), jnp.where(cut, 0, earlier)
            # Fading them past the cut-off at once leaves it to `rescale` to clear the traces of other states.
            scale = jnp.where(cut, scale * (self.cut_off / 2), scale)
        errors, recency = self.errors.plus(self.latest), 1 / scale
        moved, trace = None if rest is None else value + alpha * rest, earlier + alpha * recency
        traces = row.traces if cut is None else jnp.where(cut, 0, row.traces)
        length = self.length + (row.recency == 0).astype(np.int32)
        faded = jnp.where(last, 0, scale * (jnp.asarray(t.discount, scale.dtype) * lam))
        # The sum has twice the digits of the table. Rescaling this early keeps a third of the spare ones in hand.
        waiting = jnp.where(faded < self.cut_off ** (2 / 3), length, 0)
        latest, rows = (
            scale * error,
            self.rows.put(t.state, Rows(row.current(self.errors, self.latest), traces, errors, recency)),
        )
        rows = rows._replace(
            values=rows.values if moved is None else write(rows.values, entry, moved),
            traces=write(rows.traces, entry, trace),
        )
        return Traces(
            rows, self.active.put(self.length, t.state), length, faded, errors, latest, waiting, self.bootstrap
        )

    def rescale(self) -> "Traces":
        """Bring one waiting state to a scale of 1, and drop its traces if they have faded to rounding."""
        slot, zero = self.waiting - 1, Sum.zero(self.scale.dtype)
        state, newest = self.active.get(slot), self.active.get(self.length - 1)
        row = self.rows.at(state)
        stays = row.recency * self.scale >= self.cut_off
        scale = jnp.where(stays, self.scale, 0)
        return self._replace(
            rows=self.rows.put(
                state, Rows(row.current(self.errors, self.latest), row.traces * scale, zero, row.recency * scale)
            ),
            active=self.active.put(slot, jnp.where(stays, state, newest)),
            length=self.length - (~stays).astype(np.int32),
            scale=jnp.where(slot == 0, 1, self.scale),
            errors=Sum(*(jnp.where(slot == 0, 0, x) for x in self.errors)),
            latest=jnp.where(slot == 0, 0, self.latest),
            waiting=slot,
        )
