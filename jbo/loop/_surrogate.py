"""The loop's model, in the user's units."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import is_concrete
from jbo._core.linalg import dot
from jbo._core.pytree import Pytree, static, take
from jbo._core.special import positive
from jbo.loop._records import Status
from jbo.loop._result import is_feasible, point_at
from jbo.loop._state import State, check_state, context_of, plan_for
from jbo.models import Posterior
from jbo.models._base import Predictor
from jbo.models._prediction import JointPrediction, Prediction
from jbo.spaces._space import Space
from jbo.strategies._bayes import BayesOpt
from jbo.strategies._modelling import Fitted, outputs_of
from jbo.warps import Bijection

_FIT_STEPS = 50
_NUM_NODES = 48


def surrogate(state: State, *, constraints: bool = False) -> Predictor:
    """A model of every successful trial, for `predict`, `predict_joint`, `sample` and so on.

    It takes the space's points and answers in the user's units: moments and quantiles come back
    through the warp. With several objectives, or `constraints=True`, answers gain a last axis.

    >>> state = jbo.init(jbo.spaces.Box([0], [10]), key=jax.random.key(0), capacity=8)
    >>> state = jbo.observe(state, [0, 2, 4, 6, 8, 10], [100, 120, 140, 160, 180, 200])
    >>> round(float(jbo.predict(jbo.surrogate(state), [5.0]).mean))
    150
    """
    check_state(state)
    if constraints and not state.table.constraints.shape[1]:
        raise ValueError("the state has no constraints to model")
    return surrogate_of(state, refitted(state), constraints=constraints)


def recommend(state: State) -> Any:
    """The tried point with the best posterior mean, of those that the model holds feasible.

    With noise, this is a better answer than `result(state).x`, which is the luckiest reading.

    >>> state = jbo.init(jbo.spaces.Box([0], [10]), key=jax.random.key(0), capacity=8)
    >>> jbo.recommend(jbo.observe(state, [0, 2, 4, 6, 8], [9, 4, 1, 0, 1])).tolist()
    [6.0]
    """
    check_state(state)
    if len(state.maximize) > 1:
        raise ValueError("with several objectives there is no best point: use history.pareto")
    return _recommend(state, refitted(state))


def refitted(state: State) -> Fitted:
    """The models of the successful trials, fitted to convergence."""
    check_state(state)
    if is_concrete(state.table.status) and Status.DONE not in np.asarray(state.table.status):
        raise ValueError("no trial has succeeded yet, so there is nothing to model")
    return _refitted(state)


@jax.jit
def _refitted(state: State) -> Fitted:
    status = state.table.status
    without_failures = state.table.replace(
        status=jnp.where(status == Status.FAILED, Status.CANCELLED, status)
    )
    return fitted_to(state.replace(table=without_failures), _FIT_STEPS)


def fitted_to(state: State, steps: int) -> Fitted:
    """The strategy's model, or else the default one, after `steps` more steps of fitting."""
    context, strategy = context_of(state, 1, plan_for(state)), state.strategy
    modeller = (strategy if isinstance(strategy, BayesOpt) else BayesOpt())._modeller(context)
    if isinstance(strategy, BayesOpt):
        return modeller.fit(context, strategy._hyperparameters(state.memory), steps)[1]
    return modeller.fit(context, modeller.start(context), _FIT_STEPS)[1]


@jax.jit
def _recommend(state: State, fitted: Fitted) -> Any:
    x, done = state.space.embed(state.table.unit), state.table.status == Status.DONE
    means = jax.vmap(lambda one: one.posterior.moments(x)[0])(fitted)
    thresholds = jax.vmap(lambda one: one.bijection.forward(jnp.zeros(1))[0])(fitted)
    # A reading that breaks a constraint is overruled only by a clear margin.
    margins = (means - thresholds)[1:] / fitted.spread[1:, None]
    eligible = done & (margins >= jnp.where(is_feasible(state), -0.01, 0.01)).all(axis=0)
    eligible = jnp.where(eligible.any(), eligible, is_feasible(state))
    return point_at(state, jnp.argmax(jnp.where(eligible, means[0], -jnp.inf)), eligible.any())


def surrogate_of(state: State, fitted: Fitted, *, constraints: bool = False) -> Predictor:
    count = len(state.maximize)
    signs = outputs_of(context_of(state, 1, plan_for(state))._first(1)).sign
    outputs = _Output(fitted.posterior, _Unwarp(fitted.bijection, signs))
    chosen = take(outputs, slice(count, None) if constraints else slice(count))
    return Surrogate(state.space, chosen, squeeze=count == 1 and not constraints)


class _Unwarp(Pytree):
    bijection: Bijection
    sign: Array

    def __call__(self, gain: Array) -> Array:
        return self.sign * self.bijection.inverse(gain)


def _gauss_hermite() -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NUM_NODES)
    return nodes, weights / weights.sum()


class _Output(Pytree):
    posterior: Posterior
    unwarp: _Unwarp

    def deviations(self, latent: Prediction) -> tuple[Array, Array]:
        """The mean (n,), and the deviations from it (n, nodes) at Gauss-Hermite nodes."""
        median, (nodes, weights) = self.unwarp(latent.mean), _gauss_hermite()
        offsets = self.unwarp(latent.mean[:, None] + latent.std[:, None] * nodes) - median[:, None]
        shift = dot(offsets, weights)
        return median + shift, offsets - shift[:, None]

    def predict(self, x: Array, noisy: bool) -> tuple[Array, Array, Prediction]:
        latent = self.posterior._predict(x, noisy)
        mean, deviations = self.deviations(latent)
        return mean, dot(deviations**2, _gauss_hermite()[1]), latent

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
    _latent: Prediction  # with a last axis of outputs
    _unwarp: _Unwarp

    def quantile(self, q: Any) -> Array:
        middle = self._latent.mean
        flipped = middle + self._unwarp.sign * (self._latent.quantile(q) - middle)
        unwarp = jax.tree.map(lambda leaf: leaf.reshape(middle.shape), self._unwarp)
        return unwarp(flipped)


class Surrogate(Predictor):
    space: Space
    outputs: _Output
    squeeze: bool = static()

    def _reader(self) -> Callable[[Any], Array]:
        return _Reader(self.space)

    def _predict(self, x: Array, noisy: bool) -> Prediction:
        def one(output: _Output) -> Prediction:
            unwarp = jax.tree.map(lambda leaf: jnp.full(len(x), leaf), output.unwarp)
            return WarpedPrediction(*output.predict(x, noisy), unwarp)

        return _over_outputs(one, self.squeeze, self.outputs)

    def _predict_joint(self, x: Array, noisy: bool) -> JointPrediction:
        return _over_outputs(
            lambda output: output.predict_joint(x, noisy), self.squeeze, self.outputs
        )

    def _sample(self, x: Array, key: Array, num_samples: int) -> Array:
        def one(output: _Output, key: Array) -> Array:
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
        return self.space.inputs(self.space.read(x))


class _Path(Pytree):
    paths: Callable[[Array], Array]
    unwarp: _Unwarp
    squeeze: bool = static()

    def __call__(self, x: Array) -> Array:
        return _over_outputs(
            lambda path, unwarp: unwarp(path(x)), self.squeeze, self.paths, self.unwarp
        )
