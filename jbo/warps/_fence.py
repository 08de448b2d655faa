"""Keep a few huge values from flattening the rest, without bending any ordinary one."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jbo._core import statistics
from jbo._core.checks import check_type
from jbo._core.pytree import Pytree, static
from jbo._core.special import log_ratio
from jbo.warps._base import Bijection, Chain, Located, Warp

_FAR = 20  # typical distances from the centre, past which a value is an outlier
_BAND = 0.1  # of the range of an objective's ordinary values: the room that its outliers are given


class Fenced(Warp):
    """`warp`, after the outliers are squeezed into a band just beyond the ordinary values.

    An outlier is over 20 typical distances from the median, or for a constraint from zero. An
    objective's good ones are what the search is for, and stay; so do its bad ones, without
    `objectives`.

    >>> strategy = jbo.BayesOpt(warp=jbo.warps.Fenced(jbo.warps.Standardize()))
    """

    warp: Warp
    objectives: bool = static(default=True)

    def __post_init__(self) -> None:
        check_type(self.warp, Warp, "warp")

    @property
    def keeps_units(self) -> bool:
        return self.warp.keeps_units

    def locate(self, gains: Array, told: Array, mask: Array, is_constraint: Any) -> Located:
        centre = jnp.where(is_constraint, 0, statistics.median(gains, told))
        typical = statistics.typical_distance(gains, centre, told)
        reach = _FAR * typical
        bad = (gains < centre - reach) & (is_constraint | self.objectives)
        good = (gains > centre + reach) & is_constraint
        low, high = statistics.extremes(gains, told & ~bad & ~good)
        low, high = jnp.minimum(low, centre), jnp.maximum(high, centre)
        worst, best = statistics.extremes(gains, told)
        ordinary = jnp.minimum(high, centre + reach) - low
        # A constraint's outliers must stay well clear of its threshold.
        band = statistics.nonzero(jnp.where(is_constraint, typical, _BAND * ordinary))
        fence = _Fence(low, high, low - worst, best - high, band)
        fenced, log_slope = fence.forward(gains)
        return _LocatedFence(fence, log_slope, self.warp.locate(fenced, told, mask, is_constraint))


class _LocatedFence(Pytree):
    fence: Bijection
    log_slope: Array
    inner: Located

    def __call__(self) -> tuple[Bijection, Array, Array]:
        bijection, warped, log_slope = self.inner()
        return Chain(self.fence, bijection), warped, self.log_slope + log_slope


class _Fence(Bijection):
    """The identity from `low` to `high`, logarithmic from there to the data's end, then linear."""

    low: Array
    high: Array
    below: Array  # how far the data go past `low`
    above: Array
    band: Array

    def forward(self, y: Array) -> tuple[Array, Array]:
        down, down_slope = self._squeezed(self.low - y, self.below)
        up, up_slope = self._squeezed(y - self.high, self.above)
        return jnp.clip(y, self.low, self.high) + up - down, down_slope + up_slope

    def inverse(self, z: Array) -> Array:
        down = self._stretched(self.low - z, self.below)
        up = self._stretched(z - self.high, self.above)
        return jnp.clip(z, self.low, self.high) + up - down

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
