"""What a policy would have earned, from the episodes of another (Sutton and Barto, §5.5 and §5.9)."""

from typing import Any, NamedTuple

import numpy as np

from jaxrl_tabular.core import checks
from jaxrl_tabular.offline.batch import mean_returns
from jaxrl_tabular.offline.episodes import Episodes

SAMPLING = ("weighted", "ordinary", "per-decision")


class Estimate(NamedTuple):
    """Of a target policy's expected return.

    Attributes:
        low, high: the ends of a confidence interval; −inf and inf if the log cannot support one.
        effective_sample_size: (Σw)² / Σw² over the episodes' weights.
    """

    value: float
    low: float
    high: float
    effective_sample_size: float
    episodes: int


def importance_sampling(
    episodes: Any,
    target: Any,
    *,
    gamma: float = 1.0,
    sampling: str = "weighted",
    behaviour: Any = None,
    confidence: float = 0.95,
    bootstrap: bool = True,
) -> Estimate:
    """The target policy's expected return from the start of an episode. NaN if no episode could have been its own.

    Args:
        target: `{state: action}`, `{state: {action: probability}}`, a Series of actions, a DataFrame of states by
            actions, a file or DataFrame with the columns state, action and perhaps probability, or an array.
        sampling: `"weighted"` (Sutton and Barto, 5.6), `"ordinary"` (5.5) or `"per-decision"` (5.15).
        behaviour: the policy that was followed, in place of the log's `behaviour_probability`.
        bootstrap: complete a truncated episode with the weighted estimate of its last state. Otherwise the value is
            that of the rewards within the time limit.

    >>> importance_sampling([[(0, 0, 1)], [(0, 1, 5)], [(0, 0, 3)]], target=[0], behaviour=[[0.5, 0.5]]).value
    2.0
    """
    from scipy import special

    from jaxrl_tabular.offline.ratios import Ratios
    from jaxrl_tabular.offline.uncertainty import margins

    data, gamma = Episodes.of(episodes), checks.fraction("gamma", gamma)
    sampling, bootstrap = checks.one_of("sampling", sampling, SAMPLING), checks.flag("bootstrap", bootstrap)
    checks.inside_unit("confidence", confidence)
    ratios = Ratios.of(data, target, behaviour, from_start=True)
    so_far, starts, episode = ratios.logs_so_far, np.flatnonzero(data.first), data.episode
    whole, count = so_far[data.last], len(starts)
    weight = _scaled(whole)[0]
    effective = float(weight.sum() ** 2 / (weight @ weight)) if weight.any() else 0.0

    # How much each reward counts, discount included, over a common factor that may lie beyond floating point.
    logs = so_far if sampling == "per-decision" else whole[episode]
    if logs.max() == -np.inf:
        return Estimate(np.nan, np.nan, np.nan, effective, count)
    cut = data.last & ~data.terminated & bootstrap
    if sampling != "weighted":  # A step that adds nothing must not set the factor.
        logs = np.where((data.reward != 0) | cut, logs, -np.inf)
    worth, log_factor = _scaled(logs + special.xlogy(data.time, gamma))
    terms, noise = np.add.reduceat(worth * data.reward, starts), np.zeros(count)
    carried = gamma * worth[data.last] * cut[data.last]
    if carried.any():
        rest, noise = _completed(data, gamma, ratios.each, carried)
        terms += rest

    if sampling == "weighted":
        log_factor = 0.0
    else:
        weight = np.ones(count)
    value = terms.sum() / weight.sum()
    # The weighted estimate is a ratio, so its error is by the delta method. A spread of mere rounding is none.
    errors = terms - weight * value + noise
    errors = errors / weight.sum() if abs(errors).max() > 1e-9 * abs(terms).max() else np.zeros(count)
    below, above = margins(data, ratios, errors, gamma if sampling == "per-decision" else 1.0, confidence)
    figures = np.array([value, value - below, value + above])
    with np.errstate(over="ignore", divide="ignore"):
        value, low, high = np.sign(figures) * np.exp(np.log(abs(figures)) + log_factor) if log_factor else figures
    return Estimate(float(value), float(low), float(high), effective, count)


def _scaled(logs: np.ndarray) -> tuple[np.ndarray, float]:
    """Their exponentials over the largest, and its logarithm."""
    largest = max(logs.max(), np.finfo(float).min)
    return np.exp(logs - largest), largest


def _completed(data: Episodes, gamma: float, ratio: np.ndarray, carried: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What bootstrapping adds to each episode, and each episode's part in the error of the sum of those."""
    from jaxrl_tabular.offline.returns import Returns

    returns, final, states = Returns.of(data, gamma, True, ratio), data.next_state[data.last], data.num_states
    try:
        v, chain = np.nan_to_num(mean_returns(data, returns, states)), returns.chain(states)
    except ValueError as error:
        raise ValueError(f"{error} Or count only logged rewards, with bootstrap=False or --no-bootstrap.") from None
    # How far the sum moves with each state's mean return. The slight discount keeps a loop with no end solvable.
    backward = chain._replace(onward=chain.onward.T.tocsr(), reward=np.bincount(final, carried, states))
    leverage = backward.values(1 - 1e-9)
    errors = returns.share * (returns.reward + returns.carried * v[returns.final] - v[returns.state])
    return carried * v[final], np.bincount(returns.episode, leverage[returns.state] * errors, len(final))
