"""Prediction as an expert would write it for speed in Numba. The flags are compile-time constants."""

import numpy as np

from benchmarks.peers.numba_parts import (
    from_table,
    outcome,
    over_seeds,
    reset,
)
from benchmarks.peers.numba_random import ONE, ZERO, u64


def temporal_difference(*, one_step=False, off_policy=False):
    def run(world, settings, rng, returns, lengths, V):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        alpha, _, n, policy, ratios = settings
        S, R, ratio = np.empty(limit, np.uint32), np.empty(limit, np.float32), np.empty(limit, np.float32)
        for episode in range(len(returns)):
            rng, s = reset(starts, start_cumulative, rng)
            steps, learned, total, done = 0, 0, ZERO, False
            while not done and steps < limit:
                rng, a = from_table(policy, s, rng)
                rng, k = outcome(cumulative, s, a, rng)
                s2, r, done = u64(next_state[s, a, k]), reward[s, a, k], terminated[s, a, k]
                bootstrap = ZERO if done else V[s2]
                if one_step:
                    V[s] += alpha * (r + gamma * bootstrap - V[s])
                else:
                    S[u64(steps)], R[u64(steps)] = s, r
                    if off_policy:
                        ratio[u64(steps)] = ratios[s, a]
                s, steps, total = s2, steps + 1, total + r
                while not one_step and learned < (steps if done or steps == limit else steps - n + 1):
                    G, W = bootstrap, ONE
                    for t in range(steps - 1, learned - 1, -1):
                        G = R[u64(t)] + gamma * G
                        if off_policy:
                            W *= ratio[u64(t)]
                    V[S[u64(learned)]] += alpha * W * (G - V[S[u64(learned)]])
                    learned += 1
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)


def monte_carlo(*, off_policy=False):
    """First-visit averages, or every-visit weighted importance sampling."""

    def run(world, settings, rng, returns, lengths, V):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        _, _, _, policy, ratios = settings
        weight, first_seen = np.zeros(len(V), np.float32), np.full(len(V), -1, np.int32)
        S, R, ratio = np.empty(limit, np.uint32), np.empty(limit, np.float32), np.empty(limit, np.float32)
        for episode in range(len(returns)):
            rng, s = reset(starts, start_cumulative, rng)
            steps, total, done = 0, ZERO, False
            while not done and steps < limit:
                rng, a = from_table(policy, s, rng)
                rng, k = outcome(cumulative, s, a, rng)
                S[u64(steps)], R[u64(steps)] = s, reward[s, a, k]
                if off_policy:
                    ratio[u64(steps)] = ratios[s, a]
                elif first_seen[s] < 0:
                    first_seen[s] = steps
                s, done, total, steps = (
                    u64(next_state[s, a, k]),
                    terminated[s, a, k],
                    total + reward[s, a, k],
                    steps + 1,
                )
            G, W = ZERO if done else V[s], ONE
            for t in range(steps - 1, -1, -1):
                G, s = R[u64(t)] + gamma * G, u64(S[u64(t)])
                if off_policy:
                    W *= ratio[u64(t)]
                    if W == ZERO:
                        break
                if off_policy or first_seen[s] == t:
                    first_seen[s], weight[s] = -1, weight[s] + W
                    V[s] += W / weight[s] * (G - V[s])
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)
