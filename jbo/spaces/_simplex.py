"""The geometry of a mixture, in the unit cube."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core import control
from jbo._core.pytree import Pytree, static
from jbo._core.statistics import nonzero

_ROUNDING = 2e-3  # of the total, so that a third may be written as 0.333
_GRID = 256
_TRACE = 1e-4  # of a part's range


class Simplex(Pytree):
    """The points of the unit cube whose `columns` have `Σ widths · unit = spare`."""

    columns: tuple[int, ...] = static()
    names: tuple[str, ...] = static()
    total: float = static()
    max_parts: int | None = static()
    step: float | None = static()
    least: Array
    widths: Array

    @property
    def spare(self) -> Array:
        return self.total - self.least.sum()

    def amounts(self, unit: Array) -> Array:
        return self.least + self.widths * unit[..., np.array(self.columns)]

    def can_be_made(self, unit: Array) -> Array:
        """Which of `unit` (n, d) have few enough parts, and each in whole steps."""
        amounts = self.amounts(unit)
        is_few = jnp.sum(amounts > 0, axis=1) <= (self.max_parts or len(self.columns))
        if self.step is None:
            return is_few
        return is_few & (jnp.abs(amounts / self.step - jnp.round(amounts / self.step)) < 0.01).all(
            1
        )

    def as_made(self, unit: Array, lower: Array, upper: Array) -> Array:
        """The like point that `can_be_made`. Its derivative ignores the steps."""
        columns = np.array(self.columns)
        if self.max_parts is not None:
            kept = self._kept(lax.stop_gradient(self.amounts(unit)), lower, upper)
            tops = jnp.broadcast_to(upper, unit.shape).at[:, columns].multiply(kept)
            unit = self.project(unit, lower, tops)
        if self.step is None:
            return unit
        # Each is rounded down, and the steps that are left go to the greatest remainders.
        steps = lax.stop_gradient(self.amounts(unit)) / self.step
        whole = jnp.floor(steps + 1e-3)
        left = round(self.total / self.step) - whole.sum(axis=1, keepdims=True)
        whole += jnp.argsort(jnp.argsort(whole - steps, axis=1), axis=1) < left
        parts = jnp.clip((whole * self.step - self.least) / nonzero(self.widths), 0, 1)
        own = unit[:, columns]
        return unit.at[:, columns].set(parts + (own - lax.stop_gradient(own)))

    def _kept(self, merit: Array, lower: Array, upper: Array) -> Array:
        """Those (n, parts) of most `merit`; or in place of the last few, ones with more room."""
        is_needed, room = self.amounts(lower) > 0, self.amounts(upper)

        def first(count: int, keys: Array) -> Array:
            return jnp.argsort(jnp.argsort(-keys, axis=-1), axis=-1) < count

        most, merit = self.max_parts or 0, jnp.where(is_needed, jnp.inf, merit)
        kept = jnp.zeros(merit.shape, bool)
        for count in range(most + 1):
            option = first(most, jnp.where(first(count, merit) | is_needed, jnp.inf, room))
            is_enough = jnp.sum(option * room, axis=1, keepdims=True) >= self.total * (1 - 1e-6)
            kept = jnp.where(is_enough | (count == 0), option, kept)
        return kept

    def holds(self, unit: Array, tolerance: float = _ROUNDING) -> Array:
        excess = jnp.sum(self.widths * unit[..., np.array(self.columns)], axis=-1) - self.spare
        return jnp.abs(excess) <= tolerance * self.total

    def project(self, unit: Array, lower: Array, upper: Array) -> Array:
        """`clip(unit - τ, lower, upper)` (n, d), with the τ that gives the total."""
        columns = np.array(self.columns)
        parts, lower, upper = unit[:, columns], lower[columns], upper[..., columns]
        # The sum falls with τ, along straight lines between these knots.
        knots = jnp.sort(jnp.hstack([parts - upper, parts - lower]), axis=1)
        shifted = jnp.clip(parts[:, None] - knots[..., None], lower, upper[..., None, :])
        sums = jnp.sum(self.widths * shifted, axis=-1)
        last = jnp.clip(jnp.sum(sums >= self.spare, axis=1, keepdims=True), 1, knots.shape[1] - 1)
        (left, right), (above, below) = (
            [jnp.take_along_axis(values, at, axis=1) for at in (last - 1, last)]
            for values in (knots, sums)
        )
        share = jnp.clip((above - self.spare) / nonzero(above - below), 0, 1)
        parts -= left + share * (right - left)
        # A part within a trace of its bound goes onto it, and the others make up for that.
        is_free = (parts > lower + _TRACE) & (parts < upper - _TRACE)
        parts = jnp.where(is_free, parts, jnp.where(2 * parts < lower + upper, lower, upper))
        rest = self.spare - jnp.sum(self.widths * parts, axis=1, keepdims=True)
        rest /= nonzero(jnp.sum(self.widths * is_free, axis=1, keepdims=True))
        parts = jnp.clip(parts + is_free * rest, lower, upper)
        return unit.at[:, columns].set(parts)

    def spread(self, uniform: Array, lower: Array, upper: Array) -> Array:
        """Uniform points of the cube (n, d) as uniform ones of the mixtures."""
        columns = np.array(self.columns)
        draws, room = uniform[:, columns], self.widths * (upper - lower)[columns]
        spare = self.spare - jnp.sum(self.widths * lower[columns])
        is_free = room > 0
        if self.max_parts is not None:  # by the later digits, which say nothing of the amounts
            is_free &= self._kept(draws * 1021 % 1, lower, upper)
        gaps = -jnp.log1p(-0.999999 * draws) * is_free
        amounts = spare * gaps / nonzero(gaps.sum(axis=-1, keepdims=True))
        if self.max_parts is None:
            is_capped = jnp.any(is_free & (room < spare * (1 - 1e-5)))
            capped = _under_caps(draws, *lax.stop_gradient((room, spare)))
            amounts = jnp.where(is_capped, capped, amounts)
        return uniform.at[:, columns].set(lower[columns] + amounts / nonzero(self.widths))


def _under_caps(draws: Array, caps: Array, total: Array) -> Array:
    """Amounts (n, k) that are uniform over `0 <= amounts <= caps`, `Σ amounts = total`.

    Each part in turn is drawn given what is left, by inverting the distribution of the later parts'
    sum. That is a convolution of uniform densities, which is worked out on a grid.
    """
    is_mirrored = (
        2 * total > caps.sum()
    )  # count what each lacks, since a thin upper tail rounds off
    total = nonzero(jnp.where(is_mirrored, caps.sum() - total, total))
    order, grid = jnp.argsort(caps), jnp.linspace(0, 1, _GRID)
    shares, draws = caps[order] / total, jnp.where(is_mirrored, 1 - draws, draws).T[order]

    def convolved(cdf: Array, share: Array) -> tuple[Array, Array]:
        density = cdf - jnp.interp(grid - jnp.maximum(share, grid[1] / 8), grid, cdf)
        wider = jnp.cumsum(density + jnp.append(0, density[:-1]))
        return jnp.where(share > 0, wider / nonzero(wider[-1]), cdf), cdf

    def drawn(left: Array, part: tuple[Array, ...]) -> tuple[Array, Array]:
        cdf, share, later, draw = part
        most, least = jnp.minimum(left, later), jnp.maximum(left - share, 0)
        high, low = jnp.interp(most, grid, cdf), jnp.interp(least, grid, cdf)
        rest = jnp.clip(
            jnp.interp((high - draw * (high - low)) * 1e15, cdf * 1e15, grid), least, most
        )
        rest = jnp.where(draw > 0, rest, most)
        return rest, left - rest

    cdfs = control.scan(convolved, jnp.minimum(grid / nonzero(shares[-1]), 1), shares[-2::-1])[1]
    later = jnp.cumsum(shares[::-1])[-2::-1]
    start = jnp.ones_like(draws[0])
    last, amounts = control.scan(drawn, start, (cdfs[::-1], shares[:-1], later, draws[:-1]))
    amounts = total * jnp.vstack([amounts, last])[jnp.argsort(order)].T
    return jnp.where(is_mirrored, caps - amounts, amounts)
