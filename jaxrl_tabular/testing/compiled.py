"""Checks on what XLA makes of a run."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxrl_tabular.agents.agent import Agent
from jaxrl_tabular.engine import chunks, workers
from jaxrl_tabular.engine.backlog import Backlog
from jaxrl_tabular.engine.explaining import explain
from jaxrl_tabular.engine.job import Job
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
        job = Job(env=trial.env, agent=trial.agent, **requested(strategy=strategy, **trial.options)).prepared()
        copies = _copies_in_loops(job)
        require(not copies, f"With strategy={strategy!r}, the loop copies whole arrays: {', '.join(copies)}.")


def _copies_in_loops(job: Job) -> list[str]:
    group = workers.Group([job], range(LANES), Backlog([range(LANES)]), 1, jax.devices()[:1])
    chunk, lanes = group.chunk(np.arange(LANES), jax.devices()[0]), [LANES] * (job.plan.strategy == "vmap")
    if lanes:
        lowered = chunks._advance_all.lower(chunk, chunks._start_all.eval_shape(chunk), np.int32(1))
    else:
        batcher = chunks.OneAfterAnother(group.shapes)
        batcher.begin(chunk)
        lowered = chunks._advance_queue.lower(chunk, batcher.queue, np.int32(1))
    computations = (lowered.compile().as_text() or "").split("\nENTRY")[0].split("\n\n")
    # The one that starts a run copies the initial table, and has none of these.
    in_loops = "".join(x for x in computations if re.search(r"dynamic-update-slice|scatter| call\(| while\(", x))
    rows = {(), (job.env.num_actions,)}
    tables = {",".join(map(str, [*lanes, *x.shape])) for x in jax.tree.leaves(group.shapes.run) if x.shape not in rows}
    return [
        f"{kind}[{shape}]" for kind, shape in re.findall(r"= (\w+)\[([\d,]*)\]\S* copy\(", in_loops) if shape in tables
    ]
