"""Test functions with known minima, and functions drawn from a Gaussian process.

>>> problem = jbo.problems.branin()
>>> found = jbo.minimize(problem, problem.space, key=jax.random.key(0), budget=40)
>>> bool(found.value - problem.minimum < 0.05)
True
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_count, as_key, as_points
from jbo._core.compilation import jit
from jbo._core.dataset import Dataset
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree, as_pytree
from jbo._core.sobol import sobol
from jbo._core.solver import bfgs
from jbo.kernels import Kernel, Matern52
from jbo.models import GaussianProcess
from jbo.models._regression import condition, sample_function
from jbo.spaces import Box

__all__ = [
    "Problem",
    "ackley",
    "branin",
    "goldstein_price",
    "gp_draw",
    "hartmann6",
    "levy",
    "rastrigin",
    "rosenbrock",
]


class Problem(Pytree):
    """A function from points (..., d) of `space` to values, with a `minimum` at `minimizer`."""

    _function: Callable[[Array], Array]
    space: Box
    minimum: Any
    minimizer: Any

    @unchecked
    def __call__(self, x: Any) -> Array:
        value = self._function(jnp.asarray(as_points(x, self.space.dim)))
        # Rounding, or a minimum that was estimated, must not make a regret negative.
        least = self.minimum + abs(self.minimum) * (2**-23 * (value.dtype != np.float64))
        return jnp.maximum(value, least)


def _problem(
    function: Callable[[Array], Array], lower: Any, upper: Any, minimum: float, at: Any
) -> Problem:
    at = np.array(at, float)
    return Problem(as_pytree(function), Box(lower + 0 * at, upper), np.array(minimum, float), at)


def branin() -> Problem:
    """Two dimensions, with three equal minima in a curved valley."""
    return _problem(_branin, np.array([-5, 0]), [10, 15], 5 / (4 * math.pi), [math.pi, 2.275])


def _branin(x: Array) -> Array:
    a, b = x[..., 0], x[..., 1]
    valley = b - 5.1 / (4 * math.pi**2) * a**2 + 5 / math.pi * a - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * jnp.cos(a) + 10


def goldstein_price() -> Problem:
    """Two dimensions, with values from 3 to a million."""
    return _problem(_goldstein_price, -2, 2, 3, [0, -1])


def _goldstein_price(x: Array) -> Array:
    u, v = x[..., 0] + x[..., 1], 2 * x[..., 0] - 3 * x[..., 1]
    return (1 + (u + 1) ** 2 * (19 - 14 * u + 3 * u**2)) * (30 + v**2 * (18 - 16 * v + 3 * v**2))


def hartmann6() -> Problem:
    """Six dimensions: four Gaussian wells, the second deepest of them wide."""
    at = [0.20168951, 0.15001069, 0.47687397, 0.27533243, 0.31165162, 0.65730053]
    return _problem(_hartmann6, 0, 1, -3.322368011415515, at)


_DEPTHS = np.array([1.0, 1.2, 3.0, 3.2])
_WIDTHS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def _hartmann6(x: Array) -> Array:
    # Copies, since JAX would reuse an array's float32 conversion once x64 is switched on.
    depths, widths, centres = (jnp.asarray(a.copy()) for a in (_DEPTHS, _WIDTHS, _CENTRES))
    distances = jnp.sum(widths * (x[..., None, :] - centres) ** 2, axis=-1)
    return -jnp.sum(depths * jnp.exp(-distances), axis=-1)


def rosenbrock(dim: int = 2) -> Problem:
    """A narrow curved valley, on [-5, 10]."""
    return _problem(_rosenbrock, -5, 10, 0, np.ones(as_count(dim, "dim", minimum=2)))


def _rosenbrock(x: Array) -> Array:
    head, tail = x[..., :-1], x[..., 1:]
    return jnp.sum(100 * (tail - head**2) ** 2 + (head - 1) ** 2, axis=-1)


def ackley(dim: int = 2) -> Problem:
    """A rippled funnel, on [-5, 10], so that the minimum is not at the centre."""
    return _problem(_ackley, -5, 10, 0, np.zeros(as_count(dim, "dim")))


def _ackley(x: Array) -> Array:
    funnel = -20 * jnp.expm1(-0.2 * jnp.sqrt(jnp.mean(x**2, axis=-1)))
    return funnel + math.e - jnp.exp(jnp.mean(jnp.cos(2 * math.pi * x), axis=-1))


def levy(dim: int = 2) -> Problem:
    """A rugged bowl, on [-10, 10]."""
    return _problem(_levy, -10, 10, 0, np.ones(as_count(dim, "dim")))


def _levy(x: Array) -> Array:
    w = (x + 3) / 4
    body, last = w[..., :-1], w[..., -1]
    middle = jnp.sum((body - 1) ** 2 * (1 + 10 * jnp.sin(math.pi * body + 1) ** 2), axis=-1)
    end = (last - 1) ** 2 * (1 + jnp.sin(2 * math.pi * last) ** 2)
    return jnp.sin(math.pi * w[..., 0]) ** 2 + middle + end


def rastrigin(dim: int = 2) -> Problem:
    """A bowl with a local minimum at every integer point, on [-5.12, 5.12]."""
    return _problem(_rastrigin, -5.12, 5.12, 0, np.zeros(as_count(dim, "dim")))


def _rastrigin(x: Array) -> Array:
    return jnp.sum(x**2 + 10 - 10 * jnp.cos(2 * math.pi * x), axis=-1)


@unchecked
def gp_draw(dim: int, *, key: Array, kernel: Kernel | None = None) -> Problem:
    """A function on the unit cube, from a zero-mean GP: by default Matérn-5/2, lengthscale 0.2√d.

    Its minimum is found by gradient searches from the best 8 d² of many points, up to 1,024. Should
    the draw go lower anywhere, it is cut off there.

    >>> problem = jbo.problems.gp_draw(2, key=jax.random.key(0))
    >>> bool(problem.minimum <= problem(jnp.array([0.5, 0.5])))
    True
    """
    dim = as_count(dim, "dim")
    kernel = Matern52(lengthscale=0.2 * math.sqrt(dim), variance=1.0) if kernel is None else kernel
    nothing = Dataset(np.zeros((0, dim)), np.zeros(0))
    function = sample_function(
        condition(GaussianProcess(kernel=kernel, noise_variance=0), nothing), key=key
    )
    minimizer, minimum = _search(function, as_key(key), dim)
    return Problem(function, Box(np.zeros(dim), np.ones(dim)), minimum, minimizer)


@jit(2)
def _search(function: Callable[[Array], Array], key: Array, dim: int) -> tuple[Array, Array]:
    count = min(max(8 * dim**2, 16), 1024)
    points = jnp.clip(1.2 * sobol(key, jnp.arange(max(2048, 16 * count)), dim) - 0.1, 0, 1)
    starts = points[jnp.argsort(function(points))[:count]]
    found = jax.vmap(lambda x: bfgs(function, x, (0.0, 1.0), steps=40, first_step=0.02))(starts)
    return found.x[jnp.argmin(found.value)], jnp.min(found.value)
