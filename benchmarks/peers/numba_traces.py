"""Traces and planning as an expert would write them for speed in Numba. The flags are compile-time constants.

The algorithms are ours: rows brought up to date when they are needed, the same cut-off, the same linked lists of
outcomes, and a tournament tree. Ours is binary, and theirs has eight children to a node, which is quicker in Numba.
Where we need two float32 words for a sum, these use one float64.
"""

import numpy as np

from benchmarks.peers.numba_parts import (
    epsilon_greedy,
    exploring,
    from_table,
    inline,
    largest,
    outcome,
    over_seeds,
    reset,
)
from benchmarks.peers.numba_random import ONE, ZERO, below, draw, f32, swapped, u64

LAM, KAPPA, THRESHOLD, CAPACITY = 0.9, 1e-3, 1e-4, 10_000
CUT_OFF = f32(2.0**-23)
RESCALE_BELOW = f32(CUT_OFF ** (2 / 3))
NO_ERRORS = np.float64(0)


@inline
def catch_up(Q, Z, mark, s, errors):
    missed = f32(errors - mark[s])
    for a in range(Q.shape[1]):
        Q[s, a] += Z[s, a] * missed
    mark[s] = errors


@inline
def rescale(Q, Z, mark, recency, active, length, errors, scale):
    kept = 0
    for i in range(length):
        s = active[i]
        catch_up(Q, Z, mark, s, errors)
        factor = scale if recency[s] * scale >= CUT_OFF else ZERO
        for a in range(Q.shape[1]):
            Z[s, a] *= factor
        mark[s], recency[s], active[u64(kept)] = ZERO, recency[s] * factor, s
        kept += factor > ZERO
    return kept


def control(*, watkins=False):
    """Sarsa(λ), unless told otherwise."""

    def run(world, settings, rng, returns, lengths, _):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        alpha, epsilon, _, _, _ = settings
        explore = exploring(epsilon)
        Q, Z = np.zeros(reward.shape[:2], np.float32), np.zeros(reward.shape[:2], np.float32)
        mark, recency, active = np.zeros(len(Q)), np.zeros(len(Q), np.float32), np.empty(len(Q), np.uint32)
        for episode in range(len(returns)):
            rng, s = reset(starts, start_cumulative, rng)
            steps, total, done = 0, ZERO, False
            rng, a = epsilon_greedy(Q, s, explore, rng)
            length, errors, scale = 0, NO_ERRORS, ONE
            while not done and steps < limit:
                rng, k = outcome(cumulative, s, a, rng)
                s2, r, done = u64(next_state[s, a, k]), reward[s, a, k], terminated[s, a, k]
                if scale < RESCALE_BELOW or (watkins and Q[s, a] < largest(Q, s)):
                    scale = ZERO if watkins and Q[s, a] < largest(Q, s) else scale
                    length, errors, scale = rescale(Q, Z, mark, recency, active, length, errors, scale), NO_ERRORS, ONE
                catch_up(Q, Z, mark, s2, errors)
                if not watkins:
                    rng, a2 = epsilon_greedy(Q, s2, explore, rng)
                    catch_up(Q, Z, mark, s, errors)
                later = ZERO if done else gamma * (largest(Q, s2) if watkins else Q[s2, a2])
                if recency[s] == ZERO:
                    active[u64(length)], length, mark[s] = s, length + 1, errors
                recency[s] = ONE / scale
                Z[s, a] += alpha * recency[s]
                errors, scale = errors + scale * (r + later - Q[s, a]), scale * (gamma * f32(LAM))
                if watkins:
                    catch_up(Q, Z, mark, s2, errors)
                    rng, a2 = epsilon_greedy(Q, s2, explore, rng)
                s, a, steps, total = s2, a2, steps + 1, total + r
            rescale(Q, Z, mark, recency, active, length, errors, ZERO)
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)


def prediction(*, true_online=False):
    """TD(λ), unless told otherwise."""

    def run(world, settings, rng, returns, lengths, V):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        alpha, _, _, policy, _ = settings
        z, mark, recency = np.zeros(len(V), np.float32), np.zeros(len(V)), np.zeros(len(V), np.float32)
        active = np.empty(len(V), np.uint32)
        for episode in range(len(returns)):
            rng, s = reset(starts, start_cumulative, rng)
            steps, total, done = 0, ZERO, False
            length, errors, scale, bootstrap = 0, NO_ERRORS, ONE, ZERO
            while not done and steps < limit:
                rng, a = from_table(policy, s, rng)
                rng, k = outcome(cumulative, s, a, rng)
                s2, r, done = u64(next_state[s, a, k]), reward[s, a, k], terminated[s, a, k]
                own = V[s] + z[s] * f32(errors - mark[s])
                later = ZERO if done else V[s2] + z[s2] * f32(errors - mark[s2])
                target = r + gamma * later
                passed_back = scale * (target - (bootstrap if true_online else own))
                earlier = (ONE - alpha) * z[s] if true_online else z[s]
                if recency[s] == ZERO:
                    active[u64(length)], length = s, length + 1
                errors, recency[s] = errors + passed_back, ONE / scale
                V[s] = own + earlier * passed_back + alpha * (target - own)
                z[s], mark[s] = earlier + alpha * recency[s], errors
                s, steps, total, bootstrap = s2, steps + 1, total + r, later
                scale = ZERO if done or steps == limit else scale * (gamma * f32(LAM))
                if scale < RESCALE_BELOW:
                    kept = 0
                    for i in range(length):
                        x = active[i]
                        factor = scale if recency[x] * scale >= CUT_OFF else ZERO
                        V[x] += z[x] * f32(errors - mark[x])
                        z[x], mark[x], recency[x], active[u64(kept)] = z[x] * factor, ZERO, recency[x] * factor, x
                        kept += factor > ZERO
                    length, errors, scale = kept, NO_ERRORS, ONE
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)


# The columns of a pair's whole numbers, of its rewards, and of an outcome.
FIRST, WEIGHT, NEWEST, VISITS, SWITCHES, TRIED_AT = range(6)
BELIEVED, MEAN = range(2)
NEXT, GOES_ON, TIMES, OLDER = range(4)


@inline
def count_step(pairs, rewards, outcomes, size, s, a, r, s2, done):
    """Gives the number of outcomes."""
    o = pairs[s, a, NEWEST]
    while o and (outcomes[o, NEXT] != s2 or outcomes[o, GOES_ON] == done):
        o = outcomes[o, OLDER]
    if not o:
        size += 1
        o = np.uint32(size)
        outcomes[o, NEXT], outcomes[o, GOES_ON], outcomes[o, TIMES] = s2, not done, 0
        outcomes[o, OLDER], pairs[s, a, NEWEST] = pairs[s, a, NEWEST], o
    outcomes[o, TIMES] += 1
    if pairs[s, a, VISITS] and (o != pairs[s, a, FIRST] or r != rewards[s, a, BELIEVED]):
        pairs[s, a, SWITCHES] += 1
    pairs[s, a, VISITS] += 1
    rewards[s, a, MEAN] += (r - rewards[s, a, MEAN]) / f32(pairs[s, a, VISITS])
    if pairs[s, a, SWITCHES] > 1:
        pairs[s, a, FIRST], pairs[s, a, WEIGHT] = pairs[s, a, NEWEST], pairs[s, a, VISITS]
        rewards[s, a, BELIEVED] = rewards[s, a, MEAN]
    else:
        pairs[s, a, FIRST], pairs[s, a, WEIGHT], rewards[s, a, BELIEVED] = o, 1, r
    return size


def dyna(*, plus=False):
    def run(world, settings, rng, returns, lengths, _):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        alpha, epsilon, n, _, _ = settings
        explore = exploring(epsilon)
        S, A, _ = reward.shape
        Q, pairs, rewards = (
            np.zeros((S, A), np.float32),
            np.zeros((S, A, 6), np.uint32),
            np.zeros((S, A, 2), np.float32),
        )
        outcomes, seen = np.empty((reward.size + 1, 4), np.uint32), np.empty(S, np.uint32)
        tried, num_tried, size, length, time = np.empty((S, A), np.uint32), np.zeros(S, np.uint32), 0, 0, 0
        for episode in range(len(returns)):
            rng, s = reset(starts, start_cumulative, rng)
            steps, total, done = 0, ZERO, False
            while not done and steps < limit:
                rng, a = epsilon_greedy(Q, s, explore, rng)
                rng, k = outcome(cumulative, s, a, rng)
                s2, r, done = u64(next_state[s, a, k]), reward[s, a, k], terminated[s, a, k]
                Q[s, a] += alpha * (r + (ZERO if done else gamma * largest(Q, s2)) - Q[s, a])
                if not pairs[s, a, VISITS]:
                    if not num_tried[s]:
                        seen[u64(length)], length = s, length + 1
                    tried[s, num_tried[s]] = a
                    num_tried[s] += 1
                size, time = count_step(pairs, rewards, outcomes, size, s, a, r, s2, done), time + 1
                pairs[s, a, TRIED_AT] = time
                for _ in range(n):
                    # One draw serves for the state and the action.
                    rng, bits = draw(rng)
                    x = seen[below(bits, length)]
                    b = below(swapped(bits), A) if plus else u64(tried[x, below(swapped(bits), num_tried[x])])
                    o, gain = pairs[x, b, FIRST], rewards[x, b, BELIEVED]
                    if plus:
                        gain += f32(KAPPA) * np.sqrt(f32(time - pairs[x, b, TRIED_AT]))
                    if plus and not o:
                        later = largest(Q, x)
                    else:
                        if cumulative.shape[2] > 1 and outcomes[o, TIMES] < pairs[x, b, WEIGHT]:
                            rng, bits = draw(rng)
                            rank = below(bits, pairs[x, b, WEIGHT])
                            while rank >= outcomes[o, TIMES]:
                                o, rank = outcomes[o, OLDER], rank - outcomes[o, TIMES]
                        later = largest(Q, outcomes[o, NEXT]) if outcomes[o, GOES_ON] else ZERO
                    Q[x, b] += alpha * (gain + gamma * later - Q[x, b])
                s, steps, total = s2, steps + 1, total + r
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)


def replay():
    def run(world, settings, rng, returns, lengths, _):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        alpha, epsilon, n, _, _ = settings
        explore = exploring(epsilon)
        Q, slot, length = np.zeros(reward.shape[:2], np.float32), 0, 0
        places, numbers = np.empty((CAPACITY, 3), np.uint32), np.empty((CAPACITY, 2), np.float32)
        for episode in range(len(returns)):
            rng, s = reset(starts, start_cumulative, rng)
            steps, total, done = 0, ZERO, False
            while not done and steps < limit:
                rng, a = epsilon_greedy(Q, s, explore, rng)
                rng, k = outcome(cumulative, s, a, rng)
                s2, r, done = u64(next_state[s, a, k]), reward[s, a, k], terminated[s, a, k]
                discount = ZERO if done else gamma
                Q[s, a] += alpha * (r + discount * largest(Q, s2) - Q[s, a])
                i = u64(slot)
                places[i, 0], places[i, 1], places[i, 2] = s, a, s2
                numbers[i, 0], numbers[i, 1] = r, discount
                slot, length = 0 if slot + 1 == CAPACITY else slot + 1, max(length, slot + 1)
                for _ in range(n):
                    rng, bits = draw(rng)
                    i = below(bits, length)
                    x, b = places[i, 0], places[i, 1]
                    Q[x, b] += alpha * (numbers[i, 0] + numbers[i, 1] * largest(Q, places[i, 2]) - Q[x, b])
                s, steps, total = s2, steps + 1, total + r
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)


@inline
def expected_target(Q, pairs, rewards, outcomes, s, a, gamma):
    o, weight, total = pairs[s, a, FIRST], np.int64(pairs[s, a, WEIGHT]), ZERO
    while weight:
        times = min(outcomes[o, TIMES], weight)
        if outcomes[o, GOES_ON]:
            total += f32(times) * (gamma * largest(Q, outcomes[o, NEXT]))
        o, weight = outcomes[o, OLDER], weight - times
    return rewards[s, a, BELIEVED] + total / f32(pairs[s, a, WEIGHT])


@inline
def enqueue(leaves, tree, first_leaf, s, a, priority):
    """In `tree`, node i has the children 8i + 1 to 8i + 8. It stops climbing as soon as it can."""
    if priority > f32(THRESHOLD) and priority > leaves[s, a]:
        leaves[s, a], node = priority, first_leaf + np.int64(s)
        while node >= 0 and tree[u64(node)] < priority:
            tree[u64(node)], node = priority, (node - 1) >> 3


@inline
def dequeue(leaves, tree, first_leaf):
    node, a = 0, u64(0)
    while node < first_leaf:
        node = 8 * node + 1
        while tree[u64(node)] < tree[0]:
            node += 1
    s = u64(node - first_leaf)
    while leaves[s, a] < tree[0]:
        a += u64(1)
    leaves[s, a] = 0
    tree[u64(node)] = largest(leaves, s)
    while node:
        node = (node - 1) >> 3
        top = tree[u64(8 * node + 1)]
        for child in range(2, 9):
            top = max(top, tree[u64(8 * node + child)])
        tree[u64(node)] = top
    return s, a


def prioritized_sweeping():
    """With a step size of 1."""

    def run(world, settings, rng, returns, lengths, _):
        cumulative, next_state, reward, terminated, starts, start_cumulative, limit, gamma = world
        _, epsilon, n, _, _ = settings
        explore = exploring(epsilon)
        S, A, _ = reward.shape
        Q, pairs, rewards = (
            np.zeros((S, A), np.float32),
            np.zeros((S, A, 6), np.uint32),
            np.zeros((S, A, 2), np.float32),
        )
        outcomes, predecessors = np.empty((reward.size + 1, 4), np.uint32), np.empty((reward.size + 1, 3), np.uint32)
        newest, size, first_leaf = np.zeros(S, np.uint32), 0, 0
        while 7 * first_leaf + 1 < S:
            first_leaf = 8 * first_leaf + 1
        leaves, tree = np.zeros((S, A), np.float32), np.zeros(first_leaf + S + 8, np.float32)
        for episode in range(len(returns)):
            rng, s = reset(starts, start_cumulative, rng)
            steps, total, done = 0, ZERO, False
            while not done and steps < limit:
                rng, a = epsilon_greedy(Q, s, explore, rng)
                rng, k = outcome(cumulative, s, a, rng)
                s2, r, done = u64(next_state[s, a, k]), reward[s, a, k], terminated[s, a, k]
                before, size = size, count_step(pairs, rewards, outcomes, size, s, a, r, s2, done)
                if size > before and not done:
                    o = u64(size)
                    predecessors[o, 0], predecessors[o, 1], predecessors[o, 2] = s, a, newest[s2]
                    newest[s2] = size
                error = expected_target(Q, pairs, rewards, outcomes, s, a, gamma) - Q[s, a]
                enqueue(leaves, tree, first_leaf, s, a, abs(error))
                for _ in range(n):
                    if tree[0] == ZERO:
                        break
                    x, b = dequeue(leaves, tree, first_leaf)
                    Q[x, b] += expected_target(Q, pairs, rewards, outcomes, x, b, gamma) - Q[x, b]
                    link = newest[x]
                    while link:
                        x, b, link = predecessors[link, 0], predecessors[link, 1], predecessors[link, 2]
                        error = expected_target(Q, pairs, rewards, outcomes, x, b, gamma) - Q[x, b]
                        enqueue(leaves, tree, first_leaf, x, b, abs(error))
                s, steps, total = s2, steps + 1, total + r
            returns[episode], lengths[episode] = total, steps

    return over_seeds(run)
