"""Spaces whose points are dicts."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import numpy_for
from jbo._core.pytree import static
from jbo._core.tables import as_table, columns_of, prefixed
from jbo.spaces._choices import Categorical
from jbo.spaces._fidelity import Fidelity
from jbo.spaces._interval import Interval
from jbo.spaces._mixture import mixtures_in
from jbo.spaces._parameters import Parameter, Real
from jbo.spaces._space import Space

MAX_LISTED = 4096


class _Reals(Interval):
    """Every `Real` as one vector, so that the program does not grow with their number."""

    log: tuple[bool, ...] = static()


class Named(Space):
    """A dict of parameters. Its coordinates are in the order of the sorted names."""

    parameters: dict[str, Any]
    _reals: Any = None

    def __post_init__(self) -> None:
        mixtures_in(self.parameters)  # which checks that they are whole
        if len(names := [k for k, p in self._sorted() if isinstance(p, Fidelity)]) > 1:
            raise ValueError(f"a space may have one Fidelity, not {names}")
        if names and len(self.parameters) == 1:
            raise ValueError(f"the space has only the Fidelity {names[0]!r}: nothing to choose")
        if reals := [self.parameters[name] for name in self._real_columns]:
            bounds = [(real.lower, real.upper, real._inner) for real in reals]
            lower, upper, inner = jax.tree.map(lambda *v: numpy_for(v).stack(v), *bounds)
            self._set(_reals=_Reals(lower, upper, inner, tuple(real.log for real in reals)))

    @property
    def _real_columns(self) -> dict[str, int]:
        return {name: i for i, (name, p) in enumerate(self._sorted()) if isinstance(p, Real)}

    def _sorted(self) -> list[tuple[str, Any]]:
        return sorted(self.parameters.items())

    def parameter(self, coordinate: int) -> Parameter:
        return self._sorted()[coordinate][1]

    @property
    def fidelity(self) -> int | None:
        return next((i for i, (_, p) in enumerate(self._sorted()) if isinstance(p, Fidelity)), None)

    @property
    def has_rules(self) -> bool:
        return bool(mixtures_in(self.parameters)) or super().has_rules

    @property
    def levels(self) -> np.ndarray:
        return np.array([min(parameter.count, 2**62) for _, parameter in self._sorted()])

    @property
    def unordered(self) -> np.ndarray:
        return np.array([isinstance(parameter, Categorical) for _, parameter in self._sorted()])

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(parameter.width for _, parameter in self._sorted())

    def _stacked(self, x: dict[str, Array]) -> Array:
        return jnp.stack([x[name] for name in self._real_columns], axis=-1)

    def _of_reals(self, unit: Array) -> Array:
        columns = np.array(list(self._real_columns.values()))
        return unit if len(columns) == self.dim else unit[..., columns]

    def _apart(self, reals: Callable[[], Array], other: Callable[..., Array]) -> dict[str, Array]:
        """By name: the columns of `reals()`, and `other(i, name, parameter)` for the rest."""
        names = self._real_columns
        x = dict(zip(names, jnp.unstack(reals(), axis=-1), strict=True)) if names else {}
        return {k: x[k] if k in x else other(i, k, p) for i, (k, p) in enumerate(self._sorted())}

    def _joined(self, reals: Callable[[], Array], other: Callable[..., Array]) -> Array:
        """The same as one array, in the coordinates' order; `other` gives a block (..., k)."""
        names = self._real_columns
        rest = {i: other(i, k, p) for i, (k, p) in enumerate(self._sorted()) if k not in names}
        joined = jnp.concatenate([*([reals()] if names else []), *rest.values()], axis=-1)
        owners = [*names.values(), *(i for i in rest for _ in range(rest[i].shape[-1]))]
        order = np.argsort(owners, kind="stable")
        return joined if owners == sorted(owners) else joined[..., order]

    def decode(self, unit: Array, code: Array) -> dict[str, Array]:
        return self._apart(
            lambda: self._reals.value_at(self._of_reals(unit)),
            lambda i, name, p: p.value_at(unit[..., i]),
        )

    def encode(self, x: dict[str, Array]) -> Array:
        return self._joined(
            lambda: self._reals.unit_of(self._stacked(x)),
            lambda i, name, p: p.unit_of(x[name])[..., None],
        )

    def locate(self, x: dict[str, Array]) -> Array:
        return self._joined(
            lambda: self._reals.locate(self._stacked(x)),
            lambda i, name, p: p.locate(x[name])[..., None],
        )

    def stretch(self, x: dict[str, Array]) -> Array:
        return self._joined(
            lambda: self._reals.stretch(self._stacked(x)),
            lambda i, name, p: jnp.zeros((len(x[name]), 1)),
        )

    def snap(self, unit: Array) -> Array:
        return self._joined(
            lambda: self._reals.unit_of(self._reals.value_at(self._of_reals(unit))),
            lambda i, name, p: p.unit_of(p.value_at(unit[..., i, None])),
        )

    def embed(self, unit: Array) -> Array:
        return self._joined(
            lambda: self._reals.held(self._of_reals(unit)),
            lambda i, name, p: (p.embed_located if self._is_open else p.embed)(unit[..., i]),
        )

    def listing(self) -> Array | None:
        if not 0 < math.prod(self.levels.tolist()) <= MAX_LISTED:
            return None
        return self._listed(np.indices(tuple(self.levels)).reshape(self.dim, -1))

    def _listed(self, indices: np.ndarray) -> Array:
        return self.encode(
            {name: p.value_of(indices[i]) for i, (name, p) in enumerate(self._sorted())}
        )

    def read(self, x: Any) -> dict[str, Array]:
        columns = self._columns(x)
        arrays = {k: p.read(columns[k], f"x[{k!r}]") for k, p in self._sorted() if k in columns}
        if len({array.shape for array in arrays.values()}) > 1:
            shapes = {name: array.shape for name, array in arrays.items()}
            raise ValueError(f"x's columns must have one shape, not {shapes}")
        shape = next(iter(arrays.values())).shape
        for name in self.parameters.keys() - arrays.keys():  # blank, and so it must be inactive
            blank: Any = np.full(shape, self.parameters[name].blank)
            arrays[name] = blank
        return arrays

    def in_trace(self, x: Any, *, many: bool, is_open: bool = False) -> dict[str, Any]:
        """Points whose choices are all labels, never indices, as a trace holds them."""
        columns = self._columns(x)
        for name, parameter in labelled(self).items():
            if name not in columns:
                continue
            given, what = columns[name], f"x[{name!r}]"
            if many and (isinstance(given, str) or not hasattr(given, "__len__")):
                raise ValueError(f"{what} is one value, but the outcome is for several points")
            cells = np.fromiter(given, object) if many else np.fromiter([given], object).reshape(())
            columns[name] = jnp.asarray(parameter.indices(cells, what, is_open))
        return columns

    def _columns(self, x: Any) -> dict[str, Any]:
        """The space's columns, by name, from a dict, a table or a list of dicts."""
        if isinstance(x, list | tuple) and not x:
            return {name: [] for name in self.parameters}
        optional = {name: None for name, p in self.parameters.items() if p._when}
        if isinstance(x, list | tuple) and all(isinstance(row, Mapping) for row in x):
            x = [optional | dict(row) for row in x]
        if not hasattr(x := as_table(x), "keys"):
            raise TypeError(f"x must be a dict or table of {list(self.parameters)}, not {x!r:.80}")
        absent = [name for name in optional if name not in x and prefixed(name) not in x]
        columns = columns_of(x, [name for name in self.parameters if name not in absent])
        for name, parameter in labelled(self).items():
            if name in columns and index_column(name) in x and np.ndim(x[index_column(name)]):
                columns[name] = parameter.settled_by(columns[name], x[index_column(name)])
        return columns

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(sorted(self.parameters))

    def conform(self, x: dict[str, Array]) -> dict[str, Array]:
        return self._apart(
            lambda: self._reals.conform(self._stacked(x)), lambda i, name, p: p.conform(x[name])
        )

    def outside(self, x: dict[str, Array]) -> Array:
        return ~self._joined(
            lambda: self._reals.contains(self._stacked(x)),
            lambda i, name, p: p.contains(x[name])[..., None],
        )

    def refusal(self, coordinate: int) -> str:
        return f"which is {self.parameter(coordinate).refusal()}"

    def check_precision(self) -> None:
        for parameter in self.parameters.values():
            parameter.check_precision()


def labelled(space: Space) -> dict[str, Categorical]:
    """The parameters that a trace holds as indices."""
    parameters = getattr(space, "parameters", {})
    return {k: p for k, p in parameters.items() if isinstance(p, Categorical) and not p.numeric}


def index_column(name: str) -> str:
    """Where an exported history says which choice it was, if text cannot tell them apart."""
    return f"x.{name}.index"
