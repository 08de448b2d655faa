"""A finite space of named columns."""

import warnings
from typing import Any

import numpy as np

from jbo._core.checks import require_finite
from jbo._core.tables import as_table, is_blank, place
from jbo.spaces._choices import Categorical, Discrete, describe
from jbo.spaces._parameters import Integer, Parameter, Real
from jbo.spaces._space import GRID_LEVELS, Space

_MAX_LABELS = 256


class Table(Space):
    """A finite set: the rows of a DataFrame, or of a dict of columns. Its points are dicts.

    A column of text is a `Categorical`, of at most 256 labels; one of up to 16 different numbers
    is `Discrete`, and any other is a range. As in a `Pool`, no row is proposed twice, and trials
    have the row's position as their `.index`.

    >>> space = jbo.spaces.Table({"base": ["KOH", "NaOH", "KOH"], "hours": [2, 2, 6]})
    >>> jbo.spaces.columns(space)
    {'base': (0,), 'hours': (1,)}
    """

    def __init__(self, frame: Any) -> None:
        if not hasattr(frame := as_table(frame), "keys"):
            raise TypeError(f"Table takes a DataFrame or a dict of columns, not {frame!r:.80}")
        if len(names := [str(name) for name in frame]) > len(set(names)):
            raise ValueError(f"Table's columns must have different names, not {names}")
        columns = {str(name): _column(frame[name], f"Table's column {name!r}") for name in frame}
        lengths = {name: len(cells) for name, (_, cells) in columns.items()}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"Table needs columns of one length, not {lengths}")
        parameters = {name: parameter for name, (parameter, _) in columns.items()}
        super().__init__(parameters, {name: cells for name, (_, cells) in columns.items()})

    def __repr__(self) -> str:
        return f"Table({len(self.candidates[self.names[0]])} rows of {list(self.tree)})"


def _column(column: Any, name: str) -> tuple[Parameter, np.ndarray]:
    if isinstance(column, str) or not hasattr(column, "__len__") or not len(column):
        raise ValueError(f"{name} must be a list of one or more cells, not {column!r:.80}")
    cells = column.tolist() if hasattr(column, "tolist") else list(column)
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    for row in (row for row, cell in enumerate(cells) if is_blank(cell)):
        raise ValueError(f"{name} is blank{place((row,))}: fill it in, or drop the row")
    is_number = {type(cell) for cell in cells} <= {int, float}
    if is_number:
        require_finite(np.array(cells, float), name)
    is_category = str(getattr(column, "dtype", "")).lower().startswith(("categor", "enum"))
    if is_number and not is_category:
        numbers = np.array(cells)
        if len(levels := np.unique(numbers)) <= GRID_LEVELS:
            return Discrete(levels), numbers
        kind = Integer if numbers.dtype.kind == "i" else Real
        return kind(*levels[[0, -1]].tolist()), numbers
    words = [row for row, cell in enumerate(cells) if not _reads_as_number(cell)]
    if 0 < len(words) < len(cells) / 2 and not is_category:
        cause = f"{name} is taken as labels because of {cells[words[0]]!r}{place((words[0],))}"
        warnings.warn(f"{cause}: mend that cell, or give it the dtype category", stacklevel=4)
    texts, first, indices = np.unique(
        [describe(cell) for cell in cells], return_index=True, return_inverse=True
    )
    if len(texts) > _MAX_LABELS:
        raise ValueError(
            f"{name} has {len(texts)} labels, over the limit of {_MAX_LABELS}: "
            "drop it if it only names the rows"
        )
    choice = Categorical([cells[row] for row in first])
    return choice, choice.table[indices]


def _reads_as_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True
