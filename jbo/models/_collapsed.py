"""Gaussian noise on inducing points: the rows are summed, a chunk at a time, and then forgotten."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core import control
from jbo._core.dataset import Dataset
from jbo._core.lapack import inverse_of
from jbo._core.linalg import diagonal, dot, gram, root_of, solve_lower, solve_upper
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree, static, take
from jbo._core.special import LOG_SQRT_2PI
from jbo.models._base import chunked
from jbo.models._inducing import Inducing, InducingPosterior
from jbo.models._seeding import spread_over

_PILOT_ROWS = 2048


class Rows(Pytree):
    x: Array
    weight: Array  # 1 / σ, or 0 if masked
    residual: Array  # y - mean

    @classmethod
    def of(cls, prior: Any, data: Dataset) -> Self:
        weight = data.mask * lax.rsqrt(jnp.where(data.mask, prior.noise_of(data), 1))
        return cls(data.x, weight, jnp.where(data.mask, data.y - prior.mean_at(data.x), 0))

    @property
    def sites(self) -> Array:
        return self.weight**2 * jnp.stack([jnp.ones_like(self.residual), self.residual])

    def summed(self, inducing: Inducing, v: Any = None) -> tuple[Array, Array, Array]:
        """`Σ φφᵀ / σ²`, `Σ φ r / σ²` and `Σ (r² + rest) / σ²`, for the residuals r left by `v`."""

        def add(total: tuple[Array, ...], chunk: Rows) -> tuple[Any, None]:
            features, rest = inducing.features(chunk.x)
            left = chunk.residual if v is None else chunk.residual - dot(v, features)
            features, misfit = features * chunk.weight, jnp.sum(chunk.weight**2 * (left**2 + rest))
            own = gram(features), dot(features, chunk.weight * left), misfit
            return jax.tree.map(jnp.add, total, own), None

        size = len(inducing.mask)
        zeros = jnp.zeros((size, size)), jnp.zeros(size), jnp.zeros(())
        if not len(self.x):
            return zeros
        chunks = chunked(self)
        is_real = jnp.arange(chunks.weight.size).reshape(chunks.weight.shape) < len(self.x)
        chunks = chunks.replace(weight=is_real * chunks.weight)
        return control.scan(jax.checkpoint(add) if len(is_real) > 2 else add, zeros, chunks)[0]


def lower_bound(inducing: Inducing, rows: Rows) -> Array:
    """Titsias's. It is expanded about a pilot fit's v, or else `yᵀy / σ²` would cancel in it."""
    (fixed, few), eye = lax.stop_gradient((inducing, rows)), jnp.eye(len(inducing.mask))
    precision, shift, _ = take(few, slice(None, None, 1 + len(few.x) // _PILOT_ROWS)).summed(fixed)
    root = root_of(eye + precision)
    v = solve_upper(root.T, solve_lower(root, shift))

    # L⁻¹ is held in the sum, and its change applied once: a product fewer for each chunk.
    precision, shift, misfit = rows.summed(inducing.replace(inverse=fixed.inverse), v)
    change = dot(inducing.inverse - fixed.inverse, fixed.root)  # zero, but for its derivative
    gain = dot(change, precision)
    gain += dot(precision + gain, change.T)
    v += dot(dot(v, fixed.inverse), inducing.root - fixed.root)
    root = root_of(eye + precision + gain)
    whitened = solve_lower(root, shift + dot(change, shift) - v)

    squares = jnp.sum(whitened**2 - v**2 + diagonal(gain)) - misfit
    is_told = rows.weight != 0
    constant = jnp.sum(jnp.log(jnp.where(is_told, rows.weight, 1)) - is_told * LOG_SQRT_2PI)
    return squares / 2 - jnp.sum(jnp.log(diagonal(root))) + constant


class CollapsedPosterior(InducingPosterior, kw_only=True):
    precision: Array  # Σ φφᵀ / σ²
    shift: Array
    grows: bool = static()  # no capacity was set, so `update` may lengthen the arrays

    @classmethod
    def of(
        cls, prior: Any, inducing: Inducing, precision: Array, shift: Array, grows: bool
    ) -> Self:
        inverse = inverse_of(root_of(jnp.eye(len(shift)) + precision))
        whitened = dot(inverse, shift)
        return cls(
            prior=prior,
            inducing=inducing,
            inverse=inverse,
            whitened=whitened,
            precision=precision,
            shift=shift,
            grows=grows,
            noise_variance=prior.noise_variance,
            dim=inducing.points.shape[1],
            ok=jnp.isfinite(whitened).all(),
        )

    @unchecked
    def update(self, data: Dataset) -> Self:
        """New points fill any spare slots. While there were some, no earlier row had a rest."""
        inducing, prior, old = self.inducing, self.prior, len(self.shift)
        has_room: Any = True
        if not prior.has_points:
            slots = min(prior.num_inducing, old + self.grows * len(data.x))
            x, mask = jnp.vstack([inducing.points, data.x]), jnp.append(inducing.mask, data.mask)
            points, is_new = spread_over(x, mask, slots + 1, kept=old)
            inducing = Inducing.at(prior.kernel, points[:-1], is_new[:-1])
            has_room = slots == prior.num_inducing or ~is_new[-1]
        precision, shift, _ = Rows.of(prior, data).summed(inducing)
        sums = precision.at[:old, :old].add(self.precision), shift.at[:old].add(self.shift)
        later = self.of(prior, inducing, *sums, self.grows)
        return self.followed_by(later.replace(ok=later.ok & has_room))

    def failure(self) -> str:
        if jnp.isfinite(self.whitened).all():
            return f"the data exceed the capacity of {len(self.shift)} points: give condition more"
        return f"{super().failure()}. A SparseGP's noise_variance must be positive"
