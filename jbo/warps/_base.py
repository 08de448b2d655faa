"""What a warp is, and the linear ones."""

import abc
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jbo._core import statistics
from jbo._core.learned import Learnable
from jbo._core.pytree import Pytree


class Bijection(Pytree):
    @abc.abstractmethod
    def forward(self, y: Array) -> tuple[Array, Array]:
        """The warped values, and the log of the slope."""

    @abc.abstractmethod
    def inverse(self, z: Array) -> Array: ...


# A pytree, perhaps with `Learned` leaves, that gives a bijection and its `forward` of the data.
Located = Callable[[], tuple[Bijection, Array, Array]]


class Warp(Learnable):
    """A warp acts on gains: values with the sign that makes higher better."""

    @property
    def keeps_units(self) -> bool:
        """Internal: if not, the warped gains have mean 0 and deviation 1."""
        return False

    @abc.abstractmethod
    def locate(self, gains: Array, told: Array, mask: Array, is_constraint: Any) -> Located:
        """Internal: what no hyperparameter changes. `mask` adds imputed rows to those `told`."""


class Affine(Bijection):
    centre: Any
    scale: Any

    def forward(self, y: Array) -> tuple[Array, Array]:
        return (y - self.centre) / self.scale, jnp.zeros_like(y) - jnp.log(self.scale)

    def inverse(self, z: Array) -> Array:
        return self.centre + self.scale * z


class Chain(Bijection):
    first: Bijection
    second: Bijection

    def forward(self, y: Array) -> tuple[Array, Array]:
        y, first_slope = self.first.forward(y)
        y, second_slope = self.second.forward(y)
        return y, first_slope + second_slope

    def inverse(self, z: Array) -> Array:
        return self.first.inverse(self.second.inverse(z))


class _Fixed(Pytree):
    bijection: Bijection
    gains: Array

    def __call__(self) -> tuple[Bijection, Array, Array]:
        return self.bijection, *self.bijection.forward(self.gains)


class Identity(Warp):
    """Leave the values alone: the model's numbers are then in the user's units and sign.

    >>> strategy = jbo.BayesOpt(warp=jbo.warps.Identity())
    """

    keeps_units = True

    def locate(self, gains: Array, told: Array, mask: Array, is_constraint: Any) -> Located:
        return _Fixed(Affine(0.0, 1.0), gains)


class Standardize(Warp):
    """`(y - mean) / deviation`, over the values seen so far.

    >>> strategy = jbo.BayesOpt(warp=jbo.warps.Standardize())
    """

    def locate(self, gains: Array, told: Array, mask: Array, is_constraint: Any) -> Located:
        return _Fixed(Affine(*statistics.centre_and_scale(gains, mask)), gains)
