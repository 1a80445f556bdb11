"""Printing tables whole, with labels as typed."""

import sys

from rich.console import Console
from rich.table import Table

# A file or a pipe has no edge to fit.
_ANY_WIDTH = 10**6


def show(table: Table) -> None:
    for column in table.columns:
        column.overflow = "fold"
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _ANY_WIDTH).print(table)
