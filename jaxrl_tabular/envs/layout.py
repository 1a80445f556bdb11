"""How to draw a problem."""

from typing import NamedTuple

ARROWS = ("↑", "→", "↓", "←")


class Layout(NamedTuple):
    """States laid out in C order on a line, a grid, or a few grids side by side.

    Attributes:
        axes: for each, its name and the labels of its places. A map's rows count down from the top.
        actions: a short symbol for each; by default its number.
        marks: for a map, a character for each state, such as S for the start; a space for none.
    """

    axes: tuple[tuple[str, tuple[str, ...] | range], ...]
    actions: tuple[str, ...] | None = None
    marks: str | None = None

    @classmethod
    def map(cls, rows: list[str], actions: tuple[str, ...] = ARROWS) -> "Layout":
        return cls((("row", range(len(rows))), ("column", range(len(rows[0])))), actions, "".join(rows))

    @classmethod
    def line(cls, name: str, labels: tuple[str, ...] | range, actions: tuple[str, ...] | None = None) -> "Layout":
        return cls(((name, labels),), actions)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for _, labels in self.axes)

    def symbol(self, action: int) -> str:
        return self.actions[action] if self.actions else str(action)
