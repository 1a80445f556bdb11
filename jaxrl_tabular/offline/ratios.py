"""How much more likely a target policy was to take each logged action."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jaxrl_tabular.core import checks
from jaxrl_tabular.offline.episodes import Episodes, name_of, places_of
from jaxrl_tabular.offline.table import Table


def ratios(data: Episodes, target: Any, behaviour: Any) -> np.ndarray:
    """For each step, π(a|s) / b(a|s)."""
    if data.state_names is not None and data.action_names is None:
        raise ValueError("To evaluate another policy, the log needs a column 'action'.")
    if behaviour is None:
        taken = data.require_probability()
    else:
        taken = _table(data, behaviour, "behaviour")[data.state, data.action]
    for t in np.flatnonzero(taken == 0)[:1]:
        action = name_of(data.action_names, data.action[t])
        raise ValueError(f"{data.where(t)}: the behaviour policy gives the action taken, {action}, probability 0.")
    chance = _table(data, target, "target")[data.state, data.action]
    once = np.unique(data.state * data.num_actions + data.action, return_index=True)[1]
    untried = (1 - np.bincount(data.state[once], chance[once])) * np.bincount(data.state)
    # Any log misses an action in some rare state. This is about one step in a hundred episodes.
    if untried.sum() > 0.01 * data.last.sum():
        state = untried.argmax()
        warnings.warn(
            f"The target policy takes actions that the log never tries, as in state {name_of(data.state_names, state)}."
            " The estimate cannot account for them.",
            stacklevel=3,
        )
    return chance / taken


def _table(data: Episodes, policy: Any, name: str) -> Any:
    """Sparse `[S, A]` probabilities, in the numbering of `data`."""
    try:
        table = Table(_listed(data, policy), ("state", "action"), ("probability",))
        for column in table.blank:
            table.require(column)
        chance = table.numbers("probability") if "probability" in table else np.ones(len(table.rows))
        table.refuse(chance < 0, "probability", "{} is not a probability", chance)
    except ValueError as error:
        raise ValueError(f"In the {name} policy: {error}") from None
    ((state,), states), ((action,), actions) = table.labels("state"), table.labels("action")
    totals = np.bincount(state, chance)
    for bad in np.flatnonzero((abs(totals - 1) > checks.ROUNDING) & (totals > 0))[:1]:
        raise ValueError(f"The {name} policy's probabilities in state {name_of(states, bad)} sum to {totals[bad]:g}.")
    chance = chance / np.where(totals > 0, totals, 1)[state]
    state = places_of(states, _names(data.state_names, data.num_states))[state]
    places = places_of(actions, _names(data.action_names, data.num_actions))
    if name == "target" and data.action_names is not None:
        for bad in action[(places[action] < 0) & (chance > 0) & np.isin(state, data.state)][:1]:
            logged = f"{data.action_names[:20].tolist()}"
            raise ValueError(f"The target policy takes {name_of(actions, bad)}, and the log's actions are {logged}.")
    action = places[action]
    given = np.bincount(state[state >= 0], chance[state >= 0], data.num_states) > 0
    for bad in data.state[~given[data.state]][:1]:
        raise ValueError(f"The {name} policy has no action for state {name_of(data.state_names, bad)}.")
    known = (state >= 0) & (action >= 0)
    return sparse.csr_array((chance[known], (state[known], action[known])), shape=(data.num_states, data.num_actions))


def _listed(data: Episodes, policy: Any) -> Any:
    """Any form of policy, as something with the columns state, action and perhaps probability."""
    if isinstance(policy, str | os.PathLike):
        return policy
    if isinstance(policy, Mapping | pd.Series):
        rows = [
            (state, *choice)
            for state, choices in policy.items()
            for choice in (choices.items() if isinstance(choices, Mapping) else [(choices, 1.0)])
        ]
        return pd.DataFrame(rows, columns=["state", "action", "probability"])
    if isinstance(policy, pd.DataFrame):
        if {"state", "action"} <= {str(header).strip().lower() for header in policy.columns}:
            return policy
        probs, states, actions = policy.to_numpy(float, na_value=0), policy.index, policy.columns
    else:
        probs = checks.policy_table("it", policy)
        probs = probs if probs.ndim == 2 else probs[:, None] == np.arange(max(probs.max() + 1, data.num_actions))
        states, actions = map(_meant_by_numbers, (data.state_names, data.action_names), probs.shape)
    state, action = np.nonzero(probs)
    labels = {"state": states.to_flat_index()[state], "action": actions.to_flat_index()[action]}
    return pd.DataFrame(labels | {"probability": probs[state, action]})


def _meant_by_numbers(names: Any, size: int) -> pd.Index:
    """An array's rows or columns are the labels themselves if those are numbers, and else follow their order."""
    if names is None or names.dtype.kind in "iu":
        return pd.RangeIndex(size)
    if names.inferred_type == "string" and names.str.fullmatch(r"0|[1-9]\d*").any():
        raise ValueError(
            "only some of the log's labels are numbers, so an array is ambiguous. Use a dict or DataFrame."
        )
    if size != len(names):
        raise ValueError(f"the log has {len(names)} {names.name}s, and the array {size}. Use a dict or DataFrame.")
    return names


def _names(names: Any, size: int) -> pd.Index:
    return pd.RangeIndex(size) if names is None else names
