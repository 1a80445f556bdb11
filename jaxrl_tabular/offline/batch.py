"""Where learning ends up when the same episodes are presented again and again (Sutton and Barto, §6.3).

Each function takes `Episodes`, or lists for `Episodes.of`. A state that is never left has the value NaN: unknown.
"""

from typing import Any

import numpy as np

from jaxrl_tabular.core import checks
from jaxrl_tabular.envs.mdp import MDP
from jaxrl_tabular.envs.outcomes import Outcomes
from jaxrl_tabular.offline.episodes import Episodes


def certainty_equivalent(episodes: Any, *, gamma: float = 1.0, num_states: int | None = None) -> MDP:
    """The maximum-likelihood model, in which each outcome is as probable as it was frequent.

    An action never seen in a state is masked. A step into a state that is never left ends the episode.
    """
    data = Episodes.of(episodes)
    shape = _num_states(data, num_states), data.num_actions
    pair = data.state * shape[1] + data.action
    ends = data.terminated | ~np.isin(data.next_state, data.state)
    kinds, kind, seen = np.unique(
        (pair * shape[0] + data.next_state) * 2 + ends, return_inverse=True, return_counts=True
    )
    pairs, next_state, terminated = np.unravel_index(kinds, (np.prod(shape), shape[0], 2))
    counts = np.bincount(pairs, minlength=np.prod(shape)).reshape(shape)
    outcomes = Outcomes(
        counts, seen / np.bincount(pair)[pairs], next_state, np.bincount(kind, data.reward) / seen, terminated
    )
    return MDP(outcomes, start=np.bincount(data.state[data.first], minlength=shape[0]) / data.last.sum(), gamma=gamma)


def batch_td(episodes: Any, *, gamma: float = 1.0, num_states: int | None = None) -> np.ndarray:
    """Batch TD(0) converges to the values of the certainty-equivalent process, so that is solved directly.

    >>> batch_td([[(0, 0), (1, 0)], *[[(1, 1)]] * 6, [(1, 0)]])
    array([0.75, 0.75])
    """
    from jaxrl_tabular import dp

    data = Episodes.of(episodes)
    merged = data._replace(action=np.zeros_like(data.action), next_action=np.zeros_like(data.action))
    process = certainty_equivalent(merged, gamma=gamma, num_states=num_states)
    return np.where(process.allowed[:, 0], dp.evaluate(process, dp.uniform(process)).v, np.nan)


def batch_monte_carlo(
    episodes: Any, *, gamma: float = 1.0, first_visit: bool = False, num_states: int | None = None
) -> np.ndarray:
    """Batch Monte Carlo converges to each state's mean return. A truncated one bootstraps from the result itself.

    >>> batch_monte_carlo([[(0, 0), (1, 0)], *[[(1, 1)]] * 6, [(1, 0)]])
    array([0.  , 0.75])
    """
    from scipy import signal, sparse

    from jaxrl_tabular.dp.chains import Chain
    from jaxrl_tabular.dp.solution import require_defined

    data, gamma = Episodes.of(episodes), checks.fraction("gamma", gamma)
    states, episode, ends = _num_states(data, num_states), np.cumsum(data.first) - 1, np.flatnonzero(data.last)
    rewards = np.split(data.reward, ends[:-1] + 1)
    returns = np.concatenate([signal.lfilter([1], [1, -gamma], reward[::-1])[::-1] for reward in rewards])
    steps = np.arange(len(episode))
    if checks.flag("first_visit", first_visit):
        steps = np.unique(episode * states + data.state, return_index=True)[1]
    state, end = data.state[steps], ends[episode[steps]]
    visits = np.bincount(state, minlength=states)
    carried = np.where(data.terminated[end], 0, gamma ** (end - steps + 1))
    onward = sparse.csr_array((carried / visits[state], (state, data.next_state[end])), shape=(states, states))
    onward.eliminate_zeros()
    can_end = (np.bincount(state, carried < 1, states) > 0) | (visits == 0)
    v = Chain(onward, np.bincount(state, returns[steps], states) / np.maximum(visits, 1), can_end).values(1.0)
    return np.where(visits > 0, require_defined(v), np.nan)


def _num_states(data: Episodes, given: int | None) -> int:
    return data.num_states if given is None else checks.whole("num_states", given, data.num_states)
