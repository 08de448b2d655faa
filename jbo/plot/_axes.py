"""Axes, and how a space's coordinates are shown on them."""

import dataclasses
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from jbo.spaces import Integer
from jbo.spaces._choices import Choice
from jbo.spaces._space import Space

_WIDTH, _LINES = 24, 3  # of a label
_CHARACTER, _LINE, _LARGEST = 0.09, 0.18, 40  # inches


def new_axes(count: int = 1, width: float = 6, height: float = 3.6) -> list[Any]:
    import matplotlib.pyplot as plt  # an extra, so not at import

    columns = min(count, 4)
    rows = -(-count // columns)
    size = width * columns, height * rows
    figure = plt.figure(figsize=size, layout="constrained")
    first = figure.add_subplot(rows, columns, 1)
    return [
        first,
        *(figure.add_subplot(rows, columns, i + 1, sharey=first) for i in range(1, count)),
    ]


def or_new(ax: Any) -> Any:
    return new_axes()[0] if ax is None else ax


@dataclasses.dataclass
class Coordinate:
    """One coordinate of the unit cube, in the user's terms. Choices lie at 0, 1, 2 and so on."""

    name: str
    parameter: Any

    @property
    def texts(self) -> list[str]:
        return readable(map(str, getattr(self.parameter, "choices", ())))

    @property
    def is_upright(self) -> bool:
        """Whether its choices are too long to lie side by side."""
        return len(self.texts) * max(map(len, self.texts), default=0) > _WIDTH

    def grid(self, size: int) -> np.ndarray:
        """Unit coordinates: `size` of them, or one for each value if there are fewer."""
        unit = np.linspace(0, 1, size)
        if self.parameter.count:
            return np.unique(self.parameter.unit_of(self.parameter.value_at(unit)))
        return unit

    def position(self, unit: Any) -> np.ndarray:
        if isinstance(self.parameter, Choice):
            return np.asarray(self.parameter.index_at(unit))
        return np.asarray(self.parameter.value_at(unit))

    def label(self, ax: Any, which: str) -> None:
        """Names and choices are the user's text, never mathematics."""
        axis, parameter = getattr(ax, f"{which}axis"), self.parameter
        axis.set_label_text(readable([self.name])[0], parse_math=False)
        if isinstance(parameter, Choice):
            turn = 90 if which == "x" and self.is_upright else 0
            axis.set_ticks(range(parameter.count), self.texts, parse_math=False, rotation=turn)
        elif parameter.log:
            ax.set(**{f"{which}scale": "log"})
        elif isinstance(parameter, Integer):
            axis.get_major_locator().set_params(integer=True)


def coordinates(space: Space) -> list[Coordinate]:
    return [Coordinate(str(name), space.parameter(i)) for i, name in enumerate(space.names)]


def room_for(shown: list[Coordinate], *, together: bool = False) -> list[Any]:
    """New axes, for each coordinate or for all, which grow with the labels of their choices."""
    longest = max((len(line) for c in shown for t in c.texts for line in t.splitlines()), default=0)
    crowded = max(height_of(c.texts) if c.is_upright else 0 for c in shown)
    width, height = (6, 3.6) if together or len(shown) == 1 else (2.8, 2.6)
    margin = _CHARACTER * longest * (crowded > 0)
    width = max(width, crowded + 0.8) + margin * together
    height = max(height, crowded * (together and len(shown) > 1)) + margin
    return new_axes(1 if together else len(shown), width, height)


def readable(labels: Iterable[str]) -> list[str]:
    """Wrapped, and past three lines cut in the middle. A number tells apart any that are alike."""
    labels, half = list(labels), (_LINES * _WIDTH - 6) // 2
    short = [t if len(t) <= 2 * half + 1 else f"{t[:half]}…{t[-half:]}" for t in labels]
    short = [
        f"{t} ({i})" if short.count(t) > 1 and t != labels[i] else t for i, t in enumerate(short)
    ]
    return [textwrap.fill(t, _WIDTH) if len(t) > _WIDTH else t for t in short]


def height_of(texts: list[str]) -> float:
    """In inches, of evenly spaced labels that do not touch."""
    lines = max((text.count("\n") + 1 for text in texts), default=0)
    return min(len(texts) * (_LINE * lines + 0.06), _LARGEST)


def title_of(state: Any, objective: int, otherwise: str = "value") -> str:
    return (
        readable([str(state.names.objectives[objective])])[0]
        if state.names.objectives
        else otherwise
    )
