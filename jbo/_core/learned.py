"""Hyperparameters that are still to be learned, and the flat vector that a solver moves."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_float, require
from jbo._core.dataset import Dataset
from jbo._core.pytree import Pytree, as_pytree, static

T = TypeVar("T")


class Learned(Pytree):
    """A hyperparameter that `fit` learns, from the start and shape of `initial`.

    `prior` maps a value to its log density, which is summed and added to the log evidence.
    A `positive` value is learned by its logarithm; a model's mean is never held positive.

    >>> gamma = lambda value: jax.scipy.stats.gamma.logpdf(value, 3.0, scale=0.5)
    >>> kernel = jbo.kernels.RBF(lengthscale=jbo.Learned([1.0, 1.0], prior=gamma))
    """

    initial: Array
    prior: Callable[[Array], Array] | None
    positive: bool = static()
    _unit: Array  # what a step of 1 adds to a value that may take either sign
    _limits: tuple[Array, Array]  # on the coordinate, which is 0 at `initial`
    _role: str = static(default="")  # of a default, whose start `fit` may vary

    def __init__(
        self, initial: Any, *, prior: Callable[[Array], Array] | None = None, positive: bool = True
    ) -> None:
        initial = as_float(initial, "initial")
        require(np.isfinite, initial, otherwise="Learned needs a finite initial value")
        if prior is not None and not callable(prior):
            raise TypeError(f"prior must be a function that gives a log density, not {prior!r}")
        self._set(initial=initial, prior=prior and as_pytree(prior), positive=bool(positive))
        self._set(_unit=np.array(1.0), _limits=(np.array(-25.0), np.array(25.0)), _role="")

    def __repr__(self) -> str:
        return f"Learned({self.initial})"

    def _within(self, least: Any, greatest: Any) -> Self:
        return self.replace(_limits=(least, greatest))


Hyperparameter = Any  # a number or array, which is kept; None or Learned, which `fit` learns


class Normal(Pytree):
    """A Gaussian hyperprior."""

    centre: Any
    spread: Any

    def __call__(self, value: Array) -> Array:
        return -(((value - self.centre) / self.spread) ** 2) / 2


class LogNormal(Pytree):
    """A hyperprior: the value's logarithm is Gaussian."""

    median: Any
    spread: Any

    def __call__(self, value: Array) -> Array:
        return -(((jnp.log(value) - jnp.log(self.median)) / self.spread) ** 2) / 2


def near(start: Any, *, spread: float, least: Any, greatest: Any) -> Learned:
    """A positive value within bounds, under a log-normal hyperprior centred on its start."""
    learned = Learned(start, prior=LogNormal(start, spread))
    return learned._within(jnp.log(least / start), jnp.log(greatest / start))


class Defaults(Pytree, kw_only=True):
    """What a `None` hyperparameter of each name becomes, on the scale of `data`."""

    data: Dataset
    lengthscale: Learned
    variance: Learned
    noise_variance: Learned
    mean: Learned
    dimensionless: Learned  # for any other name
    jitter: Any = 0.0
    in_user_units: bool = static(default=True)  # the loop's inputs and values are already scaled

    def with_variance_times(self, factor: Any) -> Self:
        variance = self.variance.replace(initial=self.variance.initial * factor)
        assert isinstance(variance.prior, LogNormal)
        prior = variance.prior.replace(median=variance.prior.median * factor)
        return self.replace(variance=variance.replace(prior=prior))


class Learnable(Pytree):
    """A component whose fields are hyperparameters, with `None` for "learn it"."""

    def with_defaults(self, defaults: Defaults) -> Self:
        """A copy with a `Learned` for every `None`, chosen by the field's name."""
        changes: dict[str, Any] = {}
        for name, value in _traced_fields(self):
            if value is not None:
                changes[name] = with_defaults(value, defaults)
            else:
                default = getattr(defaults, name, None)
                changes[name] = default if isinstance(default, Learned) else defaults.dimensionless
        return self.replace(**changes)

    def _coerce(self, name: str, holds: Callable[[Any], Any], must_be: str) -> None:
        value = getattr(self, name)
        message = f"{type(self).__name__}'s {name} must be {must_be}"
        if isinstance(value, Learned):
            require(holds, value.initial, otherwise=message)
        elif value is not None:
            self._set(**{name: as_float(value, name)})
            require(holds, getattr(self, name), otherwise=message)

    def _positive(self, name: str) -> None:
        self._coerce(name, lambda v: np.isfinite(v) & (v > 0), "positive and finite")

    def _variance(self, name: str) -> None:
        self._coerce(name, lambda v: np.isfinite(v) & (v >= 0), "finite and not negative")

    def _signed(self, name: str) -> None:
        self._coerce(name, np.isfinite, "finite")
        if isinstance(value := getattr(self, name), Learned):
            self._set(**{name: value.replace(positive=False)})


def with_defaults(tree: T, defaults: Defaults) -> T:
    """`Learnable.with_defaults`, for every component in a tuple, dict or other pytree."""

    def filled(node: Any) -> Any:
        return node.with_defaults(defaults) if isinstance(node, Learnable) else node

    return jax.tree.map(filled, tree, is_leaf=_is_part)


def _is_part(node: Any) -> bool:
    return isinstance(node, Learnable | Learned)


def _traced_fields(node: Any) -> list[tuple[str, Any]]:
    fields = dataclasses.fields(node)
    return [(f.name, getattr(node, f.name)) for f in fields if not f.metadata.get("static")]


def _is_learned(node: Any) -> bool:
    return isinstance(node, Learned)


def unfitted(node: Any) -> list[str]:
    """The paths of the hyperparameters under `node` that have no value yet."""
    if _is_learned(node):
        return [""]
    if not isinstance(node, Learnable):
        return [
            jax.tree_util.keystr(path) + rest
            for path, part in jax.tree_util.tree_leaves_with_path(node, is_leaf=_is_part)
            for rest in (unfitted(part) if _is_part(part) else [])
        ]
    return [
        f".{name}{path}"
        for name, value in _traced_fields(node)
        for path in ([""] if value is None else unfitted(value))
    ]


def check_starts(tree: Any) -> None:
    for path, leaf in jax.tree_util.tree_leaves_with_path(tree, is_leaf=_is_learned):
        if _is_learned(leaf) and leaf.positive:
            name = jax.tree_util.keystr(path)[1:]
            message = f"{name} is learned by its logarithm: start above 0, or pass positive=False"
            require(lambda initial: initial > 0, leaf.initial, otherwise=message)


class Coordinates(Generic[T]):
    """Every `Learned` in a tree as one vector, which is zero at their initial values."""

    def __init__(self, tree: T) -> None:
        self._leaves, self._structure = jax.tree.flatten(tree, is_leaf=_is_learned)
        self.learned = [leaf for leaf in self._leaves if _is_learned(leaf)]
        self._ends = [0, *itertools.accumulate(leaf.initial.size for leaf in self.learned)]
        self.size = self._ends[-1]

    def spread(self, per_learned: Callable[[Learned], Any]) -> Array:
        """A vector that holds one number for each `Learned`, repeated over its entries."""
        parts = (jnp.broadcast_to(per_learned(p), p.initial.shape).ravel() for p in self.learned)
        return jnp.concatenate([jnp.zeros(0), *parts])

    def bounds(self) -> tuple[Array, Array]:
        return self.spread(lambda p: p._limits[0]), self.spread(lambda p: p._limits[1])

    def _values(self, vector: Array) -> list[Array]:
        values = []
        for p, (start, end) in zip(self.learned, itertools.pairwise(self._ends), strict=True):
            step = vector[start:end].reshape(p.initial.shape)
            values.append(p.initial * jnp.exp(step) if p.positive else p.initial + p._unit * step)
        return values

    def tree(self, vector: Array) -> T:
        """The tree with numbers in place of every `Learned`."""
        values = iter(self._values(vector))
        leaves = [next(values) if _is_learned(leaf) else leaf for leaf in self._leaves]
        return jax.tree.unflatten(self._structure, leaves)

    def log_prior(self, vector: Array) -> Array:
        pairs = zip(self.learned, self._values(vector), strict=True)
        return sum((jnp.sum(p.prior(v)) for p, v in pairs if p.prior), start=jnp.zeros(()))
