"""Every `Learned` in a tree as the one flat vector that a solver moves."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import numpy_for
from jbo._core.learned import Learned, is_learned

T = TypeVar("T")

_REACH = 25.0  # of a coordinate without bounds


class Coordinates(Generic[T]):
    """A coordinate is zero at its initial value, and is a logarithm if the value is positive."""

    def __init__(self, tree: T) -> None:
        self._leaves, self._structure = jax.tree.flatten(tree, is_leaf=is_learned)
        self.learned = [leaf for leaf in self._leaves if is_learned(leaf)]
        self._sizes = [leaf.initial.size for leaf in self.learned]
        self.size = sum(self._sizes)

    def spread(self, per_learned: Callable[[Learned], Any]) -> Array:
        """A vector that holds one number for each `Learned`, repeated over its entries."""
        parts = [(per_learned(p), p.initial.shape) for p in self.learned]
        parts = [numpy_for(v).broadcast_to(v, shape).ravel() for v, shape in parts]
        return jnp.asarray(numpy_for(parts).concatenate([np.zeros(0), *parts]), float)

    def bounds(self) -> tuple[Array, Array]:
        return self.spread(lambda p: _limit(p, 0)), self.spread(lambda p: _limit(p, 1))

    def log_jacobian(self, vector: Array) -> Array:
        """What makes a hyperprior on a positive value one on its logarithm, less a constant."""

        def is_on_value(p: Learned) -> bool:
            return p.positive and bool(p.prior) and not getattr(p.prior, "_of_logarithm", False)

        return jnp.sum(self.spread(is_on_value) * vector)

    def at(self, vector: Array) -> tuple[T, Callable[[], Any]]:
        """The tree with numbers in place of every `Learned`, and their log hyperprior, deferred."""
        steps = jax.lax.split(vector, self._sizes) if self.learned else []
        pairs = [(p, p.value_at(step)) for p, step in zip(self.learned, steps, strict=True)]
        values = (p.repeated(value) for p, value in pairs)
        leaves = [next(values) if is_learned(leaf) else leaf for leaf in self._leaves]

        def log_prior() -> Any:
            densities = (p.prior(value) for p, value in pairs if p.prior)
            return sum(jnp.sum(d) if jnp.ndim(d) else d for d in densities)

        return jax.tree.unflatten(self._structure, leaves), log_prior


def _limit(p: Learned, side: int) -> Any:
    return (-_REACH, _REACH)[side] if p.bounds is None else p.step_to(p.bounds[side])
