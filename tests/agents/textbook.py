"""The lectures' pseudo-code in plain NumPy, fed with recorded episodes.

Each function changes `table` in place. It calls `choose(row, state, action)` wherever the pseudo-code picks
an action, so that a test can check that the agent saw the same values at that moment.
"""

from typing import NamedTuple

import numpy as np


class Episode(NamedTuple):
    """S[0..T], A[0..T], R[1..T] and the coins tossed. A[T] is the action drawn in the last state."""

    S: list
    A: list
    R: list
    terminated: bool
    coins: list

    @property
    def T(self):
        return len(self.S) - 1

    def goes_on(self, t):
        return t < self.T or not self.terminated


class World(NamedTuple):
    gamma: float
    allowed: np.ndarray
    choose: object


def epsilon_greedy(row, allowed, epsilon):
    best = allowed & (row == row[allowed].max())
    return epsilon * allowed / allowed.sum() + (1 - epsilon) * best / best.sum()


def td0(V, episodes, world, agent):
    for e in episodes:
        for t in range(e.T):
            V[e.S[t]] += agent.alpha * (e.R[t + 1] + world.gamma * V[e.S[t + 1]] * e.goes_on(t + 1) - V[e.S[t]])


def sarsa(Q, episodes, world, agent):
    for e in episodes:
        world.choose(Q[e.S[0]], e.S[0], e.A[0])
        for t in range(e.T):
            s, a, s2, a2 = e.S[t], e.A[t], e.S[t + 1], e.A[t + 1]
            world.choose(Q[s2], s2, a2)
            Q[s, a] += agent.alpha * (e.R[t + 1] + world.gamma * Q[s2, a2] * e.goes_on(t + 1) - Q[s, a])


def acting_after_the_update(next_value):
    def learn(Q, episodes, world, agent):
        for e in episodes:
            for t in range(e.T):
                s, a, s2 = e.S[t], e.A[t], e.S[t + 1]
                world.choose(Q[s], s, a)
                later = next_value(Q[s2], world.allowed[s2], agent) * e.goes_on(t + 1)
                Q[s, a] += agent.alpha * (e.R[t + 1] + world.gamma * later - Q[s, a])

    return learn


q_learning = acting_after_the_update(lambda row, allowed, agent: row[allowed].max())
expected_sarsa = acting_after_the_update(lambda row, allowed, agent: row @ epsilon_greedy(row, allowed, agent.epsilon))


def double_q_learning(Q, episodes, world, agent):
    pair = [Q.copy(), Q.copy()]
    for e in episodes:
        for t in range(e.T):
            s, a, s2 = e.S[t], e.A[t], e.S[t + 1]
            world.choose(pair[0][s] + pair[1][s], s, a)
            Q1, Q2 = pair[e.coins[t]], pair[1 - e.coins[t]]
            best = np.argmax(np.where(world.allowed[s2], Q1[s2], -np.inf))
            Q1[s, a] += agent.alpha * (e.R[t + 1] + world.gamma * Q2[s2, best] * e.goes_on(t + 1) - Q1[s, a])
    Q[:] = (pair[0] + pair[1]) / 2


def n_step_sarsa(Q, episodes, world, agent):
    n, gamma = agent.n, world.gamma
    for e in episodes:
        world.choose(Q[e.S[0]], e.S[0], e.A[0])
        for t in range(e.T + n - 1):
            if t < e.T:
                world.choose(Q[e.S[t + 1]], e.S[t + 1], e.A[t + 1])
                bootstrap = Q[e.S[t + 1], e.A[t + 1]] * e.goes_on(t + 1)
            if (tau := t - n + 1) >= 0:
                h = min(tau + n, e.T)
                G = sum(gamma ** (i - tau - 1) * e.R[i] for i in range(tau + 1, h + 1)) + gamma ** (h - tau) * bootstrap
                Q[e.S[tau], e.A[tau]] += agent.alpha * (G - Q[e.S[tau], e.A[tau]])


def monte_carlo(table, episodes, world, agent):
    returns = {}
    for e in episodes:
        entries = list(zip(*(e.S, e.A)[: table.ndim], strict=True))
        if table.ndim == 2:
            for s, a in entries:
                world.choose(table[s], s, a)
        G = {e.T: table[entries[e.T]] * e.goes_on(e.T)}
        for t in reversed(range(e.T)):
            G[t] = world.gamma * G[t + 1] + e.R[t + 1]
        for t, entry in enumerate(entries[:-1]):
            if agent.first_visit and entry in entries[:t]:
                continue
            if agent.alpha is None:
                returns.setdefault(entry, []).append(G[t])
                table[entry] = np.mean(returns[entry])
            else:
                table[entry] += agent.alpha * (G[t] - table[entry])
