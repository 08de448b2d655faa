"""The default kernel of a conditional space, in which each branch has a variance of its own."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.learned import Learned
from jbo._core.pytree import static
from jbo.kernels import Kernel, Matern52
from jbo.priors import Normal
from jbo.spaces._space import Space

_LOG_SCALE_STD = 0.5


class Scaled(Kernel):
    """`k(a, b) = s(a) s(b)`, where `log s` is linear in some `columns`, and 0 at `centres`."""

    slopes: Any
    columns: tuple[int, ...] = static()
    centres: tuple[float, ...] = static()

    def _scale(self, x: Array) -> Array:
        offsets = x[..., np.array(self.columns)] - jnp.array(self.centres)
        return jnp.exp(math.sqrt(2) * jnp.sum(self.slopes * jnp.clip(offsets, -1, 1), axis=-1))

    def __call__(self, a: Array, b: Array) -> Array:
        return self._scale(a) * self._scale(b)

    def matrix(self, a: Array, b: Array) -> Array:
        return self._scale(a)[:, None] * self._scale(b)

    def draw_basis(self, key: Array, size: int, dim: int) -> Array:
        return jax.random.rademacher(key, (size,), dtype=float)

    def basis(self, draws: Array, x: Array) -> Array:
        return self._scale(x)[:, None] * draws


def branch_kernel(space: Space) -> Kernel:
    """With one variance, a branch that varies widely is written off after a few bad trials."""
    owners = np.repeat(np.arange(space.dim), space.widths)
    columns = np.flatnonzero(np.isin(owners, space.conditions.roots))
    centres = tuple(space.parameter(owner).centre for owner in owners[columns])
    slopes = Learned(np.zeros(len(columns)), prior=Normal(0.0, _LOG_SCALE_STD), positive=False)
    return Matern52() * Scaled(slopes, tuple(columns.tolist()), centres)
