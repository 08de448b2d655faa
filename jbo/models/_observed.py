"""Predictions of values that are observed through a likelihood."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core.compilation import jit
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree
from jbo.likelihoods import _integrals
from jbo.likelihoods._base import Likelihood
from jbo.models._prediction import Prediction, as_share, as_values

_BATCH = 1024  # points integrated at once


def observed(likelihood: Likelihood, latent: Prediction) -> Prediction:
    count = len(latent.mean)
    each = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *jnp.shape(leaf))), likelihood)
    if type(likelihood.given).moments is Likelihood.moments:
        return DensityOnly(latent, each)  # type: ignore[return-value]
    return Observed(*jax.vmap(likelihood.moments)(latent.mean, latent.variance), latent, each)


class Observed(Prediction):
    _latent: Prediction
    _likelihood: Likelihood  # a copy for each point, so that it is reshaped with them

    @unchecked
    def log_density(self, y: Any) -> Array:
        return _at_each(_integrals.log_predictive, self, as_values(y, self._latent.mean.shape))

    @unchecked
    def quantile(self, q: Any) -> Array:
        return self.toward(jnp.ones(()), q)

    def toward(self, sign: Array, q: Any) -> Array:
        shares = jnp.tensordot(as_share(q), jnp.ones_like(self.mean), axes=0, precision="highest")
        return _at_each(_integrals.quantile, self, jnp.where(sign < 0, 1 - shares, shares))


class DensityOnly(Pytree):
    """What a likelihood without `moments` can say."""

    _latent: Prediction
    _likelihood: Likelihood

    log_density = Observed.log_density

    def __getattr__(self, name: str) -> Any:
        if name not in ("mean", "variance", "std", "quantile", "toward"):
            raise AttributeError(name)
        raise NotImplementedError(
            f"{type(self._likelihood.given).__name__} has no moments(mean, variance), so a "
            "prediction with noisy=True has only its log_density"
        )


@jit(0)
def _at_each(function: Callable[..., Array], of: Observed, values: Array) -> Array:
    """`function` of each point, and each of its `values` (..., *points)."""
    shape, size = of._latent.mean.shape, of._latent.mean.size
    points = of._likelihood, of._latent.mean, of._latent.std
    points = jax.tree.map(lambda leaf: leaf.reshape(size, *leaf.shape[len(shape) :]), points)

    def one(pair: tuple[Array, Array]) -> Array:
        likelihood, mean, std = jax.tree.map(lambda leaf: leaf[pair[1] % size], points)
        return function(likelihood, pair[0], mean, std)

    pairs = values.ravel(), jnp.arange(values.size)
    return lax.map(one, pairs, batch_size=_BATCH).reshape(values.shape)
