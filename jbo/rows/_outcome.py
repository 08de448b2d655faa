"""What a user tells, and how it becomes rows."""

from typing import Any, Self

import numpy as np
from jax import Array

from jbo._core.checks import is_concrete, numpy_for
from jbo._core.pytree import Pytree
from jbo.rows._columns import COLUMNS, Held, Schema


class Outcome(Pytree):
    """One evaluation's result, or with a leading axis, several.

    `value` is a scalar, or (m,) for several objectives; `constraints` (c,) are met at <= 0;
    `noise_variance` is the value's own, if known; `aux` is any pytree of arrays to keep with the
    trial. A value or constraint that is not finite marks the trial failed. Any other keyword is
    that of a `plugins.Column`, and these two are built in:

    `gradient` is the value's, shaped like the point and in the user's units, as `jax.grad` gives
    it; or `jax.jacobian`, for several objectives. Only real parameters have one. An entry that is
    missing or not finite is unknown.

    `cost` is what the evaluation took, in any unit. If `None` or NaN, it is the level of the
    space's `Fidelity`, or else 1. Once costs are told, points are chosen by their value for cost.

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
        for name in others.keys() - COLUMNS.keys():
            raise TypeError(f"Outcome takes {list(COLUMNS)}, not {name!r}: put it in aux")
        others |= {"constraints": constraints, "noise_variance": noise_variance, "aux": aux}
        given = {k: COLUMNS[k].convert(part) for k, part in others.items() if part is not None}
        self._set(given={"value": COLUMNS["value"].convert(value)} | given)

    def __getattr__(self, name: str) -> Any:
        if name not in COLUMNS:
            raise AttributeError(f"an Outcome has no {name!r}")
        return self.given.get(name)

    def __repr__(self) -> str:
        return f"Outcome({', '.join(f'{name}={part!r}' for name, part in self.given.items())})"

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self.given | changes)


def as_outcome(outcome: Any) -> Outcome:
    return outcome if isinstance(outcome, Outcome) else Outcome(outcome)


def read_outcome(
    outcome: Any, schema: Schema, shape: tuple[int, ...], kept: Held | None = None
) -> Held:
    """The rows of `shape` trials, () or (n,), for what is given and for what is `kept`."""
    held = dict(kept or {})
    for name, given in as_outcome(outcome).given.items():
        held |= COLUMNS[name].read(given, schema, shape)
    if "constraints" not in held:  # which only a failed trial can do without
        value = held["value"]
        if schema.constraints and (not is_concrete(value) or np.isfinite(value).all(axis=1).any()):
            raise ValueError(
                f"the outcome has no constraints, but num_constraints={schema.constraints}"
            )
        held["constraints"] = np.full((len(value), schema.constraints), np.nan, value.dtype)
    return held


def is_done(held: Held) -> Array:
    """Which of those rows have succeeded."""
    both = held["value"], held["constraints"]
    return numpy_for(both).isfinite(numpy_for(both).hstack(both)).all(axis=1)
