"""What the loop needs of a space.

A search moves in the unit cube, one coordinate a parameter. A space turns those coordinates into
the user's points, into the model's inputs, and into integer codes that tell repeats apart.
"""

import abc
import dataclasses
import numbers
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import is_concrete
from jbo._core.pytree import STATIC, Pytree
from jbo._core.tables import place
from jbo.spaces._parameters import Parameter

_RESOLUTION = 2**20  # coordinates closer than its inverse count as one
GRID_LEVELS = 16


class Space(Pytree):
    _constraints: Any = dataclasses.field(default=None, kw_only=True)  # `Constrained`'s functions
    _is_open: bool = dataclasses.field(default=False, kw_only=True, metadata=STATIC)

    @abc.abstractmethod
    def parameter(self, coordinate: int) -> Parameter:
        """One coordinate by itself."""

    @property
    @abc.abstractmethod
    def levels(self) -> np.ndarray:
        """How many values each coordinate (d,) has, or 0 if it is continuous."""

    @property
    def dim(self) -> int:
        return len(self.levels)

    @property
    def unordered(self) -> np.ndarray:
        """Which coordinates (d,) are categories."""
        return np.zeros(self.dim, bool)

    @property
    def is_grid(self) -> bool:
        is_coarse = self.unordered | ((self.levels > 0) & (self.levels <= GRID_LEVELS))
        return bool(is_coarse[self.searched].all())

    @property
    def fidelity(self) -> int | None:
        """The coordinate of the `Fidelity`, if there is one."""
        return None

    @property
    def searched(self) -> np.ndarray:
        """Which coordinates (d,) are not the fidelity."""
        return np.arange(self.dim) != self.fidelity

    def at_top(self, unit: Array) -> Array:
        """The same points (..., d) at the upper level."""
        if self.fidelity is None:
            return unit
        levels: Any = self.parameter(self.fidelity)
        return jnp.where(self.searched, unit, levels._top)

    def is_top(self, unit: Array) -> Array:
        return (unit >= self.at_top(unit) - 1e-6).all(axis=-1)

    @property
    def has_rows(self) -> bool:
        """Whether it is a list of the user's own rows, whose numbers are their codes."""
        return False

    @property
    def may_repeat(self) -> bool:
        """Whether two random points can be the same."""
        return bool(self.levels.all())

    @property
    def has_rules(self) -> bool:
        """Whether a constraint or a mixture ties several coordinates together."""
        return self._constraints is not None

    @property
    def widths(self) -> tuple[int, ...]:
        """How many of the model's inputs each coordinate takes."""
        return (1,) * self.dim

    @abc.abstractmethod
    def decode(self, unit: Array, code: Array) -> Any:
        """The user's points at `unit` (n, d), whose codes are `code` (n,)."""

    @abc.abstractmethod
    def encode(self, x: Any) -> Array:
        """The coordinates (..., d) of the user's points."""

    @abc.abstractmethod
    def stretch(self, x: Any) -> Array:
        """`dx / d unit` (n, d) at the user's points (n, ...); 0 unless a coordinate is real."""

    @abc.abstractmethod
    def read(self, x: Any) -> Any:
        """Points as a user gave them, as arrays."""

    @abc.abstractmethod
    def outside(self, x: Any) -> Array:
        """Which coordinates (n, d) of the points (n, ...) are not in the space."""

    @abc.abstractmethod
    def refusal(self, coordinate: int) -> str:
        """What a value is, if it is outside."""

    @property
    def names(self) -> tuple[Any, ...]:
        """The coordinates' columns in a table."""
        return tuple(f"x{i}" for i in range(self.dim))

    def coordinate(self, name: Any, what: str) -> int:
        """By its name; or by its index, if points are arrays."""
        if name in self.names:
            return self.names.index(name)
        by_index = not hasattr(self, "parameters")
        if by_index and isinstance(name, numbers.Integral) and 0 <= int(name) < self.dim:
            return int(name)
        known = f"{list(self.names)}" + f", or an index under {self.dim}" * by_index
        raise ValueError(f"{what} has {name!r}, which is none of {known}")

    def active(self, x: Any) -> Array:
        """Which coordinates (..., d) of the user's points apply."""
        shape = jax.tree.leaves(x)[0].shape
        return jnp.ones((*shape, self.dim) if isinstance(x, dict) else shape, bool)

    def active_at(self, unit: Array) -> Array:
        return jnp.ones(unit.shape, bool)

    def unknown(self, x: Any) -> Array:
        """Which coordinates (..., d) hold a choice that the space lacks."""
        return self.outside(x) & (self.levels > 0)

    def locate(self, x: Any) -> Array:
        """`encode`, for points that may lie off the grid or beyond the bounds."""
        return self.encode(x)

    def opened(self) -> Self:
        """The same space, whose `embed` leaves such points where they are."""
        return jax.tree.map(lambda leaf: leaf, self).replace(_is_open=True)

    def conform(self, x: Any) -> Any:
        """The points, moved into the space where rounding alone has kept them out."""
        return x

    def refuse(self, x: Any, outside: Array, hint: str = "") -> None:
        """Raise for the first coordinate that is `outside`, unless traced."""
        if is_concrete(x, outside):
            for *row, i in np.argwhere(np.asarray(outside))[:1]:
                name = self.names[i]
                value = np.asarray(x[name])[*row] if isinstance(x, dict) else np.asarray(x)[*row, i]
                if self.parameter(i).is_blank(value):
                    raise ValueError(f"x[{name!r}] is blank or NaN{place(tuple(row))}")
                cause = f"{value}, {self.refusal(i)}"
                raise ValueError(f"x[{name!r}] is {cause}{place(tuple(row))}{hint}")

    def embed(self, unit: Array) -> Array:
        """The model's inputs for the points that `unit` (..., d) would really evaluate."""
        return unit

    def inputs(self, x: Any) -> Array:
        """The model's inputs for the user's points."""
        return self.embed(self.encode(x))

    def snap(self, unit: Array) -> Array:
        """The coordinates of the points that `unit` (n, d) would really evaluate."""
        return self.encode(self.decode(unit, jnp.zeros(len(unit), int)))

    def listing(self) -> Array | None:
        """Every point's coordinates (m, d), in the order of their codes, if they are few."""
        return None

    def code(self, unit: Array) -> Array:
        """A hash (n,) of snapped coordinates (n, d), for a space with no listing."""
        # Codes are saved, and NumPy promises a fixed stream for this generator alone.
        weights = np.random.RandomState(0).randint(2**31, size=self.dim, dtype=np.uint32) * 2 + 1
        digits = jnp.round(unit * _RESOLUTION).astype(np.uint32)
        return jnp.sum(digits * weights, axis=-1, dtype=np.uint32).astype(np.int32)

    def check_precision(self) -> None:
        """Refuse a space that JAX's current precision cannot represent."""
