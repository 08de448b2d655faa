"""Prior means for a Gaussian process. A number, or any function of one point, is one too."""

import abc
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import statistics
from jbo._core.learned import Defaults, Hyperparameter, Learnable, Learned
from jbo.priors import Normal

__all__ = ["Dome", "Mean"]


class Mean(Learnable):
    """A mean with parameters. A subclass gives its fields, and its value at one point.

    >>> class Slope(jbo.means.Mean):
    ...     slope: object = jbo.Learned(0.0, positive=False)
    ...     def __call__(self, x):
    ...         return self.slope * x[0]
    """

    @abc.abstractmethod
    def __call__(self, x: Array) -> Array:
        """The mean, a scalar, at one point (d,)."""


class Dome(Mean, kw_only=True):
    """`level + height · (1 - 12 avg((x - ½)²))`: a parabola whose average on the cube is `level`.

    Under a flat mean the corners, which are furthest from any data, look the most promising.
    Heights are in the user's sign, so a negative one suits minimising. A loop expects the middle
    to be better, and leaves out categories and ranges of up to four values. When `fit` learns the
    height, the data's extent stands for the cube.

    >>> float(jbo.means.Dome(level=5.0, height=2.0)(jnp.full(3, 0.5)))
    7.0
    """

    level: Hyperparameter = None
    height: Hyperparameter = None
    _centre: Any = 0.5
    _weights: Any = ()  # of each squared distance

    def __post_init__(self) -> None:
        self._signed("level")
        self._signed("height")

    def __call__(self, x: Array) -> Array:
        weights = 12 / len(x) if isinstance(self._weights, tuple) else self._weights
        return self.level + self.height * (1 - jnp.sum(weights * (x - self._centre) ** 2))

    def with_defaults(self, defaults: Defaults) -> Self:
        dome, unit = self, defaults.deviation
        if defaults.wide is not None:
            dome = dome.replace(_weights=12 * np.array(defaults.wide) / max(sum(defaults.wide), 1))
        if self.height is None and defaults.wide is None:
            least, greatest = statistics.extremes(defaults.data.x, defaults.data.mask)
            weights = 12 / len(least) / statistics.nonzero(greatest - least) ** 2
            height = Learned(0.0, prior=Normal(0.0, 3 * unit), positive=False).replace(_unit=unit)
            dome = dome.replace(height=height, _centre=least / 2 + greatest / 2, _weights=weights)
        elif self.height is None:
            start = 0.7 * (step := defaults.better * unit)
            height = Learned(start, prior=Normal(start, 0.45 * unit), positive=False)
            has_middle = any(defaults.wide or ())
            dome = dome.replace(height=height.replace(_unit=step) if has_middle else 0.0)
        level = defaults.mean if self.level is None else self.level
        return Mean.with_defaults(dome.replace(level=level), defaults)
