"""The features on which a learned weight prior is isotropic, whatever the inputs' units."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core import special, statistics
from jbo._core.dataset import Dataset
from jbo._core.linalg import dot
from jbo._core.pytree import Pytree, select
from jbo.features import Polynomial, feature_matrix

_CLEAR_LEAD = 3.0  # in log evidence, before a user's own features are rescaled


class Standardizer(Pytree):
    """`ψ = (φ - centre · constant) / scale`, where `constant = interceptᵀφ` is 1 or 0.

    A polynomial is taken of `(x - origin) / unit`, which spans the same functions.
    """

    origin: Array  # (d,)
    unit: Array
    intercept: Array  # (p,)
    centre: Array
    scale: Array

    def matrix(self, features: Callable[[Array], Array], x: Array) -> Array:
        """Ψ (n, p)."""
        phi = feature_matrix(features, (x - self.origin) / self.unit)
        return (phi - jnp.outer(dot(phi, self.intercept), self.centre)) / self.scale

    def weights(self, features: Callable[[Array], Array], v: Array) -> Array:
        """The weights (p,) on φ of the function whose weights on ψ are `v` (p,)."""
        v = v / self.scale
        v -= self.intercept * dot(self.centre, v)
        if type(features) is Polynomial:
            return dot(features.expansion(self.origin, self.unit), v)
        return v


def standardize(features: Any, data: Dataset) -> tuple[Standardizer, Array]:
    """How to standardise `features`, and a likely variance of the weights that they then have.

    A polynomial, or a plane with an intercept, always is. Other features may have been scaled with
    care, as bumps and networks are, so they stay as they are unless the evidence is clear.
    """
    origin, unit = jnp.zeros(data.x.shape[1]), jnp.ones(data.x.shape[1])
    if type(features) is Polynomial:
        origin, unit = statistics.centre_and_scale(data.x, data.mask)
    x = (data.x - origin) / unit
    x = jnp.where(data.mask[:, None], x, x[jnp.argmax(data.mask)])  # within φ's domain
    phi = feature_matrix(features, x)

    least, greatest = statistics.extremes(phi, data.mask)
    constant = (least == greatest) & (least != 0)
    first = constant & (jnp.cumsum(constant) == 1)
    centre = jnp.where(constant.any() & ~first, statistics.mean(phi, data.mask), 0)
    size = statistics.nonzero(jnp.abs(least))
    scale = statistics.nonzero(statistics.root_mean_square(phi - centre, data.mask), size)
    # The intercept must reach the values' mean, and the other weights only their deviation.
    mean, deviation = statistics.centre_and_scale(data.y, data.mask)
    scale /= jnp.where(first, jnp.hypot(1, mean / deviation), 1)
    standard = Standardizer(origin, unit, first / jnp.where(first, least, 1), centre, scale)

    evidence, variance = _best_evidence(standard.matrix(features, data.x), data)
    if type(features) is Polynomial:
        return standard, variance
    plain = Standardizer(origin, unit, 0 * size, 0 * size, jnp.ones_like(size))
    plain_evidence, plain_variance = _best_evidence(phi, data)
    keep = (evidence < plain_evidence + _CLEAR_LEAD) & ~(constant.any() & _is_affine(features, x))
    return select(keep, (plain, plain_variance), (standard, variance))


def _is_affine(features: Any, x: Array) -> Array:
    """Whether φ, halfway from the first point to each other, is halfway between its values."""
    phi, halfway = feature_matrix(features, x), feature_matrix(features, (x + x[0]) / 2)
    rounding = 32 * jnp.finfo(x.dtype).eps * jnp.max(jnp.abs(phi), axis=0)
    return jnp.all(jnp.abs(halfway - (phi + phi[0]) / 2) <= rounding)


def _best_evidence(phi: Array, data: Dataset) -> tuple[Array, Array]:
    """The greatest log evidence of an isotropic prior, less a constant, and its variance there.

    With singular values s and a ratio r of weight to noise variance, the best noise variance is
    `Σ (uᵀy)² / (1 + r s²) / n`. So one factorisation scores every r, and no peak is missed.
    """
    phi, count = jnp.where(data.mask[:, None], phi, 0), jnp.maximum(jnp.sum(data.mask), 1)
    phi_size = statistics.nonzero(special.greatest(statistics.root_mean_square(phi, data.mask)))
    y_size = statistics.nonzero(statistics.root_mean_square(data.y, data.mask))
    phi, y = lax.stop_gradient((phi / phi_size, data.y / y_size))
    u, singular, _ = jnp.linalg.svd(jnp.nan_to_num(phi), full_matrices=False)
    along = dot(y, u)
    rest = jnp.sum((y - dot(u, along)) ** 2) + count * (10 * jnp.finfo(y.dtype).eps) ** 2

    def profile(ratio: Array) -> tuple[Array, Array]:
        stretch = 1 + ratio * singular**2
        noise = (rest + jnp.sum(along**2 / stretch)) / count
        doubt = (jnp.log(ratio / 20) / 10) ** 2  # a weak hyperprior, for data too few to choose
        return -(count * jnp.log(noise) + jnp.sum(jnp.log(stretch)) + doubt) / 2, ratio * noise

    top = 24 if y.dtype == jnp.float64 else 12  # as far as the precision can tell columns apart
    evidence, variance = jax.vmap(profile)(jnp.logspace(-2, top, 4 * top + 9))
    return evidence.max(), variance[jnp.argmax(evidence)] * (y_size / phi_size) ** 2
