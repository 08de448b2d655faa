"""A part of a space, less the points that have been tried."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core import control
from jbo._core.pytree import Pytree, select
from jbo.spaces._space import Space

_NUM_SPARES = 256  # random points that stand in for a repeat, where there is no listing


class Region(Pytree, kw_only=True):
    """Where the next point may lie: a box in the unit cube, less the points already tried."""

    lower: Array
    """(d,), one coordinate a parameter."""
    upper: Array
    """(d,)."""
    _space: Space
    _codes: Array  # (rows,)
    _tried: Array  # (rows,): which codes count

    @property
    def levels(self) -> np.ndarray:
        """How many values each coordinate (d,) has, or 0 if it is continuous."""
        return self._space.levels

    @property
    def unordered(self) -> np.ndarray:
        """Which coordinates (d,) are categories."""
        return self._space.unordered

    @property
    def is_grid(self) -> bool:
        """Whether every parameter is a category, or has at most 16 values."""
        return self._space.is_grid

    def within(self, lower: Any, upper: Any) -> Self:
        """Its part between these bounds (d,). Categories have no order, and stay whole."""
        lower, upper = (jnp.clip(jnp.asarray(b), self.lower, self.upper) for b in (lower, upper))
        lower, upper = select(self.unordered, (self.lower, self.upper), (lower, upper))
        return self.replace(lower=lower, upper=upper)

    def encode(self, points: Array) -> Array:
        """The model's inputs (..., D) for unit `points` (..., d): rounded, categories one-hot."""
        return self._space.embed(points)

    def sample(self, key: Array, count: int) -> Array:
        """Uniform points (count, d). A finite space's are untried, and inside while any are."""
        points = self._space.listing()
        if points is None:
            return jax.random.uniform(key, (count, len(self.lower)), float, self.lower, self.upper)
        new = self._available(len(points))
        priority = jax.random.uniform(key, (len(points),)) + new + (new & self._contains(points))
        _, chosen = lax.top_k(priority, min(count, len(points)))
        return points[jnp.resize(chosen, (count,))]

    def is_new(self, points: Array) -> Array:
        """Which of `points` (n, d) have not been tried."""
        points, listing = self._space.snap(points), self._space.listing()
        if listing is None:
            return ~((self._space.code(points)[:, None] == self._codes) & self._tried).any(axis=1)
        new = self._available(len(listing))
        return lax.map(lambda point: jnp.any(new & _closest(listing, point)), points)

    def _contains(self, points: Array) -> Array:
        return ((points >= self.lower) & (points <= self.upper)).all(axis=1)

    def _with_room(self, count: int) -> Self:
        codes, tried = jnp.pad(self._codes, (count, 0)), jnp.pad(self._tried, (count, 0))
        return self.replace(_codes=codes, _tried=tried)

    def _with_tried(self, slot: Array, code: Array) -> Self:
        codes, tried = self._codes.at[slot].set(code), self._tried.at[slot].set(True)
        return self.replace(_codes=codes, _tried=tried)

    def _available(self, size: int) -> Array:
        """Which of a listing's points (size,) are untried."""
        tried = jnp.where(self._tried, self._codes, size)
        return jnp.ones(size, bool).at[tried].set(False, mode="drop")

    def _repeats(self, unit: Array, rows: Array, within: float) -> Array:
        """Whether any of `unit` (n, d) is `within` reach of a tried one of `rows` (rows, d)."""
        if self._space.listing() is not None or self._space.levels.all():
            return jnp.asarray(False)  # `_nearest` sees to it
        gaps = jnp.max(jnp.abs(self._space.embed(unit)[:, None] - self._space.embed(rows)), axis=-1)
        return jnp.any(self._tried & (gaps < within))

    def _nearest(self, unit: Array, key: Array) -> tuple[Array, Array, Array]:
        """The untried point nearest to `unit` (d,), its code, and whether any was left."""
        space, points = self._space, self._space.listing()
        if points is not None:
            new = self._available(len(points))
        elif space.levels.all():
            points = jnp.vstack([unit, jax.random.uniform(key, (_NUM_SPARES, space.dim))])
            new = self.is_new(points)
        else:
            return unit, space.code(space.snap(unit[None]))[0], jnp.asarray(True)
        distances = jnp.sum((space.embed(points) - space.embed(unit)) ** 2, axis=1)
        index = jnp.argmin(jnp.where(new | ~new.any(), distances, jnp.inf))
        if space.listing() is None:
            return points[index], space.code(space.snap(points[index][None]))[0], new.any()
        return points[index], index.astype(np.int32), new.any()

    def _claim(self, units: Array, key: Array) -> tuple[Array, Array, Array]:
        """`_nearest` for each of `units` (n, d) in turn, so that no two take one point."""

        def step(region: Region, item: tuple[Array, Array]) -> tuple[Region, tuple[Array, ...]]:
            slot, unit = item
            found = region._nearest(unit, key)
            return region._with_tried(slot, found[1]), found

        if self._space.listing() is None and not self._space.levels.all():
            return jax.vmap(self._nearest, in_axes=(0, None))(units, key)
        return control.scan(step, self._with_room(len(units)), (jnp.arange(len(units)), units))[1]

    def _identify(self, units: Array) -> Array:
        """The codes of points (n, d) that are in the space. Equal rows of a pool go in turn."""
        points = self._space.listing()
        if points is None:
            return self._space.code(units)

        def step(new: Array, unit: Array) -> tuple[Array, Array]:
            index = jnp.argmax(_closest(points, unit) * (1 + new))
            return new.at[index].set(False), index.astype(np.int32)

        return control.scan(step, self._available(len(points)), units)[1]


def _closest(listing: Array, point: Array) -> Array:
    distances = jnp.max(jnp.abs(listing - point), axis=1)
    return distances == distances.min()
