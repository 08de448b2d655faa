"""Real parameters that sum to a total."""

import math
from collections.abc import Iterable, Mapping, Set
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_float
from jbo._core.pytree import Pytree, static
from jbo._core.statistics import nonzero
from jbo.spaces._parameters import Real

_ROUNDING = 2e-3  # of the total, so that a third may be written as 0.333
_TRACE = 1e-5  # of a part's range
Mixtures = tuple[tuple[tuple[str, ...], float], ...]  # each one's parts, and their total


class Part(Real):
    mixture: tuple[tuple[str, ...], float] = static()  # its parts' names, and their total

    saved_as = "part"

    def __init__(self, lower: float, upper: float, names: tuple[str, ...], total: float) -> None:
        super().__init__(lower, upper)
        self._set(mixture=(names, total))


def mixture(
    names: Iterable[str], total: float = 1.0, lower: Any = 0.0, upper: Any = None
) -> dict[str, Real]:
    """Real parameters with `Σ x = total` and `lower <= x <= upper`, to use in a space's dict.

    A bound is one number, one for each name, or a dict for some of them. A part can lie exactly
    on its bound, so an ingredient can be left out.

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
    if not lower.sum() < total * (1 - 1e-9) or not upper.sum() > total * (1 + 1e-9):
        raise ValueError(
            f"the bounds leave no mixtures of {list(names)} to choose among: their sum runs from "
            f"{lower.sum():g} to {upper.sum():g}, and the total is {total:g}"
        )
    # No part's range holds values that the others cannot make up.
    least = np.maximum(lower, np.round(total - (upper.sum() - upper), 14))
    most = np.minimum(upper, np.round(total - (lower.sum() - lower), 14))
    group = tuple(sorted(names))
    ranges = zip(names, least, np.maximum(least, most), strict=True)
    return {name: Part(low, high, group, total) for name, low, high in ranges}


def _bounds(given: Any, names: tuple[str, ...], usual: float, which: str) -> np.ndarray:
    if hasattr(given, "keys"):
        if strange := [name for name in dict(given) if name not in names]:
            raise ValueError(f"{which} has {strange[0]!r}, which is none of {list(names)}")
        given = [given.get(name, usual) for name in names]
    bounds = np.asarray(as_float(given, f"a mixture's {which}"), float)
    if bounds.shape not in ((), (len(names),)):
        raise ValueError(f"{which} must be one number, or one for each of {list(names)}")
    return bounds + np.zeros(len(names))


class Simplex(Pytree):
    """The points of the unit cube whose `columns` have `Σ widths · unit = spare`."""

    columns: tuple[int, ...] = static()
    names: tuple[str, ...] = static()
    total: float = static()
    widths: Array
    spare: Array  # the total, less the parts' lower bounds

    def holds(self, unit: Array, tolerance: float = _ROUNDING) -> Array:
        excess = jnp.sum(self.widths * unit[..., np.array(self.columns)], axis=-1) - self.spare
        return jnp.abs(excess) <= tolerance * self.total

    def project(self, unit: Array, lower: Array, upper: Array) -> Array:
        """`clip(unit - τ, lower, upper)` (n, d), with the τ that gives the total."""
        columns = np.array(self.columns)
        parts, lower, upper = unit[:, columns], lower[columns], upper[columns]
        # The sum falls with τ, along straight lines between these knots.
        knots = jnp.sort(jnp.hstack([parts - upper, parts - lower]), axis=1)
        shifted = jnp.clip(parts[:, None] - knots[..., None], lower, upper)
        sums = jnp.sum(self.widths * shifted, axis=-1)
        last = jnp.clip(jnp.sum(sums >= self.spare, axis=1, keepdims=True), 1, knots.shape[1] - 1)
        (left, right), (above, below) = (
            [jnp.take_along_axis(values, at, axis=1) for at in (last - 1, last)]
            for values in (knots, sums)
        )
        share = jnp.clip((above - self.spare) / nonzero(above - below), 0, 1)
        parts -= left + share * (right - left)
        # A part within a trace of its bound goes onto it, and the others make up for that.
        is_free = (parts > lower + _TRACE) & (parts < upper - _TRACE)
        parts = jnp.where(is_free, parts, jnp.where(2 * parts < lower + upper, lower, upper))
        rest = self.spare - jnp.sum(self.widths * parts, axis=1, keepdims=True)
        rest /= nonzero(jnp.sum(self.widths * is_free, axis=1, keepdims=True))
        parts = jnp.clip(parts + is_free * rest, lower, upper)
        return unit.at[:, columns].set(parts)

    def spread(self, uniform: Array, lower: Array, upper: Array) -> Array:
        """Uniform points of the cube (n, d) as uniform ones of the simplex, before upper bounds."""
        columns = np.array(self.columns)
        lower, is_free = lower[columns], (upper > lower)[columns] & (self.widths > 0)
        gaps = -jnp.log1p(-0.999999 * uniform[:, columns]) * is_free
        amounts = gaps / nonzero(gaps.sum(axis=1, keepdims=True))
        amounts *= self.spare - jnp.sum(self.widths * lower)
        return uniform.at[:, columns].set(lower + amounts / nonzero(self.widths))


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
