"""What a user tells, and how it becomes rows."""

from functools import partial
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from jbo._core.checks import is_concrete, numpy_for
from jbo._core.pytree import Pytree
from jbo._core.tables import aligned, as_table, has_index, renamed
from jbo.rows._columns import COLUMNS, Held, Schema
from jbo.rows._names import Names, adopting, by_label, in_order


class Outcome(Pytree):
    """One evaluation's result, or with a leading axis, several.

    `value` is a scalar, or (m,) for several objectives; `constraints` (c,) are met at <= 0;
    `noise_variance` is the value's own, if known; `aux` is any pytree of arrays to keep with the
    trial. A value or constraint that is not finite marks the trial failed, except that one of
    several objectives may be NaN, for not measured. With names, `value` may be a dict or a row that
    holds the constraints too. Any other keyword is that of a `plugins.Column`; two are built in:

    `gradient` is the value's, shaped like the point and in the user's units, as `jax.grad` gives
    it; or `jax.jacobian`, for several objectives. Only real parameters have one. An entry that is
    missing or not finite is unknown.

    `cost` is what the evaluation took, in any unit. If `None` or NaN, it is the level of the
    space's `Fidelity`, or else 1, at the rate of any that were told. Once costs are told, points
    are chosen by their value for cost.

    >>> outcome = jbo.Outcome(0.3, constraints=[-1.0], aux={"epochs": 12})
    """

    given: dict[str, Any]  # by column; each is an attribute too

    def __init__(
        self,
        value: Any,
        *,
        constraints: Any = None,
        noise_variance: Any = None,
        aux: Any = None,
        **others: Any,
    ) -> None:
        others |= {"constraints": constraints, "noise_variance": noise_variance, "aux": aux}
        self._set(given=_given({"value": value} | others))

    def __getattr__(self, name: str) -> Any:
        if name not in COLUMNS:
            raise AttributeError(f"an Outcome has no {name!r}")
        return self.given.get(name)

    def __repr__(self) -> str:
        return f"Outcome({', '.join(f'{name}={part!r}' for name, part in self.given.items())})"

    def replace(self, **changes: Any) -> Self:
        kept = {name: part for name, part in self.given.items() if name not in changes}
        new = object.__new__(type(self))
        new._set(given=_given(changes) | kept)  # which a column must not convert twice
        return new


_KINDS = {"value": "objectives", "constraints": "constraints", "noise_variance": "objectives"}


def _given(parts: dict[str, Any]) -> dict[str, Any]:
    for name in parts.keys() - COLUMNS.keys():
        raise TypeError(f"Outcome takes {list(COLUMNS)}, not {name!r}: put it in aux")
    return {k: _converted(k, part) for k, part in parts.items() if part is not None or k == "value"}


def _converted(name: str, given: Any) -> Any:
    """What has labels keeps them, until it is known what they are to be matched with."""
    is_labelled = has_index(given) or (name in _KINDS and hasattr(as_table(given), "keys"))
    return as_table(given) if is_labelled else COLUMNS[name].convert(given)


def as_outcome(outcome: Any) -> Outcome:
    return outcome if isinstance(outcome, Outcome) else Outcome(outcome)


def names_after(outcome: Any, schema: Schema, many: bool) -> Names:
    given, names = as_outcome(outcome).given, schema.names
    names = adopting(names, "objectives", given["value"], many, schema.objectives)
    return adopting(names, "constraints", given.get("constraints"), many, schema.constraints)


def unlabelled(
    outcome: Any, schema: Schema, many: bool, index: Any = None, kept: Any = None
) -> Outcome:
    """With arrays only: rows in the order of `index`, and objectives and constraints in theirs.

    An objective that is left out takes its `kept` value (m,), if there is one.
    """
    outcome, names, space = as_outcome(outcome), schema.names, schema.space
    given = dict(outcome.given)
    for name, part in given.items():
        if many and any(map(has_index, jax.tree.leaves(part))):
            given[name] = jax.tree.map(partial(aligned, index=index, name=name), part)
    others = {"objectives": names.constraints or (), "constraints": names.objectives or ()}
    row = by_label(given["value"], many, schema.objectives)
    if row is not None and "constraints" not in given:  # they may be in the same row
        headings = names.headings("constraints", schema.constraints)
        if any(name in renamed(row, headings) for name in headings):
            given["constraints"], others["objectives"] = row, headings
            others["constraints"] = names.headings("objectives", schema.objectives)
    for name, kind in _KINDS.items():
        count = getattr(schema, kind)
        if (table := by_label(given.get(name), many, count)) is not None:
            values, there = in_order(table, names, kind, count, [*others[kind], *space.names])
            otherwise = {"value": kept, "noise_variance": 0.0}.get(name)
            given[name] = (
                values
                if otherwise is None or all(there)
                else numpy_for(values).where(np.array(there), values, otherwise)
            )
    changed = {k: v for k, v in given.items() if v is not outcome.given.get(k) or _is_frame(v)}
    return outcome.replace(**{k: _as_arrays(k, part) for k, part in changed.items()})


def _as_arrays(name: str, given: Any) -> Any:
    return COLUMNS[name].convert(given) if _is_frame(given) else given


def _is_frame(given: Any) -> bool:
    return has_index(given) or hasattr(given, "columns")


def read_outcome(
    outcome: Any, schema: Schema, shape: tuple[int, ...], kept: Held | None = None
) -> Held:
    """The rows of `shape` trials, () or (n,), for what is given and for what is `kept`."""
    held = dict(kept or {})
    for name, given in unlabelled(outcome, schema, bool(shape)).given.items():
        held |= COLUMNS[name].read(given, schema, shape)
    if "constraints" not in held:  # which only a failed trial can do without
        value = held["value"]
        if schema.constraints and (not is_concrete(value) or np.isfinite(value).all(axis=1).any()):
            raise ValueError(
                f"the outcome has no constraints, but num_constraints={schema.constraints}"
                + (f": give {list(names)}" if (names := schema.names.constraints) else "")
            )
        held["constraints"] = np.full((len(value), schema.constraints), np.nan, value.dtype)
    return held


def is_done(held: Held) -> Array:
    """Which of those rows have succeeded. Of several objectives, some may be unmeasured."""
    value, xp = held["value"], numpy_for((held["value"], held["constraints"]))
    if value.shape[1] > 1:
        value = xp.where(xp.isnan(value) & xp.isfinite(value).any(axis=1, keepdims=True), 0, value)
    return xp.isfinite(xp.hstack([value, held["constraints"]])).all(axis=1)
