"""For leaving rows out: which lie at one point, and least squares without each."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core.dataset import Dataset
from jbo._core.linalg import dot, qr
from jbo._core.special import positive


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


def held_out(root: Array, rows: Array, values: Array) -> tuple[Array, Array]:
    """Each row's error `r / (1 - h)` and variance `h / (1 - h)`, from its residual and leverage.

    Where h is near 1 those cancel, and are rebuilt from the rest of that row of `H = QQᵀ`, since
    `H² = H` and `Hr = 0`. The leverages sum to p, so at most 2p are over a half.
    """
    count, (q, _) = len(rows), qr(jnp.vstack([rows, root]))
    values = jnp.pad(values, (0, len(root)))
    residual, leverage = values - dot(q, dot(values, q)), jnp.sum(q[:count] ** 2, axis=1)
    top = lax.top_k(lax.stop_gradient(leverage), min(count, 2 * len(root)))[1]
    rest = dot(q[top], q.T).at[jnp.arange(len(top)), top].set(0)
    high, is_high = jnp.maximum(leverage[top], 0.5), leverage > 0.5
    spare = jnp.ones(count).at[top].set(jnp.sum(rest**2, axis=1) / high)
    spare = positive(jnp.where(is_high, spare, 1 - leverage))
    rebuilt = residual[:count].at[top].add(-dot(rest, residual) / spare[top])
    return jnp.where(is_high, rebuilt, residual[:count] / spare), leverage / spare
