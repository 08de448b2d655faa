"""Rows that lie at one point."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core import control
from jbo._core.dataset import Dataset


def sorted_order(x: Array, mask: Array) -> Array:
    """Of the rows (n, d): equal ones are together, and masked ones last."""

    def by(order: Array, column: Array) -> tuple[Array, None]:
        return order[jnp.argsort(column[order], stable=True)], None

    # In turn, since one sort by thousands of keys is slow to compile.
    return by(control.scan(by, jnp.arange(len(x)), lax.stop_gradient(x.T))[0], ~mask)[0]


def first_at_its_point(x: Array, mask: Array) -> Array:
    """For each row (n,), the first unmasked one that equals it. A masked row is its own."""
    order = sorted_order(x, mask)
    ranked, places = x[order], jnp.arange(len(x))
    is_new = (ranked != jnp.roll(ranked, 1, axis=0)).any(axis=1) | ~mask[order]
    return jnp.zeros_like(order).at[order].set(order[lax.cummax(is_new * places)])


def merged(data: Dataset, noise: Array) -> tuple[Dataset, Array]:
    """One row at each point, which says what all of them said with this `noise` (n,), and where."""
    first, count = first_at_its_point(data.x, data.mask), len(data.x)
    least = jax.ops.segment_min(lax.stop_gradient(noise), first, count)[first]
    weight = jnp.where(noise > 0, least / jnp.where(noise > 0, noise, 1), 1)
    total, y = (jax.ops.segment_sum(v, first, count)[first] for v in (weight, weight * data.y))
    mask = data.mask & (first == jnp.arange(count))
    return data.replace(y=y / total, noise_variance=least / total, mask=mask), first
