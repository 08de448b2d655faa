"""Spaces as users give them."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jbo._core.checks import Columns, as_float, column_names, numpy_for, require_finite
from jbo._core.pytree import Pytree, as_pytree
from jbo.spaces._interval import as_bounds
from jbo.spaces._layout import is_parameter
from jbo.spaces._parameters import Real
from jbo.spaces._space import Space


class Box(Space):
    """The points (d,) with `lower <= x <= upper`. Equal bounds hold a coordinate fixed.

    >>> jbo.spaces.Box([-5, 0], [10, 15]).dim
    2
    """

    def __init__(self, lower: Any, upper: Any) -> None:
        lower, upper = as_float(lower, "Box's lower"), as_float(upper, "Box's upper")
        if lower.shape != upper.shape and lower.ndim and upper.ndim:
            raise ValueError(f"Box's lower has shape {lower.shape}, and upper {upper.shape}")
        if len(shape := lower.shape or upper.shape or (1,)) != 1 or shape == (0,):
            raise ValueError(f"Box's bounds must have shape (d,), not {shape}")
        super().__init__(Real(*as_bounds(lower, upper, "Box", shape), shape=shape))

    def __repr__(self) -> str:
        return f"Box({self.lower}, {self.upper})"

    @property
    def lower(self) -> Array:
        return self.tree.lower

    @property
    def upper(self) -> Array:
        return self.tree.upper


class Pool(Space):
    """A finite set: the rows of `candidates` (m, d). No row is proposed twice.

    Trials, the history and the result then have the row's `.index`.

    >>> jbo.spaces.Pool([[0.0, 1.0], [0.5, 2.0], [1.0, 4.0]]).dim
    2
    """

    def __init__(self, candidates: Any) -> None:
        rows = as_float(candidates, "Pool's candidates")
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.ndim != 2 or rows.size == 0:
            raise ValueError(f"Pool's candidates must be rows (m, d), at least one: {rows.shape}")
        require_finite(rows, "Pool's table of candidates")
        lower, upper, xp = rows.min(axis=0), rows.max(axis=0), numpy_for(rows)
        is_bit = (lower == upper) & ((lower == 0) | (lower == 1))  # which a kernel may count
        extent = Real(xp.where(is_bit, 0, lower), xp.where(is_bit, 1, upper), shape=rows.shape[1:])
        super().__init__(extent, rows, column_names(candidates))

    def __repr__(self) -> str:
        return f"Pool(candidates of shape {np.shape(self.candidates)})"

    @property
    def columns(self) -> Columns:
        return self.names if self.layout.headed else None


class Constrained(Pytree):
    """The points of any `space` with `fn(x) <= 0`. No proposal breaks it, the design included.

    `fn` takes one point, as a compiled objective does, and returns a number or a vector. It must
    be traceable and cheap, but need not be smooth. Where it gives NaN, a point is not allowed.
    It is given a label as its index, in a `Study` too, unless it compares it with labels.

    >>> disc = jbo.spaces.Constrained(jbo.spaces.Box([0, 0], [1, 1]), lambda x: x @ x - 1)
    >>> found = jbo.maximize(jnp.sum, disc, key=jax.random.key(0), budget=20)
    >>> round(float(found.value), 2)
    1.41
    """

    space: Any
    fn: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(
                f"Constrained's fn must be a function of one point, not {self.fn!r:.80}"
            )
        as_space(self.space)  # which checks it
        self._set(fn=as_pytree(self.fn))


def as_space(space: Any) -> Space:
    if isinstance(space, Space):
        return space
    if isinstance(space, Constrained):
        inner = as_space(space.space)
        return inner.replace(constraints=(*(inner.constraints or ()), space.fn))
    tree = dict(space) if isinstance(space, Mapping) else space

    def lacks_parameters(node: Any) -> bool:
        return not any(map(is_parameter, jax.tree.leaves(node, is_leaf=is_parameter)))

    if lacks_parameters(tree) and not (isinstance(tree, dict) and tree):
        raise TypeError(
            f"space must be a Box, a Pool, a Table or a pytree of parameters, not {space!r:.80}"
        )

    def is_leaf(node: Any) -> bool:
        is_whole = is_parameter(node) or isinstance(node, Space | Constrained)
        return is_whole or (node is not tree and node is not None and lacks_parameters(node))

    for path, leaf in jax.tree.leaves_with_path(tree, is_leaf=is_leaf):
        if not is_parameter(leaf):
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            hint = ": for an array, use Real(lower, upper, shape=)" * isinstance(leaf, Box)
            raise TypeError(
                "space must map names to parameters, such as Real, Integer or Categorical, "
                f"not {name!r} to {leaf!r:.80}{hint}"
            )
    return Space(tree)
