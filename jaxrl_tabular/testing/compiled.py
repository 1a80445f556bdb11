"""Checks on what XLA makes of a run."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxrl_tabular.agents.agent import Agent
from jaxrl_tabular.engine import workers
from jaxrl_tabular.engine.backlog import Backlog
from jaxrl_tabular.engine.explaining import explain
from jaxrl_tabular.engine.job import Job
from jaxrl_tabular.engine.preparing import prepared
from jaxrl_tabular.engine.requests import requested
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.testing.trial import LANES, Trial, require


@contextlib.contextmanager
def compilations() -> Iterator[list[str]]:
    """Lists the name of every function that XLA compiles meanwhile, on any thread."""
    seen: list[str] = []

    def listener(event: str, duration_secs: float, **details: Any) -> None:
        if event.endswith("backend_compile_duration"):
            seen.append(details.get("fun_name", ""))

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


def check_speed(agent: Agent, env: Env | None = None) -> None:
    """That `agent` runs in the tuned CPU kernel, and that neither strategy copies a table on each step.

    Either changes no result, and makes a large problem many times slower.
    """
    trial = Trial.of(agent, env)
    explanation = explain(trial.env, trial.agent, strategy="scalar", **trial.options)
    require(explanation.path == "scalar", explanation.reason)
    for strategy in ("scalar", "vmap"):
        with traced_loop(trial, strategy) as (group, loop):
            copies = _copies_in_loops(loop.lower().compile().as_text(), group)
        require(not copies, f"With strategy={strategy!r}, the loop copies whole arrays: {', '.join(copies)}.")


@contextlib.contextmanager
def traced_loop(trial: Trial, strategy: str) -> Iterator[tuple[workers.Group, Any]]:
    """In the settings of a sweep's thread, so that the two share their compiled code."""
    job = prepared(Job(env=trial.env, agent=trial.agent, **requested(strategy=strategy, **trial.options)))
    device = jax.devices()[0]
    with jax.enable_x64(False), jax.default_device(device):
        group = workers.Group([job], range(LANES), Backlog([range(LANES)]), 1, [device])
        chunk, batcher = group.chunk(np.arange(LANES), device), group.batcher()
        batcher.begin(chunk)
        yield group, batcher.traced(chunk)


def _copies_in_loops(compiled: str, group: workers.Group) -> list[str]:
    job, lanes = group.job, [LANES] * (group.job.plan.strategy == "vmap")
    computations = compiled.split("\nENTRY")[0].split("\n\n")
    # The one that starts a run copies the initial table, and has none of these.
    in_loops = "".join(x for x in computations if re.search(r"dynamic-update-slice|scatter| call\(| while\(", x))
    rows = {(), (job.env.num_actions,)}
    tables = {",".join(map(str, [*lanes, *x.shape])) for x in jax.tree.leaves(group.shapes.run) if x.shape not in rows}
    return [
        f"{kind}[{shape}]" for kind, shape in re.findall(r"= (\w+)\[([\d,]*)\]\S* copy\(", in_loops) if shape in tables
    ]
