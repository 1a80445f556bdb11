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
        suspect: a pair that has been found to deserve `priority`, which is 0 if there is none.
        allowance: the updates that this step may still make.
    """

    estimates: Estimates
    model: Model
    predecessors: Buffer
    newest: Array
    queue: Priorities
    suspect: Predecessor
    priority: Array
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
            jnp.zeros((), spec.dtype),
            zero,
        )

    def update(self, state: Any, t: Transition, last: Array, rng: Rng) -> tuple[Rng, Any]:
        older = read(state.newest, t.next_state)
        model = state.model.counting(t, self.changes)
        number = jnp.where((model.size != state.model.size) & (t.discount != 0), model.size, 0)
        state = state._replace(
            model=model,
            predecessors=state.predecessors.put(number, Predecessor(t.state, t.action, older)),
            newest=write(state.newest, (t.next_state,), jnp.maximum(number, older)),
            suspect=Predecessor(t.state, t.action, jnp.zeros_like(older)),
            allowance=jnp.asarray(self.planning_steps, np.int32),
        )
        return rng, state._replace(priority=self._promotion(state, t.state, t.action))

    def pending(self, state: Sweep) -> Array:
        return (state.priority > 0) | ((state.allowance > 0) & (state.queue.highest > 0))

    def drain_learns(self, state: Sweep) -> Array:
        return state.priority == 0

    def drain(self, state: Sweep) -> Sweep:
        """Queue the suspect, or else update the pair at the top. Then look on through the predecessors."""
        learns, queue, suspect = self.drain_learns(state), state.queue, state.suspect
        pair = jnp.where(learns, queue.first[0], suspect.state), jnp.where(learns, queue.first[1], suspect.action)

        def look_up() -> tuple[Array, Array]:
            return self._target(state, *pair), read(state.newest, pair[0])

        target, number = lax.cond(learns, look_up, lambda: (jnp.zeros_like(state.priority), suspect.older))
        after = state._replace(
            estimates=state.estimates.learn(pair, target, self.alpha, learns.astype(target.dtype)),
            queue=queue.with_priority(*pair, state.priority),
            allowance=state.allowance - learns.astype(np.int32),
        )

        def check(found: tuple[Predecessor, Array]) -> tuple[Predecessor, Array]:
            suspect = after.predecessors.get(found[0].older)
            return suspect, self._promotion(after, suspect.state, suspect.action)

        nothing = Predecessor(*pair, number), jnp.zeros_like(target)
        suspect, priority = lax.while_loop(lambda found: (found[0].older > 0) & (found[1] == 0), check, nothing)
        return after._replace(suspect=suspect, priority=priority)

    def _target(self, sweep: Sweep, state: Array, action: Array) -> Array:
        q, model = self.table(sweep), sweep.model
        return model.expected_target(state, action, lambda later: largest(read(q, later), model.mask(later)))

    def _promotion(self, sweep: Sweep, state: Array, action: Array) -> Array:
        """The pair's error if that would raise it in the queue, or else 0."""
        error = abs(self._target(sweep, state, action) - read(self.table(sweep), state, action))
        # NaN goes first, so that it reaches the table and is reported.
        error = jnp.where(error < np.inf, error, np.inf)
        return jnp.where((error > self.threshold) & (error > sweep.queue.of(state, action)), error, 0)
