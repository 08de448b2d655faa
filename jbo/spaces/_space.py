"""The one kind of space: a pytree of parameters, with optional candidates and constraints.

A search moves in the unit cube, one coordinate a number. A space turns those coordinates into
the user's points, into the model's inputs, and into integer codes that tell repeats apart.
"""

import numbers
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core.checks import as_array
from jbo._core.pytree import Pytree, static, take
from jbo.spaces._choices import Categorical
from jbo.spaces._conditions import Conditions
from jbo.spaces._interval import Intervals
from jbo.spaces._layout import Layout, is_parameter
from jbo.spaces._mixture import Mixtures, mixtures_in
from jbo.spaces._parameters import Parameter, Real
from jbo.spaces._simplex import Simplex

_RESOLUTION = 2**20  # coordinates closer than its inverse count as one
GRID_LEVELS = 16
SAME = 1e-6  # in the unit cube
_CLOSE = 0.01  # of a value, beyond which it is another, however wide the range


class Space(Pytree):
    """An inactive coordinate is held at the middle, so it moves neither the model nor the code."""

    tree: Any  # of parameters, shaped like a point
    candidates: Any  # the only points (m, ...), if there is such a list
    constraints: Any  # `Constrained`'s functions
    layout: Layout = static()
    conditions: Conditions = static()
    mixtures: Mixtures = static()
    is_listed: bool = static()  # whether it has a `listing`
    is_open: bool = static()  # whether `embed` leaves a point outside the space where it is
    version: str = static()  # of what its constraints compute
    _reals: Any  # all those, as one vector

    def __init__(self, tree: Any, candidates: Any = None, headings: Any = None) -> None:
        layout = Layout.of(tree, headings)
        self._set(tree=tree, candidates=candidates, constraints=None, layout=layout, is_open=False)
        self._set(version="")
        parameters = self.parameters
        if goals := {name: p for name, p in parameters.items() if p.goal is not None}:
            kind = repr(next(iter(goals.values()))).partition("(")[0]
            if len(goals) > 1:
                raise ValueError(f"a space may have one {kind}, not {list(goals)}")
            if len(parameters) == 1:
                raise ValueError(f"the space has only the {kind} {list(goals)}: nothing to choose")
        reals = [p for p in parameters.values() if isinstance(p, Real)]
        self._set(_reals=Intervals.of(reals) if reals else None)
        self._set(mixtures=mixtures_in(parameters, layout.prefixes))
        self._set(conditions=Conditions.of(parameters, layout))
        self._set(is_listed=self.has_rows or self._listed() is not None)

    def __repr__(self) -> str:
        return repr(self.tree)

    # What it is made of.

    @property
    def parameters(self) -> dict[str, Any]:
        return self.layout.split(self.tree)

    def parameter(self, coordinate: int) -> Any:
        """One coordinate by itself."""
        name, index = self.layout.place(coordinate)
        return self.parameters[name].entry(index) if index else self.parameters[name]

    @property
    def labelled(self) -> dict[str, Any]:
        """The parameters that a trace holds as indices."""
        return {name: p for name, p in self.parameters.items() if p.is_labelled}

    @property
    def names(self) -> tuple[Any, ...]:
        """The coordinates' columns in a table."""
        return self.layout.names

    @property
    def dim(self) -> int:
        return len(self.names)

    def coordinate(self, name: Any, what: str) -> int:
        """By its name; or by its index, if points are arrays."""
        if name in self.names:
            return self.names.index(name)
        by_index = self.layout.is_array
        if by_index and isinstance(name, numbers.Integral) and 0 <= int(name) < self.dim:
            return int(name)
        known = f"{list(self.names)}" + f", or an index under {self.dim}" * by_index
        raise ValueError(f"{what} has {name!r}, which is none of {known}")

    def each(self, trait: Callable[[Any], Any]) -> np.ndarray:
        """For each coordinate (d,), a `trait` of its parameter."""
        return np.repeat([trait(p) for p in self.parameters.values()], self.layout.sizes)

    @property
    def levels(self) -> np.ndarray:
        """How many values each coordinate (d,) has, or 0 if it is continuous."""
        return self.each(lambda p: min(p.count, 2**62))

    @property
    def unordered(self) -> np.ndarray:
        return self.each(lambda p: isinstance(p, Categorical))

    @property
    def widths(self) -> tuple[int, ...]:
        """How many of the model's inputs each coordinate takes."""
        return tuple(self.each(lambda p: p.width).tolist())

    @property
    def is_grid(self) -> bool:
        is_coarse = self.unordered | ((self.levels > 0) & (self.levels <= GRID_LEVELS))
        return bool(is_coarse[self.searched].all())

    @property
    def has_rows(self) -> bool:
        """Whether it is a list of the user's own rows, whose numbers are their codes."""
        return self.candidates is not None

    @property
    def may_repeat(self) -> bool:
        """Whether two random points can be the same. A branch may have no real parameter."""
        is_counted = self.each(lambda p: bool(p.count or getattr(p, "step", None)))
        return bool(self.conditions or is_counted.all())

    @property
    def has_rules(self) -> bool:
        """Whether a constraint or a mixture ties several coordinates together."""
        return self.constraints is not None or bool(self.mixtures)

    @property
    def simplexes(self) -> list[Simplex]:
        def simplex(names: tuple[str, ...], total: float) -> Simplex:
            parts = [self.parameters[name] for name in names]
            lower, upper = jnp.array([[part.lower, part.upper] for part in parts], float).T
            columns = tuple(map(self.names.index, names))
            rules = parts[0].max_parts, parts[0].step
            return Simplex(columns, names, total, *rules, lower, upper - lower)

        return [simplex(*group) for group in self.mixtures]

    # A parameter with a goal says how a point is evaluated, and is not searched.

    @property
    def searched(self) -> np.ndarray:
        return self.each(lambda p: p.goal is None)

    @property
    def level(self) -> int | None:
        """The coordinate that has a goal, if any does."""
        goals = (name for name, parameter in self.parameters.items() if parameter.goal is not None)
        return next((self.layout.spans[name][0] for name in goals), None)

    def at_goal(self, unit: Array) -> Array:
        if (i := self.level) is None:
            return unit
        own = self.parameter(i)
        return jnp.where(self.searched, unit, own.unit_of(own.goal) if own.count else 1)

    def is_at_goal(self, unit: Array) -> Array:
        return (unit >= self.at_goal(unit) - 1e-6).all(axis=-1)

    def contenders(self, x: Any, rows: Array) -> Array:
        """Which of some `rows` (n,) of the points `x` may be the best."""
        for parameter, part in zip(self.parameters.values(), self._parts(x), strict=True):
            rows = parameter.contenders(part, rows)
        return rows

    # From coordinates to points and back.

    def decode(self, unit: Array, code: Any = None) -> Any:
        """The user's points at `unit` (..., d). Candidates go by their `code` (...)."""
        if self.has_rows:
            return take(jax.tree.map(jnp.asarray, self.candidates), code)
        return self._values_at(self._held(unit, lambda: self.active_at(unit)))

    def _values_at(self, unit: Array) -> Any:
        return self._apart(
            lambda: self._reals.value_at(self._of_reals(unit)),
            lambda i, p: p.value_at(unit[..., i]),
        )

    def encode(self, x: Any) -> Array:
        """The coordinates (..., d) of the user's points."""
        return self._held(self._by_method("unit_of", x), lambda: self.active(x))

    def locate(self, x: Any) -> Array:
        """`encode`, for points that may lie off the grid or beyond the bounds."""
        return self._held(self._by_method("locate", x), lambda: self.active(x))

    def stretch(self, x: Any) -> Array:
        """`dx / d unit` (n, d) at the user's points (n, ...); 0 unless a coordinate is real."""
        blank = jnp.zeros((*self.layout.batch_of(x), 1))
        slopes = self._joined(lambda: self._reals.stretch(self._stacked(x)), lambda i, p: blank)
        return self._held(slopes, lambda: self.active(x), 0)

    def snap(self, unit: Array) -> Array:
        """The coordinates of the points that `unit` (n, d) would really evaluate."""
        if self.has_rows:
            return unit
        snapped = self._joined(
            lambda: self._reals.unit_of(self._reals.value_at(self._of_reals(unit))),
            lambda i, p: p.unit_of(p.value_at(unit[..., i, None])),
        )
        return self._held(snapped, lambda: self.active_at(unit))

    def embed(self, unit: Array) -> Array:
        """The model's inputs (..., D) for the points that `unit` (..., d) would really evaluate."""
        inputs = self._joined(
            lambda: self._reals.held(self._of_reals(unit)),
            lambda i, p: (p.embed_located if self.is_open else p.embed)(unit[..., i]),
        )
        owners = np.repeat(np.arange(self.dim), self.widths)
        centre = self.each(lambda p: p.centre)[owners].astype(inputs.dtype)
        return self._held(inputs, lambda: self.active_at(unit)[..., owners], centre)

    def conform(self, x: Any) -> Any:
        """The points, moved into the space where rounding alone has kept them out."""
        x = self._apart(
            lambda: self._reals.conform(self._stacked(x)),
            lambda i, p: p.conform(self.entry(x, i)),
        )
        if not self.conditions:
            return x
        return self.where(self.active(x), x, self._values_at(jnp.full(self.dim, 0.5)))

    def where(self, mask: Array, x: Any, otherwise: Any) -> Any:
        """The points that are `x` at the coordinates in `mask` (..., d)."""
        return self._apart(
            lambda: jnp.where(self._of_reals(mask), self._stacked(x), self._stacked(otherwise)),
            lambda i, p: jnp.where(mask[..., i], self.entry(x, i), self.entry(otherwise, i)),
        )

    def entry(self, x: Any, coordinate: int) -> Any:
        """One coordinate's values (...) at the user's points."""
        name, index = self.layout.place(coordinate)
        return self.layout.split(x)[name][..., *index] if index else self.layout.split(x)[name]

    def with_entry(self, x: Any, coordinate: int, values: Any) -> Any:
        (name, index), parts = self.layout.place(coordinate), self.layout.split(x)
        return self.layout.joined(parts | {name: parts[name].at[..., *index].set(values)})

    def active(self, x: Any) -> Array:
        """Which coordinates (..., d) of the user's points apply."""
        if not self.conditions:
            return jnp.ones((*self.layout.batch_of(x), self.dim), bool)
        return self.conditions.active(lambda i: self.entry(x, i))

    def active_at(self, unit: Array) -> Array:
        if not self.conditions:
            return jnp.ones(unit.shape, bool)
        return self.conditions.active(lambda i: self.parameter(i).value_at(unit[..., i]))

    def beyond_ranges(self, x: Any) -> Array:
        """Which coordinates (..., d) hold a value that their parameter cannot take."""
        return self._held(~self._by_method("contains", x), lambda: self.active(x), False)

    def unlike_candidates(self, x: Any) -> Array:
        """In which coordinates (n, d) each point differs from the nearest candidate."""
        listing: Any = self.listing()

        def closest(unit: Array) -> Array:  # one at a time, so that memory follows the list alone
            return jnp.argmin(jnp.sum(jnp.abs(listing - unit), axis=-1))

        nearest = self.decode(listing, lax.map(closest, self.encode(x)))

        def reals_differ() -> Array:
            there, width = self._stacked(nearest), self._reals.upper - self._reals.lower
            rounding = jnp.minimum(
                1e-6 * jnp.abs(there), jnp.where(width > 0, width / 1e3, jnp.inf)
            )
            near = jnp.minimum(1e-6 * width, _CLOSE * jnp.abs(there) + 1e-15 * width)
            return ~(jnp.abs(self._stacked(x) - there) <= near + rounding)

        return self._joined(
            reals_differ, lambda i, p: (self.entry(x, i) != self.entry(nearest, i))[..., None]
        )

    def same_within(self, unit: Array) -> Any:
        """How far (..., d) another row's coordinates may be from `unit`, and be the same values."""
        if not self.has_rows:
            return SAME

        def of_reals() -> Array:
            lower, upper = self._reals.lower, self._reals.upper
            origin = jnp.abs(lower) / jnp.where(upper > lower, upper - lower, 1)
            return _CLOSE * (jnp.abs(self._of_reals(unit)) + origin) + 1e-15

        def of_other(i: int, parameter: Any) -> Array:
            return jnp.full_like(unit[..., :1], 0.25 / parameter.count)

        return jnp.minimum(SAME, self._joined(of_reals, of_other))

    def listing(self) -> Array | None:
        """Every point's coordinates (m, d), in the order of their codes, if they are few."""
        if not self.is_listed:
            return None
        if self.has_rows:
            return self.encode(self.candidates)
        pairs = zip(self.parameters.items(), np.transpose(self._listed()), strict=True)
        return self.encode(self.layout.joined({k: p.value_of(column) for (k, p), column in pairs}))

    def _listed(self) -> Any:
        return self.conditions.listed(list(self.parameters.values()))

    def code(self, unit: Array) -> Array:
        """A hash (n,) of snapped coordinates (n, d), for a space with no listing."""
        # Codes are saved, and NumPy promises a fixed stream for this generator alone.
        weights = np.random.RandomState(0).randint(2**31, size=self.dim, dtype=np.uint32) * 2 + 1
        digits = jnp.round(unit * _RESOLUTION).astype(np.uint32)
        return jnp.sum(digits * weights, axis=-1, dtype=np.uint32).astype(np.int32)

    def opened(self) -> Self:
        return self.replace(is_open=True)

    def check_precision(self) -> None:
        """Refuse a space that JAX's current precision cannot represent."""
        if self.has_rows and self.layout.is_array:
            as_array(self.candidates, "Pool's candidates")
        for parameter in jax.tree.leaves(self.tree, is_leaf=is_parameter):
            parameter.check_precision()

    # The reals go together, as one vector, and the other parameters one by one.

    def _held(self, values: Array, active: Callable[[], Array], otherwise: Any = 0.5) -> Array:
        return jnp.where(active(), values, otherwise) if self.conditions else values

    def _parts(self, x: Any) -> list[Any]:
        return list(self.layout.split(x).values())

    @property
    def _is_real(self) -> np.ndarray:
        return self.each(lambda p: isinstance(p, Real))

    def _others(self) -> dict[int, Parameter]:
        spans = self.layout.spans
        return {spans[k][0]: p for k, p in self.parameters.items() if not isinstance(p, Real)}

    def _of_reals(self, unit: Array) -> Array:
        return unit if self._is_real.all() else unit[..., np.flatnonzero(self._is_real)]

    def _stacked(self, x: Any) -> Array:
        batch = self.layout.batch_of(x)
        parts = zip(self.parameters.values(), self._parts(x), self.layout.sizes, strict=True)
        reals = [
            jnp.reshape(part, (*batch, size)) for p, part, size in parts if isinstance(p, Real)
        ]
        return jnp.concatenate(reals, axis=-1)

    def _apart(self, reals: Callable[[], Array], other: Callable[[int, Any], Array]) -> Any:
        """Points, from the vector `reals()`, and `other(coordinate, parameter)` for the rest."""
        parts = {self.names[i]: other(i, p) for i, p in self._others().items()}
        if shapes := {k: p.shape for k, p in self.parameters.items() if isinstance(p, Real)}:
            vector, sizes = reals(), [np.prod(shape, dtype=int) for shape in shapes.values()]
            pieces = lax.split(vector, sizes, vector.ndim - 1) if len(sizes) > 1 else [vector]
            for (name, shape), piece in zip(shapes.items(), pieces, strict=True):
                parts[name] = piece.reshape(*vector.shape[:-1], *shape)
        return self.layout.joined(parts)

    def _joined(self, reals: Callable[[], Array], other: Callable[[int, Any], Array]) -> Array:
        """The same as one array, in the coordinates' order; `other` gives a block (..., k)."""
        rest = {i: other(i, p) for i, p in self._others().items()}
        first = [reals()] if self._is_real.any() else []
        joined = jnp.concatenate([*first, *rest.values()], axis=-1)
        blocks = (i for i in rest for _ in range(rest[i].shape[-1]))
        owners = [*np.flatnonzero(self._is_real), *blocks]
        return (
            joined if owners == sorted(owners) else joined[..., np.argsort(owners, kind="stable")]
        )

    def _by_method(self, name: str, x: Any) -> Array:
        return self._joined(
            lambda: getattr(self._reals, name)(self._stacked(x)),
            lambda i, p: getattr(p, name)(self.entry(x, i))[..., None],
        )
