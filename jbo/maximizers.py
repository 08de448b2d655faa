"""How an acquisition is maximised. A space small enough to list is scored whole instead."""

import abc
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core import control
from jbo._core.checks import as_count
from jbo._core.pytree import Pytree, select, static, take
from jbo._core.solver import bfgs
from jbo._core.special import greatest, nan_unless
from jbo.spaces import Region

__all__ = ["Maximizer", "MultiStart", "Search"]

_COORDINATES_MOVED = 20  # at most, on average, in a candidate near the incumbent
_DISCRETE_ROUNDS, _NEIGHBOURS = 4, 32
_LISTING_CHUNK = 4096


class Search(Pytree, kw_only=True):
    """What a maximiser is given. Points are in the unit cube, one coordinate a parameter."""

    key: Array
    """A new one for each point."""
    score: Callable[[Array], Array] = static()
    """From points (n, d) to scores (n,), differentiably, at the points that would be evaluated."""
    lower: Array
    """(d,): the box to search, which is the whole cube but for a trust region or fixed values."""
    upper: Array
    """(d,)."""
    incumbent: Array
    """The best point so far, (d,)."""
    region: Region
    """That box, with what is known of its coordinates."""

    @classmethod
    def of(cls, worth: Callable[[Array], Array], region: Region, key: Array, start: Array) -> Self:
        """Internal: for the greatest `worth` of the model's inputs."""

        def score(unit: Array) -> Array:
            return worth(region.encode(region.aimed(unit)))

        box = {"lower": region.lower, "upper": region.upper}
        return cls(key=key, score=score, incumbent=start, region=region, **box)

    def is_new(self, points: Array) -> Array:
        """Which of `points` (n, d) have not been tried."""
        return self.region.is_new(points)


class Maximizer(Pytree):
    """A subclass gives `__call__`, from a `Search` to its best point (d,).

    >>> class BestOfRandom(jbo.maximizers.Maximizer):
    ...     def __call__(self, search):
    ...         shape = (1000, len(search.lower))
    ...         points = jax.random.uniform(search.key, shape, float, search.lower, search.upper)
    ...         return points[jnp.argmax(search.score(points))]
    """

    @abc.abstractmethod
    def __call__(self, search: Search) -> Array:
        """The point (d,) with the highest score that it finds."""


class MultiStart(Maximizer, kw_only=True):
    """Score random candidates, then climb from a few by gradients and by discrete moves.

    Half the candidates cover the space; half lie near the incumbent, at distances from 0.003 to
    0.6, and move about 20 of its coordinates at most. The best of each of `num_starts` groups,
    from near to far, takes up to `steps` quasi-Newton steps. The best untried point wins.

    >>> maximizer = jbo.maximizers.MultiStart(num_candidates=2048, num_starts=16, steps=30)
    """

    num_candidates: int = static(default=256)
    num_starts: int = static(default=4)
    steps: int = static(default=10)

    def __post_init__(self) -> None:
        starts = as_count(self.num_starts, "num_starts")
        self._set(num_starts=starts, steps=as_count(self.steps, "steps", minimum=0))
        self._set(num_candidates=as_count(self.num_candidates, "num_candidates", minimum=starts))

    def __call__(self, search: Search) -> Array:
        return self.climb(search)[0]

    def climb(self, search: Search) -> tuple[Array, Array]:
        """Internal: the point, and the score that it already knows there."""
        levels, candidates = search.region.levels, self._candidates(search)
        heights = search.score(candidates)
        # A last resort, for when every climb ends on a point that has been tried.
        spare, ok = (candidates[-1], heights[-1]), (heights >= -jnp.inf).all()  # not NaN
        points, scores = _best_of_each(search, candidates, heights, self.num_starts)
        if levels[search.region.space.searched].any():
            points, scores = _climb_by_moves(search, points, scores)
        if not levels.all() and self.steps:
            climbed, heights = jax.vmap(partial(self._climb_by_gradient, search))(points)
            ok &= ((heights > -jnp.inf) | (scores == -jnp.inf)).any()  # or no slope was finite
            points, scores = jnp.vstack([climbed, points]), jnp.append(heights, scores)
        scores = jnp.where(search.is_new(points), scores, -jnp.inf)
        best = take((points, scores), jnp.argmax(scores))
        point, score = select(best[1] > -jnp.inf, best, spare)
        return point, nan_unless(ok, score)

    def _candidates(self, search: Search) -> Array:
        count, dim = self.num_candidates // self.num_starts * self.num_starts, len(search.lower)
        unordered = search.region.unordered
        near = count // 2
        bits = jax.random.bits(search.key, (count, dim), np.uint32)
        position, chance = (bits >> 12) / 2**20, (bits[:near] & 0xFFF) / 2**12
        anywhere = search.lower + (search.upper - search.lower) * position
        radius = np.geomspace(0.003, 0.6, near)[:, None]
        nearby = search.incumbent + radius * (2 * position[:near] - 1)
        if unordered.any():
            nearby = jnp.where(unordered, search.incumbent, nearby)
            nearby = jnp.where(unordered & (chance < radius), anywhere[:near], nearby)
        if dim > _COORDINATES_MOVED:
            nearby = jnp.where(chance < _COORDINATES_MOVED / dim, nearby, search.incumbent)
        far = search.region.spread(anywhere[near:])
        return jnp.vstack([jnp.clip(nearby, search.lower, search.upper), far])

    def _climb_by_gradient(self, search: Search, start: Array) -> tuple[Array, Array]:
        found = bfgs(
            lambda point: -search.score(point[None])[0],
            start,
            (search.lower, search.upper),
            steps=self.steps,
            first_step=jnp.clip(0.3 * greatest(jnp.abs(start - search.incumbent)), 1e-3, 0.1),
            max_step=0.5,
            tolerance=1e-3,
            in_batch=True,
        )
        return found.x, -found.value


def best_point(search: Search, maximizer: Maximizer | None) -> tuple[Array, Array]:
    """The best untried point (d,) that keeps the region's limits, and its score.

    That is NaN if the search met an acquisition or a gradient that is not finite.
    """
    region = search.region
    if (listing := region.space.listing()) is not None:
        new = region.available(len(listing))
        inside = new & region.contains(listing)
        row, height = best_listed(search.score, listing, jnp.where(inside.any(), inside, new))
        return listing[row], height
    moved = search.replace(score=region.as_evaluated(search.score))
    solver: Any = maximizer or MultiStart()
    if type(solver).__call__ is MultiStart.__call__:
        point, height = solver.climb(moved)
    else:
        point = jnp.clip(solver(moved), search.lower, search.upper)
        height = moved.score(point[None])[0]
    return region.project(point[None])[0], height


def best_listed(
    score: Callable[[Array], Array], points: Array, eligible: Array
) -> tuple[Array, Array]:
    """The row of the best of `points` (m, d), among those `eligible` if any is, and its score."""
    if len(points) <= _LISTING_CHUNK:
        scores = score(points)
    else:
        shape = -(-len(points) // _LISTING_CHUNK), _LISTING_CHUNK, points.shape[1]
        scores = lax.map(score, jnp.resize(points, shape)).ravel()[: len(points)]
    eligible |= ~eligible.any()
    row = jnp.argmax(jnp.where(eligible, jnp.nan_to_num(scores, nan=-1e30), -jnp.inf))
    return row, nan_unless(~jnp.isnan(scores).any(), scores[row])


def _best_of_each(search: Search, points: Array, scores: Array, groups: int) -> tuple[Array, Array]:
    """The best of each of some equal groups of `points` (n, d), and its score."""
    usable = ~jnp.isnan(scores)
    if search.region.space.may_repeat:  # no gradient step may move these off a repeat
        usable &= search.is_new(points)
    scores = jnp.where(usable, scores, -jnp.inf).reshape(groups, -1)
    rows = np.arange(0, len(points), scores.shape[1]) + jnp.argmax(scores, axis=1)
    return points[rows], greatest(scores, 1)


def _climb_by_moves(search: Search, points: Array, scores: Array) -> tuple[Array, Array]:
    """Change one discrete coordinate at a time: to any category, or by a step of any size."""
    region, dim = search.region, points.shape[1]
    discrete = np.flatnonzero(region.levels * region.space.searched)
    levels = np.maximum(region.levels, 1).astype(float)

    def round_(best: tuple[Array, Array], draws: Array) -> tuple[tuple[Array, Array], None]:
        which, size, side = draws[..., None]
        here = best[0][:, None]
        step = jnp.sign(side - 0.5) * levels ** (size**2 - 1)
        there = jnp.clip(jnp.where(region.unordered, size, here + step), search.lower, search.upper)
        moved = jnp.asarray(discrete)[(which * len(discrete)).astype(int)] == jnp.arange(dim)
        neighbours = jnp.where(moved, there, here).reshape(-1, dim)
        found, heights = _best_of_each(search, neighbours, search.score(neighbours), len(points))
        better = heights > best[1]
        return (jnp.where(better[:, None], found, best[0]), jnp.maximum(heights, best[1])), None

    shape = (_DISCRETE_ROUNDS, 3, len(points), _NEIGHBOURS)
    draws = jax.random.uniform(jax.random.fold_in(search.key, 1), shape)
    return control.scan(round_, (points, scores), draws)[0]
