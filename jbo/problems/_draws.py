"""Functions drawn from a Gaussian process."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_count, as_key
from jbo._core.compilation import jit
from jbo._core.dataset import Dataset
from jbo._core.modes import unchecked
from jbo._core.sobol import sobol
from jbo._core.solver import bfgs
from jbo.kernels import Kernel, Matern52
from jbo.models import GaussianProcess
from jbo.models._regression import condition, sample_function
from jbo.problems._problem import Problem, floored
from jbo.spaces import Box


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
    return floored(function, Box(np.zeros(dim), np.ones(dim)), minimum, minimizer)


@jit(2)
def _search(function: Callable[[Array], Array], key: Array, dim: int) -> tuple[Array, Array]:
    count = min(max(8 * dim**2, 16), 1024)
    points = jnp.clip(1.2 * sobol(key, jnp.arange(max(2048, 16 * count)), dim) - 0.1, 0, 1)
    starts = points[jnp.argsort(function(points))[:count]]
    found = jax.vmap(lambda x: bfgs(function, x, (0.0, 1.0), steps=40, first_step=0.02))(starts)
    return found.x[jnp.argmin(found.value)], jnp.min(found.value)
