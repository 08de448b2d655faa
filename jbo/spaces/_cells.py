"""A point on the host: its plain values and labels, by the names of their coordinates."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbo._core.checks import as_float
from jbo._core.compilation import program
from jbo._core.tables import as_table, columns_of, is_blank, renamed
from jbo.spaces._limits import Request, fixing
from jbo.spaces._reading import entries_of, one_label, read, with_indices
from jbo.spaces._space import Space

Cells = dict[Any, Any]
_active = program()(Space.active)


def cells_in(
    space: Space, x: Any, given: Sequence[Cells] = (), *, inactive: bool = False
) -> list[Cells]:
    """The points `x` (n, ...), less what is `inactive`. A label that is no choice was `given`."""
    columns = space.layout.by_coordinate(jax.tree.map(np.asarray, x))
    is_shown = np.ones((*space.layout.batch_of(x), space.dim), bool)
    if space.conditions and not inactive:
        is_shown = np.array(_active(space, x))
    values, parameters = [], list(space.parameters.values())
    for i, (name, owner) in enumerate(zip(space.names, space.layout.owners, strict=True)):
        parameter, column = parameters[owner], columns[name]
        values.append(parameter.plain(column))
        for row in np.flatnonzero(column < 0).tolist() if parameter.is_labelled and given else ():
            values[i][row] = given[row].get(name)
    return [
        {name: value for name, value, shown in zip(space.names, row, mask, strict=True) if shown}
        for row, mask in zip(zip(*values, strict=True), is_shown.tolist(), strict=True)
    ]


def as_point(space: Space, cells: Cells, tree: Any) -> Any:
    """Shaped like `tree`, which is the space's, without the parameters that have no cells."""
    layout, parts = space.layout, {}
    for (name, span), shape in zip(layout.spans.items(), layout.shapes, strict=True):
        if space.names[span[0]] in cells:
            values = [cells[space.names[i]] for i in span]
            parts[name] = np.reshape(values, shape) if shape else values[0]
    return layout.arranged(tree, parts)


def as_cells(space: Space, x: Any, what: str = "x") -> Cells:
    """One point, or by name a part of one. A whole row of a table may have other columns too."""
    if x is None:
        return {}
    if hasattr(as_table(x), "columns"):
        raise TypeError(f"{what} must be one point, not a table: give one row at a time")
    x = x if space.labelled else jax.tree.map(_off_device, x)
    if space.layout.is_dict and not hasattr(x, "keys"):
        raise TypeError(f"{what} must be a dict of {list(space.tree)}, not {x!r:.80}")
    if space.layout.is_array and not hasattr(x, "keys"):
        if space.layout.batch_of(point := np.asarray(read(space, x))):
            raise ValueError(f"{what} must be one point, not an array of shape {point.shape}")
        return dict(zip(space.names, point.ravel().tolist(), strict=True))
    x = renamed(x, space.names) if hasattr(x, "keys") else x
    if hasattr(x, "keys") and all(name in x for name in space.names):
        x = columns_of(x, space.names)
    cells = {space.names[i]: value for i, (_, value) in entries_of(space, x, what).items()}
    for name, choice in space.labelled.items():
        if isinstance(index := cells.get(name), jax.Array):  # as in a compiled run's result
            cells[name] = choice.label(np.asarray(index))
    cells = {name: _off_device(value) for name, value in cells.items()}
    for name in cells.keys() - space.labelled.keys():
        number = np.nan if is_blank(cells[name]) else cells[name]
        if isinstance(number, str):
            cells[name] = space.parameter(space.names.index(name)).read(number, f"{what}[{name!r}]")
        elif np.ndim(as_float(number, f"{what}[{name!r}]")):
            raise ValueError(f"{what}[{name!r}] must be one value, not {number!r:.80}")
    return {k: v.item() if getattr(v, "shape", None) == () else v for k, v in cells.items()}


def _off_device(leaf: Any) -> Any:
    return np.asarray(leaf) if isinstance(leaf, jax.Array) else leaf


def columns_of_cells(space: Space, points: Sequence[Cells]) -> dict[Any, list[Any]]:
    """A table of `points`, in which a conditional parameter may be blank."""
    optional = space.each(lambda parameter: bool(parameter.when))
    names = [
        n for n, o in zip(space.names, optional, strict=True) if o or all(n in p for p in points)
    ]
    return {name: [point.get(name) for point in points] for name in names}


def points_of(space: Space, points: Sequence[Cells], *, is_open: bool = False) -> Any:
    """The inverse of `cells_in`."""
    columns = columns_of_cells(space, points)
    if space.layout.is_array:
        rows = np.transpose(list(columns_of(columns, space.names).values()))
        return read(space, rows.reshape(len(points), *space.layout.shapes[0]))
    return read(space, with_indices(space, columns, many=True, is_open=is_open))


def request_for(space: Space, cells: Cells, what: str) -> Request | None:
    indices = {
        name: jnp.asarray(choice.indices(one_label(cells[name]), f"{what}[{name!r}]"))
        for name, choice in space.labelled.items()
        if name in cells
    }
    return fixing(space, cells | indices, what)
