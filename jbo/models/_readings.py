"""Observed gradients. A point then has 1 + d readings: its value, and each partial derivative.

A derivative is linear, so the readings' mean, covariance and features are the derivatives of the
values' own. An array of them holds one point's after another's.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core import statistics
from jbo._core.dataset import Dataset
from jbo._core.learned import Defaults
from jbo._core.special import safe_sqrt
from jbo.kernels import Kernel, Matern12

ROUGH = (
    "so it cannot use observed gradients. Choose a smooth one, such as Matern52 or RBF; "
    "in your own, autodiff must give the right second derivative at a = b"
)


def readings(data: Dataset) -> tuple[Array, Array]:
    """Their values, and which are known."""
    if data.gradient is None:
        return data.y, data.mask
    return _joined(data.y, data.gradient), _joined(data.mask, data.known_gradient)


def noise_of(data: Dataset, of_value: Array, of_gradient: Any) -> Array:
    """Each one's variance, from the model's. The data's own is the value's alone."""
    noise = of_value + data.noise_variance
    if data.gradient is None:
        return noise
    of_gradient = of_gradient[0] * of_gradient[1] if of_gradient else of_value
    return _joined(noise, jnp.broadcast_to(of_gradient, data.x.shape))


def learned_noise(defaults: Defaults) -> tuple[Any, ...]:
    """One variance, for inputs that span 1, and the factor (d,) on it for these inputs."""
    if defaults.width == 1:
        return ()
    variance = defaults.noise_variance.replace(_role="")
    if not defaults.in_user_units:
        return variance, 1.0
    least, greatest = statistics.extremes(defaults.data.x, defaults.data.mask)
    return variance, statistics.nonzero(greatest - least) ** -2


def _joined(value: Array, gradient: Array) -> Array:
    return jnp.column_stack([value, gradient]).ravel()


def _jet(function: Callable[[Array], Array], point: Array) -> Array:
    """The value (...) and the derivatives, as (1 + d, ...)."""
    value = function(point)
    slopes = (jax.jacfwd if jnp.ndim(value) else jax.grad)(function)(point)
    return jnp.concatenate([value[None], jnp.moveaxis(slopes, -1, 0)])


def of(function: Callable[[Array], Array], x: Array) -> Array:
    """Those of a function of one point, (n (1 + d), ...), at `x` (n, d)."""
    jets = jax.vmap(lambda point: _jet(lambda p: jnp.asarray(function(p), x.dtype), point))(x)
    return lax.collapse(jets, 0, 2)


def cross_covariance(kernel: Kernel, a: Array, b: Array) -> Array:
    """Of the values at `a` (n, d) with the readings at `b` (m, d): (n, m (1 + d))."""
    return jax.vmap(lambda p: of(lambda q: kernel(p, q), b))(a)


def covariance(kernel: Kernel, a: Array, b: Array) -> Array:
    """Of the readings at `a` with those at `b`."""
    return of(lambda p: cross_covariance(kernel, p[None], b)[0], a)


def variances(kernel: Kernel, x: Array) -> Array:
    """The diagonal of `covariance(kernel, x, x)`."""
    return jax.vmap(lambda p: jnp.diag(covariance(kernel, p[None], p[None])))(x).ravel()


def is_smooth(kernel: Kernel, data: Dataset) -> Array:
    """Whether f has the derivatives that were observed, as tried at the first point that has one.

    By Cauchy and Schwarz, `cov(f(x + h) - f(x - h), f'(x))` is at most about `2h var f'(x)`.
    At a kink it does not shrink with h, and autodiff's variance misses the kink.
    """
    parts = jax.tree.leaves(kernel, is_leaf=lambda part: isinstance(part, Matern12))
    if any(isinstance(part, Matern12) for part in parts):
        raise ValueError(f"Matern12's functions have no derivative, {ROUGH}")
    if not len(data.x):
        return jnp.asarray(True)
    known = data.known_gradient
    kernel, x = lax.stop_gradient((kernel, data.x[jnp.argmax(known.any(axis=1))]))
    of_value, of_slope = jnp.split(variances(kernel, x[None]), [1])
    span = statistics.nonzero(safe_sqrt(of_value / statistics.nonzero(of_slope)))
    ahead, behind = x + jnp.diag(span / 1000), x - jnp.diag(span / 1000)
    slopes = jax.vmap(lambda p: jax.grad(kernel, 1)(p, x))
    jump = jnp.abs(jnp.diag(slopes(ahead) - slopes(behind)))
    return jnp.all((jump <= 10 * jnp.diag(ahead - behind) * of_slope) | ~known.any(axis=0))
