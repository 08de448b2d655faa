"""Keep a few huge values from flattening the rest, without bending any ordinary one."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jbo._core import statistics
from jbo._core.pytree import static
from jbo.warps import Bijection, Warp, log_ratio

_FAR = 20  # typical distances from the centre, past which a value is an outlier
_BAND = 0.1  # of the range of an objective's ordinary values: the room that its outliers are given


class Fenced(Warp):
    """`warp`, after the outliers are squeezed into a band just beyond the ordinary values.

    An objective's good outliers are what the search is for, and stay. A constraint's go too.
    """

    warp: Warp
    objectives: bool = static()  # whether they are fenced, as constraints always are

    def _locate(self, gains: Array, mask: Array, is_constraint: Any = False) -> Warp:
        centre = jnp.where(is_constraint, 0, statistics.median(gains, mask))
        typical = statistics.typical_distance(gains, centre, mask)
        reach = _FAR * typical
        bad = (gains < centre - reach) & (is_constraint | self.objectives)
        good = (gains > centre + reach) & is_constraint
        low, high = statistics.extremes(gains, mask & ~bad & ~good)
        low, high = jnp.minimum(low, centre), jnp.maximum(high, centre)
        worst, best = statistics.extremes(gains, mask)
        ordinary = jnp.minimum(high, centre + reach) - low
        # A constraint's outliers must stay well clear of its threshold.
        band = statistics.nonzero(jnp.where(is_constraint, typical, _BAND * ordinary))
        fence = _Fence(0.0, 1.0, low, high, low - worst, best - high, band)
        return _LocatedFence(fence, self.warp._locate(fence.forward(gains)[0], mask))

    def _bijection(self, gains: Array, mask: Array) -> Bijection:
        return self._locate(gains, mask)._bijection(gains, mask)


class _LocatedFence(Warp):
    fence: Bijection
    warp: Warp

    def _bijection(self, gains: Array, mask: Array) -> Bijection:
        inner = self.warp._bijection(self.fence.forward(gains)[0], mask)
        return _Chain(0.0, 1.0, self.fence, inner)


class _Chain(Bijection):
    first: Bijection
    second: Bijection

    def bend(self, y: Array, seen: bool) -> tuple[Array, Array]:
        y, first_slope = self.first.forward(y, seen)
        y, second_slope = self.second.forward(y, seen)
        return y, first_slope + second_slope

    def unbend(self, bent: Array) -> Array:
        return self.first.inverse(self.second.inverse(bent))


class _Fence(Bijection):
    """The identity from `low` to `high`, logarithmic from there to the data's end, then linear."""

    low: Array
    high: Array
    below: Array  # how far the data go past `low`
    above: Array
    band: Array

    def bend(self, y: Array, seen: bool) -> tuple[Array, Array]:
        down, down_slope = self._squeezed(self.low - y, self.below)
        up, up_slope = self._squeezed(y - self.high, self.above)
        return jnp.clip(y, self.low, self.high) + up - down, down_slope + up_slope

    def unbend(self, bent: Array) -> Array:
        down = self._stretched(self.low - bent, self.below)
        up = self._stretched(bent - self.high, self.above)
        return jnp.clip(bent, self.low, self.high) + up - down

    def _rate(self, most: Array) -> Array:
        return statistics.nonzero(log_ratio(jnp.maximum(most, 0), self.band))

    def _squeezed(self, excess: Array, most: Array) -> tuple[Array, Array]:
        excess, most, rate = jnp.maximum(excess, 0), jnp.maximum(most, 0), self._rate(most)
        inside = jnp.minimum(excess, most)
        logarithm = log_ratio(inside, self.band)
        log_slope = jnp.where((excess > 0) & (excess <= most), -logarithm - jnp.log(rate), 0)
        return self.band * logarithm / rate + (excess - inside), log_slope

    def _stretched(self, excess: Array, most: Array) -> Array:
        excess, rate = jnp.maximum(excess, 0), self._rate(most)
        inside = jnp.minimum(excess, self.band * (most > 0))
        gap = jnp.exp(jnp.log(self.band) + rate * inside / self.band) - self.band
        gap = jnp.where(inside < self.band, jnp.minimum(gap, most), most)
        return jnp.where(inside > 0, gap, 0) + (excess - inside)
