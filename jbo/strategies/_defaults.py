"""The default model, hyperpriors and acquisition. docs/default.md says why each part is there."""

import math
from typing import ClassVar, Self

import jax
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
from jbo.spaces._space import Space

_DEGREES = 5  # of the Student t on each lengthscale


class Layout(Pytree):
    """What the defaults need to know of a space."""

    widths: tuple[int, ...] = static()  # each parameter's share of the model's inputs
    domed: tuple[bool, ...] = static()  # the inputs with a middle that is most of their range
    is_grid: bool = static()  # every parameter is a category, or has few values

    @classmethod
    def of(cls, space: Space) -> Self:
        levels, unordered = space.levels, space.unordered
        domed = ~unordered & ((levels == 0) | (levels > 4))
        is_grid = np.all(unordered | ((levels > 0) & (levels <= 16)))
        return cls(space.widths, tuple(np.repeat(domed, space.widths).tolist()), bool(is_grid))


class DomedProcess(GaussianProcess, kw_only=True):
    """A GP whose mean gain falls towards the cube's faces, by a learned `height` of either sign.

    A flat mean makes the corners, which are furthest from any data, look the most promising.
    """

    domed: tuple[bool, ...] = static()
    height: Hyperparameter = None

    def _prior_mean(self, x: Array) -> Array:
        weights = np.array(self.domed) / max(sum(self.domed), 1)
        return self.mean + self.height * jnp.sum(weights * (1 - 12 * (x - 0.5) ** 2), axis=-1)

    def with_defaults(self, defaults: Defaults) -> Self:
        worst, best = statistics.extremes(defaults.data.y, defaults.data.mask)
        unit = (best > worst) * defaults.mean._unit  # equal values predict that value everywhere
        prior = Normal(0.7 * unit, 0.45 * defaults.mean._unit)
        height = Learned(0.7 * unit, prior=prior, positive=False).replace(_unit=unit)
        return GaussianProcess.with_defaults(self.replace(height=height), defaults)


class AugmentedEI(Acquisition, kw_only=True):
    """Log-EI times `1 - σₙ/√(σ² + σₙ²)`, the share of a reading that would not be noise.

    That factor stops near-repeats, and with them the last digits of an optimum. So every third
    point goes without it, and trusts the mean as if σ were 0.3 of what it is.
    """

    polishes: bool = static(default=True)

    log_scale: ClassVar[bool] = True

    def score(self, prepared: Belief, x: Array) -> Array:
        mean, std = (moment[..., 0] for moment in prepared.predict(x))
        noise = prepared.posterior.noise_variance + prepared._told_noise
        polish = (prepared.num_trials % 3 == 2) & (prepared.num_pending < 3)  # one at a time
        polish &= self.polishes
        total = std**2 + noise
        log_share = jnp.log(std**2 / (total + safe_sqrt(noise * total)))
        gap = mean - prepared.best[:, None]
        return log_improvement(gap, jnp.where(polish, 0.3, 1) * std) + ~polish * log_share


class Alike(Pytree):
    """A hyperprior on lengthscales: near each other, but with tails for inputs that do nothing."""

    median: float
    shared_spread: float
    own_spread: float
    widths: tuple[int, ...] = static()

    def __call__(self, lengthscale: Array) -> Array:
        logs, untied = jnp.log(lengthscale / self.median), jnp.zeros(())
        if max(self.widths) > 1:  # a category's one-hot inputs move as one
            owner = np.repeat(np.arange(len(self.widths)), self.widths)
            inputs, logs = (
                logs,
                jax.ops.segment_sum(logs, owner, len(self.widths)) / np.array(self.widths),
            )
            untied = jnp.sum(((inputs - logs[owner]) / 0.05) ** 2)
        shared = jnp.sum(logs) / (len(logs) + (self.own_spread / self.shared_spread) ** 2)
        own = (_DEGREES + 1) * jnp.log1p(((logs - shared) / self.own_spread) ** 2 / _DEGREES)
        return -((shared / self.shared_spread) ** 2 + jnp.sum(own) + untied) / 2


def loop_defaults(data: Dataset, layout: Layout, centre: Array, deviation: Array) -> Defaults:
    """For inputs in the unit cube, and warped values of this centre and deviation."""
    dim, variance = data.x.shape[1], deviation**2
    # On a grid the data say little of lengthscales, and a low mean would rule out untried choices.
    shared, own, mean_spread = (0.2, 0.3, 0.05) if layout.is_grid else (0.8, 0.5, 1.0)
    median = 0.3 * math.sqrt(dim)
    alike = Alike(median, shared, own, layout.widths)
    lengthscale = Learned(jnp.full(dim, median), prior=alike)._within(-5.0, 6.0)
    mean = Learned(centre, prior=Normal(centre, mean_spread * deviation), positive=False)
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
        in_user_units=False,
    )
