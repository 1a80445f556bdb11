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


def _imported():
    env = jt.from_gymnasium("CliffWalking-v1", max_episode_steps=20)
    return {"env": env, "agents": jt.Sarsa(), "grid": {"is_slippery": [False, True]}, "seeds": 2, "episodes": 3}


def _own_taxi():
    """So long that a run which rounds otherwise takes another path."""
    env = jt.from_gymnasium("Taxi-v4", gamma=0.99)
    return {"env": env, "agents": Plain(), "seeds": 3, "episodes": 2000, "every": 500, "per_seed": False}


def _regret():
    """With no time limit, it was a sum of discounted gaps. That is the same only at gamma 1."""
    env = jt.MDP([[[(1.0, 1, -1.0, False)], [(1.0, 1, -4.0, True)]], [[(1.0, 1, -2.0, True)]] * 2])
    options = {"seeds": 20, "episodes": 6, "record": ["regret"], "checkpoints": 2}
    return {"env": env, "agents": jt.QLearning(epsilon=0.5), "grid": {"gamma": [0.5, 1.0]}, **options}


def _not_finite():
    """`optimal_actions` begins with NaN, and the first run diverges."""
    env = jt.MDP([[[(0.875, 0, 1.0, True), (0.125, 0, 3e38, False)], [(1.0, 0, 0.0, True)]]], gamma=1.0, time_limit=4)
    agent = jt.QLearning(alpha=1.0, epsilon=1.0)
    options = {"episodes": 40, "every": 40, "record": ["optimal_actions"], "checkpoints": 1, "per_seed": False}
    return {"env": env, "agents": agent, "seeds": [6, 0, 1, 2], **options}


def _stalling():
    env = jt.MDP([[[(1.0, 0, 1.0, False)]]], gamma=0.999)
    return {
        "env": env,
        "agents": jt.QLearning(alpha=0.01),
        "seeds": 1,
        "steps": 2_000_000,
        "every": 10**6,
        "record": ["q"],
    }


def _unlabelled():
    grid = [{"alpha": 0.5}, {"alpha": optax.linear_schedule(0.5, 0.25, 4)}]
    return {"env": _env(), "agents": jt.QLearning(), "grid": grid, "seeds": 3, "episodes": 4}


class Plain(jt.Control):
    alpha: float = 0.3

    def update(self, q, t, last, rng):
        return rng, jt.updates.q_learning(q, t, self.alpha)


MIGRATED = {
    "imported": _imported,
    "own-taxi": _own_taxi,
    "regret": _regret,
    "not-finite": _not_finite,
    "stalling": _stalling,
    "unlabelled": _unlabelled,
}
