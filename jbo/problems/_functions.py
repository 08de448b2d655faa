"""The classic functions on a box."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_count
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree, as_pytree
from jbo.problems._problem import Problem, floored, random_place
from jbo.spaces import Box


class _Shifted(Pytree):
    function: Callable[[Array], Array]
    shift: Array

    def __call__(self, x: Array) -> Array:
        return self.function(x - self.shift)


@unchecked
def _problem(
    function: Callable[[Array], Array],
    lower: Any,
    upper: Any,
    minimum: float,
    at: Any,
    key: Any = None,
) -> Problem:
    at = np.array(at, float)
    space = Box(lower + 0 * at, upper)
    if key is None:
        return floored(function, space, minimum, at)
    moved = lower + (upper - lower) * random_place(key, len(at))
    return floored(_Shifted(as_pytree(function), moved - at), space, minimum, moved)


def branin() -> Problem:
    """Two dimensions, with three equal minima in a curved valley."""
    return _problem(branin_value, np.array([-5, 0]), [10, 15], 5 / (4 * math.pi), [math.pi, 2.275])


def branin_value(x: Array, error: Any = 0) -> Array:
    a, b = x[..., 0], x[..., 1]
    valley = b - (5.1 / (4 * math.pi**2) - error) * a**2 + 5 / math.pi * a - 6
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
    return _problem(hartmann6_value, 0, 1, -3.322368011415515, at)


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


def hartmann6_value(x: Array) -> Array:
    return -jnp.sum(hartmann6_wells(x), axis=-1)


def hartmann6_wells(x: Array) -> Array:
    # Copies, since JAX would reuse an array's float32 conversion once x64 is switched on.
    depths, widths, centres = (jnp.asarray(a.copy()) for a in (_DEPTHS, _WIDTHS, _CENTRES))
    distances = jnp.sum(widths * (x[..., None, :] - centres) ** 2, axis=-1)
    return depths * jnp.exp(-distances)


def rosenbrock(dim: int = 2, *, key: Array | None = None) -> Problem:
    """A narrow curved valley, on [-5, 10]. A `key` moves the minimum to a random place."""
    return _problem(_rosenbrock, -5, 10, 0, np.ones(as_count(dim, "dim", minimum=2)), key)


def _rosenbrock(x: Array) -> Array:
    head, tail = x[..., :-1], x[..., 1:]
    return jnp.sum(100 * (tail - head**2) ** 2 + (head - 1) ** 2, axis=-1)


def ackley(dim: int = 2, *, key: Array | None = None) -> Problem:
    """A rippled funnel, on [-5, 10]. A `key` moves the minimum from 0 to a random place."""
    return _problem(ackley_value, -5, 10, 0, np.zeros(as_count(dim, "dim")), key)


def ackley_value(x: Array) -> Array:
    funnel = -20 * jnp.expm1(-0.2 * jnp.sqrt(jnp.mean(x**2, axis=-1)))
    return funnel + math.e - jnp.exp(jnp.mean(jnp.cos(2 * math.pi * x), axis=-1))


def levy(dim: int = 2, *, key: Array | None = None) -> Problem:
    """A rugged bowl, on [-10, 10]. A `key` moves the minimum to a random place."""
    return _problem(_levy, -10, 10, 0, np.ones(as_count(dim, "dim")), key)


def _levy(x: Array) -> Array:
    w = (x + 3) / 4
    body, last = w[..., :-1], w[..., -1]
    middle = jnp.sum((body - 1) ** 2 * (1 + 10 * jnp.sin(math.pi * body + 1) ** 2), axis=-1)
    end = (last - 1) ** 2 * (1 + jnp.sin(2 * math.pi * last) ** 2)
    return jnp.sin(math.pi * w[..., 0]) ** 2 + middle + end


def rastrigin(dim: int = 2, *, key: Array | None = None) -> Problem:
    """A bowl with a local minimum at every integer point, on [-5.12, 5.12].

    The least is at the centre, which flatters most searches. A `key` moves it to a random place.
    """
    return _problem(_rastrigin, -5.12, 5.12, 0, np.zeros(as_count(dim, "dim")), key)


def _rastrigin(x: Array) -> Array:
    return jnp.sum(x**2 + 10 - 10 * jnp.cos(2 * math.pi * x), axis=-1)
