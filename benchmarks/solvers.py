"""`dp.solve` against QuantEcon."""

import time

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

import jaxrl_tabular as jt
from benchmarks.problems import random_mdp

TOLERANCE = 1e-6
# Its value iteration and policy iteration are fifty times slower or worse, so its sweeps per policy are tuned.
SWEEPS = (3, 5, 10, 20)


def against_quantecon(report):
    """Our time includes turning the MDP into matrices. QuantEcon's does not."""
    print("\n### dp.solve, against QuantEcon's modified policy iteration at its best\n")
    print("| states × actions × outcomes | gamma | seconds | QuantEcon | ratio | our error | its error |")
    print("| --- |" + " ---: |" * 6)
    ratios = []
    for shape, gamma in (((100_000, 4, 5), 0.99), ((200_000, 8, 3), 0.95), ((1_000_000, 4, 5), 0.99)):
        mdp = random_mdp(*shape, gamma=gamma, ending=0)
        peer, exact = _discrete_dp(mdp), jt.dp.solve(mdp, tolerance=1e-9).v
        # Its epsilon bounds the policy's loss and twice the values' error, as our tolerance does.
        calls = [lambda mdp=mdp: jt.dp.solve(mdp, tolerance=TOLERANCE)]
        calls += [lambda k=k, peer=peer: peer.solve("mpi", epsilon=TOLERANCE, k=k) for k in SWEEPS]
        laps = np.array([[_lap(call, exact) for call in calls] for _ in range(2 if shape[0] > 500_000 else 5)]).min(
            axis=0
        )
        (ours, our_error), (theirs, their_error) = laps[0], laps[1 + laps[1:, 0].argmin()]
        ratios.append(theirs / ours)
        size = " × ".join(f"{n:,}" for n in shape)
        print(
            f"| {size} | {gamma} | {ours:.3f} | {theirs:.3f} | {ratios[-1]:.2f} | {our_error:.0e} | {their_error:.0e} |"
        )
        if not max(our_error, their_error) <= TOLERANCE:
            report.failures.append(f"{size}: the values differ")
    return ratios


def _lap(call, exact):
    began = time.perf_counter()
    v = call().v
    return time.perf_counter() - began, abs(v - exact).max()


def _discrete_dp(mdp):
    table, pairs = mdp.outcomes, mdp.num_states * mdp.num_actions
    transitions = sparse.csr_matrix((table.probability, (table.pair, table.next_state)), (pairs, mdp.num_states))
    reward = np.bincount(table.pair, table.probability * table.reward)
    return DiscreteDP(reward, transitions, mdp.gamma, *np.divmod(np.arange(pairs), mdp.num_actions))
