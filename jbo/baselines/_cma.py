"""The covariance matrix adaptation evolution strategy."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core.checks import as_count, as_setting
from jbo._core.linalg import cholesky, diagonal, dot, solve_lower
from jbo._core.pytree import Pytree, select, static
from jbo._core.sizes import smallest_fit
from jbo._core.special import safe_sqrt
from jbo.baselines._order import ranks
from jbo.strategies import Context, Proposal, Strategy

_MARGIN = 0.05  # on either side of a bound, within which a coordinate levels off
_COLLAPSED, _SCATTERED = 1e-6, 1e3  # the deviations at which it starts again


class _Gaussian(Pytree):
    """`N(mean, σ² root rootᵀ)`, and the paths that its mean has lately taken."""

    mean: Array
    sigma: Array
    root: Array
    path: Array
    whitened_path: Array
    generation: Array

    @classmethod
    def around(cls, mean: Array, sigma: Any) -> "_Gaussian":
        still = jnp.zeros_like(mean)
        return cls(mean, jnp.asarray(sigma), jnp.eye(len(mean)), still, still, jnp.zeros(()))


class CMAES(Strategy, kw_only=True):
    """Active CMA-ES, with the `cma` package's default weights and rates.

    It starts at the centre of the unit cube, with the deviation `sigma`. A generation ends once
    `population` results have come in, `4 + 3 ln d` by default, so a larger batch is one generation.
    Once it has collapsed, it starts again at a random point. It treats categories as ordered.

    >>> strategy = jbo.baselines.CMAES(sigma=0.3, population=16)
    """

    sigma: Any = 0.2
    population: int | None = static(default=None)

    def __post_init__(self) -> None:
        self._set(sigma=as_setting(self.sigma, "sigma", zero=False))
        if self.population is not None:
            self._set(population=as_count(self.population, "population", minimum=4))

    def init(self, context: Context) -> tuple[_Gaussian, Array, Array]:
        """With the draw behind each row, and which rows it has learned from."""
        first = _Gaussian.around(jnp.full(context.x.shape[1], 0.5, float), self.sigma)
        return first, jnp.zeros_like(context.x), jnp.zeros(len(context.x), bool)

    def propose(self, context: Context) -> Proposal:
        (old, draws, used), dim, region = context.memory, context.x.shape[1], context.region
        sample_key, restart_key = jax.random.split(context.key)
        new = (context.done | context.failed) & ~used
        is_due = jnp.sum(new) >= (self.population or 4 + int(3 * math.log(dim)))

        def updated() -> _Gaussian:
            # A row that was observed, or moved by the loop, has no draw.
            is_own = jnp.abs(region.space.snap(region.aimed(_folded(draws))) - context.x) < 1e-4
            x = jnp.where(is_own.all(axis=1, keepdims=True), draws, _unfolded(context.x))
            after = _adapted(old, x, ranks(context, new), jnp.sum(new))
            fresh = _Gaussian.around(jax.random.uniform(restart_key, (dim,)), self.sigma)
            reach = after.sigma * jnp.max(jnp.abs(after.root))
            return select((reach > _COLLAPSED) & (reach < _SCATTERED), after, fresh)

        now = select(
            is_due, smallest_fit((0, 1), is_due, lambda due: updated() if due else old), old
        )
        normals = jax.random.normal(sample_key, (context.count, dim))
        drawn = now.mean + now.sigma * dot(normals, now.root.T)
        draws = draws.at[context.num_trials + jnp.arange(context.count)].set(drawn, mode="drop")
        return Proposal(region.aimed(_folded(drawn)), (now, draws, used | (new & is_due)))


def _adapted(old: _Gaussian, x: Array, rank: Array, size: Array) -> _Gaussian:
    """After a generation: the `size` rows of `x` that `rank` first."""
    n, size = x.shape[1], jnp.maximum(size, 4)
    weights = jnp.where(rank < size, jnp.log((size + 1) / 2) - jnp.log(rank + 1), 0)
    good, bad = (w / jnp.sum(w) for w in (jnp.maximum(weights, 0), jnp.maximum(-weights, 0)))
    mu, mu_bad = 1 / jnp.sum(good**2), 1 / jnp.sum(bad**2)
    c_sigma, c_c = (mu + 2) / (n + mu + 3), (4 + mu / n) / (n + 4 + 2 * mu / n)
    c_1 = 2 / ((n + 1.3) ** 2 + mu)
    c_mu = jnp.minimum(1 - c_1, 2 * (mu - 1.75 + 1 / mu) / ((n + 2) ** 2 + mu))
    damping = 1 + c_sigma + 2 * jnp.maximum(jnp.sqrt((mu - 1) / (n + 1)) - 1, 0)
    bad *= jnp.min(
        jnp.stack([1 + c_1 / c_mu, 1 + 2 * mu_bad / (mu + 2), (1 - c_1 - c_mu) / (n * c_mu)])
    )

    # A point that it did not draw may lie far out: shorten its step.
    y = (x - old.mean) / old.sigma
    z = solve_lower(old.root, y.T).T
    squares = jnp.maximum(jnp.sum(z**2, axis=1), 1e-12)
    shrink = jnp.minimum((math.sqrt(n) + 3) / jnp.sqrt(squares), 1)
    step, whitened_step = dot(good * shrink, y), dot(good * shrink, z)

    def faded(path: Array, rate: Array, step: Array) -> Array:
        return (1 - rate) * path + jnp.sqrt(rate * (2 - rate) * mu) * step

    whitened_path, generation = faded(old.whitened_path, c_sigma, whitened_step), old.generation + 1
    square = jnp.sum(whitened_path**2)
    is_calm = square / (1 - (1 - c_sigma) ** (2 * generation)) < n * (2 + 4 / (n + 1))
    path = faded(old.path, c_c, is_calm * step)
    kept = 1 - c_1 * (1 - ~is_calm * c_c * (2 - c_c)) - c_mu * (1 - jnp.sum(bad))
    covariance = kept * dot(old.root, old.root.T) + c_1 * jnp.outer(path, path)
    covariance += c_mu * dot(y.T * (good * shrink**2 - bad * n / squares), y)
    expected = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2))  # a standard normal's length
    growth = jnp.exp(jnp.minimum(c_sigma / damping * (jnp.sqrt(square) / expected - 1), 1))
    root = cholesky(covariance, diagonal(covariance))[0]
    return _Gaussian(
        old.mean + old.sigma * step, old.sigma * growth, root, path, whitened_path, generation
    )


def _folded(y: Array) -> Array:
    """Into the unit cube, by mirrors that are rounded off, so that a bound is a smooth optimum."""
    width = 1 + 2 * _MARGIN
    along = width - jnp.abs((y + _MARGIN) % (2 * width) - width)
    low, high = along**2 / (4 * _MARGIN), 1 - (width - along) ** 2 / (4 * _MARGIN)
    return jnp.where(along < 2 * _MARGIN, low, jnp.where(along > 1, high, along - _MARGIN))


def _unfolded(x: Array) -> Array:
    low, high = (safe_sqrt(4 * _MARGIN * gap) - _MARGIN for gap in (x, 1 - x))
    return jnp.where(x < _MARGIN, low, jnp.where(x > 1 - _MARGIN, 1 - high, x))
