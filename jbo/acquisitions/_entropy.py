"""Max-value entropy search."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core.special import LOG_SQRT_2PI, greatest, log_cdf, log_mean_exp, standard_score
from jbo.acquisitions._base import Acquisition
from jbo.acquisitions._belief import Belief

_NUM_MAXIMA, _NUM_PROBES = 16, 512


class MaxValueEntropy(Acquisition):
    """The log of what a point tells of the best value f*: `E[γφ(γ)/2Φ(γ) - log Φ(γ)]`.

    Here γ = (f* - μ)/σ. Draws of f* are maxima over the incumbent and 511 random points, taken as
    independent (Wang and Jegelka 2017, "Max-value entropy search").

    >>> strategy = jbo.BayesOpt(acquisition=jbo.acquisitions.MaxValueEntropy())
    """

    log_scale: ClassVar[bool] = True

    def prepare(self, belief: Belief) -> tuple[Belief, Array]:
        point_key, value_key = jax.random.split(belief.key)
        probes = jnp.vstack([belief.incumbent, belief.draw_points(point_key, _NUM_PROBES - 1)])
        mean, std = belief.predict(probes)
        mean = jnp.resize(mean[..., 0], (max(_NUM_MAXIMA, len(mean)), _NUM_PROBES))
        draws = mean + std[:, 0] * jax.random.normal(value_key, mean.shape)
        if belief.is_constrained:
            likely = belief.models.log_feasible(probes).mean(axis=0) > -0.7
            draws = jnp.where(likely, draws, -jnp.inf)
        # A maximum within the incumbent's own uncertainty would make repeating it look informative.
        return belief, jnp.maximum(greatest(draws, 1), belief.best + 2 * std[0, 0])

    def score(self, prepared: tuple[Belief, Array], x: Array) -> Array:
        belief, maxima = prepared
        mean, std = belief.predict(x)
        information = log_information(standard_score(maxima[:, None] - mean[..., 0], std[:, 0]))
        return information if len(mean) == len(maxima) else log_mean_exp(information)


def log_information(gamma: Array) -> Array:
    near, far = jnp.clip(gamma, -20, 4), jnp.maximum(gamma, 4)
    hazard = jnp.exp(-(near**2) / 2 - LOG_SQRT_2PI - log_cdf(near))
    missing = jnp.where(near > 0, -jnp.log1p(-jnp.exp(log_cdf(-jnp.abs(near)))), -log_cdf(near))
    tail = jnp.logaddexp(jnp.log(far / 2) - far**2 / 2 - LOG_SQRT_2PI, log_cdf(-far))
    return jnp.where(gamma > 4, tail, jnp.log(near * hazard / 2 + missing))
