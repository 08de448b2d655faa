"""Whether points that jbo did not choose lie in the space, and why not."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import is_concrete
from jbo._core.compilation import program
from jbo._core.pytree import take
from jbo._core.tables import place
from jbo.spaces._constraints import constraints_at, rounding_of
from jbo.spaces._mixture import simplexes
from jbo.spaces._space import Space


@program()
def judged(space: Space, x: Any) -> tuple[Any, Array, Array]:
    """`x` conformed; which coordinates and rules are outside; and which no model could place."""
    x = space.conform(x)
    outside = jnp.column_stack([space.outside(x), *_broken_rules(space, x)])
    return x, outside, ~jnp.isfinite(space.locate(x))


def refuse(space: Space, x: Any, outside: Array, hint: str = "", *, alone: bool = False) -> None:
    """Raise for the first of `x` that was `judged` outside. A point `alone` has no row to name."""
    if not is_concrete(x, outside):
        return
    broken: Any = np.asarray(outside)
    rows = 0 if alone else slice(None)
    space.refuse(take(x, rows), broken[rows, : space.dim], hint)
    for row, rule in np.argwhere(broken[:, space.dim :])[:1]:
        point, where = take(x, slice(row, row + 1)), place(() if alone else (row,))
        raise ValueError(f"x {_breach(space, point, rule)}{where}{hint}")


def _broken_rules(space: Space, x: Any) -> list[Array]:
    """For each mixture and constraint, which points (n, ...) break it by more than rounding."""
    broken = [~simplex.holds(space.encode(x)) for simplex in simplexes(space)]
    if space._constraints is None:
        return broken

    def excess(unit: Array) -> Array:
        return constraints_at(space, space.decode(unit, jnp.zeros(len(unit), int)))

    slack = 0 if space.has_rows else rounding_of(space, excess, space.encode(x), True, 2.0**-22)
    return [*broken, constraints_at(space, x) > slack]


def _breach(space: Space, point: Any, rule: int) -> str:
    if rule < len(mixtures := simplexes(space)):
        names, total = list(mixtures[rule].names), mixtures[rule].total
        found = sum(point[name].item() for name in names)
        return f"has {names} that do not sum to {total:g} but to {found:g}"
    values, entry = constraints_at(space, space.conform(point))[0], rule - len(mixtures)
    which = f"its entry {entry}" if len(values) > 1 else "it"
    return f"breaks the space's constraint: {which} is {values[entry]:g}, over 0"
