"""Real parameters that sum to a total."""

import math
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from jbo._core.checks import as_count, as_float
from jbo._core.pytree import static
from jbo.spaces._parameters import Real
from jbo.spaces._steps import as_step, digits_in

Mixtures = tuple[tuple[tuple[str, ...], float], ...]  # each one's parts, and their total


class Part(Real):
    mixture: tuple[tuple[str, ...], float] = static()  # its parts' names, and their total

    max_parts: int | None = static()
    step: float | None = static()

    saved_as = "part"

    def __init__(self, lower: float, upper: float, mixture: Any, rules: Any) -> None:
        super().__init__(lower, upper)
        self._set(mixture=mixture, max_parts=rules[0], step=rules[1])


def mixture(
    names: Iterable[str],
    total: float = 1.0,
    lower: Any = 0.0,
    upper: Any = None,
    *,
    max_parts: int | None = None,
    step: float | None = None,
) -> dict[str, Real]:
    """Real parameters with `Σ x = total` and `lower <= x <= upper`, to use in a space's dict.

    A bound is one number, one for each name, or a dict for some of them. A part can lie exactly
    on its bound, so an ingredient can be left out. With `max_parts`, all but that many are exactly
    0. With `step`, each part is a multiple of it, and they still make up the total.

    >>> jbo.spaces.mixture(["ni", "fe"], total=100, upper={"fe": 30})
    {'ni': Real(70.0, 100.0), 'fe': Real(0.0, 30.0)}
    """
    if isinstance(names, str | Set):
        raise TypeError(f"mixture takes a list of names, not {names!r}")
    names, total = tuple(names), float(total)
    if len(set(names)) < max(len(names), 2):
        raise ValueError(f"a mixture needs two or more different names, not {list(names)}")
    if not 0 < total < math.inf:
        raise ValueError(f"a mixture's total must be positive and finite, not {total}")
    lower = _bounds(lower, names, 0.0, "lower")
    upper = _bounds(total if upper is None else upper, names, total, "upper")
    for name, low, high in zip(names, lower, upper, strict=True):
        if not 0 <= low <= high:
            raise ValueError(f"{name!r} needs 0 <= lower <= upper, not {low} and {high}")
    upper = np.minimum(upper, np.maximum(total, lower))
    if step is not None:
        step = as_step(step, "a mixture's step")
        if abs(total / step - round(total / step)) > 1e-6:
            raise ValueError(
                f"a mixture's total, {total:g}, must be a multiple of its step, {step:g}"
            )
        lower, upper = step * np.ceil(lower / step - 1e-6), step * np.floor(upper / step + 1e-6)
        lower, upper = lower.round(digits_in(step)), upper.round(digits_in(step))
        for name in np.array(names)[lower > upper]:
            raise ValueError(f"no multiple of the step {step:g} is within the bounds of '{name}'")
    if not lower.sum() < total * (1 - 1e-9) or not upper.sum() > total * (1 + 1e-9):
        raise ValueError(
            f"the bounds leave no mixtures of {list(names)} to choose among: their sum runs from "
            f"{lower.sum():g} to {upper.sum():g}, and the total is {total:g}"
        )
    # No part's range holds values that the others cannot make up.
    least = np.maximum(lower, np.round(total - (upper.sum() - upper), 14))
    most = np.minimum(upper, np.round(total - (lower.sum() - lower), 14))
    if max_parts is not None:
        max_parts = min(as_count(max_parts, "max_parts"), len(names))
        best = np.lexsort((most, least > 0))[-max_parts:]
        if np.sum(least > 0) > max_parts or most[best].sum() < total * (1 - 1e-9):
            raise ValueError(
                f"no {max_parts} parts of {list(names)} make up the total within their bounds"
            )
    group = tuple(sorted(names)), total
    ranges = zip(names, least, np.maximum(least, most), strict=True)
    return {name: Part(low, high, group, (max_parts, step)) for name, low, high in ranges}


def _bounds(given: Any, names: tuple[str, ...], usual: float, which: str) -> np.ndarray:
    if hasattr(given, "keys"):
        if strange := [name for name in dict(given) if name not in names]:
            raise ValueError(f"{which} has {strange[0]!r}, which is none of {list(names)}")
        given = [given.get(name, usual) for name in names]
    bounds = np.asarray(as_float(given, f"a mixture's {which}"), float)
    if bounds.shape not in ((), (len(names),)):
        raise ValueError(f"{which} must be one number, or one for each of {list(names)}")
    return bounds + np.zeros(len(names))


def mixtures_in(parameters: Mapping[str, Any], prefixes: Iterable[str]) -> Mixtures:
    """A part names the others from within its own dict, whose name is its prefix."""
    groups = {
        name: (tuple(prefix + part for part in p.mixture[0]), p.mixture[1])
        for (name, p), prefix in zip(parameters.items(), prefixes, strict=True)
        if isinstance(p, Part)
    }
    for name, group in groups.items():
        if lost := [part for part in group[0] if groups.get(part) != group]:
            raise ValueError(f"the mixture of {list(group[0])} lacks its part {lost[0]!r}")
        if name not in group[0]:
            raise ValueError(f"{name!r} is a copy of a part of the mixture of {list(group[0])}")
    return tuple(sorted(set(groups.values())))
