"""Predictions of warped gains, mapped back to the user's units."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import control
from jbo._core.linalg import dot
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree, static, take
from jbo._core.special import gauss_hermite, positive, safe_sqrt
from jbo._core.statistics import nonzero
from jbo.learning import FittedModel
from jbo.models._base import Predictor
from jbo.models._prediction import JointPrediction, Prediction, as_values
from jbo.spaces import encode
from jbo.spaces._space import Space
from jbo.warps._base import Bijection

_NUM_NODES = 48


class Unwarp(Pytree):
    """From a warped gain to the user's value."""

    bijection: Bijection
    sign: Array

    def __call__(self, gain: Array) -> Array:
        return self.sign * self.bijection.inverse(gain)

    @unchecked
    def quantile(self, latent: Prediction, q: Any) -> Array:
        """When minimising, a high value is a low gain."""
        return self(latent.toward(self.sign, q))

    @unchecked
    def log_density(self, latent: Prediction, y: Array) -> Array:
        gain, log_slope = self.bijection.forward(self.sign * y)
        return latent.log_density(gain) + log_slope


_gauss_hermite = partial(gauss_hermite, _NUM_NODES)


def _deviations(model: FittedModel, latent: Prediction) -> tuple[Array, Array]:
    """The mean (n,), and the deviations from it (n, nodes) at Gauss-Hermite nodes."""
    median, (nodes, weights) = model.unwarp(latent.mean), _gauss_hermite()
    offsets = model.unwarp(latent.mean[:, None] + latent.std[:, None] * nodes) - median[:, None]
    shift = dot(offsets, weights)
    return median + shift, offsets - shift[:, None]


def predict_values(model: FittedModel, x: Array, noisy: bool) -> Prediction:
    latent = model.posterior.predict_at(x, noisy)
    mean, deviations = _deviations(model, latent)
    unit = nonzero(jax.lax.stop_gradient(jnp.max(jnp.abs(deviations), axis=1)))
    std = unit * safe_sqrt(dot((deviations / unit[:, None]) ** 2, _gauss_hermite()[1]))
    unwarp = jax.tree.map(lambda v: jnp.full(len(x), v), Unwarp(model.bijection, model.sign))
    return WarpedPrediction(mean, std**2, std, latent, unwarp)


def _predict_joint(model: FittedModel, x: Array, noisy: bool) -> JointPrediction:
    """Mehler's formula: `cov(g(a), g(b)) = Σₖ gₖ(a) gₖ(b) ρᵏ`, over Hermite coefficients gₖ."""
    joint = model.posterior.predict_joint_at(x, noisy)
    latent = Prediction(joint.mean, jnp.diag(joint.covariance))
    (mean, deviations), (nodes, weights) = _deviations(model, latent), _gauss_hermite()
    norms = np.sqrt([float(math.factorial(k)) for k in range(_NUM_NODES)])
    hermite = np.polynomial.hermite_e.hermevander(nodes, _NUM_NODES - 1) / norms
    coefficients, std = dot(deviations, weights[:, None] * hermite), positive(latent.std)
    correlation = jnp.clip(joint.covariance / std / std[:, None], -1, 1)

    def horner(total: Array, column: Array) -> tuple[Array, None]:
        return jnp.outer(column, column) + correlation * total, None

    covariance, _ = control.scan(horner, jnp.zeros_like(correlation), coefficients.T, reverse=True)
    return JointPrediction(mean, covariance)


class WarpedPrediction(Prediction):
    _std: Array  # whose square may be beyond the dtype
    _latent: Prediction  # with a last axis of outputs
    _unwarp: Unwarp

    @property
    def std(self) -> Array:
        return self._std

    @unchecked
    def quantile(self, q: Any) -> Array:
        return self._each_unwarp().quantile(self._latent, q)

    @unchecked
    def log_density(self, y: Any) -> Array:
        return self._each_unwarp().log_density(self._latent, as_values(y, self.mean.shape))

    def _each_unwarp(self) -> Unwarp:
        return jax.tree.map(lambda leaf: leaf.reshape(self.mean.shape), self._unwarp)


class Surrogate(Predictor):
    space: Space
    model: FittedModel
    squeeze: bool = static()  # one column, whose answers have no axis for it

    def point_reader(self) -> Callable[[Any], Array]:
        return _Reader(self.space)

    def over_columns(self, function: Callable[..., Any], key: Array | None = None) -> Any:
        keys = () if key is None else (jax.random.split(key, self.model.sign.size),)
        answers = self.model.over_columns(function, *keys)
        return jax.tree.map(lambda leaf: leaf[..., 0], answers) if self.squeeze else answers

    def predict_at(self, x: Array, noisy: bool) -> Prediction:
        return self.over_columns(lambda one: predict_values(one, x, noisy))

    def predict_joint_at(self, x: Array, noisy: bool) -> JointPrediction:
        return self.over_columns(lambda one: _predict_joint(one, x, noisy))

    def sample_at(self, x: Array, key: Array, num_samples: int) -> Array:
        return self.over_columns(
            lambda one, k: one.unwarp(one.posterior.sample_at(x, k, num_samples)), key
        )

    def draw(self, key: Array) -> Callable[[Array], Array]:
        model = self.model if self.model.sign.ndim else take(self.model, None)
        keys = jax.random.split(key, len(model.sign))
        paths = jax.vmap(lambda one, key: one.posterior.draw(key))(model, keys)
        return _Path(paths, Unwarp(model.bijection, model.sign), self.squeeze)


class _Reader(Pytree):
    space: Space

    def __call__(self, x: Any) -> Array:
        return encode(self.space, x)


class _Path(Pytree):
    paths: Callable[[Array], Array]
    unwarp: Unwarp
    squeeze: bool = static()

    def __call__(self, x: Array) -> Array:
        values = self.unwarp(jax.vmap(lambda path: path(x), out_axes=-1)(self.paths))
        return values[..., 0] if self.squeeze else values
