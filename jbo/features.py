"""Feature maps φ for Bayesian linear regression. Any function of one point is one too."""

import abc
import itertools
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import control, statistics
from jbo._core.checks import as_count, as_key, check_type
from jbo._core.learned import Defaults, Hyperparameter, Learnable
from jbo._core.pytree import static
from jbo.kernels import Kernel, Matern52

__all__ = ["Features", "Polynomial", "RandomFourier", "Spherical"]

_MAX_TERMS = 10_000


class Features(Learnable):
    """A feature map with parameters. A subclass gives its fields, and φ at one point.

    >>> class Bumps(jbo.features.Features):
    ...     centres: jax.Array
    ...     lengthscale: float | None = None  # `fit` learns it
    ...     def __call__(self, x):
    ...         return jnp.exp(-jnp.sum(((x - self.centres) / self.lengthscale) ** 2, axis=1))
    >>> model = jbo.models.BayesianLinear(features=Bumps(jnp.eye(3)))
    """

    @abc.abstractmethod
    def __call__(self, x: Array) -> Array:
        """The features (p,) of one point (d,)."""

    def for_dimension(self, dim: int) -> Any:
        """An equal map that has done the work which does not depend on the point."""
        return self


class Polynomial(Features):
    """Every monomial up to `degree`, lowest first: in one dimension, `1, x, ..., x^degree`.

    >>> jbo.features.Polynomial(2)(jnp.array([2.0, 3.0])).tolist()
    [1.0, 2.0, 3.0, 4.0, 6.0, 9.0]
    """

    degree: int = static()

    def __post_init__(self) -> None:
        self._set(degree=as_count(self.degree, "degree", minimum=0))

    def __call__(self, x: Array) -> Array:
        return jnp.prod(jnp.append(1.0, x)[self._factors(len(x))], axis=1)

    def _factors(self, dim: int) -> np.ndarray:
        """Each monomial's factors (p, degree), as indices into `(1, x)`."""
        if (count := math.comb(dim + self.degree, self.degree)) > _MAX_TERMS:
            raise ValueError(
                f"degree {self.degree} in {dim} dimensions has {count} terms, over the limit "
                f"of {_MAX_TERMS}: lower the degree, or use a Gaussian process"
            )
        terms = itertools.combinations_with_replacement(range(dim + 1), self.degree)
        return np.array(list(terms), dtype=int)

    def expansion(self, origin: Array, unit: Array) -> Array:
        """T (p, p), with `φ((x - origin) / unit) = Tᵀφ(x)`, by the binomial theorem."""
        factors, orders = self._factors(len(origin)), range(self.degree + 1)
        exponents = (factors == np.arange(1, len(origin) + 1)[:, None, None]).sum(axis=-1)
        binomials = np.array([[float(math.comb(b, a)) for b in orders] for a in orders])
        a, b = np.indices(binomials.shape)

        def times(product: Array, axis: tuple[Array, Array, Array]) -> tuple[Array, None]:
            power, shift, step = axis
            table = binomials * (-shift / step) ** np.maximum(b - a, 0) / step**a
            return product * table[power[:, None], power], None

        return control.scan(times, jnp.ones((len(factors),) * 2), (exponents, origin, unit))[0]


class RandomFourier(Features, kw_only=True):
    """`num_features` random waves with `E[φ(a)ᵀφ(b)] = kernel(a, b)`; the error falls as 1/√p.

    With `weight_covariance=1.0` the linear model tends to the GP with this kernel, by default a
    Matérn-5/2. `fit` learns the kernel's hyperparameters; `key` fixes the waves. See Rahimi and
    Recht 2007, "Random features for large-scale kernel machines".

    >>> kernel = jbo.kernels.RBF(lengthscale=0.3, variance=1.0)
    >>> phi = jbo.features.RandomFourier(kernel=kernel, num_features=64, key=jax.random.key(0))
    >>> phi(jnp.zeros(2)).shape
    (64,)
    """

    key: Array
    kernel: Kernel = None  # type: ignore[assignment]
    num_features: int = static(default=256)

    def __post_init__(self) -> None:
        self._set(kernel=Matern52() if self.kernel is None else self.kernel, key=as_key(self.key))
        self._set(num_features=as_count(self.num_features, "num_features"))
        check_type(self.kernel, Kernel, "kernel")

    def __call__(self, x: Array) -> Array:
        return self.for_dimension(len(x))(x)

    def for_dimension(self, dim: int) -> Features:
        return _Basis(self.kernel, self.kernel.draw_basis(self.key, self.num_features, dim))


class _Basis(Features):
    kernel: Kernel
    draws: Any

    def __call__(self, x: Array) -> Array:
        values = self.kernel.basis(self.draws, x[None])[0]
        return values / math.sqrt(len(values))


class Spherical(Features, kw_only=True):
    """A constant 1, then the point projected on a sphere: `(2z, ‖z‖² - 1) / (1 + ‖z‖²)`.

    Here `z = (x - centre) / (radius · lengthscale)`. A linear function on the sphere can peak
    inside the box, not only at a corner. `None` puts the centre at the middle of the data. See
    Doumont and others 2025, "We still don't understand high-dimensional Bayesian optimization".

    >>> phi = jbo.features.Spherical(centre=0.0, lengthscale=1.0, radius=1.0)
    >>> phi(jnp.array([1.0, 0.0])).tolist()
    [1.0, 1.0, 0.0, 0.0]
    """

    centre: Hyperparameter = None
    lengthscale: Hyperparameter = None
    radius: Hyperparameter = None

    def __post_init__(self) -> None:
        self._signed("centre")
        self._positive("lengthscale")
        self._positive("radius")

    def __call__(self, x: Array) -> Array:
        z = (x - self.centre) / (self.radius * self.lengthscale)
        squared = jnp.sum(z**2, keepdims=True)
        return jnp.concatenate([1 + squared, 2 * z, squared - 1]) / (1 + squared)

    def with_defaults(self, defaults: Defaults) -> Self:
        least, greatest = statistics.extremes(defaults.data.x, defaults.data.mask)
        centre = least + (greatest - least) / 2 if self.centre is None else self.centre
        return Features.with_defaults(self.replace(centre=centre), defaults)


def feature_matrix(features: Any, x: Array) -> Array:
    """Φ (n, p) for points (n, d)."""
    matrix = jax.vmap(lambda point: jnp.atleast_1d(jnp.asarray(features(point), x.dtype)))(x)
    if matrix.ndim != 2:
        raise ValueError(f"features must map one point to shape (p,), not {matrix.shape[1:]}")
    return matrix
