"""Initial designs: where to look before there is anything to model."""

import abc

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core.pytree import Pytree
from jbo._core.sobol import sobol

__all__ = ["LatinHypercube", "Random", "Sobol"]


class Design(Pytree):
    @abc.abstractmethod
    def points(self, key: Array, indices: Array, size: int, dim: int) -> Array:
        """The unit points (n, dim) at `indices` (n,), of a design planned for `size` points."""


class Sobol(Design):
    """A scrambled Sobol sequence: evenly spread however many points are taken.

    >>> strategy = jbo.BayesOpt(design=jbo.designs.Sobol(), num_initial=16)
    """

    def points(self, key: Array, indices: Array, size: int, dim: int) -> Array:
        return sobol(key, indices, dim)


class LatinHypercube(Design):
    """One point in each of `num_initial` equal slices of every axis.

    >>> strategy = jbo.BayesOpt(design=jbo.designs.LatinHypercube(), num_initial=12)
    """

    def points(self, key: Array, indices: Array, size: int, dim: int) -> Array:
        def point(index: Array) -> Array:
            order, offset = jax.random.uniform(
                jax.random.fold_in(key, index // size), (2, size, dim)
            )
            row = index % size
            return (jnp.argsort(order, axis=0)[row] + offset[row]) / size

        return jax.vmap(point)(indices)


class Random(Design):
    """Independent uniform points.

    >>> strategy = jbo.BayesOpt(design=jbo.designs.Random())
    """

    def points(self, key: Array, indices: Array, size: int, dim: int) -> Array:
        return jax.vmap(lambda i: jax.random.uniform(jax.random.fold_in(key, i), (dim,)))(indices)
