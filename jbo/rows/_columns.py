"""What a column of outcomes is, and the four that every state has."""

from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_array, as_float, as_numbers, is_concrete, numpy_for
from jbo.rows._names import Names
from jbo.rows._rows import Rows, blanked
from jbo.spaces._space import Space

Held = dict[str, Any]  # a column's arrays, by the names that a file gives them
COLUMNS: dict[str, "Column"] = {}


class Schema(NamedTuple):
    """What sets the shape of a row."""

    space: Space
    objectives: int
    constraints: int
    aux_like: Any = None
    names: Names = Names()


class Column:
    """One thing that can be told of a trial. As it stands, it is one number for each.

    To define a subclass with a `name` is to declare it. `Outcome` then takes that keyword, and it
    goes through `tell`, `observe`, `resize`, a `Study` and the files, to `history.<name>`, and to a
    strategy as `context.told[name]`. A state gains it when it is first told.

    >>> class Yield(jbo.plugins.Column):
    ...     name = "crude_yield"
    >>> study = jbo.Study(jbo.spaces.Box([0], [1]))
    >>> study.observe([[0.25], [0.5]], jbo.Outcome([3, 4], crude_yield=[0.5, None]))
    >>> study.result().history.crude_yield.tolist()
    [0.5, nan]
    """

    name: ClassVar[str]
    untold: ClassVar[float] = -np.inf
    """What a row holds in place of a NaN."""
    refusal: ClassVar[str] = ""
    """The error, if `is_refused`."""
    plugin: ClassVar[Any] = None
    """A `Plugin` that takes part in every search, once the column is in use."""
    is_required: ClassVar[bool] = False
    is_modelled: ClassVar[bool] = False  # if so, its arrival starts the fits afresh

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            COLUMNS[cls.name] = cls()

    def convert(self, given: Any) -> Any:
        """What `Outcome` keeps: a pytree of arrays."""
        return as_float(None, self.name) if given is None else as_numbers(given, self.name)

    def blank(self, schema: Schema) -> Held:
        """One row that has not been told, as a dict of arrays. The first is called `name`."""
        return {self.name: np.array(self.untold)}

    def missing(self, schema: Schema) -> Held:
        # What is written when an outcome leaves it out, if the blank will not do.
        return {}

    def read(self, given: Any, schema: Schema, shape: tuple[int, ...]) -> Held:
        """Such rows, with a leading axis, for `shape` trials: () or (n,)."""
        values, n = as_array(given, self.name), shape[0] if shape else 1
        if values.shape not in [(), (n,)]:
            raise ValueError(
                f"{self.name} must have shape {shape} for {n} trials, not {values.shape}"
            )
        values = values + np.zeros(n, values.dtype)
        return {self.name: numpy_for(values).where(values == values, values, self.untold)}

    def is_refused(self, held: Held, done: Array) -> Any:
        """Which of those rows (n,) cannot be right. They may be NumPy's, or traced."""
        return False

    def shown(self, rows: Rows, space: Space) -> Any:
        """For the history; `None` if there is nothing to show."""
        if (values := rows.told.get(self.name)) is None:
            return None
        return blanked(values, rows.finished & (values != self.untold))

    def unshown(self, history: Any) -> Any:
        # What the history answers in that case.
        return None

    def seen(self, rows: Rows, space: Space, signs: Array) -> Held:
        """For a strategy's context."""
        return {self.name: jnp.where(rows.done, rows.told[self.name], self.untold)}

    def moved(self, held: Held, old: Space, new: Space) -> Held:
        # One row's arrays, when a study changes its space.
        return held


def columns_in(names: Iterable[str]) -> list[Column]:
    return [column for name, column in COLUMNS.items() if name in names]


class _Vector(Column):
    """A number for each objective, or for each constraint."""

    is_required = True
    counted: ClassVar[str] = "objectives"

    def blank(self, schema: Schema) -> Held:
        return {self.name: np.zeros(getattr(schema, self.counted))}

    def read(self, given: Any, schema: Schema, shape: tuple[int, ...]) -> Held:
        values, n = as_array(given, self.name), shape[0] if shape else 1
        width = getattr(schema, self.counted)
        allowed = [(n, width)] + [(n,)] * (width == 1) + [(width,)] * (n == 1)
        if values.shape not in allowed + [()] * (n == width == 1):
            raise ValueError(
                f"{self.name} must have shape {shape + (width,) * (width != 1)} for {n} trials "
                f"and num_{self.counted}={width}, not {values.shape}"
            )
        return {self.name: values.reshape(n, width)}

    def seen(self, rows: Rows, space: Space, signs: Array) -> Held:
        values = rows.told[self.name]
        return {self.name: jnp.where(rows.done[:, None], values, 0) if values.size else values}


def _squeezed(values: Array) -> Array:
    return values[:, 0] if values.shape[1] == 1 else values


class Value(_Vector):
    name = "value"

    def shown(self, rows: Rows, space: Space) -> Any:
        return blanked(_squeezed(rows.told[self.name]), rows.finished)

    def seen(self, rows: Rows, space: Space, signs: Array) -> Held:
        values, measured = rows.told[self.name], rows.done[:, None]
        measured = measured if len(signs) == 1 else measured & (values == values)
        return {"gains": jnp.where(measured, signs * values, 0), "measured": measured}


class Constraints(_Vector):
    name = "constraints"
    counted = "constraints"

    def shown(self, rows: Rows, space: Space) -> Any:
        return blanked(rows.told[self.name], rows.finished)


class NoiseVariance(_Vector):
    name = "noise_variance"
    refusal = "a noise_variance must be finite and at least 0"

    def read(self, given: Any, schema: Schema, shape: tuple[int, ...]) -> Held:
        everywhere = np.zeros((shape[0] if shape else 1, schema.objectives))
        return super().read(given if given.ndim else given + everywhere, schema, shape)

    def is_refused(self, held: Held, done: Array) -> Any:
        return done & ~((held[self.name] >= 0) & (held[self.name] < np.inf)).all(axis=1)

    def shown(self, rows: Rows, space: Space) -> Any:
        return _squeezed(rows.told[self.name])


class Aux(Column):
    name = "aux"
    is_required = True

    def convert(self, given: Any) -> Any:
        return given

    def blank(self, schema: Schema) -> Held:
        return {"aux": jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), schema.aux_like)}

    def missing(self, schema: Schema) -> Held:
        return blanked(self.blank(schema), False)

    def read(self, given: Any, schema: Schema, shape: tuple[int, ...]) -> Held:
        structure: Any = jax.tree.structure(schema.aux_like)
        try:
            leaves = None if schema.aux_like is None else structure.flatten_up_to(given)
        except ValueError:
            leaves = None
        if leaves is None:
            shapes = jax.tree.map(lambda leaf: leaf.shape, schema.aux_like)
            raise ValueError(f"aux does not have the structure of init's aux_like, {shapes}")

        def rows(like: Any, leaf: Any) -> Array:
            exact = np.asarray(leaf if is_concrete(leaf) else np.nan)
            if exact.dtype.kind in "iu" and (exact.astype(like.dtype).astype(int) != exact).any():
                raise ValueError(f"aux has an integer beyond {like.dtype} precision: {leaf}")
            leaf, wanted = jnp.asarray(leaf), (n := shape[0] if shape else 1, *like.shape)
            fits = np.can_cast(leaf.dtype, like.dtype, "same_kind")
            if leaf.shape not in (wanted, wanted[n == 1 :]) or not fits:
                raise ValueError(
                    f"aux has {leaf.dtype}{leaf.shape} where aux_like gives {like.dtype}{wanted}"
                )
            return leaf.reshape(wanted).astype(like.dtype)

        return {"aux": jax.tree.map(rows, schema.aux_like, structure.unflatten(leaves))}

    def shown(self, rows: Rows, space: Space) -> Any:
        return blanked(rows.told["aux"], rows.finished)

    def seen(self, rows: Rows, space: Space, signs: Array) -> Held:
        return {"aux": rows.told["aux"]}
