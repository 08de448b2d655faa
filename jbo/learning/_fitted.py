"""The fitted model of one role's columns, and its fantasies.

A pending point's value is unknown, and with noise so is an observed point's. A fantasy is one joint
draw of them. Given a fantasy, a new point is Gaussian again, so a closed-form acquisition applies,
and its average over fantasies is the Monte Carlo acquisition with one dimension integrated exactly.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core.dataset import Dataset
from jbo._core.lapack import inverse_of
from jbo._core.linalg import cholesky, dot, row_scale, solve_lower
from jbo._core.pytree import Pytree, take
from jbo._core.special import safe_sqrt
from jbo.models import Model, Posterior
from jbo.warps._base import Bijection


class Fantasies(Pytree):
    """The latent values at `x` are their mean plus `root @ normals`."""

    x: Array  # (a, D)
    mask: Array  # (a,)
    normals: Array  # (a, fantasies)
    root: Array  # (a, a)
    inverse: Array | None = None


class FittedModel(Pytree, kw_only=True):
    """`models[role]`. With several columns, each leaf of its fields has a leading axis of them."""

    prior: Model
    """The model, with a number for every hyperparameter."""
    posterior: Posterior
    """Of the warped gains, before any fantasy."""
    spread: Array
    """The deviation of the warped gains."""
    ok: Array
    """Whether the evidence, its gradient and the posterior were finite."""
    of_gains: Model  # `prior`, whose mean is in the user's sign, turned to the gains'
    bijection: Bijection
    sign: Array
    worst: Array  # the gain that a failure is given
    warped_worst: Array
    told_noise: Array | None  # (rows,), warped; not kept while streaming
    fantasies: Fantasies | None = None

    def predict(self, x: Array) -> tuple[Array, Array]:
        """Warped gains at `x` (n, D): mean (fantasies, n, columns) and deviation (n, columns)."""
        return self.over_columns(partial(FittedModel.moments, x=x))

    def warp(self, values: Any) -> Array:
        """From values (..., columns) in the user's units to warped gains."""
        return self.bijection.forward(self.sign * jnp.asarray(values))[0]

    def unwarp(self, gains: Array) -> Array:
        """From warped gains (..., columns) to values in the user's units."""
        return self.sign * self.bijection.inverse(gains)

    def over_columns(self, function: Callable[..., Any], *stacks: Any) -> Any:
        """Internal: `function` of each column, on a last axis. One is a plain call."""
        if self.sign.ndim:
            stacked = per_column(function, self, *stacks)
            return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), stacked)
        return jax.tree.map(lambda leaf: leaf[..., None], function(self, *take(stacks, 0)))

    def column(self, index: Any) -> Self:
        return take(self, index) if self.sign.ndim else self

    def as_seen(self, column: Any, x: Array) -> Dataset:
        data = column.data(x, self.worst)
        return data.warped(*self.bijection.forward(data.y))

    def given(self, x: Array, mask: Array, normals: Array) -> Self:
        """Internal: with more fantasies. The root is triangular, so earlier ones stay the same."""
        if self.sign.ndim:
            return per_column(lambda one, z: one.given(x, mask, z[None]), self, normals)
        normals = normals[0]
        if (old := self.fantasies) is not None:
            pairs = (old.x, x), (old.mask, mask), (old.normals, normals)
            x, mask, normals = map(jnp.concatenate, pairs)
        covariance = self.posterior.covariance(x, x)
        covariance = jnp.where(mask[:, None] & mask, covariance, jnp.eye(len(x)))
        scale = jnp.where(mask, row_scale(self.posterior.rounding_scale(x)), 1)
        return self.replace(fantasies=Fantasies(x, mask, normals, cholesky(covariance, scale)[0]))

    def fantasy_values(self) -> Array:
        given: Any = self.fantasies
        return self.posterior.moments(given.x)[0] + dot(given.root, given.normals).T

    def _weights(self, x: Array) -> Array:
        """(a, n): of each fantasy's normals, in the values at `x`."""
        given: Any = self.fantasies
        cross = (self.posterior.covariance(x, given.x) * given.mask).T
        return (
            solve_lower(given.root, cross) if given.inverse is None else dot(given.inverse, cross)
        )

    def inverted(self) -> Self:
        """Internal: for many small predictions, and no more data or fantasies."""
        if given := self.fantasies:
            given = given.replace(inverse=inverse_of(given.root))
        return self.replace(posterior=self.posterior.inverted(), fantasies=given)

    def covariance(self, a: Array, b: Array) -> Array:
        """Internal: of one column, given the fantasies."""
        covariance = self.posterior.covariance(a, b)
        if self.fantasies is None:
            return covariance
        return covariance - dot(self._weights(a).T, self._weights(b))

    def moments(self, x: Array) -> tuple[Array, Array]:
        mean, variance = self.posterior.moments(x)
        if (given := self.fantasies) is None:
            mean = mean[None]
        else:
            weights = self._weights(x)
            mean, variance = mean + dot(given.normals.T, weights), variance - jnp.sum(weights**2, 0)
        # A variance within rounding error of zero is only known to be that small.
        floor = jnp.finfo(x.dtype).eps * self.posterior.rounding_scale(x)
        return mean, safe_sqrt(jnp.maximum(variance, floor))


def per_column(function: Callable[..., Any], model: FittedModel, *rest: Any) -> Any:
    """In turn, since two batches of solves at once can deadlock jaxlib's CPU pool."""
    if not model.sign.ndim:
        return function(model, *rest)
    return lax.map(lambda column: function(*column), (model, *rest))
