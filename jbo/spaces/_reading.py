"""Points as users give them, read into arrays: by structure, by name, or from a table."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbo._core.checks import as_array, as_float, as_numbers, as_points, numpy_for
from jbo._core.tables import as_table, columns_of, prefixed, renamed
from jbo.spaces._space import Space


def read(space: Space, x: Any) -> Any:
    """As a trace holds them. A conditional parameter that is left out is blank."""
    layout = space.layout
    if layout.is_array:
        return _read_array(space, x)
    columns, parameters = columns_in(space, x), space.parameters
    arrays = {k: p.read(columns[k], f"x[{k!r}]") for k, p in parameters.items() if k in columns}
    shapes, batches = dict(zip(layout.leaves, layout.shapes, strict=True)), {}
    for name, array in arrays.items():
        own = shapes[name]
        if own and array.shape == (0,):  # no points
            arrays[name] = array = array.reshape(0, *own)
        if own and array.shape[-len(own) :] != own:
            raise ValueError(f"x[{name!r}] must have shape (..., {str(own)[1:]}, not {array.shape}")
        batches[name] = array.shape[: array.ndim - len(own)]
    if len(set(batches.values())) > 1:
        raise ValueError(f"x's columns must have one shape, not {batches}")
    batch = next(iter(batches.values()))
    for name in parameters.keys() - arrays.keys():
        arrays[name] = np.full(batch + shapes[name], parameters[name].blank)
    return layout.joined(arrays)


def _read_array(space: Space, x: Any) -> Any:
    """A table is read by position, unless it has the space's own headings."""
    x, (shape,) = as_table(x), space.layout.shapes
    x = renamed(x, space.names) if hasattr(x, "keys") else x
    is_named = hasattr(x, "keys") and (space.layout.headed or all(n in x for n in space.names))
    if is_named or len(shape) == 1:
        points = as_points(x, space.dim, space.names if is_named else None)
        return points.reshape(*points.shape[:-1], *shape)
    if (points := as_array(x, "x")).shape[-len(shape) :] != shape:
        raise ValueError(f"x must have shape (..., {str(shape)[1:]}, not {points.shape}")
    return points


def with_indices(space: Space, x: Any, *, many: bool, is_open: bool = False) -> Any:
    """For `read`: points whose choices are labels, unless they are JAX arrays.

    If it `is_open`, a label need not be one of the space's.
    """
    if not space.labelled:
        return x
    columns = columns_in(space, x)
    for name, parameter in space.labelled.items():
        if name in columns and not isinstance(columns[name], jax.Array):
            given, what = columns[name], f"x[{name!r}]"
            if many and (isinstance(given, str) or not hasattr(given, "__len__")):
                raise ValueError(f"{what} is one value, but the outcome is for several points")
            cells = np.fromiter(given, object) if many else one_label(given)
            columns[name] = jnp.asarray(parameter.indices(cells, what, is_open))
    return columns


def one_label(label: Any) -> np.ndarray:
    """As an array with no axes, even if it is a sequence."""
    return np.fromiter([label], object).reshape(())


def columns_in(space: Space, x: Any) -> dict[str, Any]:
    """Each parameter's column, from points, a dict of columns, a table or a list of dicts."""
    layout, parameters = space.layout, space.parameters
    optional = [name for name, parameter in parameters.items() if parameter.when]
    x = x if isinstance(x, list | tuple) else as_table(x)
    if isinstance(x, list | tuple) and not x:
        return {name: [] for name in parameters}
    if layout.is_dict and isinstance(x, list | tuple) and all(isinstance(r, Mapping) for r in x):
        blanks = {k: np.full(s, np.nan) if (s := _shape(parameters[k])) else None for k in optional}
        x = as_table(
            [blanks | _gathered(space, renamed(layout.by_name(row), space.names)) for row in x]
        )
    elif layout.is_dict and not hasattr(x, "keys"):
        raise TypeError(f"x must be a dict or table of {list(space.tree)}, not {x!r:.80}")
    elif any(layout.shapes):
        x = _gathered(space, renamed(layout.by_name(x), space.names))
    else:
        x = renamed(layout.by_name(x), space.names)
    absent = [name for name in optional if name not in x and prefixed(name) not in x]
    columns = columns_of(x, [name for name in parameters if name not in absent])
    for name, parameter in space.labelled.items():
        if name in columns and index_column(name) in x and np.ndim(x[index_column(name)]):
            columns[name] = parameter.settled_by(columns[name], x[index_column(name)])
    return columns


def _gathered(space: Space, x: Any) -> dict[Any, Any]:
    """With each array whose entries have a column apiece, as in an exported history."""
    found = {name: x[name] for name in x.keys()}  # noqa: SIM118 (a Series too)
    for (name, span), shape in zip(space.layout.spans.items(), space.layout.shapes, strict=True):
        entries = [space.names[i] for i in span]
        if shape and name not in found and all(entry in found for entry in entries):
            columns = [as_numbers(found[entry], f"x[{entry!r}]") for entry in entries]
            found[name] = numpy_for(columns).stack(columns, -1).reshape(*columns[0].shape, *shape)
    return found


def _shape(parameter: Any) -> tuple[int, ...]:
    return getattr(parameter, "shape", ())


def entries_of(space: Space, given: Any, what: str) -> dict[int, tuple[Any, Any]]:
    """A part of one point: by coordinate, the name that it was given under, and its value."""
    layout, entries = space.layout, []
    spans, shapes = layout.spans, dict(zip(layout.leaves, layout.shapes, strict=True))
    for name, value in layout.by_name(given).items():
        if shape := shapes.get(name):
            if (array := as_float(value, f"{what}[{name!r}]")).shape != shape:
                raise ValueError(f"{what}[{name!r}] must have shape {shape}, not {array.shape}")
            pairs = zip(spans[name], array.ravel(), strict=True)
            entries += [(i, (space.names[i], entry)) for i, entry in pairs]
        else:
            entries.append((space.coordinate(name, what), (name, value)))
    if len(dict(entries)) < len(entries):
        raise ValueError(f"{what} names one parameter twice: {list(given.keys())}")
    return dict(entries)


def shared_in(space: Space, names: Any) -> list[int]:
    """The coordinates of the parameters that a batch shares."""
    if not isinstance(names, list | tuple | set):
        raise TypeError(f"shared must be a list of names, not {names!r:.80}")
    spans = space.layout.groups
    return sorted({i for k in names for i in spans.get(k) or [space.coordinate(k, "shared")]})


def index_column(name: str) -> str:
    """Where an exported history says which choice it was, if text cannot tell them apart."""
    return f"x.{name}.index"
