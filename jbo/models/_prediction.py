"""What a posterior says about new points."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from jbo._core.checks import as_array, require
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree
from jbo._core.special import LOG_SQRT_2PI, positive, safe_sqrt


class Prediction(Pytree):
    """The predictive distribution at each point, on its own."""

    mean: Array
    variance: Array

    @property
    @unchecked
    def std(self) -> Array:
        return safe_sqrt(self.variance)

    @unchecked
    def quantile(self, q: Any) -> Array:
        """The value below which a share `q` lies. The shape is `q`'s, then the mean's."""
        return self.mean + jnp.tensordot(ndtri(as_share(q)), self.std, axes=0, precision="highest")

    def toward(self, sign: Array, q: Any) -> Array:
        """Internal: the quantile, counted from above where `sign` is negative."""
        return self.mean + sign * (self.quantile(q) - self.mean)

    @unchecked
    def log_density(self, y: Any) -> Array:
        """`log p(y)` at each point. For observed values, predict with `noisy=True`."""
        y, std = as_values(y, self.mean.shape), positive(self.std)
        return -(((y - self.mean) / std) ** 2) / 2 - jnp.log(std) - LOG_SQRT_2PI


class JointPrediction(Pytree):
    """The predictive `mean` (..., q) and `covariance` (..., q, q) of a set of points."""

    mean: Array
    covariance: Array


def with_noise(latent: Prediction, noise_variance: Any, noisy: bool = True) -> Prediction:
    return latent.replace(variance=latent.variance + noise_variance) if noisy else latent


def as_share(q: Any) -> Array:
    q = as_array(q, "q")
    require(lambda p: (p > 0) & (p < 1), q, otherwise="q must lie between 0 and 1")
    return q


def as_values(y: Any, shape: tuple[int, ...]) -> Array:
    """One for all the points, or (..., *shape). A column is not broadcast against a row."""
    y = jnp.asarray(as_array(y, "y"))
    y = y[..., 0] if shape and y.shape == (*shape, 1) else y
    if y.ndim and y.shape[y.ndim - len(shape) :] != shape:
        raise ValueError(f"y must be a scalar, or have the points' shape {shape}, not {y.shape}")
    return y if y.ndim else jnp.broadcast_to(y, shape)
