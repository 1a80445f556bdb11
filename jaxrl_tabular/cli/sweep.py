"""`jaxrl-tabular sweep`."""

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from rich.table import Column, Table
from typer import Option

import jaxrl_tabular as jt
from jaxrl_tabular.cli import arguments, files

if TYPE_CHECKING:
    import xarray as xr

Values = Annotated[list[str] | None, Option(metavar="X[,Y…]", help="One value, or several to sweep.")]


def sweep(
    problem: arguments.Problem,
    agent: Annotated[
        list[str] | None,
        Option(help="Repeat to compare several. `list` names them.", show_default="Sarsa and Q-learning"),
    ] = None,
    seeds: Annotated[int, Option(help="Runs for each agent and setting.")] = 1000,
    episodes: Annotated[int | None, Option(help="Episodes in each run.")] = None,
    steps: Annotated[int | None, Option(help="Steps in each run, in place of --episodes.")] = None,
    alpha: Values = None,
    epsilon: Values = None,
    gamma: Values = None,
    grid: Annotated[
        list[str] | None, Option(metavar="KEY=X[,Y…]", help="Any other setting, such as n=1,4,16 or time_limit=200.")
    ] = None,
    option: arguments.Options = None,
    record: Annotated[
        list[str] | None, Option(help="Also keep the final tables, q or v, or a metric such as rms_error.")
    ] = None,
    every: Annotated[int | None, Option(help="Episodes or steps averaged into each point.")] = None,
    strategy: Annotated[str | None, Option(help="scalar, vmap or plain.", show_default="by backend")] = None,
    out: Annotated[Path | None, Option(help="Write OUT.nc and OUT.png.", show_default="the problem's name")] = None,
    force: arguments.Force = False,
) -> None:
    """Compare agents over many seeds: print a summary, and write the results and a picture."""
    from jaxrl_tabular.plot.style import MAX_CURVES

    env = arguments.problem(problem, option or [])
    agents = arguments.agents(name for names in agent or ["Sarsa,Q-learning"] for name in names.split(","))
    shortcuts = {"alpha": alpha, "epsilon": epsilon, "gamma": gamma}
    words = [f"{key}={','.join(texts)}" for key, texts in shortcuts.items() if texts] + (grid or [])
    values = {key: list(map(arguments.value, text.split(","))) for key, text in arguments.assignments(words).items()}
    for key, (first, *_) in values.items():
        # The agents' defaults may differ, and a grid refuses to override a difference.
        own = key.removeprefix("agent.")
        agents = {name: x.replace(**{own: first}) if own in x.settings() else x for name, x in agents.items()}
    stem = out or Path(Path(problem).name)
    stem = stem.with_suffix("") if stem.suffix in (".nc", ".png") else stem
    results, picture = Path(f"{stem}.nc"), Path(f"{stem}.png")
    files.claim([results, picture], force)
    if len(agents) * math.prod(map(len, values.values())) > MAX_CURVES:
        raise ValueError(f"That would draw over {MAX_CURVES} curves. Run a grid this large with sweep() in Python.")

    began = time.perf_counter()
    options: dict[str, Any] = {"episodes": episodes, "steps": steps, "every": every, "strategy": strategy}
    runs = jt.sweep(env, agents, seeds=seeds, grid=values, record=record, **options)
    runs = runs.squeeze([key for key in values if runs.sizes[key] == 1])
    seconds = time.perf_counter() - began

    with files.writing(results, force) as draft:
        runs.to_netcdf(draft, engine="h5netcdf")
    console = Console(markup=False, highlight=False)
    console.print(_summary(runs))
    console.print(
        f"{runs['diverged'].size:,} runs in {seconds:.1f} s ({runs.strategy} on {runs.backend}). Wrote {results}"
    )
    with files.drawing(picture, force) as figure:
        jt.plot.curves(runs, ax=figure.subplots()).set_title(problem, parse_math=False)
    console.print(f"Wrote {picture}")


def _summary(runs: "xr.Dataset") -> Table:
    scores = jt.stats.table(runs, digits=5)
    columns = (Column(name, justify="left" if i < scores.labels else "right") for i, name in enumerate(scores.header))
    table = Table(*columns, title=scores.caption)
    for row in scores.rows:
        table.add_row(*row)
    return table
