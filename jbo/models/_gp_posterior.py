"""A Gaussian process's posterior, and the functions drawn from it."""

import math
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core.checks import float_dtype
from jbo._core.dataset import Dataset
from jbo._core.lapack import inverse_of
from jbo._core.linalg import (
    cholesky,
    diagonal,
    dot,
    row_scale,
    solve_lower,
    solve_upper,
)
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree, static, take
from jbo.models import _readings
from jbo.models._base import Posterior

_NUM_WAVES = 1024  # in the prior part of a function draw


def packed(data: Dataset, size: int) -> Dataset:
    """`size` rows, with the unmasked ones first."""
    data = take(data, jnp.argsort(~data.mask, stable=True)[:size])
    return jax.tree.map(lambda leaf: _padded(leaf, size), data)


def _padded(array: Array, size: int) -> Array:
    return jnp.pad(array, [(0, size - len(array))] + [(0, 0)] * (array.ndim - 1))


class GPPosterior(Posterior, kw_only=True):
    prior: Any  # the GaussianProcess
    x: Array
    mask: Array  # of the readings, as are the rows below
    root: Array  # L, with L Lᵀ = K
    whitened: Array  # L⁻¹ (y - mean)
    noise: Array  # of each row, jitter included
    jitter: Array
    grows: bool = static(default=True)  # no capacity was set, so `update` lengthens the arrays
    width: int = static(default=1)  # readings at each point
    smooth: Array | None = None
    inverse: Array | None = None  # of L

    def checked_for(self, data: Dataset) -> Self:
        if data.width == 1:
            return self
        smooth = _readings.is_smooth(self.prior.kernel, data)
        return self.replace(smooth=smooth, ok=self.ok & smooth)

    def cross(self, x: Array) -> Array:
        """`k(x, X)`, (m, n)."""
        if self.width == 1:
            return jnp.where(self.mask, self.prior.kernel.matrix(x, self.x), 0)
        return jnp.where(self.mask, _readings.cross_covariance(self.prior.kernel, x, self.x), 0)

    def _whiten(self, k: Array) -> Array:
        """`L⁻¹ kᵀ`, (n, m)."""
        return solve_lower(self.root, k.T) if self.inverse is None else dot(self.inverse, k.T)

    def inverted(self) -> Self:
        return self.replace(inverse=inverse_of(self.root))

    @unchecked
    def moments(self, x: Array) -> tuple[Array, Array]:
        v, prior_variance = self._whiten(self.cross(x)), self.prior.kernel.diagonal(x)
        # A difference that rounds to zero is only known to be small: it is no certainty.
        floor = jnp.finfo(v.dtype).eps * prior_variance
        variance = jnp.maximum(prior_variance - jnp.sum(v**2, axis=0), floor)
        return self.prior.mean_at(x) + dot(self.whitened, v), variance

    @unchecked
    def covariance(self, a: Array, b: Array) -> Array:
        return self.prior.kernel.matrix(a, b) - dot(
            self._whiten(self.cross(a)).T, self._whiten(self.cross(b))
        )

    @unchecked
    def update(self, data: Dataset) -> Self:
        """Append a block to the Cholesky factor: O(n²) a row."""
        if self.width < data.width:
            return self._widened().update(data)
        if self.width > data.width:
            data = data.widened()
        count, width = len(data.x), self.width
        old = self._grown(count) if self.grows else self
        first = len(self.x) if self.grows else jnp.sum(self.mask[::width])
        data = packed(data, count)
        (gram, residual), mask = self.prior.gram_and_residual(data), _readings.readings(data)[1]
        if width == 1:
            cross = old.cross(data.x)
        else:
            cross = jnp.where(old.mask, _readings.covariance(self.prior.kernel, data.x, old.x), 0)
        border = solve_lower(old.root, cross.T).T * mask[:, None]
        scale = row_scale(diagonal(gram))
        corner, jitter = cholesky(gram - dot(border, border.T), scale)
        whitened = solve_lower(corner, residual - dot(border, old.whitened))

        rows, capacity = first * width + jnp.arange(count * width), len(old.x)

        def appended(array: Array, new: Array) -> Array:
            return array.at[rows].set(new, mode="drop")

        added = (self.prior.jitter + jitter) * jnp.max(mask * diagonal(gram), initial=0)
        return old.replace(
            x=old.x.at[first + jnp.arange(count)].set(data.x, mode="drop"),
            mask=appended(old.mask, mask),
            root=appended(old.root, border.at[:, rows].set(corner, mode="drop")),
            whitened=appended(old.whitened, whitened),
            noise=appended(old.noise, self.prior.noise_of(data) + jitter * scale),
            jitter=jnp.maximum(old.jitter, added),
            ok=old.ok & jnp.isfinite(whitened).all() & (first + jnp.sum(data.mask) <= capacity),
        ).checked_for(data)

    def _grown(self, count: int) -> Self:
        size = len(self.x) + count
        return self._moved(slice(len(self.mask)), size * self.width).replace(
            x=_padded(self.x, size)
        )

    def _widened(self) -> Self:
        """With room for a gradient at each point."""
        width = 1 + self.dim
        return self._moved(slice(None, None, width), len(self.x) * width).replace(width=width)

    def _moved(self, rows: slice, size: int) -> Self:
        """With its readings in these `rows` of `size`, and the others masked."""
        columns = {name: getattr(self, name) for name in ("mask", "whitened", "noise")}
        columns = jax.tree.map(lambda old: jnp.zeros(size, old.dtype).at[rows].set(old), columns)
        return self.replace(root=jnp.eye(size).at[rows, rows].set(self.root), **columns)

    def draw(self, key: Array) -> "Path":
        """Matheron's rule: a prior draw g, plus `k(x, X) K⁻¹ (y - g(X) - ε)`."""
        basis_key, weight_key, noise_key = jax.random.split(key, 3)
        draws, weights = draw_prior(self.prior.kernel, basis_key, weight_key, self.dim)
        noise = jnp.sqrt(self.noise) * jax.random.normal(noise_key, self.noise.shape)

        def prior_draw(x: Array) -> Array:
            return dot(self.prior.kernel.basis(draws, x), weights)

        if self.width == 1:
            drawn = prior_draw(self.x) + noise
        else:
            drawn = _readings.of(lambda point: prior_draw(point[None])[0], self.x) + noise
        whitened = self.whitened - solve_lower(self.root, jnp.where(self.mask, drawn, 0))
        correction = solve_upper(self.root.T, whitened)
        return Path(self.prior, draws, weights, self.x, correction, self.width)

    def rounding_scale(self, x: Array) -> Array:
        return self.prior.kernel.diagonal(x)

    def mean_at_data(self, x: Array) -> Array:
        """`mean + (K - noise) K⁻¹ (y - mean)`, with no kernel to evaluate."""
        alpha = solve_upper(self.root.T, self.whitened)
        shift = dot(self.root, self.whitened) - self.noise * alpha
        return self.prior.mean_at(x) + (shift if self.width == 1 else shift[:: self.width])

    def failure(self) -> str:
        if self.smooth is not None and not self.smooth:
            return f"the kernel {type(self.prior.kernel).__name__} is not smooth, {_readings.ROUGH}"
        if jnp.isfinite(self.whitened).all():
            return (
                f"the data exceed the capacity of {len(self.x)} rows: give condition a larger one"
            )
        return (
            "the kernel matrix is not finite and positive definite in "
            f"{float_dtype()} precision: check the kernel, add noise, rescale, or enable x64"
        )


def draw_prior(kernel: Any, basis_key: Array, weight_key: Array, dim: int) -> tuple[Any, Array]:
    weights = jax.random.normal(weight_key, (_NUM_WAVES,)) / math.sqrt(_NUM_WAVES)
    return kernel.draw_basis(basis_key, _NUM_WAVES, dim), weights


class Path(Pytree):
    prior: Any  # the GaussianProcess
    draws: Any
    weights: Array
    x: Array
    correction: Array
    width: int = static()

    def __call__(self, x: Array) -> Array:
        kernel = self.prior.kernel
        prior_draw = self.prior.mean_at(x) + dot(kernel.basis(self.draws, x), self.weights)
        cross = kernel.matrix if self.width == 1 else partial(_readings.cross_covariance, kernel)
        return prior_draw + dot(cross(x, self.x), self.correction)
