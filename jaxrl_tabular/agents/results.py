"""Saying what is wrong with the result of a user's `update`, where JAX would speak of loop carries."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tabular.agents.agent import Agent
from jaxrl_tabular.core.random import Rng


def checked_update(agent: Agent, returned: Any, state: Any) -> tuple[Rng, Any]:
    """What `update` returned, in the dtypes that the state began with."""
    if type(returned) is not tuple or len(returned) != 2 or not isinstance(returned[0], Rng):
        raise TypeError(f"{type(agent).__name__}.update must return rng and then the new state: `return rng, q`.")
    before, after = (jax.tree.map(lambda x: str(jnp.shape(x)), x) for x in (state, returned[1]))
    if before != after:
        raise TypeError(f"{type(agent).__name__}.update got a state shaped {before}, but returned one shaped {after}.")

    def cast(old: Array, new: Any) -> Array:
        if jnp.issubdtype(jnp.result_type(new), np.floating) and not jnp.issubdtype(old.dtype, np.floating):
            raise TypeError(
                f"{type(agent).__name__}.update turns an integer in its state into a float. Start it at 0.0."
            )
        return new if getattr(new, "dtype", None) == old.dtype else jnp.asarray(new, old.dtype)

    return returned[0], jax.tree.map(cast, state, returned[1])
