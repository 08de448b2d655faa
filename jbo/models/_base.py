"""What a model and a posterior are."""

import abc
import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core.checks import Columns, as_points
from jbo._core.dataset import Dataset
from jbo._core.learned import Learnable, unfitted
from jbo._core.linalg import cholesky, dot, row_scale
from jbo._core.pytree import Pytree, static, take
from jbo.models._prediction import JointPrediction, Prediction, with_noise

_CHUNK = 2048  # points predicted at once


def chunked(rows: Any) -> Any:
    """Each leaf (n, ...) as (chunks, size, ...). The last is filled with copies of the last row."""

    def split(leaf: Array) -> Array:
        count = math.ceil(len(leaf) / _CHUNK)
        padded = jnp.pad(leaf, [(0, -len(leaf) % count)] + [(0, 0)] * (leaf.ndim - 1), mode="edge")
        return padded.reshape(count, -1, *leaf.shape[1:])

    return jax.tree.map(split, rows)


def by_chunks(function: Callable[[Array], Any], x: Array) -> Any:
    """`function(x)`, which has a row for each of x's, in bounded memory."""
    if len(x) <= _CHUNK:
        return function(x)
    chunks = lax.map(function, chunked(x))
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[: len(x)], chunks)


class Predictor(Pytree):
    """Whatever `predict`, `predict_joint`, `sample` and `sample_function` accept."""

    @abc.abstractmethod
    def point_reader(self) -> Callable[[Any], Array]:
        """Internal: a pytree that turns the user's points into an array (..., d)."""

    @abc.abstractmethod
    def predict_at(self, x: Array, noisy: bool) -> Prediction:
        """Internal: at `x` (m, d)."""

    @abc.abstractmethod
    def predict_joint_at(self, x: Array, noisy: bool) -> JointPrediction:
        """Internal: at `x` (q, d)."""

    @abc.abstractmethod
    def sample_at(self, x: Array, key: Array, num_samples: int) -> Array:
        """Internal: draws (num_samples, q) at `x` (q, d)."""

    def draw(self, key: Array) -> Callable[[Array], Array]:
        """One function from points (m, d) to values (m,), as a pytree."""
        raise NotImplementedError(f"{type(self).__name__} has no draw, which function draws need")


class _Reader(Pytree):
    dim: int = static()
    columns: Columns = static()

    def __call__(self, x: Any) -> Array:
        return as_points(x, self.dim, self.columns)


class Posterior(Predictor, kw_only=True):
    """A Gaussian belief about a function. A subclass gives `moments`, and perhaps `covariance`.

    It is built with `dim`, the inputs' dimension, and the prior's `noise_variance`. `ok` is false
    if it was made, under a trace, from input that would have been refused.
    """

    noise_variance: Array
    dim: int = static()
    ok: Any = True
    columns: Columns = static(default=None)
    takes_gradients: bool = static(default=True)  # as `condition` found its model to

    @abc.abstractmethod
    def moments(self, x: Array) -> tuple[Array, Array]:
        """The latent function's mean (m,) and variance (m,) at `x` (m, d)."""

    def covariance(self, a: Array, b: Array) -> Array:
        """The latent function's covariance (n, m) between `a` (n, d) and `b` (m, d)."""
        raise NotImplementedError(
            f"{type(self).__name__} has no covariance, which is needed for joint predictions, "
            "batches, pending points (and so by ask under a trace), noisy=True and a Fidelity"
        )

    def update(self, data: Dataset) -> Self:
        """The posterior after `data` too."""
        raise NotImplementedError(f"{type(self).__name__} has no update")

    def point_reader(self) -> Callable[[Any], Array]:
        return _Reader(self.dim, self.columns)

    def inverted(self) -> Self:
        """Internal: the same, with products in place of solves. Several batches of those at once,
        as under a `vmap`, can deadlock jaxlib's CPU pool."""
        return self

    def rounding_scale(self, x: Array) -> Array:
        """Internal: the size of the numbers from which the variance at `x` is computed."""
        return self.moments(x)[1]

    def mean_at_data(self, x: Array) -> Array:
        """Internal: the mean at `x`, which are the rows that it was conditioned on."""
        return self.moments(x)[0]

    def failure(self) -> str:
        """Internal: why `ok` is false, for a concrete posterior."""
        return "the posterior is not finite"

    def predict_at(self, x: Array, noisy: bool) -> Prediction:
        latent = Prediction(*by_chunks(self.moments, x))
        return self.observed(latent) if noisy else latent

    def observed(self, latent: Prediction, told_noise: Any = 0) -> Prediction:
        """Internal: the values (m,) that would be observed, if the function were `latent`."""
        return with_noise(latent, self.noise_variance + told_noise)

    def predict_joint_at(self, x: Array, noisy: bool) -> JointPrediction:
        marginal, covariance = self.predict_at(x, noisy), self.covariance(x, x)
        covariance = (covariance + covariance.T) / 2
        on_diagonal = jnp.eye(len(x), dtype=bool)
        return JointPrediction(marginal.mean, jnp.where(on_diagonal, marginal.variance, covariance))

    def sample_at(self, x: Array, key: Array, num_samples: int) -> Array:
        joint = self.predict_joint_at(x, noisy=False)
        root, _ = cholesky(joint.covariance, row_scale(self.rounding_scale(x)))
        return joint.mean + dot(jax.random.normal(key, (num_samples, len(x))), root.T)


class Model(Learnable):
    """A prior over functions. A subclass gives its fields, `condition` and perhaps `log_evidence`.

    A field holds a number, which is kept, or `None` or a `Learned`, which `fit` learns. In the
    data that the methods receive, masked rows hold zeros, and must count for nothing.
    """

    streams: ClassVar[bool] = False
    """Whether the posterior's shapes are independent of the data's, so a loop can update it."""
    uses_gradients: ClassVar[bool] = False
    """Whether it reads `data.gradient`. If not, data that have one are refused."""

    @abc.abstractmethod
    def condition(self, data: Dataset) -> Posterior:
        """The exact posterior."""

    def log_evidence(self, data: Dataset) -> Array:
        """`log p(y | x)`, a scalar. Without it, a loop's default warp only standardises."""
        raise NotImplementedError(
            f"{type(self).__name__} has no log_evidence, by which hyperparameters and a warp's "
            "power are learned: give it one, or give each of those a number"
        )

    def condition_within(self, data: Dataset, capacity: int | None) -> Posterior:
        """Internal: a posterior that `update` can add to."""
        return self.condition(data)

    def leave_one_out(self, data: Dataset, rows: Array, noisy: bool) -> Prediction:
        """Internal: each of `rows` (r,), given those at other points: here, by r posteriors."""

        def held_out(row: Array) -> Prediction:
            x = data.x[row][None]
            others = self.condition(data.replace(mask=data.mask & (data.x != x).any(1)).cleaned())
            latent = others.predict_at(x, noisy=False)
            return take(others.observed(latent, data.noise_variance[row]) if noisy else latent, 0)

        return lax.map(held_out, rows)

    def has_to_learn(self, count: int) -> bool:
        """Internal: whether `fit` would change it, on this many rows."""
        return bool(unfitted(self))

    def usual_steps(self, count: int) -> int:
        """Internal: the evaluations that `fit` may spend on this many rows."""
        return 200

    def check_rows(self, count: int) -> None:
        """Internal: refuse more data than fit in memory."""

    def signed_by(self, sign: Array) -> Self:
        """Internal: the prior of `sign · f`, which differs only if the mean is not zero."""
        return self


def check_gradients(data: Dataset, are_used: bool, by: Model | Posterior) -> None:
    if data.gradient is not None and not are_used:
        raise ValueError(
            f"{type(by).__name__} cannot use observed gradients: leave them out, or have it read "
            "data.gradient, and set uses_gradients = True in the model"
        )
