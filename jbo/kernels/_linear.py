"""The linear kernel."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core import statistics
from jbo._core.learned import Defaults, Hyperparameter, Learned
from jbo._core.linalg import dot
from jbo._core.modes import unchecked
from jbo.kernels._base import Kernel


class Linear(Kernel, kw_only=True):
    """`Σₖ varianceₖ aₖ bₖ / lengthscaleₖ²`: planes through the origin.

    Either is a scalar or (d,). They trade off exactly, so the lengthscale is 1 unless given.
    Far from the origin, add a `Constant` and use float64; or use `BayesianLinear`.

    >>> float(jbo.kernels.Linear(variance=2.0)(jnp.array([1.0, 2.0]), jnp.array([3.0, 1.0])))
    10.0
    """

    lengthscale: Hyperparameter = 1.0
    variance: Hyperparameter = None

    def __post_init__(self) -> None:
        self._positive("lengthscale")
        self._variance("variance")

    def _slope_variance(self, x: Array) -> Array:
        return self._per_dimension("variance", x) / self._per_dimension("lengthscale", x) ** 2

    def __call__(self, a: Array, b: Array) -> Array:
        return jnp.sum(self._slope_variance(a) * a * b)

    @unchecked
    def matrix(self, a: Array, b: Array) -> Array:
        return dot(self._slope_variance(a) * a, b.T)

    def draw_basis(self, key: Array, size: int, dim: int) -> Array:
        return jax.random.rademacher(key, (dim, size), dtype=float)

    @unchecked
    def basis(self, draws: Array, x: Array) -> Array:
        return dot(jnp.sqrt(self._slope_variance(x)) * x, draws)

    def with_defaults(self, defaults: Defaults) -> Self:
        lengthscale: Hyperparameter = (
            defaults.lengthscale if self.lengthscale is None else self.lengthscale
        )
        if isinstance(lengthscale, Learned):
            lengthscale = lengthscale.repeated(lengthscale.initial)
        data = defaults.data
        size = jnp.sum(statistics.root_mean_square(data.x / lengthscale, data.mask) ** 2)
        slope = defaults.with_variance_times(1 / statistics.nonzero(size)).variance
        return super().with_defaults(defaults.replace(variance=slope.replace(_role="slope")))
