"""Predictions of warped gains, mapped back to the user's units."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.linalg import dot
from jbo._core.pytree import Pytree, static, take
from jbo._core.special import positive, safe_sqrt
from jbo._core.statistics import nonzero
from jbo.models import Posterior
from jbo.models._base import Predictor
from jbo.models._prediction import JointPrediction, Prediction
from jbo.spaces._space import Space
from jbo.warps import Bijection

_NUM_NODES = 48


class Unwarp(Pytree):
    """From a warped gain to the user's value."""

    bijection: Bijection
    sign: Array

    def __call__(self, gain: Array) -> Array:
        return self.sign * self.bijection.inverse(gain)

    def quantile(self, latent: Prediction, q: Any) -> Array:
        """When minimising, a high value is a low gain."""
        return self(latent.mean + self.sign * (latent.quantile(q) - latent.mean))


def _gauss_hermite() -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NUM_NODES)
    return nodes, weights / weights.sum()


class Unwarped(Pytree):
    posterior: Posterior
    unwarp: Unwarp

    def deviations(self, latent: Prediction) -> tuple[Array, Array]:
        """The mean (n,), and the deviations from it (n, nodes) at Gauss-Hermite nodes."""
        median, (nodes, weights) = self.unwarp(latent.mean), _gauss_hermite()
        offsets = self.unwarp(latent.mean[:, None] + latent.std[:, None] * nodes) - median[:, None]
        shift = dot(offsets, weights)
        return median + shift, offsets - shift[:, None]

    def predict(self, x: Array, noisy: bool) -> tuple[Array, Array, Array, Prediction]:
        latent = self.posterior._predict(x, noisy)
        mean, deviations = self.deviations(latent)
        unit = nonzero(jax.lax.stop_gradient(jnp.max(jnp.abs(deviations), axis=1)))
        std = unit * safe_sqrt(dot((deviations / unit[:, None]) ** 2, _gauss_hermite()[1]))
        return mean, std**2, std, latent

    def predict_joint(self, x: Array, noisy: bool) -> JointPrediction:
        """Mehler's formula: `cov(g(a), g(b)) = Σₖ gₖ(a) gₖ(b) ρᵏ`, over Hermite coefficients gₖ."""
        joint = self.posterior._predict_joint(x, noisy)
        latent = Prediction(joint.mean, jnp.diag(joint.covariance))
        mean, deviations = self.deviations(latent)
        nodes, weights = _gauss_hermite()
        norms = np.sqrt([float(math.factorial(k)) for k in range(_NUM_NODES)])
        hermite = np.polynomial.hermite_e.hermevander(nodes, _NUM_NODES - 1) / norms
        coefficients = dot(deviations, weights[:, None] * hermite)
        correlation = jnp.clip(
            joint.covariance / positive(latent.std) / positive(latent.std)[:, None], -1, 1
        )

        def horner(total: Array, column: Array) -> tuple[Array, None]:
            return jnp.outer(column, column) + correlation * total, None

        covariance, _ = jax.lax.scan(
            horner, jnp.zeros_like(correlation), coefficients.T, reverse=True
        )
        return JointPrediction(mean, covariance)


class WarpedPrediction(Prediction):
    _std: Array  # whose square may be beyond the dtype
    _latent: Prediction  # with a last axis of outputs
    _unwarp: Unwarp

    @property
    def std(self) -> Array:
        return self._std

    def quantile(self, q: Any) -> Array:
        unwarp = jax.tree.map(lambda leaf: leaf.reshape(self.mean.shape), self._unwarp)
        return unwarp.quantile(self._latent, q)


class Surrogate(Predictor):
    space: Space
    outputs: Unwarped
    squeeze: bool = static()

    def _reader(self) -> Callable[[Any], Array]:
        return _Reader(self.space)

    def _predict(self, x: Array, noisy: bool) -> Prediction:
        def one(output: Unwarped) -> Prediction:
            unwarp = jax.tree.map(lambda leaf: jnp.full(len(x), leaf), output.unwarp)
            return WarpedPrediction(*output.predict(x, noisy), unwarp)

        return _over_outputs(one, self.squeeze, self.outputs)

    def _predict_joint(self, x: Array, noisy: bool) -> JointPrediction:
        return _over_outputs(
            lambda output: output.predict_joint(x, noisy), self.squeeze, self.outputs
        )

    def _sample(self, x: Array, key: Array, num_samples: int) -> Array:
        def one(output: Unwarped, key: Array) -> Array:
            return output.unwarp(output.posterior._sample(x, key, num_samples))

        return _over_outputs(one, self.squeeze, self.outputs, self._keys(key))

    def draw(self, key: Array) -> Callable[[Array], Array]:
        paths = jax.vmap(lambda output, key: output.posterior.draw(key))(
            self.outputs, self._keys(key)
        )
        return _Path(paths, self.outputs.unwarp, self.squeeze)

    def _keys(self, key: Array) -> Array:
        return jax.random.split(key, len(self.outputs.unwarp.sign))


def _over_outputs(function: Callable[..., Any], squeeze: bool, *stacks: Any) -> Any:
    return function(*take(stacks, 0)) if squeeze else jax.vmap(function, out_axes=-1)(*stacks)


class _Reader(Pytree):
    space: Space

    def __call__(self, x: Any) -> Array:
        inputs, unknown = _inputs(self.space, x := self.space.read(x))
        self.space.refuse(x, unknown)
        return inputs


@jax.jit
def _inputs(space: Space, x: Any) -> tuple[Array, Array]:
    """A model extrapolates along a real range, but knows nothing of a choice that is not there."""
    if not space.levels.any():
        return space.inputs(x), jnp.zeros(space.dim, bool)
    x = space.conform(x)
    unknown = space.outside(x) & (space.levels > 0)
    return jnp.where(unknown.any(axis=-1, keepdims=True), jnp.nan, space.inputs(x)), unknown


class _Path(Pytree):
    paths: Callable[[Array], Array]
    unwarp: Unwarp
    squeeze: bool = static()

    def __call__(self, x: Array) -> Array:
        return _over_outputs(
            lambda path, unwarp: unwarp(path(x)), self.squeeze, self.paths, self.unwarp
        )
