"""Kernels of the scaled distance between two points."""

import abc
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core.learned import Hyperparameter
from jbo._core.linalg import dot, squared_distances
from jbo._core.modes import unchecked
from jbo._core.special import safe_sqrt
from jbo.kernels._base import Kernel


class Stationary(Kernel, kw_only=True):
    """`k = variance · correlation(r²)`, where `r² = Σₖ ((aₖ - bₖ) / lengthscaleₖ)²`.

    `lengthscale` is a scalar or (d,). A subclass gives `correlation`.

    >>> class Cauchy(jbo.kernels.Stationary):
    ...     def correlation(self, r2):
    ...         return 1 / (1 + r2)
    >>> float(Cauchy(lengthscale=2.0, variance=3.0)(jnp.zeros(1), jnp.full(1, 2.0)))
    1.5
    """

    lengthscale: Hyperparameter = None
    variance: Hyperparameter = None

    def __post_init__(self) -> None:
        self._positive("lengthscale")
        self._variance("variance")

    @abc.abstractmethod
    def correlation(self, r2: Array) -> Array:
        """The correlation at each squared distance: elementwise, and 1 at 0."""

    def __call__(self, a: Array, b: Array) -> Array:
        r2 = jnp.sum(((a - b) / self._per_dimension("lengthscale", a)) ** 2)
        return self._scalar("variance") * self.correlation(r2)

    @unchecked
    def matrix(self, a: Array, b: Array) -> Array:
        r2 = squared_distances(a, b, self._per_dimension("lengthscale", a))
        return self._scalar("variance") * self.correlation(r2)

    def diagonal(self, x: Array) -> Array:
        return jnp.full(len(x), self._scalar("variance"))

    @unchecked
    def basis(self, draws: Any, x: Array) -> Array:
        scaled = x / self._per_dimension("lengthscale", x)
        return jnp.sqrt(self._scalar("variance")) * waves(draws, scaled)


@unchecked
def draw_waves(key: Array, size: int, dim: int, stretch: Any = 1.0) -> tuple[Array, Array]:
    """Frequencies and phases. Every spectrum here is a Gaussian's, times a random `stretch`."""
    frequency_key, phase_key = jax.random.split(key)
    phase = jax.random.uniform(phase_key, (size,), maxval=2 * math.pi)
    return stretch * jax.random.normal(frequency_key, (dim, size)), phase


def waves(draws: tuple[Array, Array], x: Array) -> Array:
    frequency, phase = draws
    return math.sqrt(2) * jnp.cos(dot(x, frequency) + phase)


def _draw_matern_waves(key: Array, size: int, dim: int, degrees: int) -> tuple[Array, Array]:
    """The spectrum of Matérn-ν is Student's t with 2ν degrees of freedom."""
    key, stretch_key = jax.random.split(key)
    mean_square = jnp.mean(jax.random.normal(stretch_key, (degrees, size)) ** 2, axis=0)
    return draw_waves(key, size, dim, jax.lax.rsqrt(mean_square + 1e-20))


class RBF(Stationary):
    """`variance · exp(-r²/2)`: infinitely smooth functions.

    >>> kernel = jbo.kernels.RBF(lengthscale=[1.0, 2.0], variance=1.0)
    """

    def correlation(self, r2: Array) -> Array:
        return jnp.exp(-r2 / 2)

    def draw_basis(self, key: Array, size: int, dim: int) -> Any:
        return draw_waves(key, size, dim)


class Matern12(Stationary):
    """`variance · exp(-r)`: continuous functions without a slope.

    At `a = b` it has no derivatives, and autodiff gives 0.

    >>> kernel = jbo.kernels.Matern12(lengthscale=0.5, variance=1.0)
    """

    def correlation(self, r2: Array) -> Array:
        return jnp.exp(-safe_sqrt(r2))

    def draw_basis(self, key: Array, size: int, dim: int) -> Any:
        return _draw_matern_waves(key, size, dim, degrees=1)


class Matern32(Stationary):
    """`variance · (1 + s) exp(-s)`, with `s = √3 r`: once differentiable functions.

    >>> kernel = jbo.kernels.Matern32(lengthscale=0.5, variance=1.0)
    """

    def correlation(self, r2: Array) -> Array:
        return _matern32(3 * r2)

    def draw_basis(self, key: Array, size: int, dim: int) -> Any:
        return _draw_matern_waves(key, size, dim, degrees=3)


class Matern52(Stationary):
    """`variance · (1 + s + s²/3) exp(-s)`, with `s = √5 r`: twice differentiable functions.

    >>> kernel = jbo.kernels.Matern52(lengthscale=0.5, variance=1.0)
    """

    def correlation(self, r2: Array) -> Array:
        return _matern52(r2)

    def draw_basis(self, key: Array, size: int, dim: int) -> Any:
        return _draw_matern_waves(key, size, dim, degrees=5)


@jax.custom_jvp
def _matern32(s2: Array) -> Array:
    s = jnp.sqrt(s2)
    return (1 + s) * jnp.exp(-s)


@_matern32.defjvp
def _matern32_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """By hand, because the chain rule divides by s: wrong at zero, and inexact near it."""
    return _matern32(*primals), -jnp.exp(-safe_sqrt(primals[0])) / 2 * tangents[0]


@jax.custom_jvp
def _matern52(r2: Array) -> Array:
    s = jnp.sqrt(5 * r2)
    return (1 + s + s**2 / 3) * jnp.exp(-s)


@_matern52.defjvp
def _matern52_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return _matern52(*primals), -5 / 6 * _matern32(5 * primals[0]) * tangents[0]


class RationalQuadratic(Stationary, kw_only=True):
    """`variance · (1 + r²/(2 alpha))^-alpha`: a mixture of RBFs of many lengthscales.

    >>> kernel = jbo.kernels.RationalQuadratic(lengthscale=1.2, variance=1.0, alpha=0.78)
    """

    alpha: Hyperparameter = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._positive("alpha")

    def correlation(self, r2: Array) -> Array:
        alpha = self._scalar("alpha")
        return jnp.exp(-alpha * jnp.log1p(r2 / (2 * alpha)))

    def draw_basis(self, key: Array, size: int, dim: int) -> Any:
        key, stretch_key = jax.random.split(key)
        alpha = self._scalar("alpha")
        precision = jax.random.gamma(stretch_key, alpha, (size,)) / alpha
        return draw_waves(key, size, dim, safe_sqrt(precision))
