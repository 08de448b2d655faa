"""The periodic kernel."""

import math
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jbo._core.learned import Defaults, Hyperparameter
from jbo._core.modes import unchecked
from jbo.kernels._base import Kernel
from jbo.kernels._periodogram import fundamental_period
from jbo.kernels._stationary import draw_waves, waves
from jbo.priors import near


class Periodic(Kernel, kw_only=True):
    """`variance · exp(-2 Σₖ sin²(π (aₖ - bₖ) / periodₖ) / lengthscaleₖ²)`.

    `period` and `lengthscale` are scalars or (d,). The evidence has many peaks in the period:
    `None` starts at the strongest wave's, or a multiple up to 8, and a `Learned` guess is safer.

    >>> kernel = jbo.kernels.Periodic(period=1.0, lengthscale=1.3, variance=2.0)
    >>> round(float(kernel(jnp.zeros(1), jnp.full(1, 3.0))), 5)
    2.0
    """

    lengthscale: Hyperparameter = None
    variance: Hyperparameter = None
    period: Hyperparameter = None

    def __post_init__(self) -> None:
        self._positive("lengthscale")
        self._variance("variance")
        self._positive("period")

    def __call__(self, a: Array, b: Array) -> Array:
        sine = jnp.sin(math.pi * (a - b) / self._per_dimension("period", a))
        r2 = jnp.sum((sine / self._per_dimension("lengthscale", a)) ** 2)
        return self._scalar("variance") * jnp.exp(-2 * r2)

    def draw_basis(self, key: Array, size: int, dim: int) -> Any:
        return draw_waves(key, size, 2 * dim)

    @unchecked
    def basis(self, draws: Any, x: Array) -> Array:
        # This is the RBF kernel, on a circle for each dimension.
        angle = 2 * math.pi * x / self._per_dimension("period", x)
        radius = 1 / self._per_dimension("lengthscale", x)
        circles = jnp.hstack([radius * jnp.cos(angle), radius * jnp.sin(angle)])
        return jnp.sqrt(self._scalar("variance")) * waves(draws, circles)

    def with_defaults(self, defaults: Defaults) -> Self:
        kernel = self
        if self.period is None:
            period = fundamental_period(defaults.data)
            kernel = self.replace(period=near(period, 1.0, period / 100, period * 100))
        ones = jnp.ones(defaults.data.x.shape[1])
        lengthscale = near(ones, 2.0, 1e-2, 1e3)
        return Kernel.with_defaults(kernel, defaults.replace(lengthscale=lengthscale))
