"""Whether points that jbo did not choose lie in the space, and why not."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import is_concrete
from jbo._core.compilation import program
from jbo._core.pytree import take
from jbo._core.tables import place
from jbo.spaces._constraints import constraints_at, rounding_of
from jbo.spaces._space import Space

_HINT = ". With allow_outside=True the model learns from it, but it can never be the best"


class Verdict(NamedTuple):
    x: Any  # moved into the space where rounding alone had kept them out
    outside: Array  # (n,)
    kept: Array  # (n,): under a trace, those that would not have been refused


def admitted(space: Space, x: Any, *, allow_outside: bool | None, alone: bool = False) -> Verdict:
    """Refuse any of the points `x` (n, ...) that lies outside, or that no model could place.

    `None` is for a caller that has no `allow_outside`. A point `alone` has no row to name.
    """
    conformed, broken, unplaced = _judged(space, x)
    refused = unplaced if allow_outside else broken
    if not is_concrete(x, broken):
        return Verdict(conformed, broken.any(axis=1), ~refused.any(axis=1))
    _refuse(space, x, np.asarray(unplaced), "", alone)
    _refuse(space, x, np.asarray(refused), _HINT * (allow_outside is not None), alone)
    outside: Any = np.asarray(broken).any(axis=1)
    return Verdict(conformed, outside, np.ones_like(outside))


@program()
def _judged(space: Space, x: Any) -> tuple[Any, Array, Array]:
    """`x` conformed; which coordinates and rules are broken; and which no model could place."""
    x = space.conform(x)
    broken = space.beyond_ranges(x)
    if space.has_rows:
        is_plain = broken.any(axis=1, keepdims=True)
        broken = jnp.where(is_plain, broken, space.unlike_candidates(x))
    return x, jnp.column_stack([broken, *_broken_rules(space, x)]), ~jnp.isfinite(space.locate(x))


def refuse_values(space: Space, x: Any, broken: Any, hint: str = "") -> None:
    """Raise for the first coordinate that is `broken` (..., d), unless traced."""
    if not is_concrete(x, broken):
        return
    for *row, i in np.argwhere(np.asarray(broken))[:1]:
        name, parameter = space.names[i], space.parameter(i)
        value, where = np.asarray(space.entry(x, i))[*row], place(tuple(row))
        if parameter.is_blank(value):
            raise ValueError(f"x[{name!r}] is blank or NaN{where}")
        cause = f"which is {parameter.refusal()}"
        if space.has_rows:
            cause = f"unlike the nearest row, so the point is no row of the {type(space).__name__}"
        raise ValueError(f"x[{name!r}] is {value}, {cause}{where}{hint}")


def _refuse(space: Space, x: Any, broken: np.ndarray, hint: str, alone: bool) -> None:
    rows = 0 if alone else slice(None)
    if broken[:, : space.dim].any():
        refuse_values(space, take(x, rows), broken[rows, : space.dim], hint)
    for row, rule in np.argwhere(broken[:, space.dim :])[:1]:
        point, where = take(x, slice(row, row + 1)), place(() if alone else (row,))
        raise ValueError(f"x {_breach(space, point, rule)}{where}{hint}")


def _broken_rules(space: Space, x: Any) -> list[Array]:
    """For each mixture and constraint, which points (n, ...) break it by more than rounding."""
    unit: Any = space.encode(x) if (simplexes := space.simplexes) else None
    broken = [~(simplex.holds(unit) & simplex.can_be_made(unit)) for simplex in simplexes]
    if space.constraints is None:
        return broken

    def excess(unit: Array) -> Array:
        return constraints_at(space, space.decode(unit))

    slack = 0 if space.has_rows else rounding_of(space, excess, space.encode(x), True, 2.0**-22)
    return [*broken, constraints_at(space, x) > slack]


def _breach(space: Space, point: Any, rule: int) -> str:
    if rule < len(space.mixtures):
        names, total = space.mixtures[rule]
        found = sum(space.layout.split(point)[name].item() for name in names)
        if (simplex := space.simplexes[rule]).holds(space.encode(point))[0]:
            rules = {"max_parts": simplex.max_parts, "step": simplex.step}
            broken = " or ".join(f"{k}={v}" for k, v in rules.items() if v)
            return f"has {list(names)} that break {broken}"
        return f"has {list(names)} that do not sum to {total:g} but to {found:g}"
    values, entry = constraints_at(space, space.conform(point))[0], rule - len(space.mixtures)
    which = f"its entry {entry}" if len(values) > 1 else "it"
    return f"breaks the space's constraint: {which} is {values[entry]:g}, over 0"
