"""Told gradients: their column, and how they reach the model."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_float, is_concrete, numpy_for
from jbo._core.pytree import Pytree, static
from jbo._core.tables import as_table
from jbo.learning import Observations
from jbo.learning._observations import more_columns
from jbo.rows._columns import Column, Held, Schema
from jbo.rows._rows import Rows
from jbo.spaces._space import Space
from jbo.strategies import Context
from jbo.strategies._plugin import Plugin


class Slopes(Plugin):
    num_initial: ClassVar[int] = 3
    has_dear_rows: ClassVar[bool] = True

    def observations(self, observations: Observations, context: Context) -> Observations:
        told = {name: context.told[name] for name in ("gradients", "gradient_mask")}
        spare = context.constraints.shape[1]
        return observations.replace(**{k: more_columns(part, spare) for k, part in told.items()})


class _Listed(Pytree):
    """Arrays in a list. Only the space can say if that is the rows of one array, or several."""

    items: Any
    ndim: int = static()  # of each, before any `vmap`

    def stacked(self) -> Any:
        parts = [as_float(item, "gradient") for item in self.items]
        return numpy_for(parts).stack(parts, parts[0].ndim - self.ndim)


class Gradient(Column):
    """(objectives, d), in the user's units, and which of those entries are known."""

    name = "gradient"
    plugin = Slopes()
    is_modelled = True

    def convert(self, given: Any, name: str = "gradient") -> Any:
        if getattr(given, "dtype", None) == jax.dtypes.float0 or given is None:  # an integer's
            return None
        if hasattr(given, "keys"):
            parts = {k: self.convert(part, f"{name}[{k!r}]") for k, part in given.items()}
            return {k: part for k, part in parts.items() if part is not None}
        leaves = jax.tree.leaves(given, is_leaf=lambda node: isinstance(node, Mapping))
        is_list = type(given) in (list, tuple)
        if leaves and leaves[0] is given:
            return as_float(given, name)
        if is_list and not any(isinstance(leaf, Array | np.ndarray | Mapping) for leaf in leaves):
            return as_float(given, name)
        parts = jax.tree.map(
            lambda part: self.convert(part, name), given, is_leaf=lambda node: node is not given
        )
        is_flat = is_list and all(hasattr(part, "ndim") for part in parts)
        return _Listed(parts, parts[0].ndim) if is_flat else parts

    def blank(self, schema: Schema) -> Held:
        shape = schema.objectives, schema.space.dim
        blank = {"gradient": np.zeros(shape), "gradient_mask": np.zeros(shape, bool)}
        return {} if schema.space.levels.all() else blank

    def read(self, given: Any, schema: Schema, shape: tuple[int, ...]) -> Held:
        rows = _stacked(schema.space, given, shape[0] if shape else 1, schema.objectives)
        known = numpy_for(rows).isfinite(rows)
        if schema.space.levels.all() or (is_concrete(known) and not known.any()):
            return {}
        return {"gradient": numpy_for(rows).where(known, rows, 0), "gradient_mask": known}

    def shown(self, rows: Rows, space: Space) -> Any:
        """Shaped like the points, with NaN where none is known."""
        if "gradient" not in rows.told:
            return None
        slopes = jnp.where(rows.told["gradient_mask"], rows.told["gradient"], jnp.nan)
        slopes, layout = slopes[:, 0] if slopes.shape[1] == 1 else slopes, space.layout
        parts = {
            name: slopes[..., span.start : span.stop].reshape(*slopes.shape[:-1], *shape)
            for (name, span), shape in zip(layout.spans.items(), layout.shapes, strict=True)
            if not space.levels[span.start]
        }
        return layout.arranged(space.tree, parts)

    def seen(self, rows: Rows, space: Space, signs: Array) -> Held:
        """Those of the gains in the unit cube. A coordinate that cannot vary has none."""
        stretch = space.stretch(rows.x)[:, None]
        known = rows.told["gradient_mask"] & rows.done[:, None, None] & (stretch > 0)
        slopes = jnp.where(known, stretch * rows.told["gradient"], 0)
        return {"gradients": signs[:, None] * slopes, "gradient_mask": known}

    def moved(self, held: Held, old: Space, new: Space) -> Held:
        """Each parameter keeps its own."""
        at = np.array([old.names.index(name) if name in old.names else -1 for name in new.names])
        slopes, known = held.pop("gradient"), held.pop("gradient_mask")
        known = known[:, at] & (at >= 0) & (new.levels == 0)
        own = {"gradient": np.where(known, slopes[:, at], 0), "gradient_mask": known}
        return held | own if known.any() else held


def _stacked(space: Space, gradient: Any, trials: int, objectives: int) -> Any:
    """(trials, objectives, d), with NaN where it is not given."""
    shapes: list[tuple[int, ...]] = [(trials, objectives), *[(trials,)] * (objectives == 1)]
    shapes += [shape[1:] for shape in shapes if trials == 1]
    layout = space.layout

    def rows(values: Any, name: str, own: tuple[int, ...]) -> Any:
        values = values.stacked() if isinstance(values, _Listed) else as_float(values, name)
        if values.shape not in [(*shape, *own) for shape in shapes] + shapes * (own == (1,)):
            raise ValueError(
                f"{name} must have shape {(*min(shapes, key=len), *own)} for {trials} trials "
                f"and num_objectives={objectives}, not {values.shape}"
            )
        return values.reshape(trials, objectives, -1)

    if layout.is_dict or layout.is_array:
        gradient = as_table(gradient)
    is_plain = isinstance(gradient, Array | np.ndarray)
    if layout.is_dict and not isinstance(gradient, dict):
        raise TypeError(f"gradient must be a dict, like the point: of {list(space.tree)}")
    if layout.is_array and not isinstance(gradient, dict):
        return rows(gradient, "gradient", layout.shapes[0])
    if is_plain and len(layout.leaves) > 1:  # plain numbers, for a list of parameters
        return rows(gradient, "gradient", (space.dim,))
    given, columns = _by_name(space, gradient), []
    if strange := [name for name in given if name not in {*space.names, *layout.leaves}]:
        raise ValueError(f"gradient has {strange[0]!r}, which is none of {list(space.names)}")
    for (leaf, span), shape in zip(layout.spans.items(), layout.shapes, strict=True):
        parts = {leaf: shape} if leaf in given else {space.names[i]: () for i in span}
        columns += [
            rows(given[name], f"gradient[{name!r}]", own)
            if name in given and not space.levels[span.start]
            else np.full((trials, objectives, 1), np.nan)
            for name, own in parts.items()
        ]
    return numpy_for(columns).concatenate(columns, axis=-1)


def _by_name(space: Space, gradient: Any) -> dict[Any, Any]:
    def opened(path: Any, node: Any) -> Any:
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        is_branch = isinstance(node, _Listed) and name not in {*space.names, *space.layout.leaves}
        return node.items if is_branch else node

    gradient = jax.tree.map_with_path(opened, gradient, is_leaf=lambda n: isinstance(n, _Listed))
    return dict(space.layout.by_name(gradient))
