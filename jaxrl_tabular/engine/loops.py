"""The two orders in which a run's moves are made. Both make the same moves with the same draws."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxrl_tabular.engine import xla
from jaxrl_tabular.engine.gating import gate
from jaxrl_tabular.engine.job import MANY, Job, Run


def advance(job: Job, run: Run, budget: Array) -> tuple[Run, Array]:
    """Take a run forward by up to `budget` steps. Also gives the budget that is left."""
    return (_in_lockstep if job.plan.strategy == "vmap" else _nested)(job, run, budget)


def _nested(job: Job, run: Run, budget: Array) -> tuple[Run, Array]:
    """Loops within loops, as in the textbook, so that a step does nothing but step."""

    def every_move(run: Run) -> Run:
        return job.drain(job.step(job.begin_episode(run)))

    fused = job.plan.strategy == "scalar" and xla.fits_one_kernel(every_move, run)

    def repeat(most: Any, condition: Callable[[Any], Array], body: Callable[..., Any], state: Any) -> Any:
        """Apply `body(turn, state)` while `condition(state)` holds, `most` times at most."""

        def turn(carry: tuple[Array, Any]) -> tuple[Array, Any]:
            def move(state: Any) -> Any:
                return body(carry[0], state)

            return carry[0] + 1, (xla.in_place(move) if fused else move)(carry[1])

        return lax.while_loop(lambda c: (c[0] < most) & condition(c[1]), turn, (jnp.zeros((), np.int32), state))

    def step(taken: Array, run: Run) -> Run:
        moved = job.step(job.elapse(run, taken + 1))
        if job.pending(moved) is not False:
            _, moved = repeat(MANY, job.pending, lambda _, run: job.drain(run), moved)
        # The innermost loop keeps one counter, `taken`. The others catch up after it.
        return job.settle(moved)._replace(time=run.time)

    def stretch(_: Array, carry: tuple[Run, Array]) -> tuple[Run, Array]:
        run, budget = carry
        run = gate(job.between_episodes(run), job.begin_episode, run)
        taken, run = repeat(jnp.minimum(budget, job.steps_until_due(run)), lambda run: ~run.terminated, step, run)
        return _bookkeeping(job, job.elapse(run, taken), True), budget - taken

    def stretches(carry: tuple[Run, Array]) -> tuple[Run, Array]:
        return repeat(budget, lambda carry: (carry[1] > 0) & ~job.finished(carry[0]), stretch, carry)[1]

    return (xla.one_kernel(stretches) if fused else stretches)((run, budget))


def _in_lockstep(job: Job, run: Run, budget: Array) -> tuple[Run, Array]:
    """One loop without branches, which makes each move that is due once, so no run under `vmap` waits for another."""

    def turn(carry: tuple[Run, Array]) -> tuple[Run, Array]:
        run, budget = carry
        live = ~job.finished(run)
        run = gate(live & job.between_episodes(run), job.begin_episode, run)
        run = gate(live & jnp.logical_not(job.pending(run)), lambda run: job.step(job.elapse(run, 1)), run)
        if job.pending(run) is not False:
            run = gate(job.pending(run), job.drain, run)
            live &= ~job.pending(run)
        return _bookkeeping(job, gate(live, job.settle, run), live), budget - 1

    return lax.while_loop(lambda c: (c[1] > 0) & in_any_run(~job.finished(c[0])), turn, (run, budget))


def _bookkeeping(job: Job, run: Run, live: Any) -> Run:
    run = gate(live & job.episode_over(run), job.end_episode, run)
    return gate(live & job.point_due(run), job.close_point, run)


@custom_vmap
def in_any_run(flag: Array) -> Array:
    """`flag`, or under `vmap` whether it holds anywhere in the batch.

    A loop whose condition differs between runs chooses between two copies of every table on each turn.
    """
    return flag


@in_any_run.def_vmap
def _in_any_of_batch(size: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return in_any_run(flags.any()), False
