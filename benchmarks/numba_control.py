"""Control as a researcher would write it for speed in Numba. The flags are compile-time constants."""

import numba
import numpy as np

from benchmarks.numba_world import (
    epsilon_greedy,
    greedy,
    greedy_share,
    largest,
    outcome,
    over_seeds,
    reset,
    rms_error,
    soft_value,
    softmax,
)


def one_step(*, sarsa=False, expected=False, double=False, by_softmax=False, by_visit=False, measured=False):
    """If `measured`, it takes its RMS error 100 times, against the table that is given in place of `ratio`."""

    def run(world, settings, returns, lengths, errors):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        alpha, epsilon, _, _, truth = settings
        Q, weights = np.zeros(reward.shape[:2], np.float32), np.empty(reward.shape[1])
        Q1, Q2 = (Q.copy(), Q.copy()) if double else (Q, Q)
        visits = np.zeros(Q.shape if by_visit else (1, 1), np.int32)
        for episode in range(len(returns)):
            s, steps, total, done = reset(starts, start_cumulative), 0, 0.0, False
            a = softmax(Q, s, 1.0, weights) if by_softmax else epsilon_greedy(Q, s, epsilon)
            while not done and steps < limit:
                k = outcome(cumulative, s, a)
                s2, r, done = next_state[s, a, k], reward[s, a, k], terminated[s, a, k]
                discount, rate = 0.0 if done else gamma, alpha
                if by_visit:
                    visits[s, a] += 1
                    rate = np.float32(visits[s, a]) ** np.float32(-0.6)
                if double:
                    if np.random.randint(2):
                        Q1[s, a] += rate * (r + discount * Q2[s2, greedy(Q1, s2)] - Q1[s, a])
                    else:
                        Q2[s, a] += rate * (r + discount * Q1[s2, greedy(Q2, s2)] - Q2[s, a])
                    Q[s, a] = Q1[s, a] + Q2[s, a]
                elif not sarsa:
                    later = soft_value(Q, s2, epsilon) if expected else largest(Q, s2)
                    Q[s, a] += rate * (r + discount * later - Q[s, a])
                a2 = softmax(Q, s2, 1.0, weights) if by_softmax else epsilon_greedy(Q, s2, epsilon)
                if sarsa:
                    Q[s, a] += rate * (r + discount * Q[s2, a2] - Q[s, a])
                s, a, steps, total = s2, a2, steps + 1, total + r
            returns[episode], lengths[episode] = total, steps
            if measured and episode % (len(returns) // 100) == 0:
                errors[0] = rms_error(Q, truth)

    return over_seeds(run)


def n_step(*, sarsa=False, tree=False, off_policy=False):
    """n-step Expected Sarsa, unless told otherwise. Off-policy, the target is greedy."""

    def run(world, settings, returns, lengths, _):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        alpha, epsilon, n, _, _ = settings
        Q = np.zeros(reward.shape[:2], np.float32)
        S, A = np.empty(limit, np.int32), np.empty(limit, np.int32)
        R, B = np.empty(limit, np.float32), np.empty(limit + 1, np.float32)
        for episode in range(len(returns)):
            s, steps, learned, total, done = reset(starts, start_cumulative), 0, 0, 0.0, False
            a = epsilon_greedy(Q, s, epsilon)
            while not done and steps < limit:
                k = outcome(cumulative, s, a)
                S[steps], A[steps], R[steps] = s, a, reward[s, a, k]
                s, done, total = next_state[s, a, k], terminated[s, a, k], total + reward[s, a, k]
                steps, last_ratio = steps + 1, 1.0
                if sarsa:
                    a = epsilon_greedy(Q, s, epsilon)
                    bootstrap = 0.0 if done else Q[s, a]
                    if off_policy and not done:
                        share = greedy_share(Q, s, a)
                        B[steps] = epsilon / Q.shape[1] + (1 - epsilon) * share
                        last_ratio = share / B[steps]
                else:
                    bootstrap = 0.0 if done else largest(Q, s) if tree else soft_value(Q, s, epsilon)
                while learned < (steps if done or steps == limit else steps - n + 1):
                    G, ratio = bootstrap, last_ratio
                    for t in range(steps - 1, learned - 1, -1):
                        G = R[t] + gamma * G
                        if tree and t > learned:
                            G = largest(Q, S[t]) + greedy_share(Q, S[t], A[t]) * (G - Q[S[t], A[t]])
                        if off_policy and t > learned:
                            ratio *= greedy_share(Q, S[t], A[t]) / B[t]
                    Q[S[learned], A[learned]] += alpha * ratio * (G - Q[S[learned], A[learned]])
                    learned += 1
                if not sarsa and not done:
                    a = epsilon_greedy(Q, s, epsilon)
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)


def monte_carlo(*, exploring_starts=False, off_policy=False):
    """With exploring starts, every state must be one that can be acted in."""

    def run(world, settings, returns, lengths, _):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        epsilon = settings[1]
        Q = np.zeros(reward.shape[:2], np.float32)
        weight, first_seen = np.zeros(Q.shape), np.full(Q.shape, -1, np.int32)
        S, A, R, B = np.empty(limit, np.int32), np.empty(limit, np.int32), np.empty(limit, np.float32), np.empty(limit)
        for episode in range(len(returns)):
            if exploring_starts:
                s, a = np.random.randint(len(Q)), np.random.randint(Q.shape[1])
            else:
                s = reset(starts, start_cumulative)
                a = epsilon_greedy(Q, s, epsilon)
            steps, total, done = 0, 0.0, False
            while not done and steps < limit:
                k = outcome(cumulative, s, a)
                S[steps], A[steps], R[steps] = s, a, reward[s, a, k]
                if off_policy:
                    B[steps] = epsilon / Q.shape[1] + (1 - epsilon) * greedy_share(Q, s, a)
                elif first_seen[s, a] < 0:
                    first_seen[s, a] = steps
                s, done, total, steps = next_state[s, a, k], terminated[s, a, k], total + reward[s, a, k], steps + 1
                if not done:
                    a = greedy(Q, s) if exploring_starts else epsilon_greedy(Q, s, epsilon)
            G, W = 0.0 if done else largest(Q, s) if off_policy else Q[s, a], 1.0
            for t in range(steps - 1, -1, -1):
                G, s, a = R[t] + gamma * G, S[t], A[t]
                if off_policy or first_seen[s, a] == t:
                    first_seen[s, a], weight[s, a] = -1, weight[s, a] + W
                    Q[s, a] += W / weight[s, a] * (G - Q[s, a])
                if off_policy:
                    if a != np.argmax(Q[s]):
                        break
                    W /= B[t]
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)


@numba.njit(parallel=True)
def bandit(seeds, points, every, epsilon, drift):
    """Ten arms, by sample averages. The mean reward in each stretch of pulls, `[seed, point]`."""
    rewards = np.zeros((seeds, points), np.float32)
    for seed in numba.prange(seeds):
        np.random.seed(seed)
        means, Q, pulls = np.random.randn(10), np.zeros((1, 10), np.float32), np.zeros(10, np.int32)
        for point in range(points):
            total = 0.0
            for _ in range(every):
                a = epsilon_greedy(Q, 0, epsilon)
                r = means[a] + np.random.randn()
                pulls[a], total = pulls[a] + 1, total + r
                Q[0, a] += (r - Q[0, a]) / pulls[a]
                for arm in range(10 if drift else 0):
                    means[arm] += drift * np.random.randn()
            rewards[seed, point] = total / every
    return rewards
