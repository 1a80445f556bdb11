"""The sweeps behind the files in `fixtures/`, which every later release must open. Never write those again."""

import functools

import numpy as np
import optax

import jaxrl_tabular as jt


def _env():
    # Halves and quarters, which no library rounds.
    onward = [(0.5, 1, -1.0, False), (0.25, 0, 0.0, False), (0.25, 1, 2.0, True, 0.5)]
    return jt.MDP([[onward, [(1.0, 1, 0.5, False)]], [onward, []]], start=[0.75, 0.25], gamma=0.5, time_limit=9)


def _runs():
    agents = {
        "Sarsa": jt.Sarsa(epsilon=jt.schedules.Linear(over=4, by="episode")),
        "n-step": jt.NStepSarsa(policy=jt.policies.Softmax(0.5), init=np.eye(2)),
    }
    grid = {"alpha": [0.25, 0.5], "n": [2, 20]}
    record = ["q", "rms_error"]
    return {"env": _env(), "agents": agents, "grid": grid, "seeds": [7, 3], "episodes": 4, "record": record}


def _summaries():
    return {"env": jt.envs.bandit(3), "agents": jt.Bandit(), "seeds": 50, "steps": 5, "per_seed": False}


SWEEPS = {"runs": _runs, "summaries": _summaries}

GAIN = 2.0


class Gained(jt.Control):
    alpha: float = 0.5

    def update(self, q, t, last, rng):
        return rng, jt.updates.sarsa(q, t._replace(reward=GAIN * t.reward, next_action=0), self.alpha)


def _entry(q, state):
    return q[state, 0]


def own_code():
    """Behind the stores `own-runs`, and with `per_seed=False` `own-summaries`."""
    agents = {"rule": Gained(), "optax": jt.QLearning(alpha=0.5, epsilon=optax.linear_schedule(1.0, 0.25, 4))}
    grid = {"alpha": {"half": 0.5, "fading": lambda step: 0.5 / (1 + step)}}
    record = ["q", {"entry": functools.partial(_entry, state=0)}]
    options = {"seeds": 40, "episodes": 4, "checkpoints": 1}
    return {"env": _env(), "agents": agents, "grid": grid, "record": record, **options}
