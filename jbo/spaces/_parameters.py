"""The kinds of named parameter."""

import abc
import math
import numbers
from collections.abc import Iterable, Mapping, Set
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_array, float_dtype, is_concrete, require
from jbo._core.pytree import Pytree, static
from jbo.spaces._interval import Interval


class Parameter(Pytree):
    """One coordinate of the unit cube."""

    @property
    def count(self) -> int:
        """How many values there are, or 0 for a continuum."""
        return 0

    @property
    def width(self) -> int:
        """How many of the model's inputs it takes."""
        return 1

    @abc.abstractmethod
    def value_at(self, unit: Array) -> Array: ...

    @abc.abstractmethod
    def unit_of(self, x: Array) -> Array: ...

    @abc.abstractmethod
    def contains(self, x: Array) -> Array: ...

    @abc.abstractmethod
    def check_precision(self) -> None: ...

    def embed(self, unit: Array) -> Array:
        """The model's inputs (..., k)."""
        return self.unit_of(self.value_at(jax.lax.stop_gradient(unit)))[..., None]

    def read(self, x: Any, name: str) -> Array:
        if np.asarray(x).dtype.kind in "iu" if is_concrete(x) else False:
            return np.asarray(x)  # type: ignore[return-value]  # floats would round large ones
        return x if isinstance(x, Array) else as_array(x, name)

    def label(self, x: np.ndarray) -> Any:
        """One value as the user wrote it."""
        return x.item()


class Real(Interval, Parameter):
    """A real number from `lower` to `upper`; with `log=True`, searched by its logarithm.

    >>> jbo.spaces.Real(1e-5, 0.1, log=True)
    Real(1e-05, 0.1, log=True)
    """

    log: bool = static()

    def __init__(self, lower: Any, upper: Any, *, log: bool = False) -> None:
        self._set_bounds(lower, upper)
        self._set(log=bool(log))
        if self.lower.ndim:
            raise ValueError(f"Real's bounds must be scalars, not of shape {self.lower.shape}")
        if log:
            require(lambda v: v > 0, self.lower, otherwise="a log range's lower bound must be > 0")

    def __repr__(self) -> str:
        return f"Real({self.lower}, {self.upper}{', log=True' * self.log})"

    def _scaled(self, x: Array) -> Array:
        return jnp.log(x) if self.log else x

    def _unscaled(self, x: Array) -> Array:
        return jnp.exp(x) if self.log else x

    def embed(self, unit: Array) -> Array:
        return self.held(unit)[..., None]

    def read(self, x: Any, name: str) -> Array:
        return as_array(x, name)

    def check_precision(self) -> None:
        super().check_precision()
        if self.log:
            message = f"{self} starts below what {float_dtype()} precision can hold"
            require(lambda v: v >= np.finfo(float_dtype()).tiny, self.lower, otherwise=message)


class Integer(Parameter):
    """An integer from `lower` to `upper` inclusive; with `log=True`, searched by its logarithm.

    >>> jbo.spaces.Integer(1, 8)
    Integer(1, 8)
    """

    lower: int = static()
    upper: int = static()
    log: bool = static()

    def __init__(self, lower: int, upper: int, *, log: bool = False) -> None:
        if not all(isinstance(v, numbers.Real) and float(v).is_integer() for v in (lower, upper)):
            raise ValueError(f"Integer's bounds must be whole numbers, not {lower!r} and {upper!r}")
        if lower > upper:
            raise ValueError(f"Integer's lower bound {lower} exceeds its upper bound {upper}")
        if log and lower < 1:
            raise ValueError(f"a log range's lower bound must be > 0, not {lower}")
        self._set(lower=int(lower), upper=int(upper), log=bool(log))

    def __repr__(self) -> str:
        return f"Integer({self.lower}, {self.upper}{', log=True' * self.log})"

    @property
    def count(self) -> int:
        return self.upper - self.lower + 1

    @property
    def _log_span(self) -> float:
        """Each integer owns the cell within a half of it, so the ends are drawn fairly."""
        return math.log1p(self.count / (self.lower - 0.5))

    def value_at(self, unit: Array) -> Array:
        if self.log:
            offset = (self.lower - 0.5) * jnp.expm1(unit * self._log_span)
        else:
            offset = unit * float(self.count)
        return self.lower + jnp.clip(offset.astype(int), 0, self.count - 1)

    def unit_of(self, x: Array) -> Array:
        offset = (jnp.asarray(x) - self.lower).astype(float) + 0.5
        if self.log:
            return jnp.log1p(offset / (self.lower - 0.5)) / self._log_span
        return offset / float(self.count)

    def value_of(self, index: Array) -> Array:
        return index + self.lower

    def contains(self, x: Array) -> Array:
        return (x >= self.lower) & (x <= self.upper) & (x == jnp.round(x))

    def check_precision(self) -> None:
        dtype = jax.dtypes.canonicalize_dtype(int)
        if max(-self.lower, self.upper, self.count - 1) > np.iinfo(dtype).max:
            raise ValueError(f"{self} is beyond {dtype} precision: enable x64, or use Study")


def describe(label: Any) -> str:
    """Text that tells labels apart, by type too, and is the same in every process."""
    if isinstance(label, Mapping):
        return "{" + ", ".join(f"{describe(k)}: {describe(v)}" for k, v in label.items()) + "}"
    if isinstance(label, Set | list | tuple):
        parts = [describe(part) for part in label]
        parts = sorted(parts) if isinstance(label, Set) else parts
        return f"{type(label).__name__}({', '.join(parts)})"
    return repr(label.item() if isinstance(label, np.generic) else label).split(" at 0x")[0]


class _Labels:
    """Any objects, hashable or not, as a static field."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = tuple(v.item() if isinstance(v, np.generic) else v for v in values)
        self._texts = tuple(map(repr, self.values))

    def __hash__(self) -> int:
        return hash(self._texts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Labels) and self._texts == other._texts

    def __repr__(self) -> str:
        return describe(list(self.values))


class Choice(Parameter):
    """One of a list. Inside a trace it is itself if all are numbers, and otherwise its index."""

    _labels: _Labels = static()

    def __init__(self, choices: Iterable[Any]) -> None:
        name = type(self).__name__
        if isinstance(choices, str | bytes | Set):
            raise TypeError(f"{name} takes a list of choices, not {choices!r}")
        self._set(_labels=_Labels(choices))
        if not self.choices:
            raise ValueError(f"{name} has no choices")
        if any(isinstance(choice, float) and math.isnan(choice) for choice in self.choices):
            raise ValueError(f"{name} cannot have NaN as a choice")
        keys = self.choices if self.numeric else self._labels._texts
        if len(set(keys)) < len(keys):
            repeated = next(
                c for c, key in zip(self.choices, keys, strict=True) if keys.count(key) > 1
            )
            raise ValueError(f"{name} has the repeated choice {repeated!r}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.choices)})"

    @property
    def choices(self) -> tuple[Any, ...]:
        return self._labels.values

    @property
    def count(self) -> int:
        return len(self.choices)

    @property
    def numeric(self) -> bool:
        kinds = {type(choice) for choice in self.choices}
        return kinds <= {int, float} or kinds == {bool}

    @property
    def _table(self) -> np.ndarray:
        """Each choice as a trace holds it."""
        return np.array(self.choices if self.numeric else range(self.count))

    def _index_at(self, unit: Array) -> Array:
        return jnp.clip((unit * self.count).astype(int), 0, self.count - 1)

    def _index_of(self, x: Array) -> Array:
        return jnp.argmax(self._matches(x), axis=-1)

    def value_of(self, index: Array) -> Array:
        return jnp.asarray(self._table)[index]

    def value_at(self, unit: Array) -> Array:
        return self.value_of(self._index_at(unit))

    def unit_of(self, x: Array) -> Array:
        return (self._index_of(x).astype(float) + 0.5) / self.count

    def _matches(self, x: Array) -> Array:
        return jnp.asarray(x)[..., None] == jnp.asarray(self._table)

    def contains(self, x: Array) -> Array:
        return self._matches(x).any(axis=-1)

    def read(self, x: Any, name: str) -> Array:
        if self.numeric or isinstance(x, Array) or not is_concrete(x):
            return super().read(x, name)
        labels = np.asarray(x, dtype=object)
        if all(type(label) is int for label in labels.flat) and not hasattr(x, "to_numpy"):
            return super().read(x, name)  # already indices
        return np.reshape([self.in_trace(label, name) for label in labels.flat], labels.shape)  # type: ignore[return-value]

    def in_trace(self, label: Any, name: str) -> Any:
        """One label, as a trace holds it."""
        if isinstance(label, float) and math.isnan(label):
            label = None  # as pandas keeps it
        texts = [describe(choice) for choice in self.choices]
        for same in (
            lambda i: self.choices[i] is label,
            lambda i: texts[i] == describe(label),
            lambda i: isinstance(self.choices[i], numbers.Real) and self.choices[i] == label,
        ):
            if found := list(filter(same, range(self.count))):
                return self._table[found[0]]
        raise ValueError(f"{name} is {label!r}, which is not one of {list(self.choices)}")

    def label(self, x: np.ndarray) -> Any:
        (index,) = np.flatnonzero(self._table.astype(x.dtype) == x)[:1]
        return self.choices[index]

    def check_precision(self) -> None:
        with np.errstate(over="ignore"):
            narrow = self._table.astype(jax.dtypes.canonicalize_dtype(self._table.dtype))
        if len(set(narrow)) < self.count or not np.allclose(narrow, self._table, atol=0):
            raise ValueError(f"{self} is beyond {narrow.dtype} precision: enable x64, or use Study")


class Discrete(Choice):
    """One of some numbers, which the model sees in order and evenly spaced.

    >>> jbo.spaces.Discrete([512, 64, 128])
    Discrete([64, 128, 512])
    """

    def __init__(self, choices: Iterable[float]) -> None:
        super().__init__(list(choices) if isinstance(choices, Set) else _plain(choices))
        if not self.numeric:
            raise TypeError(f"Discrete takes numbers, not {list(self.choices)}: use Categorical")
        self._set(_labels=_Labels(sorted(self.choices)))


class Categorical(Choice):
    """One of some labels, of any type and in no order.

    Unless all are numbers or all booleans, a trace holds the index; `jbo.labels` maps it back.

    >>> jbo.spaces.Categorical(["relu", "gelu"])
    Categorical(['relu', 'gelu'])
    """

    def __init__(self, choices: Iterable[Any]) -> None:
        super().__init__(_plain(choices))

    @property
    def width(self) -> int:
        return 1 if self.count <= 2 else self.count

    def embed(self, unit: Array) -> Array:
        # One-hot, scaled so that any two choices are 1 apart, as a range's ends are.
        if self.count <= 2:
            return self._index_at(unit).astype(unit.dtype)[..., None]
        return jax.nn.one_hot(self._index_at(unit), self.count, dtype=unit.dtype) / math.sqrt(2)


def _plain(choices: Any) -> Any:
    return choices.tolist() if hasattr(choices, "tolist") else choices
