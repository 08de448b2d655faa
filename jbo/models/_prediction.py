"""What a posterior says about new points."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from jbo._core.checks import as_array, require
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree
from jbo._core.special import safe_sqrt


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
        q = as_array(q, "q")
        require(lambda p: (p > 0) & (p < 1), q, otherwise="q must lie between 0 and 1")
        return self.mean + jnp.tensordot(ndtri(q), self.std, axes=0, precision="highest")


class JointPrediction(Pytree):
    """The predictive `mean` (..., q) and `covariance` (..., q, q) of a set of points."""

    mean: Array
    covariance: Array
