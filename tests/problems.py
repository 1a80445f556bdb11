"""Small problems shared by the tests."""

import jax
import numpy as np

import jaxrl_tabular as jt
from jaxrl_tabular.core.random import Rng

tangle = jt.testing.tangle


def corridor(rewards, **options):
    """One action, and one state for each reward, in a row; the last step terminates."""
    last = len(rewards) - 1
    return jt.MDP([[[(1.0, min(i + 1, last), r, i == last)]] for i, r in enumerate(rewards)], **options)


def loop(reward=1.0, **options):
    """One state that never ends."""
    return jt.MDP([[[(1.0, 0, reward, False)]]], **options)


def dense(mdp):
    """P[s, a, s'] of going on to s', and the expected reward R[s, a], by plain loops."""
    table = mdp.outcomes
    onward = np.zeros((mdp.num_states, mdp.num_actions, mdp.num_states))
    reward = np.zeros((mdp.num_states, mdp.num_actions))
    for pair, p, s2, r, end in zip(table.pair, *table[1:5], strict=True):
        s, a = divmod(pair, mdp.num_actions)
        onward[s, a, s2] += p * (not end)
        reward[s, a] += p * r
    return onward, reward


def exact_q(mdp, epsilon=0.0, sweeps=3000):
    """The action values of the best epsilon-soft policy, by value iteration on dense arrays."""
    onward, reward = dense(mdp)
    q = np.zeros_like(reward)
    for _ in range(sweeps):
        v = (1 - epsilon) * q.max(axis=1) + epsilon * q.mean(axis=1)
        q = reward + mdp.gamma * onward @ v
    return q


def generators(seeds, stream=0):
    """Those of the runs of these seeds, side by side."""
    return jax.device_get(jax.vmap(lambda seed: Rng.from_key(jax.random.key(seed), stream))(np.uint32(seeds)))
