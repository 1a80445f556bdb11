"""Planning backward from where the values have changed."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tabular import schedules
from jaxrl_tabular.agents.agent import Spec
from jaxrl_tabular.agents.estimates import Estimates
from jaxrl_tabular.agents.model import Model
from jaxrl_tabular.agents.planning import Modelling
from jaxrl_tabular.agents.priorities import Priorities
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.pytree import field
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.core.tables import Buffer, largest, read, write
from jaxrl_tabular.core.transition import Transition


class Predecessor(NamedTuple):
    """A pair that has led to some state. `older` is the number of that state's predecessor before it, or 0."""

    state: Array
    action: Array
    older: Array


class Sweep(NamedTuple):
    """A model, with a linked list of each state's predecessors. They share the numbers of the model's outcomes.

    Attributes:
        newest: `[S]`, the head of each list.
        suspect: the pair whose error is to be checked next, if `checking`.
        allowance: the updates that this step may still make.
    """

    estimates: Estimates
    model: Model
    predecessors: Buffer
    newest: Array
    queue: Priorities
    suspect: Predecessor
    checking: Array
    allowance: Array


class PrioritizedSweeping(Modelling):
    """Makes expected updates on its model, largest error first (§8.4; Moore and Atkeson, 1993).

    Attributes:
        planning_steps: the most updates after each real step. It makes no others, so this is at least 1.
        threshold: the error above which a pair is queued.
    """

    update_learns: ClassVar[bool] = False

    alpha: schedules.Rate = field(default=1.0, check=schedules.fraction)
    planning_steps: int = field(default=5, check=checks.whole)
    threshold: float = field(default=1e-4, check=checks.not_negative)

    def start(self, spec: Spec) -> Sweep:
        model, zero = Model.empty(spec, self.outcomes), jnp.zeros((), np.int32)
        nobody = Predecessor(zero, zero, model.size)
        return Sweep(
            Estimates.start(super().start(spec), self.alpha),
            model,
            Buffer.like(nobody, model.outcomes.capacity),
            jnp.zeros(spec.num_states, np.uint32),
            Priorities.empty(spec.num_states, spec.num_actions, spec.dtype),
            nobody,
            jnp.zeros((), bool),
            zero,
        )

    def update(self, state: Any, t: Transition, last: Array, rng: Rng) -> tuple[Rng, Any]:
        older = read(state.newest, t.next_state)
        model = state.model.counting(t, self.changes)
        is_new = (model.size != state.model.size) & (t.discount != 0)
        return rng, state._replace(
            model=model,
            predecessors=state.predecessors.put(
                jnp.where(is_new, model.size, 0), Predecessor(t.state, t.action, older)
            ),
            newest=write(state.newest, (t.next_state,), jnp.where(is_new, model.size, older)),
            suspect=Predecessor(t.state, t.action, jnp.zeros_like(older)),
            checking=jnp.ones((), bool),
            allowance=jnp.asarray(self.planning_steps, np.int32),
        )

    def pending(self, state: Sweep) -> Array:
        return state.checking | ((state.allowance > 0) & (state.queue.top > 0))

    def drain_learns(self, state: Sweep) -> Array:
        return ~state.checking

    def drain(self, state: Sweep) -> Sweep:
        """Check the suspect; or else update the pair at the top of the queue, and suspect its state's predecessors."""
        q, model, queue, checking = self.table(state), state.model, state.queue, state.checking
        # An `if` that only reads. `lax.cond` could not take the tables into the kernel.
        outset = ~checking, queue.path_to(state.suspect.state, state.suspect.action)
        _, path = lax.while_loop(lambda c: c[0], lambda c: (~c[0], queue.path_of_top()), outset)
        pair = path.state, path.action
        target = model.expected_target(*pair, lambda later: largest(read(q, later), model.mask(later)))
        error = abs(target - read(q, *pair))
        # NaN goes first, so that it reaches the table and is reported.
        priority = jnp.where(~checking | (error <= self.threshold), 0, jnp.where(error < np.inf, error, np.inf))
        number = jnp.where(checking, state.suspect.older, read(state.newest, path.state))
        return state._replace(
            suspect=state.predecessors.get(number),
            estimates=state.estimates.learn(pair, target, self.alpha, (~checking).astype(q.dtype)),
            queue=queue.with_at_least(path, priority),
            checking=number > 0,
            allowance=state.allowance - (~checking).astype(np.int32),
        )
