"""The command line: a thin layer over the library."""

import io
import sys
import warnings
from typing import cast

import typer

from jaxrl_tabular.cli.fit import fit
from jaxrl_tabular.cli.gallery import list_all, reproduce
from jaxrl_tabular.cli.plot import plot
from jaxrl_tabular.cli.solve import solve
from jaxrl_tabular.cli.sweep import sweep
from jaxrl_tabular.core.checks import NoFiniteValue

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(sweep)
app.command()(solve)
app.command()(plot)
app.command()(fit)
app.command()(reproduce)
app.command("list")(list_all)


@app.callback()
def _about() -> None:
    """Tabular reinforcement learning in JAX: thousands of seeds in one call."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # Redirected on Windows, a stream is in a code page that has no arrows or Greek.
        cast(io.TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="backslashreplace")
    warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
    try:
        app()
    except NoFiniteValue as error:
        sys.exit(f"Error: {error.cause} Use a --gamma below 1.")
    except (ValueError, TypeError, ImportError, OSError) as error:
        sys.exit(f"Error: {error}")
