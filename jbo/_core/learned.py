"""Hyperparameters that are still to be learned, and what stands in for a `None`."""

import itertools
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import statistics
from jbo._core.checks import as_float, numpy_for, require
from jbo._core.dataset import Dataset
from jbo._core.pytree import Pytree, as_pytree, static

T = TypeVar("T")


class Learned(Pytree):
    """A hyperparameter that `fit` learns, from the start and shape of `initial`.

    `prior` maps a value to its log density, which is summed and added to the log evidence.
    A `positive` value is learned by its logarithm; a model's mean is never held positive.
    `bounds` are the least and the greatest value; equal ones fix it, with no new compilation.

    >>> gamma = lambda value: jax.scipy.stats.gamma.logpdf(value, 3.0, scale=0.5)
    >>> kernel = jbo.kernels.RBF(lengthscale=jbo.Learned([1.0, 1.0], prior=gamma))
    """

    initial: Array
    prior: Callable[[Array], Array] | None
    positive: bool = static()
    bounds: tuple[Array, Array] | None
    _unit: Array  # what a step of 1 adds to a value that may take either sign
    _role: str = static(default="")  # of a default, whose start `fit` may vary
    _repeats: tuple[int, ...] = static(default=())  # how many inputs share each entry

    def __init__(
        self,
        initial: Any,
        *,
        prior: Callable[[Array], Array] | None = None,
        positive: bool = True,
        bounds: tuple[Any, Any] | None = None,
    ) -> None:
        initial = as_float(initial, "initial")
        require(np.isfinite, initial, otherwise="Learned needs a finite initial value")
        if prior is not None and not callable(prior):
            raise TypeError(f"prior must be a function that gives a log density, not {prior!r}")
        if bounds is not None:
            if not hasattr(bounds, "__len__") or len(bounds) != 2:
                raise TypeError(f"bounds must be a pair, (least, greatest), not {bounds!r}")
            bounds = as_float(bounds[0], "bounds"), as_float(bounds[1], "bounds")
            message = "Learned's initial value must lie within its bounds"
            require(lambda v, a, b: (a <= v) & (v <= b), initial, *bounds, otherwise=message)
        self._set(initial=initial, prior=prior and as_pytree(prior), positive=bool(positive))
        self._set(bounds=bounds, _unit=np.array(1.0), _role="", _repeats=())

    def __repr__(self) -> str:
        return f"Learned({self.initial})"

    def repeated(self, value: Array) -> Array:
        """Internal: with an entry for each of the inputs that share it."""
        owners = np.repeat(np.arange(len(self._repeats)), self._repeats)
        return value[owners] if len(owners) > len(self._repeats) else value

    def has_role(self, *roles: str) -> bool:
        return self._role in roles

    def value_at(self, step: Array) -> Array:
        """Internal: its value a solver's `step` away from `initial`."""
        step = step.reshape(self.initial.shape)
        return self.initial * jnp.exp(step) if self.positive else self.initial + self._unit * step

    def step_to(self, value: Any) -> Any:
        """Internal: the inverse of `value_at`."""
        if not self.positive:
            return (value - self.initial) / self._unit
        ratio = value / self.initial
        return numpy_for(ratio).log(numpy_for(ratio).clip(ratio, 1e-30, 1e30))


Hyperparameter = Any  # a number or array, which is kept; None or Learned, which `fit` learns


class Defaults(Pytree, kw_only=True):
    """What a `None` hyperparameter of each name becomes, on the scale of `data`."""

    lengthscale: Learned
    variance: Learned
    noise_variance: Learned
    mean: Learned
    deviation: Any  # of the values
    dimensionless: Learned  # for any other name
    read_data: Callable[[], Dataset] = static()  # deferred, since few components need them
    width: int = static(default=1)  # readings at each of their points
    # The rest is set in a loop, whose inputs and values are already scaled.
    jitter: Any = 0.0
    better: Any = 0.0  # the sign of an improvement; 0 while all values are equal
    wide: tuple[bool, ...] | None = static(default=None)  # inputs whose ends are not most of them
    extent: tuple[Any, ...] = ()  # the bounds (d,) of inputs that were only scaled

    @property
    def data(self) -> Dataset:
        return self.read_data()

    @property
    def in_user_units(self) -> bool:
        return self.wide is None

    def with_variance_times(self, factor: Any) -> Self:
        return self.replace(variance=_times(self.variance, factor))

    def for_values(self, y: Array) -> Self:
        """On the scale of these values (n,), in place of the data's."""
        data, old = self.data.replace(y=y), self.mean
        centre, deviation = statistics.centre_and_scale(y, data.mask)
        ratio, prior = deviation / self.deviation, cast(Any, old.prior)
        mean = old.replace(
            initial=centre,
            bounds=jax.tree.map(lambda v: centre + ratio * (v - old.initial), old.bounds),
            prior=prior and prior.replace(mean=centre, std=ratio * prior.std),
            _unit=deviation,
        )
        return self.with_variance_times(ratio**2).replace(
            noise_variance=_times(self.noise_variance, ratio**2),
            mean=mean,
            deviation=deviation,
            read_data=lambda: data,
        )

    def for_columns(self, columns: np.ndarray) -> Self:
        """For these inputs alone, which are closer together, and so need shorter lengthscales."""
        old: Any = self.lengthscale
        owners = old.repeated(np.arange(len(old.initial)))
        runs = [(owner, len(list(run))) for owner, run in itertools.groupby(owners[columns])]
        (kept, repeats), factor = zip(*runs, strict=True), (len(columns) / len(owners)) ** 0.5
        prior = getattr(old.prior, "others", old.prior)  # a level's own hyperprior is by position
        initial, bounds, median = jax.tree.map(
            lambda v: factor * (v[np.array(kept)] if np.ndim(v) else v),
            (old.initial, old.bounds, prior.median),
        )
        prior = prior.replace(median=median)
        return self.replace(
            lengthscale=old.replace(initial=initial, bounds=bounds, prior=prior, _repeats=repeats),
            read_data=lambda: (data := self.data).replace(x=data.x[:, columns]),
            wide=self.wide and tuple(self.wide[column] for column in columns),
            extent=tuple(bound[columns] for bound in self.extent),
        )


def _times(old: Any, factor: Any) -> Learned:
    initial, bounds = jax.tree.map(lambda v: v * factor, (old.initial, old.bounds))
    return old.replace(initial=initial, bounds=bounds, prior=old.prior.replace(median=initial))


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
    return [(name, getattr(node, name)) for name in node.traced_fields]


def is_learned(node: Any) -> bool:
    return isinstance(node, Learned)


def unfitted(node: Any) -> list[str]:
    """The paths of the hyperparameters under `node` that have no value yet."""
    if is_learned(node):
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
    for path, leaf in jax.tree_util.tree_leaves_with_path(tree, is_leaf=is_learned):
        if is_learned(leaf) and leaf.positive:
            name = jax.tree_util.keystr(path)[1:]
            message = f"{name} is learned by its logarithm: start above 0, or pass positive=False"
            require(lambda initial: initial > 0, leaf.initial, otherwise=message)
