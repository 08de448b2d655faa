"""Scrambled Sobol points, by index."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_BITS = 12  # each run of 4,096 points is a net under a scramble of its own


@functools.cache
def _directions(dim: int) -> np.ndarray:
    """The generator matrices' columns (bits, dim), with the most significant bit lowest.

    They are Joe and Kuo's (2008), as SciPy has them. The file holds `_from_scipy(256)`.
    """
    stored = np.load(Path(__file__).with_name("sobol_directions.npy"))
    return stored[:, :dim].astype(np.uint32) if dim <= stored.shape[1] else _from_scipy(dim)


def _from_scipy(dim: int) -> np.ndarray:
    from scipy.stats import qmc  # which takes a second

    engine, columns = qmc.Sobol(dim, scramble=False), []
    for bit in range(_BITS):
        # SciPy goes in Gray-code order, in which this point is the bare column.
        engine.fast_forward(2 ** (bit + 1) - 1 - engine.num_generated)
        columns.append(engine.random(1)[0] * 2**32)
    return _reversed(np.array(columns).astype(np.uint32))


def _reversed(bits: Array | np.ndarray) -> np.ndarray:
    for shift in (1, 2, 4, 8, 16):
        mask = np.uint32((2**32 - 1) // (2**shift + 1))
        bits = ((bits >> shift) & mask) | ((bits & mask) << shift)
    return bits  # type: ignore[return-value]


def sobol(key: Array, indices: Array, dim: int) -> Array:
    """Points (n, dim) strictly inside the unit cube. More dimensions leave the first unchanged."""
    indices = indices.astype(np.uint32)
    used = (indices[:, None, None] >> np.arange(_BITS, dtype=np.uint32)[:, None]) & 1
    bits = lax.reduce(used * _directions(dim), np.uint32(0), lax.bitwise_xor, (1,))
    seeds = jax.random.bits(key, (dim, 4), np.uint32).T
    # Sums and products carry only upwards, so each digit is permuted by those before it: a
    # nested scramble, which keeps every stratum filled.
    bits += seeds[0] + (indices[:, None] >> _BITS) * seeds[3]
    bits ^= bits * (seeds[1] << 1)
    bits = bits * (seeds[2] | 1) + seeds[3]
    bits ^= bits * (seeds[0] >> 8 << 1)
    return ((jnp.asarray(_reversed(bits)) >> 9).astype(float) + 0.5) / 2**23
