"""The default model and its hyperpriors. docs/default.md says why each part is there."""

import math

import jax.numpy as jnp
from jax import Array

from jbo._core.dataset import Dataset
from jbo._core.learned import Defaults, Learned, Normal, near
from jbo._core.pytree import Pytree
from jbo.models import GaussianProcess, Model


def default_model() -> Model:
    return GaussianProcess(mean=None)


class Alike(Pytree):
    """A hyperprior on lengthscales: near each other, but with tails for inputs that do nothing."""

    median: float
    shared_spread: float = 0.5
    own_spread: float = 0.5
    degrees: float = 5.0

    def __call__(self, lengthscale: Array) -> Array:
        logs = jnp.log(lengthscale / self.median)
        shared = jnp.sum(logs) / (len(logs) + (self.own_spread / self.shared_spread) ** 2)
        own = jnp.log1p(((logs - shared) / self.own_spread) ** 2 / self.degrees)
        return -((shared / self.shared_spread) ** 2 + (self.degrees + 1) * jnp.sum(own)) / 2


def loop_defaults(data: Dataset, centre: Array, deviation: Array) -> Defaults:
    """For inputs in the unit cube, and warped values of this centre and deviation."""
    dim, variance = data.x.shape[1], deviation**2
    median = 0.3 * math.sqrt(dim)
    lengthscale = Learned(jnp.full(dim, median), prior=Alike(median))._within(-5.0, 6.0)
    mean = Learned(centre, prior=Normal(centre, 0.5 * deviation), positive=False)
    return Defaults(
        data=data,
        lengthscale=lengthscale,
        variance=near(1.5 * variance, spread=1.0, least=1e-3 * variance, greatest=1e3 * variance),
        noise_variance=near(
            2e-3 * variance, spread=4.0, least=1e-10 * variance, greatest=3 * variance
        ),
        mean=mean.replace(_unit=deviation)._within(-5.0, 5.0),
        dimensionless=near(1.0, spread=1.0, least=1e-2, greatest=1e2),
        jitter=1e-6 if deviation.dtype == jnp.float32 else 1e-9,
    )
