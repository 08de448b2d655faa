"""A state as a strategy sees it."""

from typing import Any

import jax

from jbo._core.sizes import Sizes
from jbo.loop._state import State
from jbo.plugins import Plugins, implied_by
from jbo.rows._columns import columns_in
from jbo.rows._rows import Status
from jbo.spaces import Region
from jbo.spaces._limits import Request
from jbo.strategies import Context

_LIMITS_STREAM = 2**31 - 3  # far from any that a strategy derives from the step's key


def region_of(state: State, request: Request | None = None, index: Any = None) -> Region:
    """Where the point with this `index` may lie: by default, the next."""
    region = Region.whole(state.space, state.rows.code, state.rows.tried)
    if request is None and not state.space.has_rules:
        return region
    key = jax.random.fold_in(state.keys[1], state.num_trials if index is None else index)
    return region.limited(request, jax.random.fold_in(key, _LIMITS_STREAM), state.rows.unit)


def context_of(
    state: State, count: int = 1, sizes: Sizes | None = None, index: Any = None
) -> Context:
    """`index` picks the key and the place in the design. The region is the whole cube."""
    rows, signs, index = state.rows, state.signs, state.num_trials if index is None else index
    told = {
        name: values
        for column in columns_in(rows.told)
        for name, values in column.seen(rows, state.space, signs).items()
    }
    return Context(
        **{name: told.pop(name) for name in ("gains", "constraints", "noise_variance", "aux")},
        measured=told.pop("measured"),
        told=told,
        key=jax.random.fold_in(state.keys[1], index),
        count=count,
        memory=state.memory,
        num_trials=state.num_trials,
        x=rows.unit,
        done=rows.done,
        failed=rows.status == Status.FAILED,
        pending=rows.inside(rows.status == Status.PENDING),
        inside=None if rows.outside is None else ~rows.outside,
        region=Region.whole(state.space, rows.code, rows.tried),
        plugins=Plugins(implied_by(state.space, rows.told)),
        signs=signs,
        design_key=state.keys[0],
        index=index,
        sizes=sizes or Sizes.up_to(state.capacity),
    )
