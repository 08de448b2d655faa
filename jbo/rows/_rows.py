"""The trials of a state."""

import enum
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core.pytree import Pytree
from jbo._core.statistics import is_feasible

OUTSIDE = "outside"


class Status(enum.IntEnum):
    """What `history.status` holds for each trial. Later releases may add to the list.

    >>> jbo.Status(2)
    <Status.DONE: 2>
    """

    EMPTY = 0
    PENDING = 1
    DONE = 2
    FAILED = 3
    CANCELLED = 4


class Rows(Pytree, kw_only=True):
    """Row i is trial i. What is not yet told is never NaN, so `jax_debug_nans` finds nothing."""

    x: Any
    unit: Array  # x's coordinates, so that a step need not encode every row again
    code: Array
    status: Array
    told: dict[str, Any]  # the arrays of each `Column` that is in use
    outside: Any = None  # (capacity,), once a trial lies outside the space

    @property
    def done(self) -> Array:
        return self.status == Status.DONE

    @property
    def finished(self) -> Array:
        return self.done | (self.status == Status.FAILED)

    @property
    def tried(self) -> Array:
        """Those whose points may not be proposed again."""
        return self.inside((self.status != Status.EMPTY) & (self.status != Status.CANCELLED))

    @property
    def feasible(self) -> Array:
        return self.inside(is_feasible(self.told["constraints"], self.done))

    @property
    def columns(self) -> dict[str, Any]:
        """All that does not follow from the points, by the names that a file gives them."""
        marks = {} if self.outside is None else {OUTSIDE: self.outside}
        return {"x": self.x, "status": self.status} | marks | self.told

    def with_columns(self, columns: dict[str, Any]) -> "Rows":
        told = {name: columns[name] for name in self.told}
        return self.replace(told=told, **{k: v for k, v in columns.items() if k not in told})

    def inside(self, mask: Any) -> Any:
        """Those in `mask` that lie in the space."""
        return mask if self.outside is None else mask & ~self.outside

    def written(self, ids: Array, told: dict[str, Any] | None = None, **fields: Any) -> "Rows":
        """With new rows at `ids` (n,). An id of -1 writes nothing."""
        rows = ids[:, None]

        def put(column: Array, new: Array) -> Array:  # `.at` would wrap -1 round to the last row
            axes = lax.ScatterDimensionNumbers(tuple(range(1, column.ndim)), (0,), (0,))
            new = jnp.broadcast_to(jnp.asarray(new, column.dtype), (len(ids), *column.shape[1:]))
            return lax.scatter(column, rows, new, axes, mode="drop")

        told = {k: jax.tree.map(put, self.told[k], new) for k, new in (told or {}).items()}
        fields = {k: jax.tree.map(put, getattr(self, k), new) for k, new in fields.items()}
        return self.replace(told=self.told | told, **fields)


def blanked(columns: Any, told: Any) -> Any:
    """A tree of columns, with NaN in the rows that are not `told`, where their type has one."""

    def blank(column: Array) -> Array:
        if not jnp.issubdtype(column.dtype, jnp.floating):
            return column
        return jnp.where(told, column.T, jnp.nan).T

    return jax.tree.map(blank, columns)
