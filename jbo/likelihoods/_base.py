"""What a likelihood is."""

import abc
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core.learned import Learnable


class Likelihood(Learnable):
    """A density `p(y | f)`. A subclass gives its fields and `log_density`, which is enough to fit.

    A field holds a number, which is kept, or `None` or a `Learned`, which `fit` learns.

    >>> class Exponential(jbo.likelihoods.Likelihood):
    ...     def log_density(self, y, f):
    ...         return -f - y * jnp.exp(-f)
    >>> prior = jbo.models.GaussianProcess(likelihood=Exponential())
    """

    support: ClassVar[str] = "one that its density allows"
    """The values that y may take, as an error names them."""
    is_discrete: ClassVar[bool] = False
    """Whether those are whole numbers."""

    @abc.abstractmethod
    def log_density(self, y: Array, f: Array) -> Array:
        """`log p(y | f)`, for two scalars. It must have a derivative in f."""

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance of y, if `f ~ N(mean, variance)`. Only `noisy=True` needs it."""
        raise NotImplementedError

    def cdf(self, y: Array, f: Array) -> Array:
        """`P(Y <= y | f)`. Only a noisy prediction's `quantile` needs it."""
        raise NotImplementedError(f"{type(self).__name__} has no cdf, which quantiles need")

    @property
    def given(self) -> "Likelihood":
        """Internal: as the user gave it."""
        return self

    def rough_latent(self, y: Array, mask: Array) -> Array:
        """Internal: a first guess (n,) at f. It is y or its logarithm, whichever is likelier."""
        least = jnp.min(jnp.abs(y), where=mask & (y != 0), initial=1)
        guesses = jnp.stack([y, jnp.log(jnp.maximum(jnp.abs(y), least / 2))])
        densities = jax.vmap(jax.vmap(self.log_density), (None, 0))(y, guesses)
        if shape := densities.shape[2:]:
            raise ValueError(
                f"{type(self).__name__}'s log_density must give a scalar for two, not {shape}: "
                "its fields are the same for every row"
            )
        plain, logged = jnp.sum(densities, axis=1, where=mask)
        return jnp.where(plain >= logged, y, guesses[1])


class Mirrored(Likelihood):
    """Of `sign · y` given `sign · f`, since a loop models gains."""

    inner: Likelihood
    sign: Array

    @property
    def given(self) -> Likelihood:
        return self.inner.given

    def log_density(self, y: Array, f: Array) -> Array:
        return self.inner.log_density(self.sign * y, self.sign * f)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        mean, variance = self.inner.moments(self.sign * mean, variance)
        return self.sign * mean, variance

    def cdf(self, y: Array, f: Array) -> Array:
        is_flipped = self.sign < 0
        below = self.inner.cdf(self.sign * y - is_flipped * self.given.is_discrete, self.sign * f)
        return jnp.where(is_flipped, 1 - below, below)

    def rough_latent(self, y: Array, mask: Array) -> Array:
        return self.sign * self.inner.rough_latent(self.sign * y, mask)
