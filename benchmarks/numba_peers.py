"""Each algorithm as a researcher would write it for speed in Numba. Flags are compile-time constants."""

import numpy as np

from benchmarks.numba_world import epsilon_greedy, greedy, largest, outcome, over_seeds, reset


def one_step(kind):
    is_sarsa, is_double = kind == "sarsa", kind == "double"

    def run(
        cumulative,
        next_state,
        reward,
        terminated,
        starts,
        start_cumulative,
        limit,
        gamma,
        alpha,
        epsilon,
        n,
        returns,
        lengths,
    ):
        Q = np.zeros(reward.shape[:2], np.float32)
        Q1, Q2 = (Q.copy(), Q.copy()) if is_double else (Q, Q)
        for episode in range(len(returns)):
            s, steps, total, done = reset(starts, start_cumulative), 0, 0.0, False
            a = epsilon_greedy(Q, s, epsilon)
            while not done and steps < limit:
                k = outcome(cumulative, s, a)
                s2, r, done = next_state[s, a, k], reward[s, a, k], terminated[s, a, k]
                discount = 0.0 if done else gamma
                if is_double:
                    if np.random.randint(2):
                        Q1[s, a] += alpha * (r + discount * Q2[s2, greedy(Q1, s2)] - Q1[s, a])
                    else:
                        Q2[s, a] += alpha * (r + discount * Q1[s2, greedy(Q2, s2)] - Q2[s, a])
                    Q[s, a] = Q1[s, a] + Q2[s, a]
                elif not is_sarsa:
                    Q[s, a] += alpha * (r + discount * largest(Q, s2) - Q[s, a])
                a2 = epsilon_greedy(Q, s2, epsilon)
                if is_sarsa:
                    Q[s, a] += alpha * (r + discount * Q[s2, a2] - Q[s, a])
                s, a, steps, total = s2, a2, steps + 1, total + r
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)


def n_step_sarsa():
    def run(
        cumulative,
        next_state,
        reward,
        terminated,
        starts,
        start_cumulative,
        limit,
        gamma,
        alpha,
        epsilon,
        n,
        returns,
        lengths,
    ):
        Q = np.zeros(reward.shape[:2], np.float32)
        S, A, R = np.empty(limit, np.int32), np.empty(limit, np.int32), np.empty(limit, np.float32)
        for episode in range(len(returns)):
            s, steps, learned, total, done = reset(starts, start_cumulative), 0, 0, 0.0, False
            a = epsilon_greedy(Q, s, epsilon)
            while not done and steps < limit:
                k = outcome(cumulative, s, a)
                S[steps], A[steps], R[steps] = s, a, reward[s, a, k]
                s, done, total = next_state[s, a, k], terminated[s, a, k], total + reward[s, a, k]
                a, steps = epsilon_greedy(Q, s, epsilon), steps + 1
                bootstrap = 0.0 if done else Q[s, a]
                while learned < (steps if done or steps == limit else steps - n + 1):
                    G = bootstrap
                    for t in range(steps - 1, learned - 1, -1):
                        G = R[t] + gamma * G
                    Q[S[learned], A[learned]] += alpha * (G - Q[S[learned], A[learned]])
                    learned += 1
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)


def monte_carlo_control():
    def run(
        cumulative,
        next_state,
        reward,
        terminated,
        starts,
        start_cumulative,
        limit,
        gamma,
        alpha,
        epsilon,
        n,
        returns,
        lengths,
    ):
        Q = np.zeros(reward.shape[:2], np.float32)
        samples, first_seen = np.zeros(Q.shape, np.int32), np.full(Q.shape, -1, np.int32)
        S, A, R = np.empty(limit, np.int32), np.empty(limit, np.int32), np.empty(limit, np.float32)
        for episode in range(len(returns)):
            s, steps, total, done = reset(starts, start_cumulative), 0, 0.0, False
            a = epsilon_greedy(Q, s, epsilon)
            while not done and steps < limit:
                k = outcome(cumulative, s, a)
                S[steps], A[steps], R[steps] = s, a, reward[s, a, k]
                if first_seen[s, a] < 0:
                    first_seen[s, a] = steps
                s, done, total = next_state[s, a, k], terminated[s, a, k], total + reward[s, a, k]
                a, steps = epsilon_greedy(Q, s, epsilon), steps + 1
            G = 0.0 if done else Q[s, a]
            for t in range(steps - 1, -1, -1):
                G, s, a = R[t] + gamma * G, S[t], A[t]
                if first_seen[s, a] == t:
                    first_seen[s, a], samples[s, a] = -1, samples[s, a] + 1
                    Q[s, a] += (G - Q[s, a]) / samples[s, a]
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)
