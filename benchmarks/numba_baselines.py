"""The research baselines as a researcher would write them for speed in Numba."""

import numba
import numpy as np

from benchmarks.numba_world import epsilon_greedy, greedy, largest, outcome, over_seeds, reset

ETA, POWER, BONUS = 0.1, 0.51, 0.02


def q_variant(*, tables=0, speedy=False, averaged=False, differential=False):
    """Maxmin, with `tables`, keeps its minimum up to date. Differential Q-learning's problem must never terminate."""

    def run(world, settings, returns, lengths, V):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        alpha, epsilon, _, _, _ = settings
        Q, rate, clock = np.zeros(reward.shape[:2], np.float32), 0.0, 0
        members = np.zeros((Q.shape[0], Q.shape[1], tables), np.float32)
        previous, updated = (
            np.zeros(Q.shape if speedy else (1, 1), np.float32),
            np.zeros(Q.shape if speedy else (1, 1), np.int32),
        )
        visits = np.zeros(Q.shape if speedy or averaged else (1, 1), np.int32)
        mean = np.zeros(Q.shape if averaged else (1, 1))
        for episode in range(len(returns)):
            s, steps, total, done = reset(starts, start_cumulative), 0, 0.0, False
            while not done and steps < limit:
                a = epsilon_greedy(Q, s, epsilon)
                k = outcome(cumulative, s, a)
                s2, r, done = next_state[s, a, k], reward[s, a, k], terminated[s, a, k]
                discount, best = 0.0 if done else gamma, largest(Q, s2)
                if tables:
                    i = int(np.random.random() * tables)
                    members[s, a, i] += alpha * (r + discount * best - members[s, a, i])
                    lowest = members[s, a, 0]
                    for j in range(1, tables):
                        lowest = min(lowest, members[s, a, j])
                    Q[s, a] = lowest
                elif speedy:
                    before, n, clock = np.float32(-np.inf), visits[s, a], clock + 1
                    for b in range(Q.shape[1]):
                        changed = (updated[s2, b] > updated[s, a]) | (visits[s2, b] == n)
                        before = max(before, previous[s2, b] if changed else Q[s2, b])
                    previous[s, a], updated[s, a], visits[s, a], share = Q[s, a], clock, n + 1, 1 / (n + 1)
                    Q[s, a] += share * (r + discount * before - Q[s, a]) + (1 - share) * discount * (best - before)
                elif averaged:
                    visits[s, a] += 1
                    Q[s, a] += np.float32(visits[s, a]) ** np.float32(-POWER) * (r + discount * best - Q[s, a])
                    mean[s, a] += (Q[s, a] - mean[s, a]) / visits[s, a]
                elif differential:
                    change = alpha * (r - rate + best - Q[s, a])
                    Q[s, a], rate = Q[s, a] + change, rate + ETA * change
                s, steps, total = s2, steps + 1, total + r
            returns[episode], lengths[episode] = total, steps
        V[0] = mean[0, 0]  # So that the averaging is not compiled away.

    return over_seeds(run)


def ucb_q_learning():
    """For rewards in [0, 1]."""

    def run(world, settings, returns, lengths, _):
        cumulative, next_state, reward, terminated, starts, start_cumulative, H, gamma = world
        S, A, _ = reward.shape
        Q, visits = np.full((H * S, A), H, np.float32), np.zeros((H * S, A), np.int32)
        scale = BONUS * H**1.5
        for episode in range(len(returns)):
            s, h, total, done = reset(starts, start_cumulative), 0, 0.0, False
            while not done and h < H:
                row = h * S + s
                a = greedy(Q, row)
                k = outcome(cumulative, s, a)
                s, r, done, h = next_state[s, a, k], reward[s, a, k], terminated[s, a, k], h + 1
                n = visits[row, a] = visits[row, a] + 1
                later = 0.0 if done or h == H else gamma * min(largest(Q, h * S + s), H)
                Q[row, a] += (H + 1) / (H + n) * (r + later + scale / np.sqrt(n) - Q[row, a])
                total += r
            returns[episode], lengths[episode] = total, h

    return over_seeds(run)


def ucbvi():
    """For rewards in [0, 1]. It plans only over the pairs tried, and the outcomes seen."""

    def run(world, settings, returns, lengths, _):
        cumulative, next_state, reward, terminated, starts, start_cumulative, H, gamma = world
        S, A, K = reward.shape
        Q, V = np.full((H * S, A), H, np.float32), np.zeros((H + 1, S), np.float32)
        successors, counts = np.zeros((S, A, K), np.uint32), np.zeros((S, A, K), np.float32)
        seen, visits, rewards = np.zeros((S, A), np.int32), np.zeros((S, A), np.int32), np.zeros((S, A))
        optimistic, weight = np.zeros((S, A), np.float32), np.zeros((S, A), np.float32)
        for episode in range(len(returns)):
            s, steps, total, done = reset(starts, start_cumulative), 0, 0.0, False
            while not done and steps < H:
                a = greedy(Q, steps * S + s)
                k = outcome(cumulative, s, a)
                s2, r, done = next_state[s, a, k], reward[s, a, k], terminated[s, a, k]
                n, rewards[s, a] = visits[s, a] + 1, rewards[s, a] + r
                visits[s, a], optimistic[s, a], weight[s, a] = n, rewards[s, a] / n + BONUS * H / np.sqrt(n), gamma / n
                if not done:
                    slot = 0
                    while slot < seen[s, a] and successors[s, a, slot] != s2:
                        slot += 1
                    successors[s, a, slot], seen[s, a] = s2, max(seen[s, a], slot + 1)
                    counts[s, a, slot] += 1
                s, steps, total = s2, steps + 1, total + r
            returns[episode], lengths[episode] = total, steps
            for h in range(H - 1, -1, -1):
                for x in range(S):
                    top = np.float32(0)
                    for b in range(A):
                        value = Q[h * S + x, b]
                        if visits[x, b]:
                            later = np.float32(0)
                            for j in range(seen[x, b]):
                                later += counts[x, b, j] * V[h + 1, successors[x, b, j]]
                            value = Q[h * S + x, b] = min(value, optimistic[x, b] + weight[x, b] * later)
                        top = max(top, value)
                    V[h, x] = top

    return over_seeds(run)


@numba.njit(parallel=True)
def ucb_bandit(seeds, arms, points, every, c):
    """The mean reward in each stretch of pulls, `[seed, point]`. The arms are alike, so it tries them in order."""
    rewards = np.zeros((seeds, points), np.float32)
    for seed in numba.prange(seeds):
        np.random.seed(seed)
        means, pulls, t = np.random.randn(arms), np.zeros(arms, np.int32), 0
        Q, width = np.zeros(arms, np.float32), np.zeros(arms, np.float32)
        for point in range(points):
            total = 0.0
            for _ in range(every):
                a, t = t, t + 1
                if t > arms:
                    scale, top = np.float32(c) * np.sqrt(np.log(np.float32(t))), np.float32(-np.inf)
                    for arm in range(arms):
                        if Q[arm] + scale * width[arm] > top:
                            a, top = arm, Q[arm] + scale * width[arm]
                r = means[a] + np.random.randn()
                pulls[a], total = pulls[a] + 1, total + r
                Q[a], width[a] = Q[a] + (r - Q[a]) / pulls[a], 1 / np.sqrt(pulls[a])
            rewards[seed, point] = total / every
    return rewards
