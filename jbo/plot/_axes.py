"""Axes, and how a space's coordinates are shown on them."""

import dataclasses
from typing import Any

import numpy as np

from jbo.spaces import Integer, Pool, Real
from jbo.spaces._choices import Choice
from jbo.spaces._named import Named
from jbo.spaces._space import Space


def new_axes(count: int = 1) -> list[Any]:
    import matplotlib.pyplot as plt  # an extra, so not at import

    columns = min(count, 4)
    rows = -(-count // columns)
    size = (6, 3.6) if count == 1 else (2.8 * columns, 2.6 * rows)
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

    def grid(self, size: int) -> np.ndarray:
        """Unit coordinates: `size` of them, or one for each value if there are fewer."""
        unit = np.linspace(0, 1, size)
        if self.parameter.count:
            return np.unique(self.parameter.unit_of(self.parameter.value_at(unit)))
        return unit

    def position(self, unit: Any) -> np.ndarray:
        if isinstance(self.parameter, Choice):
            return np.asarray(self.parameter._index_at(unit))
        return np.asarray(self.parameter.value_at(unit))

    def label(self, ax: Any, which: str) -> None:
        """Names and choices are the user's text, never mathematics."""
        axis, parameter = getattr(ax, f"{which}axis"), self.parameter
        axis.set_label_text(self.name, parse_math=False)
        if isinstance(parameter, Choice):
            texts = [str(choice) for choice in parameter.choices]
            slant = 45 if which == "x" and len("".join(texts)) > 24 else 0
            axis.set_ticks(range(len(texts)), texts, parse_math=False, rotation=slant)
        elif parameter.log:
            ax.set(**{f"{which}scale": "log"})
        elif isinstance(parameter, Integer):
            axis.get_major_locator().set_params(integer=True)


def coordinates(space: Space) -> list[Coordinate]:
    if isinstance(space, Named):
        return [Coordinate(name, parameter) for name, parameter in space._sorted()]
    box: Any = space._extent if isinstance(space, Pool) else space
    names = getattr(space, "columns", None) or [f"x{i}" for i in range(space.dim)]
    bounds = zip(names, np.asarray(box.lower), np.asarray(box.upper), strict=True)
    return [Coordinate(str(name), Real(lower, upper)) for name, lower, upper in bounds]
