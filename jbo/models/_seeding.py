"""Inducing points to start from."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core import control, statistics
from jbo._core.linalg import dot


def spread_over(x: Array, mask: Array, count: int, kept: int = 0) -> tuple[Array, Array]:
    """`count` of the rows (n, d), and which count: no more than there are distinct ones.

    Each is likelier the further it is from those before it, as in k-means++. The draws go by a
    row's rank along a line, so order and padding do not matter. The first `kept` rows stay.
    """
    if not len(x) or not count:
        return jnp.ones((count, x.shape[1])), jnp.zeros(count, bool)
    columns, scale = lax.stop_gradient((x.T, statistics.centre_and_scale(x, mask)[1]))
    is_kept = jnp.pad(mask[:kept], (0, count - kept))
    waits = jax.random.exponential(jax.random.key(0), mask.shape) + 1e-9
    along = dot(np.random.default_rng(0).random(len(scale)) / scale, columns)
    waits = jnp.zeros_like(waits).at[jnp.argsort(jnp.where(mask, along, jnp.inf))].set(waits)

    def choose(gaps: Array, slot: Array) -> tuple[Array, tuple[Array, Array]]:
        row = jnp.where(is_kept[slot], slot, jnp.argmax(gaps / waits))
        steps = (columns - columns[:, row, None]) * (1 / scale[:, None])
        return jnp.minimum(gaps, jnp.sum(steps**2, axis=0)), (row, gaps[row] > 0)

    rows, is_new = control.scan(choose, 1e18 * mask, jnp.arange(count))[1]
    return x[rows], is_new
