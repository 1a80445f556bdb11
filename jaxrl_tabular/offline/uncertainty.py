"""How far an importance-sampling estimate can be from the truth.

The spread among the logged episodes is blind to heavy weights that were never drawn. Two facts show them: weights
average to 1, and their second moment can be computed over all paths of the empirical model, drawn or not.
"""

import numpy as np
from scipy import sparse, special

from jaxrl_tabular.offline.episodes import Episodes
from jaxrl_tabular.offline.ratios import Ratios

_FEWEST_EFFECTIVE_EPISODES = 10
# In standard errors, how far the mean weight may be from 1.
_FURTHEST_MEAN_WEIGHT = 4
# With this much skew in the estimate, an interval gains on one side about what it loses on the other.
_HARMLESS_SKEW = 0.1
_UNBOUNDED = (np.inf, np.inf)


def margins(data: Episodes, ratios: Ratios, errors: np.ndarray, decay: float, confidence: float) -> tuple[float, float]:
    """How far the confidence interval reaches below the estimate and above: without end, if the log supports none.

    Args:
        errors: each episode's part in the estimate's error.
        decay: how much less each later ratio matters: gamma for per-decision sampling, and otherwise 1.
    """
    count, weights = len(errors), _weights(data, ratios, decay)
    if count < _FEWEST_EFFECTIVE_EPISODES or not errors.any() or not 1e-9 < weights.max() < count**2:
        return _UNBOUNDED
    drawn = np.mean(weights**2)
    moment = max(drawn, _second_moment(data, ratios, decay, most=count))
    effective = count * min(1, weights.mean()) ** 2 / moment
    spread = np.sqrt((weights.var() + moment - drawn) / count)
    if effective < _FEWEST_EFFECTIVE_EPISODES or abs(weights.mean() - 1) > _FURTHEST_MEAN_WEIGHT * spread + 1e-4:
        return _UNBOUNDED
    if _rests_on_a_rare_action(data, ratios, decay):
        return _UNBOUNDED

    size = abs(errors).max()
    errors, level = errors / size, (1 + confidence) / 2
    quantile = special.stdtrit(min(effective - 1, _freedom(errors), _freedom(weights)), level)
    # The first term of the Cornish-Fisher expansion of a t statistic. It only ever widens, toward the longer tail.
    skew = np.sum(errors**3) / (errors @ errors) ** 1.5
    shift = (skew - np.clip(skew, -_HARMLESS_SKEW, _HARMLESS_SKEW)) * (2 * special.ndtri(level) ** 2 + 1) / 6
    standard_error = size * np.sqrt(errors @ errors * effective / (effective - 1) * moment / drawn)
    return standard_error * (quantile + max(-shift, 0)), standard_error * (quantile + max(shift, 0))


def _rests_on_a_rare_action(data: Episodes, ratios: Ratios, decay: float) -> bool:
    """Whether one target episode in twenty takes some action whose few, heavily weighted tries may hide an outcome."""
    with np.errstate(over="ignore"):
        mass = np.bincount(data.pair, np.exp(ratios.logs_so_far + special.xlogy(data.time, decay)))
    tries = np.bincount(data.pair)
    return bool(np.any((tries < _FEWEST_EFFECTIVE_EPISODES) & (mass > 5 * tries) & (mass > data.last.sum() / 20)))


def _weights(data: Episodes, ratios: Ratios, decay: float) -> np.ndarray:
    """Each episode's: an average of its products of ratios so far, whose expectation is 1."""
    share = np.where(data.last, 1, 1 - decay)
    with np.errstate(over="ignore", divide="ignore"):
        parts = np.exp(ratios.logs_so_far + special.xlogy(data.time, decay) + np.log(share))
        return np.bincount(data.episode, parts)


def _second_moment(data: Episodes, ratios: Ratios, decay: float, most: float) -> float:
    """Of `_weights`, in the empirical model, over as many steps as the longest episode has. It stops above `most`."""
    states, time, pair = data.num_states, data.time, data.pair
    # An action counts by its probability, not by how often it happened to be drawn.
    chance = 1 / np.bincount(pair, 1 / ratios.behaviour)[pair]
    chance /= np.bincount(data.state, chance)[data.state]
    squared = chance * ratios.each**2
    # The longest episodes may have been ended by the clock, which says nothing of their state.
    goes_on = ~data.terminated | (time == time.max())
    onward = sparse.csr_array((squared[goes_on], (data.next_state[goes_on], data.state[goes_on])), (states, states))
    onward *= decay**2
    growth = np.bincount(data.state, chance * (ratios.each - 1) ** 2, states)
    mass, moment = np.bincount(data.state[data.first], minlength=states) / data.last.sum(), 1.0
    # The products form a martingale, so the variances of their steps add up.
    for _ in range(time.max() + 1 if growth.any() else 0):
        moment, mass = moment + growth @ mass, onward @ mass
        if moment > most:
            break
    return moment


def _freedom(terms: np.ndarray) -> float:
    """Satterthwaite's degrees of freedom for their sum of squares: few, if a few terms make up most of it."""
    squares = (terms / abs(terms).max()) ** 2
    shares = squares / squares.sum()
    return 2 / max(shares @ shares - 1 / len(terms), 1 / len(terms))
