"""A table of measurements as a problem."""

from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_numbers, require_finite
from jbo._core.pytree import Pytree
from jbo._core.tables import as_table, is_empty, renamed
from jbo.problems._problem import Problem
from jbo.spaces import Table
from jbo.spaces._inputs import labels
from jbo.spaces._reading import read, with_indices


class _LookUp(Pytree):
    space: Table
    values: Any

    def __call__(self, x: Any) -> Array:
        point = read(self.space, with_indices(self.space, x, many=False))
        rows = self.space.candidates
        is_same = jnp.stack([jnp.asarray(rows[k]) == point[k] for k in rows]).all(axis=0)
        return jnp.where(is_same.any(), jnp.asarray(self.values)[jnp.argmax(is_same)], jnp.nan)


def table(frame: Any, outcome: str, *, maximize: bool = False) -> Problem:
    """Find the best row of a DataFrame, or of a dict of columns, by the column `outcome`.

    Every other column is a parameter, as in a `spaces.Table`. Rows with the same parameters are
    averaged, and empty rows and columns left out. With `maximize`, the values are negated. A point
    that is no row gives NaN.

    >>> runs = {"base": ["KOH", "NaOH", "KOH"], "hours": [2, 2, 6], "yield": [40, 55, 71]}
    >>> problem = jbo.problems.table(runs, "yield", maximize=True)
    >>> float(problem({"base": "NaOH", "hours": 2}) - problem.minimum)
    16.0
    """
    if not hasattr(frame := as_table(frame), "keys"):
        raise TypeError(f"table takes a DataFrame or a dict of columns, not {frame!r:.80}")
    frame = renamed(frame, [outcome])
    if outcome not in (names := list(frame.keys())) or len(names) < 2:
        raise ValueError(f"the table needs the column {outcome!r} and some others, but has {names}")
    what = f"the column {outcome!r}"
    values = np.asarray(as_numbers(frame[outcome], what), float)
    columns = {name: list(frame[name]) for name in names if name != outcome}
    if {len(column) for column in columns.values()} != {len(values)}:
        raise ValueError("the table's columns differ in length")
    is_filled = np.array([[not is_empty(cell) for cell in cells] for cells in columns.values()])
    used = is_filled.any(axis=0) | ~np.isnan(values)
    require_finite(values, what, used)
    kept = compress(columns.items(), map(any, is_filled))
    whole, values = Table({name: list(compress(cells, used)) for name, cells in kept}), values[used]
    cells = np.stack([np.asarray(column, float) for column in whole.candidates.values()], axis=1)
    _, first, group = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    means = (-1 if maximize else 1) * np.bincount(group, values) / np.bincount(group)
    order = np.argsort(first)
    space = whole.replace(candidates=jax.tree.map(lambda c: c[first[order]], whole.candidates))
    best = jax.tree.map(lambda column: column[first[np.argmin(means)]], whole.candidates)
    return Problem(_LookUp(space, means[order]), space, means.min(), labels(space, best))
