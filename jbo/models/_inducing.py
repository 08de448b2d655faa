"""A Gaussian process through its values at inducing points Z.

With `L Lᵀ = k(Z, Z)` and features `φ(x) = L⁻¹ k(Z, x)`, `f(x) = mean(x) + φ(x)ᵀv + a rest`, where v
is standard normal, and the rest has the variance `k(x, x) - |φ(x)|²`. Data teach only v. Each row
does so by a *site*, the factor `exp(shift · g - precision · g² / 2)` on its `g = φᵀv`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core.checks import float_dtype
from jbo._core.lapack import inverse_of
from jbo._core.linalg import cholesky, diagonal, dot, row_scale
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree, select, take
from jbo.kernels import Kernel
from jbo.models._base import Posterior, by_chunks
from jbo.models._gp_posterior import Path, draw_prior
from jbo.models._held_out import first_at_its_point, held_out
from jbo.models._prediction import Prediction

_MOST_FEATURES = 2**24  # of all the rows, that may be held at once


class Inducing(Pytree):
    kernel: Kernel
    points: Array  # Z, (m, d)
    mask: Array  # a masked point's feature is zero
    root: Array  # L
    inverse: Array

    @classmethod
    def at(cls, kernel: Kernel, points: Array, mask: Array) -> Self:
        gram = jnp.where(mask[:, None] & mask, kernel.matrix(points, points), jnp.eye(len(mask)))
        scale = row_scale(diagonal(gram))
        # There is no noise to hide the rounding error of the matrix, which grows with its size.
        jitter = 4 * math.sqrt(len(mask)) * jnp.finfo(gram.dtype).eps
        root, _ = cholesky(gram + jnp.diag(jitter * scale), scale)
        return cls(kernel, points, mask, root, inverse_of(root) * mask)

    def features(self, x: Array) -> tuple[Array, Array]:
        """`φ` (m, n) at `x` (n, d), and the variance (n,) of the rest."""
        features = dot(self.inverse, self.kernel.matrix(self.points, x))
        rest = self.kernel.diagonal(x) - jnp.sum(features**2, axis=0)
        return features, rest - lax.stop_gradient(jnp.minimum(rest, 0))  # only rounding is below 0


class InducingPosterior(Posterior, kw_only=True):
    prior: Any  # the GaussianProcess
    inducing: Inducing
    inverse: Array  # R⁻¹, where v has the precision R Rᵀ
    whitened: Array  # R⁻¹ Σ shift φ

    def followed_by(self, later: Self) -> Self:
        """`later`, with what `condition` noted on this one."""
        notes = {"columns": self.columns, "takes_gradients": self.takes_gradients}
        return later.replace(ok=self.ok & later.ok, **notes)

    def _parts(self, x: Array) -> tuple[Array, Array, Array]:
        """The mean and the variance of `φᵀv`, and the variance of the rest."""
        features, rest = self.inducing.features(x)
        scaled = dot(self.inverse, features)
        return dot(self.whitened, scaled), jnp.sum(scaled**2, axis=0), rest

    @unchecked
    def moments(self, x: Array) -> tuple[Array, Array]:
        mean, variance, rest = self._parts(x)
        return self.prior.mean_at(x) + mean, variance + rest

    @unchecked
    def covariance(self, a: Array, b: Array) -> Array:
        left, right = (self.inducing.features(x)[0] for x in (a, b))
        rest = self.prior.kernel.matrix(a, b) - dot(left.T, right)
        return rest + dot(dot(self.inverse, left).T, dot(self.inverse, right))

    def without_sites(self, x: Array, mask: Array, sites: Array, rows: Array) -> Prediction:
        """At these `rows` of x, each with the `sites` (2, n) at its own point divided out."""
        first, eps = first_at_its_point(x, mask), jnp.finfo(x.dtype).eps
        sites, rows = jax.ops.segment_sum(sites.T, first, len(x)).T, first[rows]
        (precision, shift), (mean, variance, rest) = sites[:, rows], by_chunks(self._parts, x[rows])
        spare = 1 - precision * variance
        variance /= jnp.maximum(spare, eps)
        found = mean - variance * (shift - precision * mean), variance
        if len(x) * len(self.whitened) <= _MOST_FEATURES:
            # Where a site is nearly all that is known, that has cancelled.
            found = select(spare < 0.05, take(self._by_least_squares(x, *sites), rows), found)
        return Prediction(self.prior.mean_at(x[rows]) + found[0], found[1] + rest)

    def _by_least_squares(self, x: Array, precision: Array, shift: Array) -> tuple[Array, Array]:
        """Each `φᵀv`'s mean and variance, from the other sites that have a positive precision."""
        std = lax.rsqrt(jnp.where(counts := precision > 0, precision, 1))
        rows, values = (self.inducing.features(x)[0] * counts / std).T, counts * shift * std
        error, variance = held_out(jnp.eye(len(self.whitened)), rows, values)
        return std * (values - error), std**2 * variance

    def draw(self, key: Array) -> Callable[[Array], Array]:
        """A prior draw g, plus `k(x, Z) k(Z, Z)⁻¹ (L v - g(Z))` for a draw of v."""
        (basis_key, weight_key, key), at = jax.random.split(key, 3), self.inducing
        draws, weights = draw_prior(at.kernel, basis_key, weight_key, self.dim)
        v = dot(self.whitened + jax.random.normal(key, self.whitened.shape), self.inverse)
        gap = v - dot(at.inverse, dot(at.kernel.basis(draws, at.points), weights))
        return Path(self.prior, draws, weights, at.points, dot(gap, at.inverse), 1)

    def rounding_scale(self, x: Array) -> Array:
        return self.prior.kernel.diagonal(x)

    def mean_at_data(self, x: Array) -> Array:
        weights = dot(dot(self.whitened, self.inverse), self.inducing.inverse)
        cross = partial(self.prior.kernel.matrix, self.inducing.points)
        return self.prior.mean_at(x) + by_chunks(lambda x: dot(weights, cross(x)), x)

    def failure(self) -> str:
        return (
            f"the posterior is not finite in {float_dtype()} precision: "
            "check the kernel, rescale, or enable x64"
        )
