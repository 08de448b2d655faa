"""Likelihoods for classes, counts and outliers."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special, stats

from jbo._core import statistics
from jbo._core.learned import Defaults, Hyperparameter
from jbo._core.modes import unchecked
from jbo._core.special import LOG_SQRT_2PI, log_cdf
from jbo.likelihoods._base import Likelihood
from jbo.priors import near


class Bernoulli(Likelihood):
    """`P(y = 1 | f) = Φ(f)`, for y of 0 or 1: probit classification.

    The mean of a noisy prediction is the probability of a 1, `Φ(mean / √(1 + variance))`.

    >>> kernel = jbo.kernels.RBF(lengthscale=1.0, variance=4.0)
    >>> prior = jbo.models.GaussianProcess(kernel=kernel, likelihood=jbo.likelihoods.Bernoulli())
    >>> posterior = jbo.condition(prior, jbo.Dataset([0.0, 2.0], [0, 1]))
    >>> round(float(jbo.predict(posterior, [2.0], noisy=True).mean), 1)
    0.8
    """

    support: ClassVar[str] = "0 or 1"
    is_discrete: ClassVar[bool] = True

    @unchecked
    def log_density(self, y: Array, f: Array) -> Array:
        return jnp.where((y == 0) | (y == 1), log_cdf(jnp.where(y == 1, 1.0, -1.0) * f), -jnp.inf)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        z = mean / jnp.sqrt(1 + variance)
        return special.ndtr(z), special.ndtr(z) * special.ndtr(-z)

    def cdf(self, y: Array, f: Array) -> Array:
        return jnp.where(y < 1, (y >= 0) * special.ndtr(-f), 1)

    def rough_latent(self, y: Array, mask: Array) -> Array:
        return 2 * y - 1


class Poisson(Likelihood):
    """`p(y | f) = λʸ exp(-λ) / y!` with `λ = exp(f)`, for counts y.

    >>> prior = jbo.models.GaussianProcess(mean=None, likelihood=jbo.likelihoods.Poisson())
    >>> round(float(prior.likelihood.log_density(2, 0.0)), 3)
    -1.693
    """

    support: ClassVar[str] = "a count: 0, 1, 2 and so on"
    is_discrete: ClassVar[bool] = True

    @unchecked
    def log_density(self, y: Array, f: Array) -> Array:
        # From its peak at `f = log y`, since `y f` and `log y!` cancel for large counts.
        count = jnp.maximum(y, 1.0)
        stirling = -LOG_SQRT_2PI - jnp.log(count) / 2 - (1 - count**-2 / 30) / (12 * count)
        exact = count * (jnp.log(count) - 1) - special.gammaln(count + 1)
        peak, gap = jnp.where(count < 100, exact, stirling), f - jnp.log(count)
        density = jnp.where(y == 0, -jnp.exp(f), peak - count * (jnp.expm1(gap) - gap))
        return jnp.where((y >= 0) & (y == jnp.round(y)), density, -jnp.inf)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        rate = jnp.exp(mean + variance / 2)
        return rate, rate + jnp.expm1(variance) * rate**2

    def cdf(self, y: Array, f: Array) -> Array:
        return stats.poisson.cdf(y, jnp.exp(f))

    def rough_latent(self, y: Array, mask: Array) -> Array:
        return jnp.log(jnp.abs(y) + 0.5)


class StudentT(Likelihood, kw_only=True):
    """`y = f + scale · t`, where t has `df` degrees of freedom: a wild value counts for little.

    The variance of a noisy prediction is infinite unless `df > 2`.

    >>> prior = jbo.models.GaussianProcess(likelihood=jbo.likelihoods.StudentT(df=3))
    """

    df: Hyperparameter = 4.0
    scale: Hyperparameter = None

    def __post_init__(self) -> None:
        for name in ("df", "scale"):
            self._positive(name)
            if np.ndim(getattr(value := getattr(self, name), "initial", value)):
                raise ValueError(f"StudentT's {name} must be a scalar")

    @unchecked
    def log_density(self, y: Array, f: Array) -> Array:
        return stats.t.logpdf(y, self.df, f, self.scale)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        return mean, variance + self.scale**2 * self.df / jnp.maximum(self.df - 2, 0)

    def cdf(self, y: Array, f: Array) -> Array:
        t = (y - f) / self.scale
        tail = special.betainc(self.df / 2, 0.5, self.df / (self.df + t**2)) / 2
        return jnp.where(t < 0, tail, 1 - tail)

    def rough_latent(self, y: Array, mask: Array) -> Array:
        centre = statistics.median(y, mask)
        distance = jnp.abs(y - centre)
        reach = 4 * statistics.median(distance, mask & (distance > 0))
        return jnp.clip(y, centre - reach, centre + reach)

    def with_defaults(self, defaults: Defaults) -> Self:
        noise: Any = defaults.noise_variance
        start, bounds = jax.tree.map(jnp.sqrt, (noise.initial, noise.bounds))
        return self.replace(
            df=near(4.0, 1.0, 2.1, 100.0) if self.df is None else self.df,
            scale=near(start, noise.prior.std / 2, *bounds) if self.scale is None else self.scale,
        )
