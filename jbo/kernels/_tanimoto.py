"""The kernel of molecular fingerprints."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jbo._core.learned import Defaults, Hyperparameter
from jbo._core.linalg import dot
from jbo._core.modes import unchecked
from jbo.kernels._base import Kernel


class Tanimoto(Kernel):
    """`variance · a·b / (a·a + b·b - a·b)`: for bits, the share of those set that both have set.

    It takes counts too, and is `variance` where both points are zero. In a loop it reads the points
    of a `Pool` or a `Box` as they are, where other kernels read them scaled to the unit cube.

    >>> kernel = jbo.kernels.Tanimoto(variance=1.0)
    >>> float(kernel(jnp.array([1.0, 1.0, 0.0]), jnp.array([1.0, 0.0, 0.0])))
    0.5
    """

    variance: Hyperparameter = None
    _extent: Any = ()  # a loop's `Defaults.extent`

    def __post_init__(self) -> None:
        self._variance("variance")

    def __call__(self, a: Array, b: Array) -> Array:
        return self.matrix(a[None], b[None])[0, 0]

    @unchecked
    def matrix(self, a: Array, b: Array) -> Array:
        if self._extent:
            lower, upper = self._extent
            a, b = (lower + (upper - lower) * x for x in (a, b))
        both = dot(a, b.T)
        either = jnp.sum(a**2, axis=1)[:, None] + jnp.sum(b**2, axis=1) - both
        share = jnp.where(either > 0, both / jnp.where(either > 0, either, 1), 1)
        return self._scalar("variance") * share

    def diagonal(self, x: Array) -> Array:
        return jnp.full(len(x), self._scalar("variance"))

    def with_defaults(self, defaults: Defaults) -> Self:
        return super().with_defaults(defaults).replace(_extent=defaults.extent or self._extent)
