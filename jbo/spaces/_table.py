"""A finite space of named columns."""

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import require_finite
from jbo._core.tables import as_table, is_blank, place
from jbo.spaces._choices import Categorical, Discrete, describe
from jbo.spaces._parameters import Integer, Parameter, Real
from jbo.spaces._space import GRID_LEVELS, Space

_MAX_LABELS = 256
_KNOTS = 64


class Table(Space):
    """A finite set: the rows of a DataFrame, or of a dict of columns. Its points are dicts.

    A column of text is a `Categorical`, of at most 256 labels; one of up to 16 different numbers
    is `Discrete`, and any other is a range. The model sees numbers with their own spacing, or by
    their logarithm if that is more even. As in a `Pool`, no row is proposed twice, and trials
    have the row's position as their `.index`.

    >>> space = jbo.spaces.Table({"base": ["KOH", "NaOH", "KOH"], "hours": [2, 2, 6]})
    >>> jbo.spaces.columns(space)
    {'base': (0,), 'hours': (1,)}
    """

    _bends: dict[int, Any]  # by coordinate: some of its values, and how far the model moves each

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
        self.take(parameters, {name: cells for name, (_, cells) in columns.items()})

    def take(self, parameters: dict[str, Any], rows: dict[str, np.ndarray]) -> None:
        """Internal: for constructors only."""
        super().__init__(parameters, rows)
        bends = (_bend(self.parameters[name], rows[name]) for name in self.names)
        self._set(_bends={i: bend for i, bend in enumerate(bends) if bend is not None})

    def embed(self, unit: Array) -> Array:
        inputs = super().embed(unit)
        for i, (knots, shifts) in self._bends.items():
            column = sum(self.widths[:i])
            inputs = inputs.at[..., column].add(jnp.interp(inputs[..., column], knots, shifts))
        return inputs

    def stretch(self, x: Any) -> Array:
        slopes, unit = super().stretch(x), self.encode(x)
        for i, (knots, shifts) in self._bends.items():
            piece = jnp.clip(jnp.searchsorted(knots, unit[..., i]), 1, len(knots) - 1) - 1
            slopes = slopes.at[..., i].divide(1 + (jnp.diff(shifts) / jnp.diff(knots))[piece])
        return slopes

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


def _bend(parameter: Any, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """From a column's coordinates to its own spacing, or its logarithm's if that is more even."""
    if isinstance(parameter, Categorical) or len(values := np.unique(cells).astype(float)) < 3:
        return None
    even, scales = np.linspace(0, 1, len(values)), [values]
    if values[0] >= 0:
        scales.append(
            np.log(np.maximum(values, values[1] ** 2 / values[2] if not values[0] else 0))
        )
    plain, *logarithmic = ((scale - scale[0]) / (scale[-1] - scale[0]) for scale in scales)
    spacing = min(
        [plain, *logarithmic], key=lambda s: np.abs(s - even).mean() + 0.03 * (s is not plain)
    )
    own, margin = (
        even if isinstance(parameter, Discrete) else plain,
        0.5 / (parameter.count or np.inf),
    )
    if np.abs(spacing - own).max() < 1e-9:
        return None
    rows = np.unique(np.linspace(0, len(values) - 1, _KNOTS).round().astype(int))
    return margin + (1 - 2 * margin) * own[rows], (1 - 2 * margin) * (spacing - own)[rows]


def _reads_as_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True
