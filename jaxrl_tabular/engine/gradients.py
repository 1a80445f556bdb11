"""Differentiating a run. Kernels abort the process if they are differentiated, and `while` has no reverse mode."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree

from jaxrl_tabular.engine import loops, memory
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.loops import Runner
from jaxrl_tabular.engine.state import Seed

# For up to this many numbers, the whole Jacobian costs less than a record of every step.
_FEW = 32


def differentiable(runner: Runner) -> Runner:
    wrapped = jax.custom_jvp(runner)
    wrapped.defjvp(_derivative, symbolic_zeros=True)
    return wrapped


def _derivative(primals: tuple[Job, Seed], tangents: tuple[Job, Seed]) -> Any:
    job, seed = primals
    job = job._with(plan=job.plan._replace(strategy="vmap"))
    leaves, structure = jax.tree.flatten(job)
    changes = {i: x for i, x in enumerate(jax.tree.leaves(tangents[0])) if not isinstance(x, SymbolicZero)}
    changes = {i: x for i, x in changes.items() if x.dtype != jax.dtypes.float0}
    point, unravel = ravel_pytree({i: leaves[i] for i in changes})
    direction = ravel_pytree(changes)[0]

    def run(loop: Runner, point: Array) -> dict[str, Any]:
        moved = unravel(point)
        return loop(jax.tree.unflatten(structure, [moved.get(i, leaf) for i, leaf in enumerate(leaves)]), seed)

    _, defers, has_loops = loops.traits(job.signature())
    if point.size > _FEW and job.plan.unit == "step" and not (defers or has_loops):
        return jax.jvp(functools.partial(run, loops.in_fixed_turns), (point,), (direction,))

    # Forward mode along each axis gives the Jacobian, and a product with that can be reversed.
    memory.require(point.size * memory.size(job.shapes()), f"The derivative with respect to {point.size:,} numbers")
    along = functools.partial(jax.jvp, functools.partial(run, loops.to_the_end), (point,))
    results, jacobian = jax.vmap(lambda axis: along((axis,)), out_axes=(None, 0))(
        jnp.eye(point.size, dtype=point.dtype)
    )

    def change(result: Array, rows: Array) -> Any:
        if rows.dtype == jax.dtypes.float0:
            return np.zeros(result.shape, rows.dtype)
        return jnp.tensordot(direction.astype(rows.dtype), rows, 1, precision="highest")

    return results, jax.tree.map(change, results, jacobian)
