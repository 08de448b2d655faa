"""The kinds of parameter."""

import abc
import dataclasses
import math
import numbers
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import (
    as_array,
    as_count,
    as_numbers,
    check_size,
    float_dtype,
    is_concrete,
    precision_remedy,
    require,
)
from jbo._core.pytree import STATIC, Pytree, static, take
from jbo.spaces._interval import Interval, as_bounds
from jbo.spaces._labels import Labels
from jbo.spaces._steps import as_step, digits_in, stepped

When = Mapping[str, Any] | None


def as_conditions(when: When) -> Any:
    if when is not None and not isinstance(when, Mapping):
        raise TypeError(f'when must be a dict such as {{"optimizer": "sgd"}}, not {when!r:.80}')
    return tuple((name, Labels([when[name]])) for name in sorted(when, key=str)) if when else None


class Parameter(Pytree):
    """A leaf of a space: one coordinate of the unit cube for each of its entries."""

    # Each parent's name, and the label or list that it must have.
    when: Any = dataclasses.field(default=None, kw_only=True, metadata=STATIC)

    def _set_when(self, when: When) -> None:
        self._set(when=as_conditions(when))

    def _shown_when(self) -> str:
        return f", when={ {k: v.values[0] for k, v in self.when} }" if self.when else ""

    @property
    def dtype(self) -> Any:
        """Of its values, as a trace holds them."""
        return np.dtype(float)

    @property
    def is_labelled(self) -> bool:
        """Whether a trace holds its values as indices."""
        return False

    @property
    def goal(self) -> Any:
        """The value at which results count, if it only says how a point is evaluated."""
        return None

    def contenders(self, x: Array, rows: Array) -> Array:
        """Which of some `rows` (n,), where it has the values `x` (n,), may be the best."""
        return rows

    @property
    def centre(self) -> float:
        """Each of its inputs to the model, while it is inactive."""
        return 0.5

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

    def locate(self, x: Array) -> Array:
        """`unit_of`, for a value that may lie off the grid or beyond the bounds."""
        return self.unit_of(x)

    def embed_located(self, unit: Array) -> Array:
        return unit[..., None]

    @property
    def blank(self) -> Any:
        return np.nan

    def is_blank(self, value: Any) -> bool:
        return bool(value != value)

    def read(self, x: Any, name: str) -> Array:
        if isinstance(x, Array):
            return x
        if is_concrete(x) and (given := np.asarray(x)).dtype.kind in "iu":
            whole = given.astype(jax.dtypes.canonicalize_dtype(int))
            if np.array_equal(whole, given):
                return whole  # type: ignore[return-value]  # floats would round large ones
        return as_array(as_numbers(x, name), name)

    def conform(self, x: Array) -> Array:
        """`x`, moved into range if rounding alone has kept it out."""
        return x

    def refusal(self) -> str:
        return f"outside the range of {self}"

    def label(self, x: np.ndarray) -> Any:
        """One value as the user wrote it."""
        return x.item()

    def plain(self, column: np.ndarray) -> list[Any]:
        """Values (n,) as the user wrote them, in the space or not; `None` for an unknown label."""
        return [self.label(x) for x in column]


class Real(Interval, Parameter):
    """A real number from `lower` to `upper`; with `log=True`, searched by its logarithm.

    With a `shape` it is an array, to which the bounds are broadcast, with a coordinate an entry.
    With a `step` it takes only the values `lower + k · step`, as an instrument does.
    Any parameter may apply only `when={name: a value, or a list}` of others that are not real.

    >>> jbo.spaces.Real(1e-5, 0.1, log=True)
    Real(1e-05, 0.1, log=True)
    >>> space = {"layer": {"w": jbo.spaces.Real(-1, 1, shape=(3, 2))}}
    >>> jbo.Study(space).ask().x["layer"]["w"].shape
    (3, 2)
    """

    log: bool = static()
    shape: tuple[int, ...] = static()

    def __new__(cls, *bounds: Any, step: Any = None, **options: Any) -> Any:
        if step is None:
            return object.__new__(cls)
        if options.pop("log", False) or options.pop("shape", ()) != ():
            raise ValueError("a Real with a step cannot have log=True or a shape: use Discrete")
        return Stepped(*bounds, step=step, **options)

    def __init__(
        self,
        lower: Any,
        upper: Any,
        *,
        log: bool = False,
        when: When = None,
        shape: Any = (),
        step: float | None = None,
    ) -> None:
        sizes = shape if isinstance(shape, tuple | list) else [shape]
        shape = tuple(as_count(size, "Real's shape") for size in sizes)
        check_size(4 * math.prod(shape), f"A Real of shape {shape}", "use a smaller one")
        self._set_bounds(*as_bounds(lower, upper, type(self).__name__, shape))
        self._set_when(when)
        self._set(log=bool(log), shape=shape)
        if log:
            require(lambda v: v > 0, self.lower, otherwise="a log range's lower bound must be > 0")

    def __repr__(self) -> str:
        options = ", log=True" * self.log + f", shape={self.shape}" * bool(self.shape)
        return f"Real({self.lower}, {self.upper}{options}{self._shown_when()})"

    def entry(self, index: tuple[int, ...]) -> "Real":
        """Internal: one entry by itself."""
        return take(self, index).replace(shape=()) if self.shape else self

    def read(self, x: Any, name: str) -> Array:
        return as_array(as_numbers(x, name), name)

    def plain(self, column: np.ndarray) -> list[Any]:
        return column.tolist()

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

    def __init__(self, lower: int, upper: int, *, log: bool = False, when: When = None) -> None:
        self._set_when(when)
        if not all(
            isinstance(v, numbers.Real) and abs(v) != math.inf and v % 1 == 0
            for v in (lower, upper)
        ):
            raise ValueError(f"Integer's bounds must be whole numbers, not {lower!r} and {upper!r}")
        if lower > upper:
            raise ValueError(f"Integer's lower bound {lower} exceeds its upper bound {upper}")
        if log and lower < 1:
            raise ValueError(f"a log range's lower bound must be > 0, not {lower}")
        self._set(lower=int(lower), upper=int(upper), log=bool(log))

    def __repr__(self) -> str:
        return f"Integer({self.lower}, {self.upper}{', log=True' * self.log}{self._shown_when()})"

    @property
    def count(self) -> int:
        return self.upper - self.lower + 1

    @property
    def dtype(self) -> Any:
        return np.dtype(int)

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

    def label(self, x: np.ndarray) -> Any:
        return int(x) if x % 1 == 0 else x.item()  # a column that holds 2.5 is of floats

    def contains(self, x: Array) -> Array:
        return (x >= self.lower) & (x <= self.upper) & (x == jnp.round(x))

    def check_precision(self) -> None:
        dtype = jax.dtypes.canonicalize_dtype(int)
        if max(-self.lower, self.upper, self.count - 1) > np.iinfo(dtype).max:
            limit = f"its bounds and their difference must be under 2**{8 * dtype.itemsize - 1}"
            fits = max(-self.lower, self.upper, self.count - 1) < 2**63
            remedy = precision_remedy() if fits else "use Real, and round it"
            raise ValueError(f"{self} is beyond {dtype} precision, where {limit}: {remedy}")


class Stepped(Parameter):
    """What `Real(step=)` makes. Like an `Integer`, it is searched by its index."""

    lower: float = static()
    upper: float = static()
    step: float = static()

    log = False
    saved_as = "Real in steps"

    def __init__(self, lower: Any, upper: Any, *, step: Any, when: When = None) -> None:
        lower, upper = map(float, as_bounds(lower, upper, "Real", ()))
        self._set_when(when)
        self._set(lower=lower, upper=upper, step=as_step(step, "Real's step"))

    def __repr__(self) -> str:
        return f"Real({self.lower}, {self.upper}, step={self.step}{self._shown_when()})"

    @property
    def count(self) -> int:
        return math.floor((self.upper - self.lower) / self.step * (1 + 1e-12) + 1e-9) + 1

    def value_of(self, index: Array) -> Array:
        return stepped(self.lower, self.step, index)

    def value_at(self, unit: Array) -> Array:
        return self.value_of(jnp.clip(jnp.floor(unit * float(self.count)), 0, self.count - 1.0))

    def unit_of(self, x: Array) -> Array:
        return (self._nearest(x) + 0.5) / float(self.count)

    def locate(self, x: Array) -> Array:
        return ((jnp.asarray(x, float) - self.lower) / self.step + 0.5) / float(self.count)

    def _nearest(self, x: Array) -> Array:
        index = jnp.round((jnp.asarray(x, float) - self.lower) / self.step)
        return jnp.clip(index, 0, self.count - 1.0)

    def contains(self, x: Array) -> Array:
        slack = jnp.minimum(1e-6 * (self.step + jnp.abs(x)), self.step / 100)
        return jnp.abs(x - self.value_of(self._nearest(x))) <= slack

    def conform(self, x: Array) -> Array:
        return jnp.where(self.contains(x), self.value_of(self._nearest(x)), x)

    def refusal(self) -> str:
        return f"no value of {self}"

    def label(self, x: np.ndarray) -> Any:
        """Without the digits that float32 has added."""
        written = round(x.item(), digits_in(self.lower, self.step))
        return written if x.dtype.type(written) == x else x.item()

    def check_precision(self) -> None:
        if max(-self.lower, self.upper) * np.finfo(float_dtype()).eps > self.step / 100:
            raise ValueError(f"{self} is beyond {float_dtype()} precision: {precision_remedy()}")
