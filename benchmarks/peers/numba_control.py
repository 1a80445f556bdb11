"""Control as an expert would write it for speed in Numba. The flags are compile-time constants."""

import numba
import numpy as np

from benchmarks.peers.numba_parts import (
    compiled,
    epsilon_greedy,
    exploring,
    greedy,
    greedy_share,
    inline,
    largest,
    outcome,
    over_seeds,
    reset,
    rms_error,
    soft_share,
    soft_value,
    softmax,
)
from benchmarks.peers.numba_random import ONE, ZERO, below, draw, f32, normal, seeded, swapped, u64


def one_step(*, sarsa=False, expected=False, double=False, by_softmax=False, by_visit=False, measured=False):
    """If `measured`, it takes its RMS error 100 times, against the table that is given in place of `ratio`."""

    def run(world, settings, rng, returns, lengths, errors):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        alpha, epsilon, _, _, truth = settings
        explore = exploring(epsilon)
        Q, weights = np.zeros(reward.shape[:2], np.float32), np.empty(reward.shape[1], np.float32)
        # Double Q's two tables lie one above the other, so that choosing between them takes no branch.
        halves = np.zeros((2 * len(Q) if double else 0, Q.shape[1]), np.float32)
        visits = np.zeros(Q.shape if by_visit else (1, 1), np.int32)
        for episode in range(len(returns)):
            rng, s = reset(starts, start_cumulative, rng)
            steps, total, done = 0, ZERO, False
            rng, a = softmax(Q, s, weights, rng) if by_softmax else epsilon_greedy(Q, s, explore, rng)
            while not done and steps < limit:
                rng, k = outcome(cumulative, s, a, rng)
                s2, r, done = u64(next_state[s, a, k]), reward[s, a, k], terminated[s, a, k]
                discount, rate = ZERO if done else gamma, alpha
                if by_visit:
                    visits[s, a] += 1
                    rate = f32(visits[s, a]) ** f32(-0.6)
                if double:
                    rng, bits = draw(rng)
                    own = (bits & u64(1)) * u64(len(Q))
                    other = u64(len(Q)) - own
                    later = halves[other + s2, greedy(halves, own + s2, bits)]
                    halves[own + s, a] += rate * (r + discount * later - halves[own + s, a])
                    Q[s, a] = halves[own + s, a] + halves[other + s, a]
                elif not sarsa:
                    later = soft_value(Q, s2, epsilon) if expected else largest(Q, s2)
                    Q[s, a] += rate * (r + discount * later - Q[s, a])
                rng, a2 = softmax(Q, s2, weights, rng) if by_softmax else epsilon_greedy(Q, s2, explore, rng)
                if sarsa:
                    Q[s, a] += rate * (r + discount * Q[s2, a2] - Q[s, a])
                s, a, steps, total = s2, a2, steps + 1, total + r
            returns[episode], lengths[episode] = total, steps
            if measured and episode % (len(returns) // 100) == 0:
                errors[0] = rms_error(Q, truth)

    return over_seeds(run)


def n_step(*, sarsa=False, tree=False, off_policy=False):
    """n-step Expected Sarsa, unless told otherwise. Off-policy, the target is greedy."""

    def run(world, settings, rng, returns, lengths, _):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        alpha, epsilon, n, _, _ = settings
        explore = exploring(epsilon)
        Q = np.zeros(reward.shape[:2], np.float32)
        S, A = np.empty(limit, np.uint32), np.empty(limit, np.uint32)
        R, B = np.empty(limit, np.float32), np.empty(limit + 1, np.float32)
        for episode in range(len(returns)):
            rng, s = reset(starts, start_cumulative, rng)
            steps, learned, total, done = 0, 0, ZERO, False
            rng, a = epsilon_greedy(Q, s, explore, rng)
            while not done and steps < limit:
                rng, k = outcome(cumulative, s, a, rng)
                S[u64(steps)], A[u64(steps)], R[u64(steps)] = s, a, reward[s, a, k]
                s, done, total = u64(next_state[s, a, k]), terminated[s, a, k], total + reward[s, a, k]
                steps, last_ratio = steps + 1, ONE
                if sarsa:
                    rng, a = epsilon_greedy(Q, s, explore, rng)
                    bootstrap = ZERO if done else Q[s, a]
                    if off_policy and not done:
                        share = greedy_share(Q, s, a)
                        B[u64(steps)] = soft_share(Q, share, epsilon)
                        last_ratio = share / B[u64(steps)]
                else:
                    bootstrap = ZERO if done else largest(Q, s) if tree else soft_value(Q, s, epsilon)
                while learned < (steps if done or steps == limit else steps - n + 1):
                    G, ratio = bootstrap, last_ratio
                    for t in range(steps - 1, learned - 1, -1):
                        G = R[u64(t)] + gamma * G
                        if tree and t > learned:
                            x, b = S[u64(t)], A[u64(t)]
                            G = largest(Q, x) + greedy_share(Q, x, b) * (G - Q[x, b])
                        if off_policy and t > learned:
                            ratio *= greedy_share(Q, S[u64(t)], A[u64(t)]) / B[u64(t)]
                    x, b = S[u64(learned)], A[u64(learned)]
                    Q[x, b] += alpha * ratio * (G - Q[x, b])
                    learned += 1
                if not sarsa and not done:
                    rng, a = epsilon_greedy(Q, s, explore, rng)
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)


@inline
def first_greedy(Q, s):
    top, choice = Q[s, 0], 0
    for a in range(1, Q.shape[1]):
        if Q[s, a] > top:
            top, choice = Q[s, a], a
    return u64(choice)


def monte_carlo(*, exploring_starts=False, off_policy=False):
    """With exploring starts, every state must be one that can be acted in."""

    def run(world, settings, rng, returns, lengths, _):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        _, epsilon, _, _, _ = settings
        explore = exploring(epsilon)
        Q = np.zeros(reward.shape[:2], np.float32)
        weight, first_seen = np.zeros(Q.shape, np.float32), np.full(Q.shape, -1, np.int32)
        S, A = np.empty(limit, np.uint32), np.empty(limit, np.uint32)
        R, B = np.empty(limit, np.float32), np.empty(limit, np.float32)
        for episode in range(len(returns)):
            if exploring_starts:
                rng, bits = draw(rng)
                s, a = below(bits, len(Q)), below(swapped(bits), Q.shape[1])
            else:
                rng, s = reset(starts, start_cumulative, rng)
                rng, a = epsilon_greedy(Q, s, explore, rng)
            steps, total, done = 0, ZERO, False
            while not done and steps < limit:
                rng, k = outcome(cumulative, s, a, rng)
                S[u64(steps)], A[u64(steps)], R[u64(steps)] = s, a, reward[s, a, k]
                if off_policy:
                    B[u64(steps)] = soft_share(Q, greedy_share(Q, s, a), epsilon)
                elif first_seen[s, a] < 0:
                    first_seen[s, a] = steps
                s, done, total, steps = (
                    u64(next_state[s, a, k]),
                    terminated[s, a, k],
                    total + reward[s, a, k],
                    steps + 1,
                )
                if not done:
                    rng, a = epsilon_greedy(Q, s, u64(0) if exploring_starts else explore, rng)
            G, W = ZERO if done else largest(Q, s) if off_policy else Q[s, a], ONE
            for t in range(steps - 1, -1, -1):
                G, s, a = R[u64(t)] + gamma * G, u64(S[u64(t)]), u64(A[u64(t)])
                if off_policy or first_seen[s, a] == t:
                    first_seen[s, a], weight[s, a] = -1, weight[s, a] + W
                    Q[s, a] += W / weight[s, a] * (G - Q[s, a])
                if off_policy:
                    if a != first_greedy(Q, s):
                        break
                    W /= B[u64(t)]
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)


@compiled
def bandit(seeds, points, every, epsilon, drift):
    """Ten arms, by sample averages. The mean reward in each stretch of pulls, `[seed, point]`."""
    rewards = np.zeros((seeds, points), np.float32)
    for seed in numba.prange(seeds):
        rng, explore = seeded(seed), exploring(epsilon)
        means, Q, pulls = np.empty(10, np.float32), np.zeros((1, 10), np.float32), np.zeros(10, np.float32)
        for arm in range(10):
            rng, means[arm] = normal(rng)
        for point in range(points):
            total = ZERO
            for _ in range(every):
                rng, a = epsilon_greedy(Q, 0, explore, rng)
                rng, noise = normal(rng)
                r = means[a] + noise
                pulls[a], total = pulls[a] + ONE, total + r
                Q[0, a] += (r - Q[0, a]) / pulls[a]
                for arm in range(10 if drift else 0):
                    rng, noise = normal(rng)
                    means[arm] += f32(drift) * noise
            rewards[seed, point] = total / f32(every)
    return rewards
