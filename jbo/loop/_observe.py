"""Results at points that jbo did not propose."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import control
from jbo._core.checks import is_concrete
from jbo._core.compilation import program
from jbo._core.modes import with_blanks
from jbo._core.pytree import take
from jbo.loop._ask_tell import append, record
from jbo.loop._faults import settled
from jbo.loop._init import with_columns
from jbo.loop._state import Fault, State, check_state
from jbo.rows._columns import Held
from jbo.rows._outcome import read_outcome
from jbo.rows._rows import OUTSIDE
from jbo.rows._sheet import read_sheet
from jbo.spaces import Region
from jbo.spaces._judging import admitted
from jbo.spaces._reading import read
from jbo.spaces._space import Space

_FARTHEST = 1e3  # widths of a range; no model tells farther points apart


@with_blanks
def observe(state: State, x: Any, outcome: Any = None, *, allow_outside: bool = False) -> State:
    """Record results at one point, or at points (n, ...), that jbo did not propose.

    A table is matched by name, and may hold the outcomes too. An exported history's pending and
    cancelled rows stay so.
    With `allow_outside`, a point may lie off the grid, beyond the bounds or against a constraint:
    the model learns from it, and it is never the best. The first one adds a column to the state.

    >>> state = jbo.init(jbo.spaces.Box([0], [1]), key=jax.random.key(0), capacity=20)
    >>> jbo.result(jbo.observe(state, [[0.25], [0.5]], [3.0, 4.0])).x.tolist()
    [0.25]
    """
    check_state(state)
    x, outcome, _, names, unfinished = read_sheet(x, outcome, state.schema)
    space, state = state.space, state.replace(names=names)
    x, shape = as_rows(space, read(space, x))
    held = read_outcome(outcome, state.schema, shape)
    x, outside, kept = admitted(space, x, allow_outside=allow_outside, alone=not shape)
    is_open = bool(allow_outside) and not (is_concrete(outside) and not outside.any())
    after = with_columns(state, [*held, *[OUTSIDE] * is_open])
    if is_open:
        after = after.replace(rows=after.rows.replace(x=jax.tree.map(_holding, after.rows.x, x)))
    return settled(_observe(after, x, held, unfinished, outside, kept), state)


def as_rows(space: Space, x: Any) -> tuple[Any, tuple[int, ...]]:
    """One point or several, as (n, ...), and which it was: () or (n,)."""
    if len(shape := space.layout.batch_of(x)) > 1:
        raise ValueError(f"x must be one point or a list of points, not an array {shape} of them")
    return x if shape else take(x, None), shape


def _holding(column: Array, new: Array) -> Array:
    """A column of integers becomes one of floats for the sake of a value between them."""
    is_exact = is_concrete(new) and bool((np.asarray(new.astype(column.dtype)) == new).all())
    return column if is_exact or new.dtype == column.dtype else column.astype(float)


@program()
def _observe(
    state: State, x: Any, held: Held, unfinished: Any, outside: Array, kept: Array
) -> State:
    """A point with no value takes its `unfinished` status."""
    x = jax.tree.map(lambda new, column: new.astype(column.dtype), x, state.rows.x)
    place = {} if state.rows.outside is None else {"outside": outside}
    unit = unit_of(state.space, x, place.get("outside"))
    code = Region.whole(state.space, state.rows.code, state.rows.tried).identify(unit, ~outside)
    state = state.flagged(Fault.OUTSIDE, ~kept).replace(keys=rekeyed(state.keys, code))
    state, ids = append(state, kept, x=x, unit=unit, code=code, **place)
    state = record(state, ids, held)
    if unfinished is None:
        return state
    waiting = (unfinished > 0) & jnp.isnan(held["value"]).all(axis=1)
    return state.replace(rows=state.rows.written(jnp.where(waiting, ids, -1), status=unfinished))


def rekeyed(keys: Array, codes: Array) -> Array:
    """Observed points may have come from this very key, in a search that must not be repeated."""
    key, _ = control.scan(lambda key, code: (jax.random.fold_in(key, code), None), keys[1], codes)
    return keys.at[1].set(key)


def unit_of(space: Space, x: Any, outside: Array | None) -> Array:
    if outside is None:
        return space.encode(x)
    far = jnp.clip(space.locate(x), -_FARTHEST, _FARTHEST)
    return jnp.where(outside[:, None], far, space.encode(x))
