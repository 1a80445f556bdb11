"""Where learning ends up when the same episodes are presented again and again (Sutton and Barto, §6.3).

Each function takes `Episodes`, or lists for `Episodes.of`. Results are NumPy arrays, or labelled with pandas if the
episodes came from a log. What was never seen is NaN: unknown. A state in which episodes only ever terminate has 0.
"""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_tabular.core import checks
from jaxrl_tabular.envs.mdp import MDP
from jaxrl_tabular.envs.outcomes import Outcomes
from jaxrl_tabular.offline.episodes import Episodes, name_of

if TYPE_CHECKING:
    from jaxrl_tabular.offline.returns import Returns

MAX_PAIRS = 10**8


def certainty_equivalent(episodes: Any, *, gamma: float = 1.0, num_states: int | None = None) -> MDP:
    """The maximum-likelihood model (§6.3), in which each outcome is as probable as it was frequent, and pays its mean.

    An action never seen in a state is masked. A step into a state that is never left ends the episode.
    """
    data, gamma = Episodes.of(episodes), checks.fraction("gamma", gamma)
    states = _num_states(data, num_states)
    if states * data.num_actions > MAX_PAIRS:
        raise ValueError(
            f"{states:,} states and {data.num_actions:,} actions make over {MAX_PAIRS:,} pairs. Merge some of them."
        )
    return MDP(
        _counted(data, states),
        start=np.bincount(data.state[data.first], minlength=states) / data.last.sum(),
        gamma=gamma,
        state_names=None if data.state_names is None else data.state_names.tolist(),
        action_names=None if data.action_names is None else data.action_names.tolist(),
    )


def batch_td(episodes: Any, *, gamma: float = 1.0, num_states: int | None = None) -> Any:
    """Batch TD(0) converges to the `[S]` values of the certainty-equivalent process (§6.3), so those are solved for.

    >>> batch_td([[(0, 0), (1, 0)], *[[(1, 1)]] * 6, [(1, 0)]])
    array([0.75, 0.75])
    """
    from jaxrl_tabular.offline.returns import Returns

    data, gamma = Episodes.of(episodes), checks.fraction("gamma", gamma)
    return by_state(data, mean_returns(data, Returns.one_step(data, gamma), _num_states(data, num_states)))


def batch_monte_carlo(
    episodes: Any,
    *,
    gamma: float = 1.0,
    first_visit: bool = False,
    target: Any = None,
    behaviour: Any = None,
    num_states: int | None = None,
) -> Any:
    """Batch Monte Carlo converges to the `[S]` mean returns (§6.3). A truncated one bootstraps from the result itself.

    With a `target` policy, the means are weighted to give its values. The policies are as in `importance_sampling`.

    >>> batch_monte_carlo([[(0, 0), (1, 0)], *[[(1, 1)]] * 6, [(1, 0)]])
    array([0.  , 0.75])
    """
    from jaxrl_tabular.offline.returns import Returns

    data, gamma, weights = Episodes.of(episodes), checks.fraction("gamma", gamma), None
    if target is not None:
        from jaxrl_tabular.offline.ratios import Ratios

        weights = Ratios.of(data, target, behaviour, from_start=False).each
    elif behaviour is not None:
        raise ValueError("A behaviour policy is of use only with a target policy. Pass target= too.")
    returns = Returns.of(data, gamma, checks.flag("first_visit", first_visit), weights)
    return by_state(data, mean_returns(data, returns, _num_states(data, num_states)))


def batch_q_learning(episodes: Any, *, gamma: float = 1.0, num_states: int | None = None) -> Any:
    """Batch Q-learning converges to the certainty-equivalent q*, `[S, A]`. Each maximum is over the actions seen there.

    >>> batch_q_learning([[(0, 0, 0), (1, 1, -2)]])
    array([[-2., nan],
           [nan, -2.]])
    """
    from jaxrl_tabular import dp

    data = Episodes.of(episodes)
    model = certainty_equivalent(data, gamma=gamma, num_states=num_states)
    try:
        q = np.where(model.allowed, dp.solve(model).q, np.nan)
    except ValueError as error:
        if model.gamma < 1:
            raise
        raise _endless("some states") from error
    if data.state_names is None:
        return q
    import pandas as pd

    return pd.DataFrame(q, data.state_names, data.action_names).rename_axis(columns="action")


def mean_returns(data: Episodes, returns: "Returns", states: int) -> np.ndarray:
    """Each state's, or NaN if it has none."""
    v, seen = returns.chain(states).values(1.0), returns.seen(states)
    for state in np.flatnonzero(~np.isfinite(v))[:1]:
        raise _endless(f"state {name_of(data.state_names, state)}")
    _mention_unknown(data, returns.final[(returns.carried > 0) & ~seen[returns.final]])
    return np.where(seen, v, np.nan)


def by_state(data: Episodes, v: np.ndarray) -> Any:
    """With 0 for terminal states, and with the log's labels."""
    terminal = np.zeros(len(v), bool)
    terminal[data.next_state] = True
    terminal[data.state] = terminal[data.next_state[~data.terminated]] = False
    v = np.where(terminal, 0.0, v)
    if data.state_names is None:
        return v
    import pandas as pd

    return pd.Series(v, data.state_names, name="value")


def _counted(data: Episodes, states: int) -> Outcomes:
    pair, pairs = data.state * data.num_actions + data.action, states * data.num_actions
    stranded = ~data.terminated & (np.bincount(data.state, minlength=states) == 0)[data.next_state]
    _mention_unknown(data, data.next_state[stranded])
    kinds, kind, seen = np.unique(
        (pair * states + data.next_state) * 2 + (data.terminated | stranded), return_inverse=True, return_counts=True
    )
    own_pair, next_state = np.divmod(kinds // 2, states)
    counts, probability = np.bincount(own_pair, minlength=pairs).reshape(states, -1), seen / np.bincount(pair)[own_pair]
    return Outcomes(counts, probability, next_state, np.bincount(kind, data.reward) / seen, kinds % 2 == 1)


def _mention_unknown(data: Episodes, states: np.ndarray) -> None:
    if len(states):
        warnings.warn(
            f"Episodes are cut off in states of unknown value, such as {name_of(data.state_names, states[0])} "
            f"({len(np.unique(states)):,} in all). The other values count no reward from there on.",
            stacklevel=4,
        )


def _endless(where: str) -> ValueError:
    return ValueError(
        f"No finite value exists for {where}: by these episodes, reward can be gained or lost forever from there, "
        "since a truncated episode would have gone on. Use a gamma below 1."
    )


def _num_states(data: Episodes, given: int | None) -> int:
    if given is not None and data.state_names is not None:
        raise ValueError("A log's labels fix its states, so leave out num_states. Reindex the result to add others.")
    return data.num_states if given is None else checks.whole("num_states", given, data.num_states)
