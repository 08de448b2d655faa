"""Increasing bijections of the real line, through which the model sees the values."""

import abc
from typing import Any

import jax.numpy as jnp
from jax import Array

from jbo._core import statistics
from jbo._core.learned import Hyperparameter, Learnable, Learned, Normal
from jbo._core.pytree import Pytree

__all__ = ["Identity", "Power", "Standardize"]


class Warp(Learnable):
    """A warp acts on gains: values with the sign that makes higher better."""

    def _locate(self, gains: Array, mask: Array, is_constraint: Any = False) -> "Warp":
        """Read off the data what does not depend on the hyperparameters."""
        return self

    @abc.abstractmethod
    def _bijection(self, gains: Array, mask: Array) -> "Bijection": ...


class Bijection(Pytree):
    """`(bend(y) - centre) / scale`."""

    centre: Any
    scale: Any

    def bend(self, y: Array, seen: bool) -> tuple[Array, Array]:
        return y, jnp.zeros_like(y)

    def unbend(self, bent: Array) -> Array:
        return bent

    def forward(self, y: Array, seen: bool = False) -> tuple[Array, Array]:
        """The warped values and the log of the slope. `seen` promises y within the data's range."""
        bent, log_slope = self.bend(y, seen)
        return (bent - self.centre) / self.scale, log_slope - jnp.log(self.scale)

    def inverse(self, z: Array) -> Array:
        return self.unbend(self.centre + self.scale * z)


class Identity(Warp):
    """Leave the values alone: the model's numbers are then in the user's units and sign.

    >>> strategy = jbo.BayesOpt(warp=jbo.warps.Identity())
    """

    def _bijection(self, gains: Array, mask: Array) -> Bijection:
        return Bijection(0.0, 1.0)


class Standardize(Warp):
    """`(y - mean) / deviation`, over the values seen so far.

    >>> strategy = jbo.BayesOpt(warp=jbo.warps.Standardize())
    """

    def _bijection(self, gains: Array, mask: Array) -> Bijection:
        return Bijection(*statistics.centre_and_scale(gains, mask))


class Power(Warp, kw_only=True):
    """Box-Cox on the distance from the best value, then standardised; linear beyond the data.

    With `u = 1 + 2 |y - best| / |median - best|`, the model sees `(u^power - 1) / power`.
    A power under 1 shrinks bad outliers. `None` learns it with the model, by the evidence.

    >>> strategy = jbo.BayesOpt(warp=jbo.warps.Power(power=0.0))  # a logarithm
    """

    power: Hyperparameter = None

    def __post_init__(self) -> None:
        self._signed("power")

    def _locate(self, gains: Array, mask: Array, is_constraint: Any = False) -> Warp:
        worst, best = statistics.extremes(gains, mask)
        ranked = jnp.sort(jnp.where(mask, best - gains, jnp.inf))
        typical = jnp.where(mask.any(), ranked[jnp.sum(mask) // 2], 0)
        spread = statistics.nonzero(best - worst, statistics.nonzero(jnp.abs(best)))
        unit = statistics.nonzero(typical, spread) / 2
        power = self.power
        if power is None:
            power = Learned(1.0, prior=Normal(1.0, 0.5), positive=False)._within(-4.0, 2.0)
        return _LocatedPower(power, best, unit, spread, varied=best > worst)

    def _bijection(self, gains: Array, mask: Array) -> Bijection:
        return self._locate(gains, mask)._bijection(gains, mask)


class _LocatedPower(Warp):
    power: Hyperparameter
    best: Array
    unit: Array
    spread: Array
    varied: Array

    def _bijection(self, gains: Array, mask: Array) -> Bijection:
        # Past a range of e^12, the power is scaled down so that nothing can overflow.
        power = self.power * jnp.minimum(1, 12 / log_ratio(self.spread, self.unit))
        power = power + jnp.where(jnp.abs(power) < 1e-3, 2e-3, 0)  # the formula is 0/0 at 0
        power = jnp.where(self.varied, power, 1)
        raw = _BoxCox(0.0, 1.0, power, self.best, self.unit, self.spread)
        bent, count = (
            jnp.where(mask, raw.bend(gains, seen=True)[0], 0),
            jnp.maximum(jnp.sum(mask), 1),
        )
        centre = jnp.sum(bent) / count
        variance = jnp.sum(jnp.where(mask, bent - centre, 0) ** 2) / count
        return raw.replace(centre=centre, scale=jnp.sqrt(statistics.nonzero(variance)))


def log_ratio(gap: Array, unit: Array) -> Array:
    """`log(1 + gap / unit)`, where the ratio may be beyond the dtype."""
    return jnp.where(gap < 1e6 * unit, jnp.log1p(gap / unit), jnp.log(gap) - jnp.log(unit))


class _BoxCox(Bijection):
    """Above the best it follows the tangent; below the worst, the chord, which keeps it tame."""

    power: Array
    best: Array
    unit: Array
    spread: Array  # from the best to the worst

    def _depth(self, log_distance: Array) -> Array:
        return jnp.expm1(self.power * log_distance) / self.power

    def _full_depth(self) -> Array:
        return self._depth(log_ratio(self.spread, self.unit))

    def bend(self, y: Array, seen: bool) -> tuple[Array, Array]:
        gap = self.best - y
        log_distance = log_ratio(jnp.clip(gap, 0, self.spread), self.unit)
        bent = -self._depth(log_distance)
        if not seen:
            bent += jnp.maximum(-gap, 0) / self.unit
            bent -= jnp.maximum(gap - self.spread, 0) / self.spread * self._full_depth()
        return bent, (self.power - 1) * log_distance - jnp.log(self.unit)

    def unbend(self, bent: Array) -> Array:
        full = self._full_depth()
        inside = jnp.clip(-bent, 0, full)
        log_distance = jnp.log1p(jnp.maximum(self.power * inside, -1 + 1e-7)) / self.power
        gap = jnp.minimum(self.unit * jnp.expm1(log_distance), self.spread)
        gap = jnp.where(-bent >= full, self.spread * (-bent / full), gap)
        return self.best + jnp.maximum(bent, 0) * self.unit - gap
