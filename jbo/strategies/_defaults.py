"""The default model, hyperpriors and acquisition. docs/default.md says why each part is there."""

import math
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import statistics
from jbo._core.dataset import Dataset
from jbo._core.learned import Defaults, Hyperparameter, Learned, Normal, near
from jbo._core.pytree import Pytree, static
from jbo._core.special import log_improvement, safe_sqrt
from jbo.acquisitions import Acquisition, Belief
from jbo.models import GaussianProcess


class DomedProcess(GaussianProcess, kw_only=True):
    """A GP whose mean gain falls towards the cube's faces, by a learned `height` of either sign.

    A flat mean makes the corners, which are furthest from any data, look the most promising.
    """

    ordered: tuple[bool, ...] = static()
    height: Hyperparameter = None

    def _prior_mean(self, x: Array) -> Array:
        weights = np.array(self.ordered) / max(sum(self.ordered), 1)
        return self.mean + self.height * jnp.sum(weights * (1 - 12 * (x - 0.5) ** 2), axis=-1)

    def with_defaults(self, defaults: Defaults) -> Self:
        worst, best = statistics.extremes(defaults.data.y, defaults.data.mask)
        unit = (best > worst) * defaults.mean._unit  # equal values predict that value everywhere
        prior = Normal(0.7 * unit, 0.45 * defaults.mean._unit)
        height = Learned(0.7 * unit, prior=prior, positive=False).replace(_unit=unit)
        return GaussianProcess.with_defaults(self.replace(height=height), defaults)


class AugmentedEI(Acquisition):
    """Log-EI times `1 - σₙ/√(σ² + σₙ²)`, the share of a reading that would not be noise.

    That factor stops near-repeats, and with them the last digits of an optimum. So every third
    point goes without it, and trusts the mean as if σ were 0.3 of what it is.
    """

    log_scale: ClassVar[bool] = True

    def score(self, prepared: Belief, x: Array) -> Array:
        mean, std = (moment[..., 0] for moment in prepared.predict(x))
        noise = prepared.posterior.noise_variance
        polish = (prepared.num_trials % 3 == 2) & (prepared.num_pending < 3)  # one at a time
        total = std**2 + noise
        log_share = jnp.log(std**2 / (total + safe_sqrt(noise * total)))
        gap = mean - prepared.best[:, None]
        return log_improvement(gap, jnp.where(polish, 0.3, 1) * std) + ~polish * log_share


class Alike(Pytree):
    """A hyperprior on lengthscales: near each other, but with tails for inputs that do nothing."""

    median: float
    shared_spread: float = 0.8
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
    mean = Learned(centre, prior=Normal(centre, deviation), positive=False)
    return Defaults(
        data=data,
        lengthscale=lengthscale,
        variance=near(1.8 * variance, spread=1.15, least=1e-3 * variance, greatest=1e3 * variance),
        noise_variance=near(
            2e-3 * variance, spread=5.0, least=1e-10 * variance, greatest=3 * variance
        ),
        mean=mean.replace(_unit=deviation)._within(-5.0, 5.0),
        dimensionless=near(1.0, spread=1.0, least=1e-2, greatest=1e2),
        jitter=1e-6 if deviation.dtype == jnp.float32 else 1e-9,
    )
