"""A part of a space, less the points that have been tried."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core import control
from jbo._core.pytree import Pytree, select
from jbo.spaces._limits import Limits, Request
from jbo.spaces._space import Space

_NUM_SPARES = 256  # random points that stand in for a repeat, where there is no listing


class Region(Pytree, kw_only=True):
    """Where the next point may lie: a box in the unit cube, less the points already tried.

    The loop moves any proposal onto the space's mixtures and constraints, and to fixed values.
    """

    lower: Array
    """(d,), one coordinate a parameter."""
    upper: Array
    """(d,)."""
    space: Space
    codes: Array  # (rows,)
    tried: Array  # (rows,): which codes count
    limits: Limits | None = None

    @classmethod
    def whole(cls, space: Space, codes: Array, tried: Array) -> Self:
        lower, upper = jnp.zeros(space.dim), jnp.ones(space.dim)
        return cls(lower=lower, upper=upper, space=space, codes=codes, tried=tried)

    @property
    def levels(self) -> np.ndarray:
        """How many values each coordinate (d,) has, or 0 if it is continuous."""
        return self.space.levels

    @property
    def unordered(self) -> np.ndarray:
        """Which coordinates (d,) are categories."""
        return self.space.unordered

    def within(self, lower: Any, upper: Any) -> Self:
        """Its part between these bounds (d,). Categories have no order, and stay whole."""
        lower, upper = (jnp.clip(jnp.asarray(b), self.lower, self.upper) for b in (lower, upper))
        lower, upper = select(self.unordered, (self.lower, self.upper), (lower, upper))
        return self.replace(lower=lower, upper=upper)

    def encode(self, points: Array) -> Array:
        """The model's inputs (..., D) for unit `points` (..., d): rounded, categories one-hot."""
        return self.space.embed(points)

    def sample(self, key: Array, count: int) -> Array:
        """Uniform points (count, d). A finite space's are untried, and inside while any are."""
        points = self.space.listing()
        if points is None:
            shape = count, len(self.lower)
            return self.spread(jax.random.uniform(key, shape, float, self.lower, self.upper))
        new = self.available(len(points))
        priority = jax.random.uniform(key, (len(points),)) + new + (new & self.contains(points))
        _, chosen = lax.top_k(priority, min(count, len(points)))
        if self.limits is not None:  # rather a repeat than a point that is not permitted
            chosen = jnp.where(new[chosen], chosen, chosen[0])
        return points[jnp.resize(chosen, (count,))]

    def is_new(self, points: Array) -> Array:
        """Which of `points` (n, d) have not been tried, nor ruled out."""
        return self._is_new(self.project(points))

    def _is_new(self, points: Array) -> Array:
        snapped, listing = self.space.snap(points), self.space.listing()
        if listing is None:
            new = ~((self.space.code(snapped)[:, None] == self.codes) & self.tried).any(axis=1)
            return new if self.limits is None else new & self.limits.permits(points)
        new = self.available(len(listing))
        return lax.map(lambda point: jnp.any(new & _closest(listing, point)), snapped)

    def limited(self, request: Request | None, key: Array, known: Array) -> Self:
        """Internal: with what no proposal may break. Some `known` points (n, d) may keep that."""
        if request is None and not self.space.has_rules:
            return self
        limits = Limits.of(self.space, request or Request({}), key, jnp.clip(known, 0, 1))
        return self.replace(lower=limits.lower, upper=limits.upper, limits=limits)

    @property
    def has_points(self) -> Any:
        return True if self.limits is None else self.limits.exists

    @property
    def fixed(self) -> tuple[int, ...]:
        return () if self.limits is None else tuple(self.limits.request.fixed)

    def agrees(self, points: Array) -> Any:
        """Internal: which of `points` (n, d) have the fixed values."""
        return True if self.limits is None else self.limits.agrees(points)

    def permits(self, points: Array) -> Any:
        """Internal: which of `points` (n, d) meet the constraints, and are not ruled out."""
        return True if self.limits is None else self.limits.permits(points)

    def as_evaluated(self, score: Callable[[Array], Array]) -> Callable[[Array], Array]:
        """Internal: `score`, of points that have been moved within the limits."""
        if (limits := self.limits) is None:
            return score

        def moved(points: Array) -> Array:
            scores = score(points := self.project(points))
            is_plain = limits.request.excluded is None
            return scores if is_plain else jnp.where(self.permits(points), scores, -jnp.inf)

        return moved

    def holding(self, points: Array, held: Any) -> Array:
        """Internal: `points` (n, d), whose mixtures are made up by the coordinates not `held`."""

        def made_up(point: Array) -> Array:
            bounds = [jnp.where(held, point, end) for end in (self.lower, self.upper)]
            for simplex in self.space.simplexes:
                point = simplex.project(point[None], *bounds)[0]
            return point

        return jax.vmap(made_up)(points)

    @property
    def chooses_level(self) -> bool:
        return self.space.level is not None and self.space.level not in self.fixed

    def aimed(self, points: Array) -> Array:
        """Internal: at the space's goal, unless another level has been fixed."""
        return self.space.at_goal(points) if self.chooses_level else points

    def at_goal(self) -> Self:
        """Internal: its part at the space's goal, unless another level has been fixed."""
        if not self.chooses_level:
            return self
        space: Any = self.space
        limits = self.limits
        if limits is not None and limits.anchors is not None:  # or they would move it off again
            limits = limits.fixing({space.level: space.parameter(space.level).goal})
        lower, upper = space.at_goal(self.lower), space.at_goal(self.upper)
        slack = 1e-6 * (~space.searched & (self.levels > 0))  # for a listing's rounding
        return self.replace(lower=lower - slack, upper=upper + slack, limits=limits)

    def project(self, points: Array, *, final: bool = False) -> Array:
        return points if self.limits is None else self.limits.project(points, final=final)

    def spread(self, points: Array) -> Array:
        return points if self.limits is None else self.limits.spread(points)

    def decode(self, unit: Array, code: Array) -> Any:
        return (self.limits or self.space).decode(unit, code)

    def contains(self, points: Array) -> Array:
        inside = (points >= self.lower) & (points <= self.upper)
        if self.limits is not None:  # `available` sees to fixed values, with room for rounding
            inside |= self.limits.lower == self.limits.upper
        return inside.all(axis=1)

    def with_room(self, count: int) -> Self:
        codes, tried = jnp.pad(self.codes, (count, 0)), jnp.pad(self.tried, (count, 0))
        return self.replace(codes=codes, tried=tried)

    def with_tried(self, slot: Array, code: Array) -> Self:
        codes, tried = self.codes.at[slot].set(code), self.tried.at[slot].set(True)
        return self.replace(codes=codes, tried=tried)

    def available(self, size: int) -> Array:
        """Internal: which of a listing's points (size,) are untried, and permitted."""
        tried = jnp.where(self.tried, self.codes, size)
        permitted: Any = jnp.ones(size, bool) if self.limits is None else self.limits.listed
        return permitted.at[tried].set(False, mode="drop")

    @property
    def _needs_spares(self) -> bool:
        return self.space.may_repeat or self.limits is not None

    def repeats(self, unit: Array, rows: Array, within: float) -> Array:
        """Internal: whether any of `unit` (n, d) is `within` reach of a tried one of `rows`."""
        if self.space.is_listed or self.space.levels.all():
            return jnp.asarray(False)  # `nearest` sees to it
        gaps = jnp.max(jnp.abs(self.space.embed(unit)[:, None] - self.space.embed(rows)), axis=-1)
        return jnp.any(self.tried & (gaps < within))

    def nearest(self, unit: Array, key: Array) -> tuple[Array, Array, Array]:
        """Internal: the untried point nearest to `unit` (d,), its code, and if any was left."""
        space, points = self.space, self.space.listing()
        if points is not None:
            new = self.available(len(points))
        elif self._needs_spares:
            spares = self.spread(jax.random.uniform(key, (_NUM_SPARES, space.dim)))
            points = jnp.vstack([unit, spares])
            new = self._is_new(points)
            if not space.levels.all():  # with every real fixed, a repeat is all that there is
                new = jnp.where(new.any(), new, self.permits(points))
        else:
            return unit, space.code(space.snap(unit[None]))[0], jnp.asarray(True)
        if self.limits is not None:
            new &= self.limits.exists
        distances = jnp.sum((space.embed(points) - space.embed(unit)) ** 2, axis=1)
        index = jnp.argmin(jnp.where(new | ~new.any(), distances, jnp.inf))
        if not space.is_listed:
            return points[index], space.code(space.snap(points[index][None]))[0], new.any()
        return points[index], index.astype(np.int32), new.any()

    def claim(self, units: Array, key: Array) -> tuple[Array, Array, Array]:
        """Internal: `nearest` for each of `units` (n, d) in turn, so that no two take one point."""

        def step(region: Region, item: tuple[Array, Array]) -> tuple[Region, tuple[Array, ...]]:
            slot, unit = item
            found = region.nearest(unit, key)
            return region.with_tried(slot, found[1]), found

        units = self.project(units, final=True)
        if not self.space.is_listed and not self._needs_spares:
            return jax.vmap(self.nearest, in_axes=(0, None))(units, key)
        return control.scan(step, self.with_room(len(units)), (jnp.arange(len(units)), units))[1]

    def identify(self, units: Array, inside: Array) -> Array:
        """Internal: the codes of points (n, d), or -1 unless `inside`. Equal rows go in turn."""
        points = self.space.listing()
        if points is None:
            return jnp.where(inside, self.space.code(units), -1)

        def step(new: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
            index = jnp.argmax(_closest(points, item[0]) * (1 + new))
            taken = new.at[index].set(new[index] & ~item[1])
            return taken, jnp.where(item[1], index, -1).astype(np.int32)

        return control.scan(step, self.available(len(points)), (units, inside))[1]


def _closest(listing: Array, point: Array) -> Array:
    distances = jnp.max(jnp.abs(listing - point), axis=1)
    return distances == distances.min()
