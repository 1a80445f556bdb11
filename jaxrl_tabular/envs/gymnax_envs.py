"""Importing gymnax environments."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrl_tabular.core import checks
from jaxrl_tabular.core.pytree import field
from jaxrl_tabular.envs.custom import CustomEnv


class Gymnax(CustomEnv):
    """Its state is an observation's number and gymnax's own state. The fields of `params` are settings."""

    wrapped: Any = field(static=True)
    index: Callable[[Any], Any] | None = field(static=True)
    params: Any

    def reset(self, key: Array) -> Any:
        return self._numbered(*self.wrapped.reset_env(key, self.params))

    def step(self, key: Array, state: Any, action: ArrayLike) -> Any:
        # Not gymnax's `step`, which resets, and so would hide the state that a truncated episode ends in.
        observation, state, reward, terminated, _ = self.wrapped.step_env(key, state[1], action, self.params)
        return self._numbered(observation, state), jnp.reshape(reward, ()), jnp.reshape(terminated, ())

    def observe(self, state: Any) -> Array:
        return state[0]

    def settings(self) -> dict[str, Any]:
        params = {f.name: getattr(self.params, f.name) for f in dataclasses.fields(self.params)}
        params.pop("max_steps_in_episode")
        return {"gamma": self.gamma, "time_limit": self.time_limit} | params

    def replace(self, **changes: Any) -> Self:
        params = {}
        for name in list(changes):
            old = self.settings()[checks.one_of(f"{self.wrapped.name} setting", name, self.settings())]
            if name not in ("gamma", "time_limit"):
                params[name] = checks.number(name, changes.pop(name)) if isinstance(old, float) else changes.pop(name)
        return dataclasses.replace(self, params=self.params.replace(**params), **changes)

    def _numbered(self, observation: Any, state: Any) -> Any:
        return jnp.squeeze(observation if self.index is None else self.index(observation)), state


def from_gymnax(
    env_or_id: Any,
    params: Any = None,
    *,
    gamma: float = 1.0,
    index: Callable[[Any], Any] | None = None,
    num_states: int | None = None,
) -> Gymnax:
    """A gymnax environment with discrete actions, and its time limit. It has no transition table.

    Args:
        index, num_states: for observations that are not discrete, a JAX function from one to a number below
            `num_states`.
    """
    import gymnax

    env = gymnax.make(env_or_id)[0] if isinstance(env_or_id, str) else env_or_id
    if not hasattr(env, "is_truncated"):
        raise TypeError(f"Expected an id or an env of gymnax 1.1 or newer, which tells truncation apart; got {env!r}.")
    params = env.default_params if params is None else params
    actions, observations = env.action_space(params), env.observation_space(params)
    if not hasattr(actions, "n"):
        raise ValueError(f"The actions of {env.name} are not discrete.")
    if (index is None) != (num_states is None) or (index is None and not hasattr(observations, "n")):
        raise ValueError(f"For {env.name}, give index=, a function from an observation to an integer, and num_states=.")
    return Gymnax(
        wrapped=env,
        index=index,
        params=params,
        gamma=gamma,
        num_states=observations.n if num_states is None else num_states,
        num_actions=actions.n,
        time_limit=np.asarray(params.max_steps_in_episode).item(),
    )
