"""Where the search for a period starts."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jbo._core import statistics
from jbo._core.dataset import Dataset
from jbo._core.linalg import dot

_MAX_MULTIPLE, _HARMONICS = 8, 16
_OFFSETS = np.linspace(-0.5, 0.5, 51)  # in cycles over the span, around the periodogram's peak


def fundamental_period(data: Dataset) -> Array:
    """Each input's likeliest period (d,): a multiple of that of its strongest wave."""
    least, greatest = statistics.extremes(data.x, data.mask)
    span = statistics.nonzero(greatest - least)
    x = data.mask[:, None] * (data.x - statistics.mean(data.x, data.mask)) / span
    mean, deviation = statistics.centre_and_scale(data.y, data.mask)
    x, y = lax.stop_gradient((x, data.mask * (data.y - mean) / deviation))
    return span / lax.map(lambda column: _fundamental(column, y, data.mask), x.T)


def _fundamental(x: Array, y: Array, mask: Array) -> Array:
    """In cycles over the span. The strongest wave may be a harmonic of any of these."""
    y = y - x * dot(x, y) / statistics.nonzero(dot(x, x))

    def power(cycles: Array) -> Array:
        return jnp.abs(jnp.sum(y * jnp.exp(2j * math.pi * cycles * x)))

    grid = jnp.linspace(1, jnp.maximum(jnp.sum(mask) / 2 - 1, 2), 1024 * (1 + len(x) // 256))
    peak = grid[jnp.argmax(lax.map(power, grid, batch_size=1024))]
    multiples = np.repeat(np.arange(1, _MAX_MULTIPLE + 1), len(_OFFSETS))
    cycles = (peak + np.tile(_OFFSETS, _MAX_MULTIPLE)) / multiples
    costs = lax.map(lambda c: _information_criterion(c, x, y, mask), cycles)
    costs += 2 * (multiples > 1) * jnp.log(jnp.maximum(jnp.sum(mask), 1))  # noise favours some
    repeats = (multiples == 1) | (cycles >= 2)  # a shape that is seen once is no period
    return cycles[jnp.argmin(jnp.where(repeats, costs, jnp.inf))]


def _information_criterion(cycles: Array, x: Array, y: Array, mask: Array) -> Array:
    """The least `n log(misfit) + k log n`, of a parabola plus the first few harmonics."""
    count, orders = jnp.maximum(jnp.sum(mask), 1), np.arange(1, _HARMONICS + 1)
    angle = 2 * math.pi * cycles * x[:, None] * orders
    waves = jnp.stack([jnp.cos(angle), jnp.sin(angle)], axis=-1).reshape(len(x), 2 * _HARMONICS)
    basis = mask[:, None] * jnp.column_stack([jnp.ones_like(x), x, x**2, waves])
    ridge = 1e-4 * count * jnp.eye(basis.shape[1])  # evenly spaced points alias some waves
    root = jnp.linalg.cholesky(dot(basis.T, basis) + ridge)
    explained = jnp.cumsum(solve_triangular(root, dot(y, basis), lower=True) ** 2)[4::2]
    misfit = jnp.maximum(dot(y, y) - explained, 1e-4 * count)
    cost = count * jnp.log(misfit) + 2 * orders * jnp.log(count)
    resolved = (4 * orders + 6 <= count) & (2 * orders * cycles <= count)
    return jnp.min(jnp.where((orders == 1) | resolved, cost, jnp.inf))
