"""Real numbers in steps, which come out as the decimals that a person would write."""

import math
from decimal import Decimal
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jbo._core.checks import as_float, is_concrete

_MAX_DIGITS = 15


def as_step(step: Any, name: str) -> float:
    if not is_concrete(step) or as_float(step, name).ndim or not 0 < step < math.inf:
        raise ValueError(f"{name} must be one positive number, not {step!r:.80}")
    return float(step)


def digits_in(*numbers: float) -> int:
    """After the point."""
    return max(0, *(-int(Decimal(repr(n)).normalize().as_tuple().exponent) for n in numbers))


def stepped(origin: float, step: float, count: Array) -> Array:
    """`origin + count · step`, in whole numbers where it can be, so that 3 × 0.1 is 0.3."""
    count, digits = jnp.asarray(count).astype(float), digits_in(origin, step)
    if digits > _MAX_DIGITS:
        return origin + count * step
    # Hidden from the compiler, which would multiply by its inverse.
    scale = lax.optimization_barrier(jnp.full(count.shape, 10.0**digits, count.dtype))
    return (float(round(origin * 10**digits)) + count * float(round(step * 10**digits))) / scale
