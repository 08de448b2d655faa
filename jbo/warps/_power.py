"""The Box-Cox warp."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jbo._core import statistics
from jbo._core.learned import Hyperparameter, Learned
from jbo._core.pytree import Pytree
from jbo._core.special import log_ratio
from jbo.priors import Normal
from jbo.warps._base import Affine, Bijection, Chain, Located, Warp


class Power(Warp, kw_only=True):
    """Box-Cox on the distance from the best value, then standardised; linear beyond the data.

    With `u = 1 + 2 |y - best| / |median - best|`, the model sees `(u^power - 1) / power`.
    A power under 1 shrinks bad outliers. `None` learns it with the model, by the evidence and the
    warp's Jacobian (Snelson, Rasmussen and Ghahramani 2003, "Warped Gaussian processes").

    >>> strategy = jbo.BayesOpt(warp=jbo.warps.Power(power=0.0))  # a logarithm
    """

    power: Hyperparameter = None

    def __post_init__(self) -> None:
        self._signed("power")

    def locate(self, gains: Array, told: Array, mask: Array, is_constraint: Any) -> Located:
        worst, best = statistics.extremes(gains, told)
        typical = best - statistics.median(gains, told)
        spread = statistics.nonzero(best - worst, statistics.nonzero(jnp.abs(best)))
        unit = statistics.nonzero(typical, spread) / 2
        power = self.power
        if power is None:
            power = Learned(1.0, prior=Normal(1.0, 0.5), positive=False, bounds=(-3.0, 3.0))
        logs = log_ratio(jnp.append(jnp.clip(best - gains, 0, spread), spread), unit)
        # Past a range of e^12, the power is scaled down so that nothing can overflow.
        damping, curve = jnp.minimum(1, 12 / logs[-1]), _BoxCox(power, best, unit, spread)
        share = mask / jnp.maximum(jnp.sum(mask), 1)
        return _LocatedPower(curve, logs[:-1], share, damping, varied=best > worst)


class _BoxCox(Bijection):
    """Above the best it follows the tangent; below the worst, the chord, which keeps it tame."""

    power: Hyperparameter
    best: Array
    unit: Array
    spread: Array  # from the best to the worst

    def at(self, log_distance: Array) -> tuple[Array, Array]:
        stretched = self.power * log_distance
        return jnp.expm1(stretched) / -self.power, stretched - (log_distance + jnp.log(self.unit))

    def _full_depth(self) -> Array:
        return -self.at(log_ratio(self.spread, self.unit))[0]

    def forward(self, y: Array) -> tuple[Array, Array]:
        gap = self.best - y
        bent, log_slope = self.at(log_ratio(jnp.clip(gap, 0, self.spread), self.unit))
        full = self._full_depth()
        below = jnp.maximum(gap - self.spread, 0) / self.spread * full
        log_slope = jnp.where(gap > self.spread, jnp.log(full) - jnp.log(self.spread), log_slope)
        return bent + jnp.maximum(-gap, 0) / self.unit - below, log_slope

    def inverse(self, z: Array) -> Array:
        full = self._full_depth()
        inside = jnp.clip(-z, 0, full)
        log_distance = jnp.log1p(jnp.maximum(self.power * inside, -1 + 1e-7)) / self.power
        gap = jnp.minimum(self.unit * jnp.expm1(log_distance), self.spread)
        gap = jnp.where(-z >= full, self.spread * (-z / full), gap)
        return self.best + jnp.maximum(z, 0) * self.unit - gap


class _LocatedPower(Pytree):
    curve: _BoxCox
    log_distance: Array  # log u, of each row
    share: Array  # of each row, in an average
    damping: Array
    varied: Array

    def __call__(self) -> tuple[Bijection, Array, Array]:
        power = self.curve.power * self.damping
        power += 2e-3 * (jnp.abs(power) < 1e-3)  # the formula is 0/0 at 0
        curve = self.curve.replace(power=jnp.where(self.varied, power, 1))
        bent, log_slope = curve.at(self.log_distance)
        centre = jnp.sum(self.share * bent)
        bent -= centre
        scale = jnp.sqrt(statistics.nonzero(jnp.sum(self.share * bent**2)))
        return Chain(curve, Affine(centre, scale)), bent / scale, log_slope - jnp.log(scale)
