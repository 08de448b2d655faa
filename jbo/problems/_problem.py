"""A function, its space, and what is known of its optimum."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_key, as_points, as_setting
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree, as_pytree
from jbo.rows._outcome import Outcome, as_outcome
from jbo.spaces import Box, Pool
from jbo.spaces._constructors import as_space


class Problem(Pytree):
    """Minimise `function`, of one point of `space`. It returns what `jbo.minimize`'s may.

    `minimum` is the least feasible value, which is at `minimizer`. Several objectives have a
    `reference` (m,) instead, the worst values of interest, and the `hypervolume` of their true
    front. Without an optimum, `benchmark` measures regret from the best run.

    `problem(x)` is the true outcome, and `problem(x, key)` adds Gaussian noise of deviation `noise`
    to its value. In a `Box` or a `Pool`, `x` may be many points (..., d).

    >>> problem = jbo.problems.Problem(lambda x: jnp.sum(x**2), jbo.spaces.Box([-1], [2]), 0)
    >>> problem([[0.5], [2.0]]).tolist()
    [0.25, 4.0]
    """

    function: Callable[[Any], Any]
    space: Any
    minimum: Any
    minimizer: Any
    noise: Any
    reference: Any
    hypervolume: Any

    def __init__(
        self,
        function: Callable[[Any], Any],
        space: Any,
        minimum: Any = None,
        minimizer: Any = None,
        *,
        noise: Any = None,
        reference: Any = None,
        hypervolume: Any = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"function must be a function of one point, not {function!r:.80}")
        if isinstance(reference, Mapping):  # in the order that `minimize` gives named objectives
            reference = [reference[name] for name in sorted(reference)]
        numbers = {
            "minimum": minimum,
            "noise": noise,
            "reference": reference,
            "hypervolume": hypervolume,
        }
        for name, given in numbers.items():
            signed = name in ("minimum", "reference")
            self._set(**{name: None if given is None else as_setting(given, name, signed=signed)})
        if np.ndim(self.minimum) or np.ndim(self.hypervolume):
            raise ValueError(
                "minimum and hypervolume are scalars: several objectives have a reference"
            )
        self._set(function=as_pytree(function), space=as_space(space), minimizer=minimizer)

    @unchecked
    def __call__(self, x: Any, key: Array | None = None) -> Any:
        function = self.function
        if isinstance(self.space, Box | Pool):
            x = jnp.asarray(as_points(x, self.space.dim))
            for _ in x.shape[:-1]:
                function = jax.vmap(function)
        true = function(x)
        if key is None or self.noise is None:
            return true
        values, structure = jax.tree.flatten(as_outcome(true).value)
        stacked = jnp.stack(values, axis=-1) if len(values) > 1 else values[0]
        stacked += self.noise * jax.random.normal(as_key(key), jnp.shape(stacked))
        noisy = jax.tree.unflatten(
            structure, jnp.unstack(stacked, axis=-1) if len(values) > 1 else [stacked]
        )
        return true.replace(value=noisy) if isinstance(true, Outcome) else noisy


class _Floored(Pytree):
    function: Callable[[Array], Array]
    minimum: Any

    def __call__(self, x: Array) -> Array:
        value = self.function(x)
        least = self.minimum + abs(self.minimum) * (2**-23 * (value.dtype != np.float64))
        return jnp.maximum(value, least)


def floored(function: Callable[[Array], Array], space: Box, minimum: Any, at: Any) -> Problem:
    """So that neither rounding nor a minimum that was estimated makes a regret negative."""
    minimum = as_setting(minimum, "minimum", signed=True)
    return Problem(_Floored(as_pytree(function), minimum), space, minimum, at)


def random_place(key: Array, dim: int) -> Array:
    """For an optimum: uniform in the middle 80% of each side of the unit cube."""
    return jax.random.uniform(as_key(key), (dim,), minval=0.1, maxval=0.9)
