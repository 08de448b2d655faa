"""What a kernel is, and the algebra of kernels."""

import abc
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core.learned import Defaults, Hyperparameter, Learnable


class Kernel(Learnable):
    """A covariance function. A subclass gives its fields, and its formula on one pair of points.

    A field holds a number, which is kept, or `None` or a `Learned`, which `fit` learns.

    >>> class Brownian(jbo.kernels.Kernel):
    ...     variance: float | None = None
    ...     def __call__(self, a, b):
    ...         return self.variance * jnp.prod(jnp.minimum(a, b))
    >>> float((Brownian(2.0) + 1.0)(jnp.array([3.0]), jnp.array([5.0])))
    7.0
    """

    __array_ufunc__ = None  # so that a NumPy number on the left defers to `__rmul__`

    @abc.abstractmethod
    def __call__(self, a: Array, b: Array) -> Array:
        """`k(a, b)`, a scalar, for two points (d,)."""

    def matrix(self, a: Array, b: Array) -> Array:
        """`k` (n, m) between the rows of `a` (n, d) and `b` (m, d)."""
        matrix = jax.vmap(lambda p: jax.vmap(lambda q: self(p, q))(b))(a)
        if matrix.ndim != 2:
            name = type(self).__name__
            raise ValueError(f"{name} must give a scalar for two points, not {matrix.shape[2:]}")
        return matrix

    def diagonal(self, x: Array) -> Array:
        """`k(x, x)` (n,) at each row of `x` (n, d)."""
        return jax.vmap(self)(x, x)

    def draw_basis(self, key: Array, size: int, dim: int) -> Any:
        """The random numbers behind `basis`. Only function draws and random features need it."""
        raise NotImplementedError(
            f"{type(self).__name__} has no draw_basis and basis, which function draws "
            "and random Fourier features need"
        )

    def basis(self, draws: Any, x: Array) -> Array:
        """Independent zero-mean functions (n, size), each with `E[φ(a) φ(b)] = k(a, b)`."""
        raise NotImplementedError

    def __add__(self, other: Any) -> "Kernel":
        return Sum(self, _as_kernel(other))

    def __mul__(self, other: Any) -> "Kernel":
        return Product(self, _as_kernel(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def _scalar(self, name: str) -> Array:
        return self._shaped(name, [(), (1,)], "a scalar").reshape(())

    def _per_dimension(self, name: str, x: Array) -> Array:
        dim = x.shape[-1]
        return self._shaped(name, [(), (1,), (dim,)], f"a scalar or ({dim},), like the inputs")

    def _shaped(self, name: str, shapes: list[tuple[int, ...]], expected: str) -> Array:
        value, owner = getattr(self, name), type(self).__name__
        if not hasattr(value, "shape"):
            raise ValueError(f"{owner}'s {name} has no value: give it one, or use jbo.fit")
        if value.shape not in shapes:
            raise ValueError(f"{owner}'s {name} must be {expected}, not of shape {value.shape}")
        return jnp.asarray(value)


def _as_kernel(value: Any) -> Kernel:
    return value if isinstance(value, Kernel) else Constant(variance=value)


class Constant(Kernel, kw_only=True):
    """`k = variance`: an unknown offset in a sum, or a factor in a product.

    >>> float(jbo.kernels.Constant(variance=2.0)(jnp.zeros(1), jnp.ones(1)))
    2.0
    """

    variance: Hyperparameter = None

    def __post_init__(self) -> None:
        self._variance("variance")

    def __call__(self, a: Array, b: Array) -> Array:
        return self._scalar("variance")

    def draw_basis(self, key: Array, size: int, dim: int) -> Array:
        return jax.random.rademacher(key, (size,), dtype=float)

    def basis(self, draws: Array, x: Array) -> Array:
        return jnp.sqrt(self._scalar("variance")) * jnp.tile(draws, (len(x), 1))


class _Pair(Kernel):
    left: Kernel
    right: Kernel

    @abc.abstractmethod
    def combine(self, left: Array, right: Array) -> Array: ...

    def __call__(self, a: Array, b: Array) -> Array:
        return self.combine(self.left(a, b), self.right(a, b))

    def matrix(self, a: Array, b: Array) -> Array:
        return self.combine(self.left.matrix(a, b), self.right.matrix(a, b))

    def diagonal(self, x: Array) -> Array:
        return self.combine(self.left.diagonal(x), self.right.diagonal(x))

    def draw_basis(self, key: Array, size: int, dim: int) -> Any:
        left, right = jax.random.split(key)
        return self.left.draw_basis(left, size, dim), self.right.draw_basis(right, size, dim)

    def basis(self, draws: Any, x: Array) -> Array:
        return self.combine(self.left.basis(draws[0], x), self.right.basis(draws[1], x))


class Sum(_Pair):
    def combine(self, left: Array, right: Array) -> Array:
        return left + right


class Product(_Pair):
    def combine(self, left: Array, right: Array) -> Array:
        return left * right

    def with_defaults(self, defaults: Defaults) -> Self:
        each = defaults.with_variance_times(defaults.variance.initial**-0.5)
        return super().with_defaults(each)
