"""Policy iteration with exact evaluation."""

import hashlib
from collections.abc import Iterator

import numpy as np

from jaxrl_tabular.dp.model import Model, best, rounding
from jaxrl_tabular.dp.solution import no_finite_value
from jaxrl_tabular.dp.undiscounted import SafeStart, with_exits


def exact_steps(model: Model, policy: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Policy iteration: each policy with its values. The last is optimal."""
    if model.gamma < 1:
        yield from _until_stable(model, model.reward.argmax(axis=1) if policy is None else policy)
        return
    safe = SafeStart.of(model)
    if not safe.viable.all():
        # Raises if, among the states that cannot end, some gain forever.
        list(_until_stable(with_exits(model), np.zeros(len(model.reward), int)))
    if policy is not None:
        for actions, v in _until_stable(model, policy):
            yield actions, v
        if np.isfinite(v[safe.viable]).all() and (v[safe.idle] >= -rounding(v)).all():
            return
    yield from _until_stable(model, safe.actions)


def _until_stable(model: Model, policy: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    seen = set()
    while (name := hashlib.sha1(policy.astype(np.int32 if policy.ndim == 1 else float)).digest()) not in seen:
        seen.add(name)
        v = model.chain(policy).values(model.gamma)
        for state in np.flatnonzero(v == np.inf)[:1]:
            raise no_finite_value(state)
        v[np.isnan(v)] = -np.inf
        yield policy, v
        q = model.q(v)
        actions = policy if policy.ndim == 1 else np.where(model.allowed, policy, -1).argmax(axis=1)
        # An action is kept unless another is truly better, so that ties cannot cycle.
        improves = best(q) > q[np.arange(len(q)), actions] + rounding(v)
        policy = np.where(improves, q.argmax(axis=1), actions)
