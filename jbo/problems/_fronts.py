"""Problems with several objectives."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_count
from jbo._core.pytree import Pytree
from jbo.problems._functions import branin_value
from jbo.problems._problem import Problem, random_place
from jbo.spaces import Box


class _ZDT(Pytree):
    power: float

    def __call__(self, x: Array) -> Array:
        g = 1 + 9 * jnp.mean(x[1:])
        return jnp.stack([x[0], g * (1 - (x[0] / g) ** self.power)])


def _zdt(dim: int, power: float) -> Problem:
    cube, under_front = Box(np.zeros(as_count(dim, "dim", minimum=2)), 1), power / (power + 1)
    return Problem(_ZDT(power), cube, reference=[11, 11], hypervolume=11**2 - under_front)


def zdt1(dim: int = 4) -> Problem:
    """Two objectives, with the convex front `f₂ = 1 - √f₁` (Zitzler, Deb and Thiele 2000)."""
    return _zdt(dim, 0.5)


def zdt2(dim: int = 4) -> Problem:
    """Two objectives, with the concave front `f₂ = 1 - f₁²` (Zitzler, Deb and Thiele 2000)."""
    return _zdt(dim, 2.0)


class _DTLZ2(Pytree):
    centre: Any  # of the inputs that set the distance from the front

    def __call__(self, x: Array) -> Array:
        angles, rest = jnp.split(x, [len(x) - len(self.centre)])
        cosines = jnp.cumprod(jnp.append(1, jnp.cos(math.pi / 2 * angles)))
        direction = cosines * jnp.append(jnp.sin(math.pi / 2 * angles), 1)
        return (1 + jnp.sum((rest - self.centre) ** 2)) * direction[::-1]


def dtlz2(dim: int = 6, objectives: int = 2, *, key: Array | None = None) -> Problem:
    """Any number of objectives, whose front is on the unit sphere (Deb and others 2005).

    It is reached with most inputs at the centre. A `key` moves that place.
    """
    count = as_count(objectives, "objectives", minimum=2)
    rest = as_count(dim, "dim", minimum=count) - count + 1
    centre = np.full(rest, 0.5) if key is None else random_place(key, rest)
    in_sphere = math.pi ** (count / 2) / math.gamma(count / 2 + 1) / 2**count
    cube, volume = Box(np.zeros(dim), 1), 1.1**count - in_sphere
    return Problem(_DTLZ2(centre), cube, reference=np.full(count, 1.1), hypervolume=volume)


def branin_currin() -> Problem:
    """Branin's and Currin's functions. The hypervolume is a fine grid's, rounded up."""
    return Problem(_branin_currin, Box([0, 0], 1), reference=[18, 6], hypervolume=59.407)


def _branin_currin(x: Array) -> Array:
    a, b = x
    ratio = (2300 * a**3 + 1900 * a**2 + 2092 * a + 60) / (100 * a**3 + 500 * a**2 + 4 * a + 20)
    currin = -jnp.expm1(-0.5 / jnp.maximum(b, 1e-3)) * ratio
    return jnp.stack([branin_value(jnp.stack([15 * a - 5, 15 * b])), currin])
