"""Prediction as a researcher would write it for speed in Numba. The flags are compile-time constants."""

import numpy as np

from benchmarks.numba_world import from_table, outcome, over_seeds, reset


def temporal_difference(*, one_step=False, off_policy=False):
    def run(world, settings, returns, lengths, V):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        alpha, _, n, policy, ratios = settings
        S, R, ratio = np.empty(limit, np.int32), np.empty(limit, np.float32), np.empty(limit, np.float32)
        for episode in range(len(returns)):
            s, steps, learned, total, done = reset(starts, start_cumulative), 0, 0, 0.0, False
            while not done and steps < limit:
                a = from_table(policy, s)
                k = outcome(cumulative, s, a)
                s2, r, done = next_state[s, a, k], reward[s, a, k], terminated[s, a, k]
                bootstrap = 0.0 if done else V[s2]
                if one_step:
                    V[s] += alpha * (r + gamma * bootstrap - V[s])
                else:
                    S[steps], R[steps] = s, r
                    if off_policy:
                        ratio[steps] = ratios[s, a]
                s, steps, total = s2, steps + 1, total + r
                while not one_step and learned < (steps if done or steps == limit else steps - n + 1):
                    G, W = bootstrap, 1.0
                    for t in range(steps - 1, learned - 1, -1):
                        G = R[t] + gamma * G
                        if off_policy:
                            W *= ratio[t]
                    V[S[learned]] += alpha * W * (G - V[S[learned]])
                    learned += 1
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)


def monte_carlo(*, off_policy=False):
    """First-visit averages, or every-visit weighted importance sampling."""

    def run(world, settings, returns, lengths, V):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        _, _, _, policy, ratios = settings
        weight, first_seen = np.zeros(len(V)), np.full(len(V), -1, np.int32)
        S, R, ratio = np.empty(limit, np.int32), np.empty(limit, np.float32), np.empty(limit, np.float32)
        for episode in range(len(returns)):
            s, steps, total, done = reset(starts, start_cumulative), 0, 0.0, False
            while not done and steps < limit:
                a = from_table(policy, s)
                k = outcome(cumulative, s, a)
                S[steps], R[steps] = s, reward[s, a, k]
                if off_policy:
                    ratio[steps] = ratios[s, a]
                elif first_seen[s] < 0:
                    first_seen[s] = steps
                s, done, total, steps = next_state[s, a, k], terminated[s, a, k], total + reward[s, a, k], steps + 1
            G, W = 0.0 if done else V[s], 1.0
            for t in range(steps - 1, -1, -1):
                G, s = R[t] + gamma * G, S[t]
                if off_policy:
                    W *= ratio[t]
                    if W == 0:
                        break
                if off_policy or first_seen[s] == t:
                    first_seen[s], weight[s] = -1, weight[s] + W
                    V[s] += W / weight[s] * (G - V[s])
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)
