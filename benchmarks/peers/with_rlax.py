"""The usual `jit(vmap(scan(step)))`, with rlax's rule and distrax's policy."""

import functools

import distrax
import rlax

from benchmarks.peers import usual_jax


def epsilon_greedy(key, row, epsilon):
    return distrax.EpsilonGreedy(row, epsilon).sample(seed=key)


q_learning = functools.partial(usual_jax.q_learning, act=epsilon_greedy, error=rlax.q_learning)
