"""A study's float64 state in JAX's own precision, flagged if that would change its answers."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbo._core.checks import float_dtype
from jbo._core.devices import cpu, off_the_users_mesh
from jbo._core.modes import with_blanks
from jbo.host._archive import is_key
from jbo.loop._state import Fault, State

_TOLERANCE = 0.03  # of the typical distance between a column's entries


@with_blanks
def in_jax_precision(state: State) -> State:
    """Call it outside `on_host`."""
    with np.errstate(all="ignore"), jax.default_device(cpu()), off_the_users_mesh():
        if float_dtype() != np.float64 and not _fits_float32(state):
            state = state.replace(faults=np.asarray(state.faults) | np.int32(Fault.NARROWED))
        # Copies: JAX remembers how it converted an array, whichever thread or precision asks next.
        return jax.tree.map(lambda x: x if is_key(x) else jnp.asarray(np.array(x)), state)


def _fits_float32(state: State) -> bool:
    try:
        state.space.check_precision()
    except ValueError:
        return False
    rows = jax.tree.map(np.asarray, state.rows)
    done, told = rows.done, rows.told
    numbers = [leaf[done] for leaf in jax.tree.leaves((rows.x, told["value"], told["constraints"]))]
    columns = np.column_stack(
        [
            leaf.reshape(len(leaf), math.prod(leaf.shape[1:]))
            for leaf in numbers
            if leaf.dtype.kind == "f"
        ]
    ).T
    noise = told["noise_variance"][done].astype(np.float32)
    return not done.any() or (all(map(_survives, columns)) and bool(np.isfinite(noise).all()))


def _survives(column: Any) -> bool:
    """Whether rounding is small beside each entry's distance from the rest."""
    if not len(column := column[~np.isnan(column)]):  # an objective that was not measured
        return True
    narrow = column.astype(np.float32)
    narrow[np.abs(narrow) < np.finfo(np.float32).tiny] = 0  # as XLA reads them
    distance = np.abs(column - np.sort(column)[(len(column) - 1) // 2])
    apart = distance[distance > 0] if distance.any() else np.abs(column)
    # Later trials gather at the optimum, where their last digits do not matter.
    typical = max(np.median(apart[:10]), np.median(apart))
    return bool(np.all(np.abs(narrow - column) <= _TOLERANCE * np.maximum(distance, typical)))
