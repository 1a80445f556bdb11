"""Whether any policy, even one that changes at every step, could have taken these actions with these probabilities.

The statistical tests are bets that no honest log is expected to win. By Ville's inequality, such a log multiplies the
stake by `_ODDS` in at most one case out of that many.
"""

import numpy as np

from jaxrl_tabular.offline.episodes import Episodes, name_of

_ODDS = 1e6
_STAKES = (0.9, 0.5, 0.1, 0.02)
# Probabilities are often logged with few digits.
_ROUNDING = 0.05
# With fewer visits to a state, a policy that changed could easily look fixed.
_FEWEST_VISITS = 10


def logged_probabilities(data: Episodes) -> np.ndarray:
    """The log's own, checked."""
    if data.probability is None:
        raise ValueError(
            "To evaluate another policy, the log needs a column 'behaviour_probability'. Add it, map another "
            "header to it, or give the behaviour policy itself."
        )
    for step in np.flatnonzero(~((data.probability > 0) & (data.probability <= 1)))[:1]:
        raise ValueError(f"{data.where(step)}, column behaviour_probability: a probability above 0 is needed here.")
    totals = fixed_totals(data, data.probability)
    if (totals > 1 + _ROUNDING).any():
        state = np.nanargmax(totals)
        raise _impossible(
            f"they never change, and those of the actions in state {name_of(data.state_names, state)} sum to "
            f"{totals[state]:g}"
        )
    check_frequencies(data, data.probability)
    return data.probability


def fixed_totals(data: Episodes, probability: np.ndarray) -> np.ndarray:
    """Each state's sum over the actions tried there; NaN unless the policy is evidently the same throughout."""
    once = data.first_tries
    totals = np.bincount(data.state[once], probability[once], data.num_states)
    fixed = np.allclose(probability, probability[once][data.pair], rtol=1e-6, atol=0)
    return np.where(fixed & (np.bincount(data.state, minlength=data.num_states) >= _FEWEST_VISITS), totals, np.nan)


def check_frequencies(data: Episodes, probability: np.ndarray) -> None:
    """Raise if actions were taken far more often, or less, than their probabilities say."""
    visits = np.bincount(data.state)[data.state]
    for group, chances in ((data.pair, visits), (data.action, np.full(len(visits), len(visits)))):
        if (step := _too_frequent(group, chances, probability)) is not None:
            place = f" in state {name_of(data.state_names, data.state[step])}" if group is not data.action else ""
            raise _impossible(
                f"action {name_of(data.action_names, data.action[step])} was taken "
                f"{np.sum(group == group[step]):,} times out of {chances[step]:,}{place}, with probabilities such as "
                f"{probability[step]:g}"
            )
    # What a likely action leaves over must go to unlikely ones, so this gain's expectation is at most 0.
    likely = probability > 0.5
    gain = np.where(likely, (1 - probability) / probability / (1 + _ROUNDING), -1)
    if max(np.log1p(stake * gain).sum() for stake in _STAKES) > np.log(_ODDS):
        raise _impossible(
            f"the actions of probability above 1/2 leave room for about {gain[likely].sum():,.0f} steps with another "
            f"action, and the log has {np.sum(~likely):,}"
        )


def _too_frequent(group: np.ndarray, chances: np.ndarray, probability: np.ndarray) -> int | None:
    """A step of a group that was chosen too often. At each chance, 1 / probability if chosen, else 0, averages to 1."""
    chosen = np.bincount(group)
    passed_over = np.bincount(group, chances) / np.maximum(chosen, 1) - chosen
    for stake in _STAKES:
        won = np.bincount(group, np.log(1 - stake + stake / (probability * (1 + _ROUNDING))))
        winnings = won + passed_over * np.log(1 - stake)
        if winnings.max() > np.log(_ODDS * len(chosen)):
            return int(np.where(group == winnings.argmax(), probability, np.inf).argmin())
    return None


def _impossible(evidence: str) -> ValueError:
    return ValueError(
        f"The behaviour probabilities cannot be right: {evidence}. Each must be the chance that the action taken had "
        "at that step, and episodes must not be selected by what happened in them."
    )
