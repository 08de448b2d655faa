"""A space, less the points that have been tried."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core.pytree import Pytree
from jbo.spaces._space import Space

_NUM_SPARES = 256  # random points that stand in for a repeat, where there is no listing


class Domain(Pytree):
    space: Space
    codes: Array  # (rows,)
    tried: Array  # (rows,): which codes count

    def with_room(self, count: int) -> Self:
        return self.replace(
            codes=jnp.pad(self.codes, (count, 0)), tried=jnp.pad(self.tried, (count, 0))
        )

    def with_tried(self, slot: Array, code: Array) -> Self:
        return self.replace(
            codes=self.codes.at[slot].set(code), tried=self.tried.at[slot].set(True)
        )

    def available(self, size: int) -> Array:
        """Which of a listing's points (size,) are untried."""
        return (
            jnp.ones(size, bool).at[jnp.where(self.tried, self.codes, size)].set(False, mode="drop")
        )

    def is_new(self, unit: Array) -> Array:
        """Which of `unit` (n, d) are untried, in a space with no listing."""
        codes = self.space.code(self.space.snap(unit))
        return ~jnp.any((codes[:, None] == self.codes) & self.tried, axis=1)

    def repeats(self, unit: Array, rows: Array, within: float) -> Array:
        """Whether any of `unit` (n, d) is `within` reach of a tried one of `rows` (rows, d)."""
        if self.space.listing() is not None or self.space.levels.all():
            return jnp.asarray(False)  # `nearest` sees to it
        gaps = jnp.max(jnp.abs(self.space.embed(unit)[:, None] - self.space.embed(rows)), axis=-1)
        return jnp.any(self.tried & (gaps < within))

    def nearest(self, unit: Array, key: Array) -> tuple[Array, Array, Array]:
        """The untried point nearest to `unit` (d,), its code, and whether any was left."""
        space, points = self.space, self.space.listing()
        if points is not None:
            new = self.available(len(points))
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

    def claim(self, units: Array, key: Array) -> tuple[Array, Array, Array]:
        """`nearest` for each of `units` (n, d) in turn, so that no two take one point."""

        def step(domain: Domain, item: tuple[Array, Array]) -> tuple[Domain, tuple[Array, ...]]:
            slot, unit = item
            found = domain.nearest(unit, key)
            return domain.with_tried(slot, found[1]), found

        if self.space.listing() is None and not self.space.levels.all():
            return jax.vmap(self.nearest, in_axes=(0, None))(units, key)
        return lax.scan(step, self.with_room(len(units)), (jnp.arange(len(units)), units))[1]  # type: ignore[return-value]

    def identify(self, units: Array) -> Array:
        """The codes of points (n, d) that are in the space. Equal rows of a pool go in turn."""
        points = self.space.listing()
        if points is None:
            return self.space.code(units)

        def step(new: Array, unit: Array) -> tuple[Array, Array]:
            distances = jnp.max(jnp.abs(points - unit), axis=1)
            index = jnp.argmax((distances == distances.min()) * (1 + new))
            return new.at[index].set(False), index.astype(np.int32)

        return lax.scan(step, self.available(len(points)), units)[1]

    def random(self, key: Array, count: int) -> Array:
        """Uniform points (count, d): of the untried ones, if the space has a listing."""
        points = self.space.listing()
        if points is None:
            return jax.random.uniform(key, (count, self.space.dim))
        priority = jax.random.uniform(key, (len(points),)) + self.available(len(points))
        _, chosen = lax.top_k(priority, min(count, len(points)))
        return points[jnp.resize(chosen, (count,))]
