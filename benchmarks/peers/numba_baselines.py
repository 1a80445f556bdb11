"""The research baselines as an expert would write them for speed in Numba."""

import numba
import numpy as np

from benchmarks.peers.numba_parts import (
    compiled,
    epsilon_greedy,
    exploring,
    greedy,
    largest,
    outcome,
    over_seeds,
    reset,
)
from benchmarks.peers.numba_random import ONE, ZERO, below, draw, f32, normal, seeded, u64

ETA, POWER, BONUS = 0.1, 0.51, 0.02


def q_variant(*, tables=0, speedy=False, averaged=False, differential=False):
    """Maxmin, with `tables`, keeps its minimum up to date. Differential Q-learning's problem must never terminate."""

    def run(world, settings, rng, returns, lengths, V):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        alpha, epsilon, _, _, _ = settings
        explore = exploring(epsilon)
        Q, rate, clock = np.zeros(reward.shape[:2], np.float32), ZERO, 0
        members = np.zeros((Q.shape[0], Q.shape[1], tables), np.float32)
        previous, updated = (
            np.zeros(Q.shape if speedy else (1, 1), np.float32),
            np.zeros(Q.shape if speedy else (1, 1), np.int32),
        )
        visits = np.zeros(Q.shape if speedy or averaged else (1, 1), np.int32)
        mean = np.zeros(Q.shape if averaged else (1, 1), np.float32)
        for episode in range(len(returns)):
            rng, s = reset(starts, start_cumulative, rng)
            steps, total, done = 0, ZERO, False
            while not done and steps < limit:
                rng, a = epsilon_greedy(Q, s, explore, rng)
                rng, k = outcome(cumulative, s, a, rng)
                s2, r, done = u64(next_state[s, a, k]), reward[s, a, k], terminated[s, a, k]
                discount, best = ZERO if done else gamma, largest(Q, s2)
                if tables:
                    rng, bits = draw(rng)
                    i = below(bits, tables)
                    members[s, a, i] += alpha * (r + discount * best - members[s, a, i])
                    lowest = members[s, a, 0]
                    for j in range(1, tables):
                        lowest = min(lowest, members[s, a, j])
                    Q[s, a] = lowest
                elif speedy:
                    before, n, clock = f32(-np.inf), visits[s, a], clock + 1
                    for b in range(Q.shape[1]):
                        changed = (updated[s2, b] > updated[s, a]) | (visits[s2, b] == n)
                        before = max(before, previous[s2, b] if changed else Q[s2, b])
                    previous[s, a], updated[s, a], visits[s, a], share = Q[s, a], clock, n + 1, ONE / f32(n + 1)
                    Q[s, a] += share * (r + discount * before - Q[s, a]) + (ONE - share) * discount * (best - before)
                elif averaged:
                    visits[s, a] += 1
                    Q[s, a] += f32(visits[s, a]) ** f32(-POWER) * (r + discount * best - Q[s, a])
                    mean[s, a] += (Q[s, a] - mean[s, a]) / f32(visits[s, a])
                elif differential:
                    change = alpha * (r - rate + best - Q[s, a])
                    Q[s, a], rate = Q[s, a] + change, rate + f32(ETA) * change
                s, steps, total = s2, steps + 1, total + r
            returns[episode], lengths[episode] = total, steps
        V[0] = mean[0, 0]  # So that the averaging is not compiled away.

    return over_seeds(run)


def ucb_q_learning():
    """For rewards in [0, 1]."""

    def run(world, settings, rng, returns, lengths, _):
        cumulative, next_state, reward, terminated, starts, start_cumulative, H, gamma = world
        S, A, _ = reward.shape
        Q, visits = np.full((H * S, A), H, np.float32), np.zeros((H * S, A), np.float32)
        scale, horizon = f32(BONUS * H**1.5), f32(H)
        for episode in range(len(returns)):
            rng, s = reset(starts, start_cumulative, rng)
            h, total, done = 0, ZERO, False
            while not done and h < H:
                rng, bits = draw(rng)
                row = u64(h * S) + s
                a = greedy(Q, row, bits)
                rng, k = outcome(cumulative, s, a, rng)
                s, r, done, h = u64(next_state[s, a, k]), reward[s, a, k], terminated[s, a, k], h + 1
                n = visits[row, a] = visits[row, a] + ONE
                later = ZERO if done or h == H else gamma * min(largest(Q, u64(h * S) + s), horizon)
                Q[row, a] += (horizon + ONE) / (horizon + n) * (r + later + scale / np.sqrt(n) - Q[row, a])
                total += r
            returns[episode], lengths[episode] = total, h

    return over_seeds(run)


def ucbvi():
    """For rewards in [0, 1]. It plans only over the pairs tried, and the outcomes seen."""

    def run(world, settings, rng, returns, lengths, _):
        cumulative, next_state, reward, terminated, starts, start_cumulative, H, gamma = world
        S, A, K = reward.shape
        Q, V = np.full((H * S, A), H, np.float32), np.zeros((H + 1, S), np.float32)
        successors, counts = np.zeros((S, A, K), np.uint32), np.zeros((S, A, K), np.float32)
        seen, visits, rewards = np.zeros((S, A), np.int32), np.zeros((S, A), np.int32), np.zeros((S, A), np.float32)
        optimistic, weight = np.zeros((S, A), np.float32), np.zeros((S, A), np.float32)
        for episode in range(len(returns)):
            rng, s = reset(starts, start_cumulative, rng)
            steps, total, done = 0, ZERO, False
            while not done and steps < H:
                rng, bits = draw(rng)
                a = greedy(Q, u64(steps * S) + s, bits)
                rng, k = outcome(cumulative, s, a, rng)
                s2, r, done = u64(next_state[s, a, k]), reward[s, a, k], terminated[s, a, k]
                visits[s, a], rewards[s, a] = visits[s, a] + 1, rewards[s, a] + r
                n = f32(visits[s, a])
                optimistic[s, a], weight[s, a] = rewards[s, a] / n + f32(BONUS * H) / np.sqrt(n), gamma / n
                if not done:
                    slot = 0
                    while slot < seen[s, a] and successors[s, a, u64(slot)] != s2:
                        slot += 1
                    successors[s, a, u64(slot)], seen[s, a] = s2, max(seen[s, a], slot + 1)
                    counts[s, a, u64(slot)] += ONE
                s, steps, total = s2, steps + 1, total + r
            returns[episode], lengths[episode] = total, steps
            for h in range(H - 1, -1, -1):
                for x in range(S):
                    top = ZERO
                    for b in range(A):
                        value = Q[u64(h * S + x), b]
                        if visits[x, b]:
                            later = ZERO
                            for j in range(seen[x, b]):
                                later += counts[x, b, j] * V[u64(h + 1), successors[x, b, j]]
                            value = Q[u64(h * S + x), b] = min(value, optimistic[x, b] + weight[x, b] * later)
                        top = max(top, value)
                    V[u64(h), x] = top

    return over_seeds(run)


@compiled
def ucb_bandit(seeds, arms, points, every, c):
    """The mean reward in each stretch of pulls, `[seed, point]`. The arms are alike, so it tries them in order."""
    rewards = np.zeros((seeds, points), np.float32)
    for seed in numba.prange(seeds):
        rng, means, pulls, t = seeded(seed), np.empty(arms, np.float32), np.zeros(arms, np.float32), 0
        for arm in range(arms):
            rng, means[arm] = normal(rng)
        Q, width = np.zeros(arms, np.float32), np.zeros(arms, np.float32)
        for point in range(points):
            total = ZERO
            for _ in range(every):
                a, t = u64(t), t + 1
                if t > arms:
                    scale, top = f32(c) * np.sqrt(np.log(f32(t))), f32(-np.inf)
                    for arm in range(arms):
                        if Q[arm] + scale * width[arm] > top:
                            a, top = u64(arm), Q[arm] + scale * width[arm]
                rng, noise = normal(rng)
                r = means[a] + noise
                pulls[a], total = pulls[a] + ONE, total + r
                Q[a], width[a] = Q[a] + (r - Q[a]) / pulls[a], ONE / np.sqrt(pulls[a])
            rewards[seed, point] = total / f32(every)
    return rewards
