"""The functions on priors and posteriors: they check their input, then call a compiled method."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core.checks import as_count, as_key, check_size, check_type, is_concrete
from jbo._core.compilation import jit
from jbo._core.dataset import Dataset
from jbo._core.learned import unfitted
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree
from jbo.models._base import Model, Posterior, Predictor, check_gradients
from jbo.models._prediction import JointPrediction, Prediction

P = TypeVar("P", bound=Posterior)


@unchecked
def condition(prior: Model, data: Dataset, *, capacity: int | None = None) -> Posterior:
    """The posterior `p(f | data)`. Nothing is fitted or rescaled.

    With `capacity`, a GP's posterior has room for that many rows, and `update` keeps its shapes.
    Input that would be refused gives, under a trace, a posterior whose `.ok` is false.

    >>> prior = jbo.models.BayesianLinear(weight_covariance=1.0, noise_variance=1.0)
    >>> round(float(jbo.condition(prior, jbo.Dataset([[1.0]], [3.0])).weight_mean[0]), 3)
    1.5
    """
    _check_fitted(prior, data)
    if capacity is not None:
        capacity = as_count(capacity, "capacity", minimum=0)
    posterior = _checked(_condition(prior, data, capacity))
    return posterior.replace(columns=data.columns, takes_gradients=prior.uses_gradients)


@unchecked
def update(posterior: P, data: Dataset) -> P:
    """The posterior of the old and the new data together.

    Shapes are kept, so the posterior can be a scan's carry: always for the linear model, at O(p²)
    a row, and for a GP that was given a `capacity`, at O(capacity²) a row.

    >>> prior = jbo.models.BayesianLinear(weight_covariance=1.0, noise_variance=1.0)
    >>> data = jbo.Dataset([[1.0]], [3.0])
    >>> round(float(jbo.update(jbo.condition(prior, data), data).weight_mean[0]), 3)
    2.0
    """
    check_type(posterior, Posterior, "posterior")
    check_type(data, Dataset, "data")

    def in_order(rows: Any) -> Array:
        if posterior.columns and data.columns:
            rows = dict(zip(data.columns, rows.T, strict=True))
        return _points(posterior, rows)

    check_gradients(data, posterior.takes_gradients, posterior)
    x, gradient = jax.tree.map(in_order, (data.x, data.gradient))
    return _checked(_update(posterior, data.replace(x=x, gradient=gradient)))


@unchecked
def log_evidence(prior: Model, data: Dataset) -> Array:
    """`log p(y | x) = log N(y; prior mean, prior covariance + noise)`, a scalar.

    >>> prior = jbo.models.BayesianLinear(weight_covariance=0.5, noise_variance=0.5)
    >>> round(float(jbo.log_evidence(prior, jbo.Dataset([[1.0]], [0.0]))), 3)
    -0.919
    """
    _check_fitted(prior, data)
    value = _log_evidence(prior, data)
    if is_concrete(value) and jnp.isnan(value):
        condition(prior, data)  # which names the cause
    return value


@unchecked
def leave_one_out(prior: Model, data: Dataset, *, noisy: bool = True) -> Prediction:
    """A prediction (n,) of each row's value from the other rows, with the hyperparameters held.

    Rows at one point leave together. With `noisy=False` it is of the latent function. A masked
    row's entry means nothing. For a GP it is `N(yᵢ - [K⁻¹y]ᵢ / K⁻¹ᵢᵢ, 1 / K⁻¹ᵢᵢ)` as GPyTorch's
    leave-one-out score has it, and the linear and sparse models have closed forms too. With a
    `likelihood` it is approximate: each row's own term is divided out of the posterior. A model
    of your own, or one with observed gradients, is conditioned n times.

    >>> prior = jbo.models.BayesianLinear(weight_covariance=1.0, noise_variance=1.0)
    >>> data = jbo.Dataset([1.0, 2.0], [3.0, 4.0])
    >>> round(float(jbo.leave_one_out(prior, data).log_density(data.y).sum()), 2)
    -3.46
    """
    _check_fitted(prior, data)
    held_out = _leave_one_out(prior, data, bool(noisy))
    if is_concrete(held_out) and any(jnp.isnan(leaf).any() for leaf in jax.tree.leaves(held_out)):
        condition(prior, data)  # which names the cause
    return held_out


@unchecked
def predict(posterior: Predictor, x: Any, *, noisy: bool = False) -> Prediction:
    """The `.mean`, `.variance`, `.std`, `.quantile(q)` and `.log_density(y)` at `x` (..., d).

    Each is (...), and describes the latent function; or with `noisy=True` an observed value,
    through the prior's noise or likelihood. Memory is bounded however many points there are.

    >>> prior = jbo.models.BayesianLinear(weight_covariance=1.0, noise_variance=1.0)
    >>> posterior = jbo.condition(prior, jbo.Dataset([[1.0]], [3.0]))
    >>> prediction = jbo.predict(posterior, [[1.0], [2.0]], noisy=True)
    >>> [round(variance, 3) for variance in prediction.variance.tolist()]
    [1.5, 3.0]
    """
    return _predict(posterior, _points(posterior, x), bool(noisy))


@unchecked
def predict_joint(posterior: Predictor, x: Any, *, noisy: bool = False) -> JointPrediction:
    """The `.mean` (..., q) and `.covariance` (..., q, q) of each set of points in `x` (..., q, d).

    >>> prior = jbo.models.BayesianLinear(weight_covariance=1.0, noise_variance=1.0)
    >>> posterior = jbo.condition(prior, jbo.Dataset([[1.0]], [3.0]))
    >>> round(float(jbo.predict_joint(posterior, [[1.0], [2.0]]).covariance[0, 1]), 3)
    1.0
    """
    return _predict_joint(posterior, _point_sets(posterior, x), bool(noisy))


@unchecked
def sample(posterior: Predictor, x: Any, *, key: Array, num_samples: int) -> Array:
    """Joint draws (num_samples, ..., q) of the latent function at the points `x` (..., q, d).

    >>> prior = jbo.models.BayesianLinear(weight_covariance=1.0, noise_variance=1.0)
    >>> posterior = jbo.condition(prior, jbo.Dataset([[1.0]], [3.0]))
    >>> jbo.sample(posterior, [[1.0], [2.0]], key=jax.random.key(0), num_samples=5).shape
    (5, 2)
    """
    count = as_count(num_samples, "num_samples")
    return _sample(posterior, _point_sets(posterior, x), as_key(key), count)


@unchecked
def sample_function(posterior: Predictor, *, key: Array) -> Callable[[Any], Array]:
    """One function drawn from the posterior: a differentiable pytree that maps (..., d) to (...).

    The linear model's is exact. A GP's corrects a prior draw of 1,024 random waves by the data:
    `g(x) + k(x, X) K⁻¹ (y - g(X) - ε)` (Wilson and others 2020, "Efficiently sampling functions
    from Gaussian process posteriors").

    >>> prior = jbo.models.BayesianLinear(weight_covariance=1.0, noise_variance=1.0)
    >>> posterior = jbo.condition(prior, jbo.Dataset([[1.0]], [3.0]))
    >>> f = jbo.sample_function(posterior, key=jax.random.key(0))
    >>> jax.grad(f)(jnp.ones(1)).shape
    (1,)
    """
    check_type(posterior, Predictor, "posterior")
    return _SampledFunction(_draw(posterior, as_key(key)), posterior.point_reader())


class _SampledFunction(Pytree):
    path: Callable[[Array], Array]
    read: Callable[[Any], Array]

    @unchecked
    def __call__(self, x: Any) -> Array:
        return _evaluate(self.path, self.read(x))


def _check_fitted(prior: Model, data: Dataset) -> None:
    check_type(prior, Model, "prior")
    check_type(data, Dataset, "data")
    check_gradients(data, prior.uses_gradients, prior)
    if missing := unfitted(prior):
        names = ", ".join(path[1:] for path in missing)
        raise ValueError(f"no value for {names}: give numbers, or use jbo.fit(prior, data).prior")


def _checked(posterior: P) -> P:
    if is_concrete(posterior.ok) and not posterior.ok:
        raise ValueError(posterior.failure())
    return posterior


def _points(posterior: Predictor, x: Any) -> Array:
    check_type(posterior, Predictor, "posterior")
    return posterior.point_reader()(x)


def _point_sets(posterior: Predictor, x: Any) -> Array:
    points = _points(posterior, x)
    points = points[None] if points.ndim == 1 else points
    q = points.shape[-2]
    check_size(points.size // points.shape[-1] * q, f"The covariance of {q} points", "use predict")
    return points


def _over_points(function: Callable[[Array], Any], x: Array) -> Any:
    flat = function(x.reshape(-1, x.shape[-1]))
    return jax.tree.map(lambda leaf: leaf.reshape(x.shape[:-1] + leaf.shape[1:]), flat)


@jit(2)
def _condition(prior: Model, data: Dataset, capacity: int | None) -> Posterior:
    return prior.condition_within(data.cleaned(), capacity)


@jit()
def _update(posterior: P, data: Dataset) -> P:
    return posterior.update(data.cleaned())


@jit()
def _log_evidence(prior: Model, data: Dataset) -> Array:
    return prior.log_evidence(data.cleaned())


@jit(2)
def _leave_one_out(prior: Model, data: Dataset, noisy: bool) -> Prediction:
    return prior.leave_one_out(data.cleaned(), jnp.arange(len(data.x)), noisy)


@jit(2)
def _predict(posterior: Predictor, x: Array, noisy: bool) -> Prediction:
    return _over_points(lambda x: posterior.predict_at(x, noisy), x)


@jit(2)
def _predict_joint(posterior: Predictor, x: Array, noisy: bool) -> JointPrediction:
    if x.ndim > 2:
        return jax.vmap(lambda x: _predict_joint(posterior, x, noisy))(x)
    return posterior.predict_joint_at(x, noisy)


@jit(3)
def _sample(posterior: Predictor, x: Array, key: Array, count: int) -> Array:
    if x.ndim > 2:
        each = jax.vmap(lambda x, key: _sample(posterior, x, key, count), out_axes=1)
        return each(x, jax.random.split(key, len(x)))
    return posterior.sample_at(x, key, count)


@jit()
def _draw(posterior: Predictor, key: Array) -> Callable[[Array], Array]:
    return posterior.draw(key)


@jit()
def _evaluate(path: Callable[[Array], Array], x: Array) -> Array:
    return _over_points(path, x)
