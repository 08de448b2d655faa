"""A model of a user's values, which answers in gains."""

from collections.abc import Callable
from typing import Any, Self

from jax import Array

from jbo._core.dataset import Dataset
from jbo._core.pytree import Signed
from jbo.models._base import Model, Posterior


class _Delegate:
    """So that a user's acquisition still finds the fields of their own model or posterior."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "inner":
            raise AttributeError(name)
        return getattr(self.inner, name)


class Reflected(_Delegate, Model):
    """The prior of `sign · f`, for any model of f."""

    inner: Model
    sign: Array

    @property
    def streams(self) -> bool:  # type: ignore[override]
        return self.inner.streams

    def condition(self, data: Dataset) -> Posterior:
        inner = self.inner.condition(data.signed_by(self.sign))
        return _Posterior(
            inner, self.sign, noise_variance=inner.noise_variance, dim=inner.dim, ok=inner.ok
        )

    def log_evidence(self, data: Dataset) -> Array:
        return self.inner.log_evidence(data.signed_by(self.sign))


class _Posterior(_Delegate, Posterior):
    inner: Posterior
    sign: Array

    def moments(self, x: Array) -> tuple[Array, Array]:
        mean, variance = self.inner.moments(x)
        return self.sign * mean, variance

    def covariance(self, a: Array, b: Array) -> Array:
        return self.inner.covariance(a, b)

    def update(self, data: Dataset) -> Self:
        inner = self.inner.update(data.signed_by(self.sign))
        return self.replace(inner=inner, ok=inner.ok)

    def draw(self, key: Array) -> Callable[[Array], Array]:
        return Signed(self.inner.draw(key), self.sign)

    def rounding_scale(self, x: Array) -> Array:
        return self.inner.rounding_scale(x)
