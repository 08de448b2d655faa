"""A state as a strategy sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.sizes import Sizes
from jbo.loop._gradients import in_unit_cube
from jbo.loop._records import Status
from jbo.spaces import Region
from jbo.spaces._limits import Limits, Request
from jbo.strategies._base import Context

if TYPE_CHECKING:
    from jbo.loop._state import State

_LIMITS_STREAM = 2**31 - 3  # far from any that a strategy derives from the step's key


def signs_of(state: State) -> Array:
    # Hidden from the compiler, which would otherwise round minimising and maximising differently.
    return jax.lax.optimization_barrier(jnp.asarray(np.where(state.maximize, 1.0, -1.0)))


def region_of(state: State) -> Region:
    status, dim = state.table.status, state.space.dim
    return Region(
        lower=jnp.zeros(dim),
        upper=jnp.ones(dim),
        _space=state.space,
        _codes=state.table.code,
        _tried=_inside(state, (status != Status.EMPTY) & (status != Status.CANCELLED)),
    )


def _inside(state: State, rows: Array) -> Array:
    return rows if state.table.outside is None else rows & ~state.table.outside


def limited_region(
    state: State, request: Request | None, key: Array, whole: Region | None = None
) -> Region:
    """The region, with what no proposal may break, if there is anything."""
    whole, space = whole or region_of(state), state.space
    if request is None and not space.has_rules:
        return whole
    key, known = jax.random.fold_in(key, _LIMITS_STREAM), jnp.clip(state.table.unit, 0, 1)
    limits = Limits.of(space, request or Request({}), key, known)
    return whole.replace(lower=limits.lower, upper=limits.upper, _limits=limits)


def context_of(
    state: State, count: int = 1, sizes: Sizes | None = None, index: Any = None
) -> Context:
    """`index` picks the key and the place in the design; it is the next id unless given."""
    table, index = state.table, state.num_trials if index is None else index
    done, signs = table.status == Status.DONE, signs_of(state)
    told = signs * table.value, table.constraints, table.noise_variance
    gains, constraints, noise = (jnp.where(done[:, None], v, 0) if v.size else v for v in told)
    gradients = known = None
    if table.gradient is not None:
        slopes, known = in_unit_cube(state.space, table, done)
        gradients = signs[:, None] * slopes
    return Context(
        key=jax.random.fold_in(state.keys[1], index),
        count=count,
        memory=state.memory,
        num_trials=state.num_trials,
        x=table.unit,
        gains=gains,
        constraints=constraints,
        noise_variance=noise,
        aux=table.aux,
        gradients=gradients,
        gradient_mask=known,
        done=done,
        failed=table.status == Status.FAILED,
        pending=_inside(state, table.status == Status.PENDING),
        region=region_of(state),
        _signs=signs,
        _outside=table.outside,
        _cost=None if table.cost is None else jnp.where(done, table.cost, -1),
        _design_key=state.keys[0],
        _design_index=index,
        _sizes=sizes or Sizes.up_to(state.capacity),
    )
