"""A study's `aux`: numbers, arrays and text, under names that are added as they come."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from jbo._core.checks import as_float

Aux = dict[str, Any]  # one trial's arrays and texts; the name is "" if its aux was no dict
Shapes = dict[str, tuple[int, ...]]


def read_aux(aux: Any, shapes: Shapes, count: int | None = None) -> tuple[list[Aux], Shapes]:
    """That of one trial, or of `count` along a leading axis; and `shapes`, with any new ones."""
    rows: list[Aux] = [{} for _ in range(1 if count is None else count)]
    if aux is None:
        return rows, shapes
    if shapes and isinstance(aux, Mapping) == ("" in shapes):
        raise ValueError("aux must be a dict in every outcome of a study, or in none")
    shapes = dict(shapes)
    for name, given in aux.items() if isinstance(aux, Mapping) else [("", aux)]:
        what = f"aux[{name!r}]" if isinstance(aux, Mapping) else "aux"
        numbers, texts = _split([given] if count is None else given, what)
        wanted = len(rows), *shapes.setdefault(str(name), numbers.shape[1:])
        if numbers.shape != wanted and (len(rows) > 1 or numbers.shape != wanted[1:]):
            found, wanted = (shape[count is None :] for shape in (numbers.shape, wanted))
            raise ValueError(f"{what} must have shape {wanted}, not {found}")
        for row, (own, number) in enumerate(zip(rows, numbers.reshape(wanted), strict=True)):
            own[str(name)] = texts.get(row, number)
    return rows, shapes


def _split(cells: Any, what: str) -> tuple[np.ndarray, dict[int, Any]]:
    """Its numbers (n, ...), with NaN in place of any text; and what must be kept as it is."""
    texts: dict[int, Any] = {}
    if np.asarray(cells).dtype.kind in "OUT" and (cells := np.array(cells, object)).ndim < 2:
        texts = {row: str(cell) for row, cell in enumerate(cells.flat) if isinstance(cell, str)}
        cells.flat[list(texts)] = None
    numbers = np.asarray(as_float(cells, what))
    for at in np.argwhere(np.abs(numbers) >= 2**53):  # an integer that a float would round
        if isinstance(cell := np.asarray(cells, object)[*at], Integral):
            if numbers.ndim > 1:
                raise ValueError(f"{what} is an array with integers beyond 2**53: give them apart")
            texts[at.item()] = int(cell)
    return numbers, texts


def shapes_of(aux_like: Any) -> Shapes:
    named = aux_like if isinstance(aux_like, dict) else {"": aux_like}
    return {name: leaf.shape for name, leaf in named.items() if leaf is not None}


def as_aux(named: dict[str, Any]) -> Any:
    """As the user gave it."""
    return named.get("", named or None)


def aux_columns(rows: Sequence[Aux | None], shapes: Shapes, capacity: int) -> Any:
    """Their numbers, with NaN for what is left out, and zeros in a row that is `None`."""
    columns = {name: np.zeros((capacity, *shape)) for name, shape in shapes.items()}
    for name, column in columns.items():
        for row, aux in enumerate(rows):
            if aux is not None:
                column[row] = np.nan if isinstance(cell := aux.get(name, ""), str) else cell
    return as_aux(columns)


def shown_aux(rows: Sequence[Aux], shapes: Shapes) -> Any:
    """For a history. A column that has any text is of objects, with `None` for a blank."""
    numbers = aux_columns(rows, shapes, len(rows))
    columns = {"": numbers} if "" in shapes else numbers or {}
    for name, column in columns.items():
        if texts := {row: a[name] for row, a in enumerate(rows) if name in texts_in(a)}:
            columns[name] = np.where(np.isnan(column), None, column)
            columns[name][list(texts)] = list(texts.values())
    return as_aux(columns)


def texts_in(aux: Aux) -> Aux:
    """And integers that are too large to be floats."""
    return {name: cell for name, cell in aux.items() if isinstance(cell, str | int)}
