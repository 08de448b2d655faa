"""What an acquisition knows: the posteriors, in each of some fantasies of unknown results.

A pending point's value is unknown, and with noise so is an observed point's. A fantasy is one joint
draw of them. Given a fantasy, a new point is Gaussian again, so a closed-form acquisition applies,
and its average over fantasies is the Monte Carlo acquisition with one dimension integrated exactly.
"""

from collections.abc import Callable
from typing import Self

import jax.numpy as jnp
from jax import Array

from jbo._core.linalg import cholesky, dot, row_scale, solve_lower
from jbo._core.pytree import Pytree, each, static, take
from jbo._core.special import log_cdf, safe_sqrt, standard_score
from jbo.models import Posterior


class Fantasies(Pytree):
    """One output's posterior, given its latent values `mean + root @ normals` at some anchors."""

    posterior: Posterior
    anchors: Array  # (a, D)
    mask: Array  # (a,)
    root: Array  # (a, a)
    normals: Array  # (a, fantasies)

    @classmethod
    def at(cls, posterior: Posterior, anchors: Array, mask: Array, normals: Array) -> Self:
        root = jnp.eye(len(mask))
        if len(mask):
            covariance = jnp.where(
                mask[:, None] & mask, posterior.covariance(anchors, anchors), root
            )
            scale = jnp.where(mask, row_scale(posterior._rounding_scale(anchors)), 1)
            root, _ = cholesky(covariance, scale)
        return cls(posterior, anchors, mask, root, normals)

    def values(self) -> Array:
        """At the anchors, (fantasies, a)."""
        return self.posterior.moments(self.anchors)[0] + dot(self.root, self.normals).T

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean (fantasies, n) and the deviation (n,)."""
        mean, variance = self.posterior.moments(x)
        # A variance within rounding error of zero is only known to be that small.
        floor = jnp.finfo(x.dtype).eps * self.posterior._rounding_scale(x)
        if not len(self.mask):
            return mean[None], safe_sqrt(jnp.maximum(variance, floor))
        weights = solve_lower(self.root, (self.posterior.covariance(x, self.anchors) * self.mask).T)
        variance -= jnp.sum(weights**2, axis=0)
        return mean + dot(self.normals.T, weights), safe_sqrt(jnp.maximum(variance, floor))


class Belief(Pytree, kw_only=True):
    """What an acquisition is given. Values are gains: warped, and signed so that higher is better.

    Points are the model's inputs (n, D). There is one fantasy unless points are pending or the
    acquisition is `noisy`.
    """

    key: Array
    """A new one for each point."""
    num_trials: Array
    """How many came before this point, for settings that follow a schedule."""
    num_pending: Array
    """How many of those have no result yet."""
    gains: Array
    """(fantasies, points, objectives): of the points known or pending; -inf where infeasible."""
    incumbent: Array
    """The best point so far, (D,)."""
    spread: Array
    """The deviation of the gains observed, (objectives,)."""
    draw_points: Callable[[Array, int], Array] = static()
    """From a key and a count to random points of the space."""
    _as_gains: Callable[[Array], Array] = static()  # from values in the user's units
    _worst: Array
    _objectives: Fantasies
    _constraints: Fantasies | None
    _thresholds: Array  # the gain at which each constraint is met
    _told_noise: Array  # the variance that a reading near the incumbent has, beyond the model's

    @property
    def posterior(self) -> Posterior:
        """The first objective's, before any fantasy."""
        return take(self._objectives.posterior, 0)

    @property
    def best(self) -> Array:
        """The first objective's best feasible gain (fantasies,); a poor one if none is feasible."""
        return jnp.maximum(self.gains[..., 0].max(axis=1), self._worst[0] - 3 * self.spread[0])

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The objectives' mean (fantasies, n, objectives) and deviation (n, objectives)."""
        return _predict(self._objectives, x)

    def _log_feasible(self, x: Array) -> Array:
        assert self._constraints is not None
        mean, std = _predict(self._constraints, x)
        return jnp.sum(log_cdf(standard_score(mean - self._thresholds, std)), axis=-1)


def _predict(outputs: Fantasies, x: Array) -> tuple[Array, Array]:
    mean, std = each(lambda output: output.predict(x), outputs)
    return jnp.moveaxis(mean, 0, -1), std.T
