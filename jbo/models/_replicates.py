"""Rows that lie at one point."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core.dataset import Dataset


def _hashes(x: Array) -> Array:
    """64 bits (2, n) for each row, since one sort by them is far quicker than d by its columns."""
    words = lax.bitcast_convert_type(jnp.where(x == 0, 0, x), jnp.uint32)  # -0 is 0
    words = lax.collapse(words, 1)
    words ^= np.random.default_rng(0).integers(2**32, size=(2, 1, words.shape[1]), dtype=np.uint32)
    for factor in (0x9E3779B1, 0x85EBCA6B):
        words = (words ^ (words >> 16)) * np.uint32(factor)
    return jnp.sum(words ^ (words >> 16), axis=2, dtype=np.uint32)


def first_at_its_point(x: Array, mask: Array) -> Array:
    """For each row (n,), the first unmasked one that equals it. A masked row is its own."""
    order = jnp.lexsort([*_hashes(lax.stop_gradient(x)), ~mask])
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
