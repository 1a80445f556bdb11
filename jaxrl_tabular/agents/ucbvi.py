"""Optimistic planning in a learned model."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tabular import updates
from jaxrl_tabular.agents.agent import Spec
from jaxrl_tabular.agents.optimism import Optimistic
from jaxrl_tabular.core import checks
from jaxrl_tabular.core.precision import one_more
from jaxrl_tabular.core.pytree import field
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.core.tables import MAX_UNROLLED, largest, read, total, write
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.envs.garnets import Garnet
from jaxrl_tabular.envs.mdp import MDP
from jaxrl_tabular.updates import SampleAverage

MAX_ENTRIES = 10**8
# Planning takes this many numbers at a time, which keeps its arrays small enough to compile into the loop.
_BLOCK = 1024


class Model(NamedTuple):
    """What has followed each state and action, at any stage. Pairs lie along the last axis, as `state * A + action`.

    Attributes:
        successors, counts: `[K, S * A]`; the next states in the order in which they were first seen, and how often.
        weights: gamma times each one's share of the pair's visits.
        optimistic: the mean reward and the bonus; the ceiling until the pair is tried.
        allowed: `[S, A]`, the masks seen, if the env has any.
    """

    successors: Array
    counts: Array
    weights: Array
    rewards: SampleAverage
    optimistic: Array
    allowed: Any
    gamma: Array


class Planner(NamedTuple):
    """`q` and `v` hold the stages end to end, and `v` a last one of zeros. `due` counts the blocks left to plan."""

    q: Array
    v: Array
    model: Model
    stage: Array
    due: Array


class UCBVI(Optimistic):
    """After each episode, backward induction in the empirical model, with the `bonus` × H/√n for a pair's n visits.

    Azar, Osband and Munos (2017), "Minimax regret bounds for reinforcement learning", Algorithms 1 to 3 (UCBVI-CH).
    The paper knows the rewards; this takes their sample means. No value ever rises from one episode to the next.
    """

    default_bonus: ClassVar[float] = 0.1

    _successors: int = field(default=0, static=True, init=False)

    @property
    def step_sizes(self) -> Sequence[Any]:
        return [1.0]  # Its averages are compensated.

    def prepared(self, env: Env) -> Self:
        agent, pairs = super().prepared(env), env.num_states * env.num_actions
        most = env.branching if isinstance(env, Garnet) else env.num_states
        if isinstance(env, MDP) and not checks.is_traced(env):
            most = min(most, int(env.outcomes.counts.max()))
        if pairs * max(most, agent._horizon) > MAX_ENTRIES:
            raise ValueError(
                f"UCBVI would keep {most:,} next states and {agent._horizon:,} values for each of {pairs:,} pairs; "
                f"its limit is {MAX_ENTRIES:,} of either. Use a smaller problem, or UCBQLearning, which has no model."
            )
        return agent._with(_successors=most)

    def start(self, spec: Spec) -> Planner:
        q, zero = jnp.minimum(self.first_tables(spec), self.ceiling), jnp.zeros((), np.int32)
        blank, outcomes = jnp.zeros(q[0].size, q.dtype), (self._successors, q[0].size)
        model = Model(
            successors=jnp.zeros(outcomes, np.uint32),
            counts=jnp.zeros(outcomes, np.uint32),
            weights=jnp.zeros(outcomes, q.dtype),
            rewards=SampleAverage.start(blank),
            optimistic=blank + self.ceiling,
            allowed=jnp.ones(q[0].shape, bool) if spec.masked else None,
            gamma=jnp.zeros((), q.dtype),
        )
        return Planner(q.ravel(), jnp.zeros((self._horizon + 1) * spec.num_states, q.dtype), model, zero, zero)

    def table(self, state: Planner) -> Array:
        return state.q[: len(state.model.optimistic)].reshape(self._shape(state))

    def row(self, state: Planner, observation: Array, mask: Array) -> Array:
        states, actions = self._shape(state)
        return _part(state.q, (state.stage * states + observation) * actions, actions)

    def update(self, state: Planner, t: Transition, last: Array, rng: Rng) -> tuple[Rng, Planner]:
        model, pair, dtype = state.model, t.state * self._shape(state)[1] + t.action, state.q.dtype
        successors, counts = (_part(table, pair, 1)[:, 0] for table in (model.successors, model.counts))
        seen, next_state = counts > 0, t.next_state.astype(np.uint32)
        known = seen & (successors == next_state)
        free = jnp.arange(len(seen), dtype=np.int32) == total(seen.astype(np.int32))
        # Termination counts only as a visit.
        hit = (t.discount > 0) & (known | (free & (total(known.astype(np.int32)) == 0)))
        successors, counts = jnp.where(hit, next_state, successors), jnp.where(hit, one_more(counts), counts)
        visits, gamma = one_more(read(model.rewards.samples, pair)).astype(dtype), jnp.maximum(model.gamma, t.discount)
        rewards = updates.sample_average(model.rewards, (pair,), t.reward)
        model = Model(
            successors=_put(model.successors, pair, successors[:, None]),
            counts=_put(model.counts, pair, counts[:, None]),
            weights=_put(model.weights, pair, gamma / visits * counts.astype(dtype)[:, None]),
            rewards=rewards,
            optimistic=write(model.optimistic, (pair,), read(rewards.mean, pair) + self.width(visits)),
            allowed=None if model.allowed is None else write(model.allowed, (t.next_state,), t.next_mask),
            gamma=gamma,
        )
        due = jnp.where(last, self._horizon * self._blocks(state)[0], state.due)
        return rng, state._replace(model=model, stage=jnp.where(last, 0, state.stage + 1), due=due)

    def pending(self, state: Planner) -> Array:
        return state.due > 0

    def drain_learns(self, state: Planner) -> Array:
        return state.due == 1

    def drain(self, state: Planner) -> Planner:
        """Back up one block of states at one stage. The last block may overlap its neighbour, which changes nothing."""
        model, due = state.model, state.due - 1
        (states, actions), (blocks, size) = self._shape(state), self._blocks(state)
        stage, block = lax.div(due, np.int32(blocks)), lax.rem(due, np.int32(blocks))
        first = jnp.minimum(block * size, states - size)
        here, pairs = stage * states + first, size * actions

        def worth(slots: slice) -> Array:
            successors, weights = (_part(x, first * actions, pairs, slots) for x in (model.successors, model.weights))
            later = jnp.take(state.v, ((stage + 1) * states).astype(np.uint32) + successors, mode="clip")
            return (weights * later).sum(axis=0)

        slots = [slice(i, i + self._together) for i in range(0, self._successors, self._together)]
        hope = sum(map(worth, slots), _part(model.optimistic, first * actions, pairs))
        before = _part(state.q, here * actions, pairs)
        q = _put(state.q, here * actions, lax.select(hope < before, hope, before))
        allowed = None if model.allowed is None else lax.dynamic_slice_in_dim(model.allowed, first, size)
        v = jax.vmap(largest)(_part(q, here * actions, pairs).reshape(size, actions), allowed)
        # A terminal state allows no action, and an unused slot may name it.
        v = v if allowed is None else jnp.where(v > -np.inf, v, 0)
        return state._replace(q=q, v=_put(state.v, here, v), due=due)

    @property
    def _together(self) -> int:
        """How many of a pair's successors one operation takes."""
        return 1 if self._successors <= MAX_UNROLLED else self._successors

    def _shape(self, state: Planner) -> tuple[int, int]:
        states = len(state.v) // (self._horizon + 1)
        return states, len(state.model.optimistic) // states

    def _blocks(self, state: Planner) -> tuple[int, int]:
        """How many blocks of states there are, and the states in each."""
        states, actions = self._shape(state)
        blocks = -(-states // max(_BLOCK // (actions * self._together), 1))
        return blocks, -(-states // blocks)


def _part(table: Array, first: Array, size: int, rows: slice = slice(None)) -> Array:
    """`table[rows, first : first + size]`, or the same of a flat one."""
    taken = [range(len(table))[rows]] * (table.ndim - 1)
    corner: list[Any] = [*(np.uint32(x.start) for x in taken), first.astype(np.uint32)]
    return lax.dynamic_slice(table, corner, (*map(len, taken), size), allow_negative_indices=False)


def _put(table: Array, first: Array, part: Array) -> Array:
    return lax.dynamic_update_slice_in_dim(table, part, first, table.ndim - 1, allow_negative_indices=False)
