"""Real ranges: that of one parameter, or all those of a space as one vector."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_float, float_dtype, is_blurred, numpy_for, precision_remedy, require
from jbo._core.pytree import Pytree, static


def as_bounds(lower: Any, upper: Any, name: str, shape: tuple[int, ...]) -> tuple[Any, Any]:
    lower, upper = as_float(lower, f"{name}'s lower"), as_float(upper, f"{name}'s upper")
    for bound in (lower, upper):
        sizes = zip(bound.shape[::-1], shape[::-1], strict=False)
        if bound.ndim > len(shape) or any(own not in (1, wanted) for own, wanted in sizes):
            wanted = f"fit shape={shape}" if shape else "be scalars, unless it has a shape="
            raise ValueError(f"{name}'s bounds must {wanted}, not of shape {bound.shape}")
    lower, upper = lower + np.zeros(shape), upper + np.zeros(shape)
    require(np.isfinite, [lower, upper], otherwise=f"{name}'s bounds must be finite")
    message = f"{name}'s lower bound {lower} exceeds its upper bound {upper}"
    require(np.less_equal, lower, upper, otherwise=message)
    return lower, upper


class Interval(Pytree):
    lower: Array
    upper: Array
    _inner: tuple[Array, Array]  # the bounds rounded inwards, for float32

    def _set_bounds(self, lower: Any, upper: Any) -> None:
        inner = lower, upper
        if not isinstance(lower, Array) and not isinstance(upper, Array):
            lower, upper = np.asarray(lower), np.asarray(upper)
            inner = _rounded_inwards(lower, upper)
        self._set(lower=lower, upper=upper, _inner=inner)

    def _scaled(self, x: Array, function: Any = jnp.log) -> Array:
        if not (log := np.array(getattr(self, "log", False))).any():
            return x
        return jnp.where(log, function(jnp.where(log, x, 1)), x)

    def value_at(self, unit: Array) -> Array:
        x = (1 - unit) * self._scaled(self.lower) + unit * self._scaled(self.upper)
        x = self._scaled(x, jnp.exp)
        lower, upper = self._inner if unit.dtype == np.float32 else (self.lower, self.upper)
        return jnp.where(unit <= 0, lower, jnp.where(unit >= 1, upper, jnp.clip(x, lower, upper)))

    def unit_of(self, x: Array) -> Array:
        lower, upper = self._scaled(self.lower) / 2, self._scaled(self.upper) / 2  # no overflow
        return self.held((self._scaled(x) / 2 - lower) / jnp.where(upper > lower, upper - lower, 1))

    def locate(self, x: Array) -> Array:
        """What has no logarithm lies well below a logarithmic range."""
        return jnp.where(np.array(getattr(self, "log", False)) & (x <= 0), -1, self.unit_of(x))

    def stretch(self, x: Array) -> Array:
        width = self._scaled(self.upper) - self._scaled(self.lower)
        return width * jnp.where(np.array(getattr(self, "log", False)), x, 1)

    def held(self, unit: Array) -> Array:
        """`unit`, with the coordinates that cannot vary held at the middle."""
        return jnp.where(self.upper > self.lower, unit, 0.5)

    def conform(self, x: Array) -> Array:
        """`x`, moved into range if it is out by no more than float32's rounding."""
        nearest, width = jnp.clip(x, self.lower, self.upper), self.upper - self.lower
        slack = jnp.minimum(2**-23 * jnp.abs(nearest), jnp.where(width > 0, 1e-4 * width, jnp.inf))
        return jnp.where((x != nearest) & (jnp.abs(x - nearest) <= slack), nearest, x)

    def contains(self, x: Array) -> Array:
        return (x >= self.lower) & (x <= self.upper)

    def check_precision(self) -> None:
        def representable(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                low, high = lower.astype(float_dtype()), upper.astype(float_dtype())
                is_sharp = ((low < high) | (lower == upper)) & ~is_blurred(lower, upper)
                return np.isfinite(low) & np.isfinite(high) & is_sharp

        message = f"{self} is beyond {float_dtype()} precision: {precision_remedy()}"
        require(representable, self.lower, self.upper, otherwise=message)


class Intervals(Interval):
    """Many as one vector, so that the program does not grow with their number."""

    log: tuple[bool, ...] = static()

    @classmethod
    def of(cls, reals: list[Any]) -> Self:
        def joined(*parts: Any) -> Any:
            return numpy_for(parts).concatenate([numpy_for(part).ravel(part) for part in parts])

        lower, upper, inner = jax.tree.map(
            joined, *((real.lower, real.upper, real._inner) for real in reals)
        )
        logs = tuple(real.log for real in reals for _ in np.ndindex(real.shape))
        return cls(lower, upper, inner, logs)


def _rounded_inwards(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(over="ignore"):
        low, high = lower.astype(np.float32), upper.astype(np.float32)
    above = np.where(low < lower, np.nextafter(low, np.float32(np.inf)), low)
    below = np.where(high > upper, np.nextafter(high, np.float32(-np.inf)), high)
    room = above <= below
    return np.where(room, above, low).astype(float), np.where(room, below, low).astype(float)
