"""Averages of a likelihood over a Gaussian f. Each function is of one row."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core import control
from jbo._core.special import LOG_SQRT_2PI, gauss_hermite, positive
from jbo.likelihoods._base import Likelihood

_NODES = 32
_REACH = 40.0  # in deviations of f


def expected_log_density(likelihood: Likelihood, y: Array, mean: Array, variance: Array) -> Array:
    """`E log p(y | f)`, by Gauss-Hermite quadrature."""
    nodes, weights = gauss_hermite(_NODES)
    f = mean + jnp.sqrt(variance) * nodes
    return jnp.sum(weights * jax.vmap(likelihood.log_density, (None, 0))(y, f))


def log_predictive(likelihood: Likelihood, y: Array, mean: Array, std: Array) -> Array:
    """`log E p(y | f)`."""
    f, log_weights = _nodes_for(likelihood, y, mean, std)
    return jax.nn.logsumexp(log_weights + jax.vmap(likelihood.log_density, (None, 0))(y, f))


def quantile(likelihood: Likelihood, q: Array, mean: Array, std: Array) -> Array:
    """The least y with `E P(Y <= y | f) >= q`, by bisection."""
    is_discrete = likelihood.given.is_discrete
    centre = likelihood.moments(mean, jnp.zeros_like(std))[0]

    def value(t: Array) -> Array:  # any size within a few turns
        return jnp.floor(jnp.sinh(t)) if is_discrete else centre + positive(std) * jnp.sinh(t)

    def excess(y: Array) -> Array:
        f, log_weights = _nodes_for(likelihood, y, mean, std)
        return jnp.sum(jnp.exp(log_weights) * jax.vmap(likelihood.cdf, (None, 0))(y, f)) - q

    def halve(ends: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        is_low = lax.stop_gradient(excess(value(middle := (ends[0] + ends[1]) / 2))) < 0
        return (jnp.where(is_low, middle, ends[0]), jnp.where(is_low, ends[1], middle)), None

    reach = jnp.full_like(mean, 30)
    y = lax.stop_gradient(value(control.scan(halve, (-reach, reach), length=32)[0][1]))
    if is_discrete:
        return y
    density = lax.stop_gradient(jnp.exp(log_predictive(likelihood, y, mean, std)))
    step = excess(y) / positive(density)  # Newton's, whose derivative is the root's
    return y - (step - lax.stop_gradient(step))


def _nodes_for(likelihood: Likelihood, y: Array, mean: Array, std: Array) -> tuple[Array, Array]:
    """Values of f, and their log weights, which resolve `p(y | f)` however narrow it is.

    They are Gauss-Legendre's, on panels that span the Gaussian and close in on the peak.
    """

    def log_integrand(z: Array) -> Array:
        return likelihood.log_density(y, mean + std * z) - z**2 / 2

    def zoom(peak: Array, width: Array) -> tuple[Array, None]:
        grid = peak + width * np.linspace(-1, 1, 33)
        return grid[jnp.argmax(jax.vmap(log_integrand)(grid))], None

    widths = jnp.asarray(_REACH / 16.0 ** np.arange(5))
    peak = lax.stop_gradient(control.scan(zoom, jnp.zeros_like(mean), widths)[0])
    steps = 8 / 3.0 ** np.arange(12)
    ends = jnp.sort(jnp.concatenate([np.arange(-8.0, 9, 2), peak - steps, peak + steps]))
    half, (nodes, weights) = jnp.diff(ends)[:, None] / 2, np.polynomial.legendre.leggauss(8)
    z = (ends[:-1, None] + half * (1 + nodes)).ravel()
    return mean + std * z, jnp.log(positive(half * weights)).ravel() - z**2 / 2 - LOG_SQRT_2PI
