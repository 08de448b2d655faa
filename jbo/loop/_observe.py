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
from jbo.loop._ask_tell import admitting, append, as_rows, record, settled, write
from jbo.loop._context import region_of
from jbo.loop._faults import Fault
from jbo.loop._records import Outcome, unfinished_in
from jbo.loop._state import State, check_state, flagged, unit_of, with_outside
from jbo.spaces._judging import judged, refuse

_HINT = ". With allow_outside=True the model learns from it, but it can never be the best"


@with_blanks
def observe(state: State, x: Any, outcome: Any, *, allow_outside: bool = False) -> State:
    """Record results at one point, or at points (n, ...), that jbo did not propose.

    A table is matched by name. An exported history's pending and cancelled rows stay so.
    With `allow_outside`, a point may lie off the grid, beyond the bounds or against a constraint:
    the model learns from it, and it is never the best. The first one adds a column to the state.

    >>> state = jbo.init(jbo.spaces.Box([0], [1]), key=jax.random.key(0), capacity=20)
    >>> jbo.result(jbo.observe(state, [[0.25], [0.5]], [3.0, 4.0])).x.tolist()
    [0.25]
    """
    check_state(state)
    return observe_rows(state, x, outcome, unfinished_in(x, state.space.names), allow_outside)


def observe_rows(
    state: State, x: Any, outcome: Any, unfinished: np.ndarray | None, allow_outside: bool
) -> State:
    x = state.space.read(x)
    shape = jax.tree.leaves(x)[0].shape[: None if isinstance(x, dict) else -1]
    if len(shape) > 1:
        raise ValueError(f"x must be one point or a list of points, not an array {shape} of them")
    outcome = as_rows(state, outcome, shape)
    after, x, outside, kept = _admitted(
        state, x if shape else take(x, None), allow_outside, not shape
    )
    return settled(
        _observe(admitting(after, outcome), x, outcome, unfinished, outside, kept), state
    )


def move(state: State, ids: Array, x: Any, allow_outside: bool) -> State:
    """The trials `ids` (n,), at other points (n, ...)."""
    after, x, outside, _ = _admitted(state, state.space.read(x), allow_outside, len(ids) == 1)
    return settled(_move(after, ids, x, outside), state)


def _admitted(
    state: State, x: Any, allow_outside: bool, alone: bool
) -> tuple[State, Any, Any, Array]:
    """A state that can hold `x`; `x`; which points are outside, if any; and which to keep."""
    conformed, outside, unplaced = judged(state.space, x)
    refused = unplaced if allow_outside else outside
    refuse(state.space, x, unplaced, alone=alone)
    refuse(state.space, x, refused, _HINT, alone=alone)
    outside, kept = outside.any(axis=1), ~refused.any(axis=1)
    if not allow_outside or (is_concrete(outside) and not outside.any()):
        return state, conformed, None, kept
    columns = jax.tree.map(_holding, state.table.x, conformed)
    return (
        with_outside(state.replace(table=state.table.replace(x=columns))),
        conformed,
        outside,
        kept,
    )


def _holding(column: Array, new: Array) -> Array:
    """A column of integers becomes one of floats for the sake of a value between them."""
    is_exact = is_concrete(new) and bool((np.asarray(new.astype(column.dtype)) == new).all())
    return column if is_exact or new.dtype == column.dtype else column.astype(float)


@program()
def _observe(
    state: State, x: Any, outcome: Outcome, unfinished: Any, outside: Any, kept: Array
) -> State:
    x = jax.tree.map(lambda new, column: new.astype(column.dtype), x, state.table.x)
    ids = state.num_trials + jnp.cumsum(kept, dtype=np.int32) - 1
    state = replay(
        flagged(state, Fault.OUTSIDE, ~kept), x, outcome, unfinished, kept, True, outside
    )
    return state if outside is None else _placed(state, jnp.where(kept, ids, -1), x, outside)


@program()
def _move(state: State, ids: Array, x: Any, outside: Any) -> State:
    region = region_of(state)
    region = region.replace(_tried=region._tried.at[ids].set(False))
    state = write(state, ids, x=x, code=region._identify(state.space.encode(x), outside))
    return _placed(state, ids, x, jnp.zeros(len(ids), bool) if outside is None else outside)


def _placed(state: State, ids: Array, x: Any, outside: Array) -> State:
    if state.table.outside is None:
        return write(state, ids, unit=state.space.encode(x))
    return write(state, ids, unit=unit_of(state.space, x, outside), outside=outside)


@program(5)
def replay(
    state: State,
    x: Any,
    outcome: Outcome,
    unfinished: Any,
    wanted: Array,
    rekey: bool,
    outside: Any = None,
) -> State:
    """Add the `wanted` points, and tell them. One with no value takes its `unfinished` status."""
    code = region_of(state)._identify(state.space.encode(x), outside)
    if rekey:  # they may have come from this very key, in a search that must not be repeated
        key, _ = control.scan(
            lambda key, c: (jax.random.fold_in(key, c), None), state.keys[1], code
        )
        state = state.replace(keys=state.keys.at[1].set(key))
    state, ids = append(state, x, code, wanted)
    state = record(state, ids, outcome)
    if unfinished is None:
        return state
    waiting = (unfinished > 0) & jnp.isnan(outcome.value).all(axis=1)
    return write(state, jnp.where(waiting, ids, -1), status=unfinished)
