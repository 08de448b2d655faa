"""The parameter that says how thoroughly a point is evaluated."""

import numbers
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import require
from jbo.spaces._parameters import Integer, Parameter, Real


class Fidelity(Parameter):
    """A level of effort, such as epochs or a share of the data. The goal is the value at `upper`.

    Integer bounds give integers. A trial costs its level, unless its `Outcome` has a `cost`.
    A space has at most one of these.

    >>> jbo.spaces.Fidelity(1, 50)
    Fidelity(1, 50)
    """

    def __new__(cls, lower: Any, upper: Any) -> Self:
        is_whole = all(isinstance(bound, numbers.Integral) for bound in (lower, upper))
        kind: Any = WholeFidelity if is_whole else RealFidelity
        return object.__new__(kind if cls is Fidelity else cls)

    def __init__(self, lower: Any, upper: Any) -> None:
        message = f"Fidelity needs 0 <= lower < upper, not {lower!r:.40} and {upper!r:.40}"
        require(lambda a, b: (a >= 0) & (a < b) & np.isfinite(b), lower, upper, otherwise=message)

    def __getnewargs__(self) -> tuple[int, int]:
        return 0, 1  # a copy knows its class already, and is given its bounds afterwards

    def __repr__(self) -> str:
        bounds: Any = self
        return f"Fidelity({bounds.lower}, {bounds.upper})"

    @property
    def goal(self) -> Any:
        return self.upper  # type: ignore[attr-defined]

    def contenders(self, x: Array, rows: Array) -> Array:
        return rows & (x == jnp.max(x, initial=0, where=rows))


class WholeFidelity(Fidelity, Integer):
    saved_as = "Fidelity of integers"

    def __init__(self, lower: int, upper: int) -> None:
        Fidelity.__init__(self, lower, upper)
        Integer.__init__(self, lower, upper)


class RealFidelity(Fidelity, Real):
    saved_as = "Fidelity of reals"

    def __init__(self, lower: Any, upper: Any) -> None:
        Fidelity.__init__(self, lower, upper)
        Real.__init__(self, lower, upper)
