"""Optimistic planning in a learned model."""

from typing import Any, NamedTuple, Self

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
from jaxrl_tabular.core.tables import largest, read, total, write
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.envs.garnets import Garnet
from jaxrl_tabular.envs.mdp import MDP
from jaxrl_tabular.updates import SampleAverage

MAX_OUTCOMES = 10**8
# Planning takes this many outcomes at a time, which keeps its arrays small enough to compile into the loop.
_BLOCK = 1024


class Model(NamedTuple):
    """What has followed each state and action, at any stage.

    Attributes:
        successors, counts: `[S, A, K]`; the next states in the order in which they were first seen, and how often.
        optimistic: the mean reward and the bonus; infinite until the pair is tried.
        weight: what one count is worth: gamma over the pair's visits.
        allowed: the masks seen, if the env has any.
    """

    successors: Array
    counts: Array
    rewards: SampleAverage
    optimistic: Array
    weight: Array
    allowed: Any
    gamma: Array


class Planner(NamedTuple):
    """`v` holds the stages end to end, and a last one of zeros. `due` counts the blocks that are left to plan."""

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

    _successors: int = field(default=0, static=True, init=False)

    def prepared(self, env: Env) -> Self:
        most = env.branching if isinstance(env, Garnet) else env.num_states
        if isinstance(env, MDP) and not checks.is_traced(env):
            most = min(most, int(env.outcomes.counts.max()))
        if env.num_states * env.num_actions * most > MAX_OUTCOMES:
            raise ValueError(
                f"UCBVI would keep {most:,} next states for each of {env.num_states * env.num_actions:,} pairs, and "
                f"its limit is {MAX_OUTCOMES:,} in all. Use UCBQLearning, which keeps no model."
            )
        return super().prepared(env)._with(_successors=most)

    def start(self, spec: Spec) -> Planner:
        q, zero = self.first_tables(spec), jnp.zeros((), np.int32)
        blank, outcomes = jnp.zeros_like(q[0]), (*q.shape[1:], self._successors)
        model = Model(
            successors=jnp.zeros(outcomes, np.int32),
            counts=jnp.zeros(outcomes, np.uint32),
            rewards=SampleAverage.start(blank),
            optimistic=blank + np.inf,
            weight=blank,
            allowed=jnp.ones(blank.shape, bool) if spec.masked else None,
            gamma=jnp.zeros((), q.dtype),
        )
        return Planner(q, jnp.zeros((self._horizon + 1) * spec.num_states, q.dtype), model, zero, zero)

    def update(self, state: Planner, t: Transition, last: Array, rng: Rng) -> tuple[Rng, Planner]:
        model, pair = state.model, (t.state, t.action)
        successors, counts = read(model.successors, *pair), read(model.counts, *pair)
        slot = total(jnp.where((counts > 0) & (successors == t.next_state), _places(counts), 0))
        slot = jnp.where(slot > 0, slot - 1, total((counts > 0).astype(np.int32)))
        # Termination counts only as a visit. It may find no free slot, and so rewrites what it reads.
        goes_on, outcome = t.discount > 0, (*pair, slot)
        successor, count = read(successors, slot), read(counts, slot)
        rewards = updates.sample_average(model.rewards, pair, t.reward)
        visits, gamma = read(rewards.samples, *pair).astype(state.q.dtype), jnp.maximum(model.gamma, t.discount)
        model = Model(
            successors=write(model.successors, outcome, jnp.where(goes_on, t.next_state, successor)),
            counts=write(model.counts, outcome, jnp.where(goes_on, one_more(count), count)),
            rewards=rewards,
            optimistic=write(model.optimistic, pair, read(rewards.mean, *pair) + self.width(visits)),
            weight=write(model.weight, pair, gamma / visits),
            allowed=None if model.allowed is None else write(model.allowed, (t.next_state,), t.next_mask),
            gamma=gamma,
        )
        due = jnp.where(last, self._horizon * _blocks(model)[0], state.due)
        return rng, state._replace(model=model, stage=jnp.where(last, 0, state.stage + 1), due=due)

    def pending(self, state: Planner) -> Array:
        return state.due > 0

    def drain_learns(self, state: Planner) -> Array:
        return state.due == 1

    def drain(self, state: Planner) -> Planner:
        """Back up one block of states at one stage. The last block may overlap its neighbour, which changes nothing."""
        model, due, (_, states, actions) = state.model, state.due - 1, state.q.shape
        blocks, size = _blocks(model)
        stage, first = lax.div(due, np.int32(blocks)), jnp.minimum(lax.rem(due, np.int32(blocks)) * size, states - size)

        def block(table: Array) -> Array:
            return lax.dynamic_slice_in_dim(table, first, size, allow_negative_indices=False)

        later = jnp.take(state.v, (stage + 1) * states + block(model.successors), mode="clip")
        expected = jax.vmap(jax.vmap(total))(block(model.counts).astype(later.dtype) * later)
        corner = (stage, first, jnp.zeros_like(first))
        before = lax.dynamic_slice(state.q, corner, (1, size, actions), allow_negative_indices=False)[0]
        q = jnp.minimum(jnp.minimum(before, self.ceiling), block(model.optimistic) + block(model.weight) * expected)
        allowed = None if model.allowed is None else block(model.allowed)
        v = jax.vmap(largest)(q, allowed)
        # A terminal state allows no action, and an unused slot may name it.
        v = v if allowed is None else jnp.where(v > -np.inf, v, 0)
        return state._replace(
            q=lax.dynamic_update_slice(state.q, q[None], corner, allow_negative_indices=False),
            v=lax.dynamic_update_slice(state.v, v, (stage * states + first,), allow_negative_indices=False),
            due=due,
        )


def _places(row: Array) -> Array:
    return jnp.arange(1, len(row) + 1, dtype=np.int32)


def _blocks(model: Model) -> tuple[int, int]:
    """How many blocks of states there are, and the states in each."""
    states, actions, successors = model.counts.shape
    blocks = -(-states // max(_BLOCK // (actions * successors), 1))
    return blocks, -(-states // blocks)
