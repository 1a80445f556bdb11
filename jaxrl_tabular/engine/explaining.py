"""Which path a job takes, and why."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_tabular.agents.agent import Agent
from jaxrl_tabular.engine import loops
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.preparing import prepared
from jaxrl_tabular.engine.requests import requested
from jaxrl_tabular.envs.env import Env


class Explanation(NamedTuple):
    """`path` is `"scalar"`, the tuned CPU kernel; `"vmap"`, for accelerators; or `"plain"`, which runs anything."""

    path: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def explain(env: Env, agent: Agent, **options: Any) -> Explanation:
    """The path that `run` and `sweep` take with these options of `run`, and why. Compiles no run.

    >>> import jaxrl_tabular as jt
    >>> print(explain(jt.envs.cliff_walking(), jt.QLearning()))
    scalar: every operation of a step fits in one CPU kernel.
    """
    length: dict[str, Any] = {} if options.keys() & {"episodes", "steps"} else {"steps": 10**6}
    job = prepared(Job(env=env, agent=agent, **requested(**options | length))).typed()
    if job.plan.strategy != "scalar":
        why = "it was asked for." if options.get("strategy") else "the default device is an accelerator."
        return Explanation(job.plan.strategy, why)
    with jax.enable_x64(job.plan.dtype == np.float64):
        obstacle = loops.traits(job.signature()).obstacle
    if obstacle:
        return Explanation("plain", f"{obstacle}. So XLA dispatches each operation apart, which is many times slower.")
    return Explanation("scalar", "every operation of a step fits in one CPU kernel.")
