"""Functions whose gradients stay finite: Gaussian tails in log space, roots and maxima."""

import math
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

LOG_SQRT_2PI = math.log(2 * math.pi) / 2
_TAIL = 4.0  # beyond this many deviations, a continued fraction replaces erfc


def _fraction(depth: int) -> tuple[list[Any], list[Any]]:
    """The coefficients of its numerator and its denominator, highest first."""
    above = below = np.ones(1)
    for k in range(depth, 1, -1):
        above, below = below, np.polyadd(below, np.append(k * above, 0))
    return above.tolist(), below.tolist()


def _tail_terms(z: Array) -> tuple[Array, Array]:
    """`log Φ(z)` and `log(φ(z) + zΦ(z))`.

    With t = -z, Laplace's fraction is Φ/φ = 1/(t + c), c = 1/(t + 2/(t + 3/(t + ...))).
    Then φ + zΦ = cΦ, with nothing left to cancel.
    """
    t = jnp.maximum(-z, _TAIL)
    depth = 32 if z.dtype == jnp.float64 else 8
    # The fraction as a ratio of two polynomials in 1/t², so that it costs one division.
    inverse_square = 1 / (square := t**2)
    above, below = (
        reduce(lambda total, term: total * inverse_square + term, terms)
        for terms in _fraction(depth)
    )
    c = above / (below * t)
    near = jnp.maximum(z, -_TAIL)
    cdf = lax.erfc(near / -math.sqrt(2)) / 2
    gain = jnp.exp(near**2 / -2 - LOG_SQRT_2PI) + near * cdf
    in_tail, ratio = z < -_TAIL, 1 / (t + c)
    log_pdf = jnp.where(in_tail, square / -2 - LOG_SQRT_2PI, 0)
    return (
        log_pdf + jnp.log(jnp.where(in_tail, ratio, cdf)),
        log_pdf + jnp.log(jnp.where(in_tail, c * ratio, gain)),
    )


@jax.custom_jvp
def log_cdf(z: Array) -> Array:
    """`log Φ(z)`."""
    return _tail_terms(z)[0]


@log_cdf.defjvp
def _log_cdf_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (z,), value = primals, log_cdf(*primals)
    hazard = jnp.exp(jnp.where(z < -30, 0, -(z**2) / 2 - LOG_SQRT_2PI - value))
    far = jnp.minimum(z, -30)
    return value, jnp.where(z < -30, -far - 1 / far + 2 / far**3, hazard) * tangents[0]


@jax.custom_jvp
def log_unit_improvement(z: Array) -> Array:
    """`log E[max(z + ε, 0)] = log(φ(z) + zΦ(z))`, for a standard normal ε."""
    return _tail_terms(z)[1]


@log_unit_improvement.defjvp
def _log_unit_improvement_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (z,), (log_probability, value) = primals, _tail_terms(*primals)
    ratio = jnp.exp(jnp.where(z < -30, 0, log_probability - value))
    far = jnp.minimum(z, -30)
    return value, jnp.where(z < -30, -far - 2 / far + 6 / far**3, ratio) * tangents[0]


def gauss_hermite(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and weights of an average over a standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def standard_score(gap: Array, std: Array) -> Array:
    """`gap / std`, held where its square cannot overflow."""
    return jnp.clip(gap / positive(std), -1e12, 1e12)


def log_improvement(gap: Array, std: Array) -> Array:
    """`log E[max(gap + std ε, 0)]`."""
    std = jnp.maximum(positive(std), 1e-12 * jnp.abs(gap))
    return jnp.log(std) + log_unit_improvement(gap / std)


def positive(value: Array) -> Array:
    """`value`, or a number so small that it stands for zero and can still be divided by twice."""
    return jnp.maximum(value, np.finfo(jnp.result_type(value, float)).tiny ** 0.4)


def safe_sqrt(value: Array) -> Array:
    """The square root, with a gradient of zero at zero."""
    return jnp.where(is_flat := value <= 0, 0, jnp.sqrt(jnp.where(is_flat, 1, value)))


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def greatest(values: Array, axis: int = 0) -> Array:
    """`jnp.max`, whose own derivative is NaN if the compiler rounds its operand in two ways."""
    return jnp.max(values, axis, initial=-jnp.inf)


@greatest.defjvp
def _greatest_jvp(axis: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (values,), (change,) = primals, tangents
    if values.shape[axis]:
        change = jnp.take_along_axis(change, jnp.argmax(values, axis, keepdims=True), axis)
    return greatest(values, axis), jnp.sum(change, axis)


def nan_unless(holds: Array, value: Array) -> Array:
    """Without a constant NaN, at which `jax_debug_nans` would stop a healthy program."""
    return value + 0 / jnp.asarray(holds, value.dtype)


def log_mean_exp(values: Array, axis: int = 0) -> Array:
    if values.shape[axis] == 1:
        return jnp.squeeze(values, axis)
    return jax.nn.logsumexp(values, axis) - math.log(values.shape[axis])


def log_ratio(gap: Array, unit: Array) -> Array:
    """`log(1 + gap / unit)`, where the ratio may be beyond the dtype."""
    is_near = gap < 1e6 * unit
    return jnp.where(
        is_near, jnp.log1p(gap / unit), jnp.log(jnp.maximum(gap, unit)) - jnp.log(unit)
    )
