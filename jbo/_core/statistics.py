"""Statistics of the unmasked rows, safe at any scale that the dtype can hold."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jbo._core.special import greatest, safe_sqrt


def _rows(mask: Array, values: Array) -> Array:
    return mask.reshape(-1, *[1] * (values.ndim - 1))


def extremes(values: Array, mask: Array) -> tuple[Array, Array]:
    """The least and the greatest; zeros if there are no rows."""
    where = _rows(mask, values)
    low, high = (greatest(jnp.where(where, signed, -jnp.inf)) for signed in (-values, values))
    return jnp.where(has_rows := mask.any(), -low, 0), jnp.where(has_rows, high, 0)


def mean(values: Array, mask: Array) -> Array:
    """Exact for equal values, so that their deviation is zero."""
    least, _ = extremes(values, mask)
    count = jnp.maximum(jnp.sum(mask), 1)
    return least + jnp.sum(jnp.where(_rows(mask, values), values - least, 0) / count, axis=0)


def root_mean_square(values: Array, mask: Array) -> Array:
    values = jnp.where(_rows(mask, values), values, 0)
    unit = nonzero(greatest(jnp.abs(values)))
    return unit * safe_sqrt(jnp.sum((values / unit) ** 2, axis=0) / jnp.maximum(jnp.sum(mask), 1))


def centre_and_scale(values: Array, mask: Array) -> tuple[Array, Array]:
    """The mean, and the deviation; or for equal values, their size."""
    centre = mean(values, mask)
    return centre, nonzero(root_mean_square(values - centre, mask), nonzero(jnp.abs(centre)))


def median(values: Array, mask: Array) -> Array:
    """The lower of the middle values (n,); zero if there are no rows."""
    ranked = jnp.sort(jnp.where(mask, values, jnp.inf))
    return jnp.where(mask.any(), ranked[(jnp.sum(mask) - 1) // 2], 0)


def typical_distance(values: Array, centre: Array, mask: Array) -> Array:
    """The median distance of `values` (n,) from `centre`, leaving out ties with it.

    A search gathers its later values in one place, so its first ten set a floor.
    """
    distance = jnp.abs(values - centre)
    mask &= distance > 0
    return jnp.maximum(median(distance, mask), median(distance, mask & (jnp.cumsum(mask) <= 10)))


def nonzero(scale: Array, fallback: Array | float = 1.0) -> Array:
    """`scale`, unless ties have made it zero."""
    return jnp.where(scale > 0, scale, fallback)


def is_feasible(constraints: Any, done: Any) -> Any:
    """Which rows are `done`, and meet all their `constraints` (..., c)."""
    return done & (constraints <= 0).all(axis=-1)
