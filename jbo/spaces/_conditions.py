"""Parameters that apply only when others have certain values."""

import dataclasses
import graphlib
import math
from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo.spaces._choices import Choice
from jbo.spaces._layout import Layout
from jbo.spaces._parameters import Integer

MAX_LISTED = 4096
Rules = tuple[tuple[int, tuple[Any, ...]], ...]  # a parent's coordinate, and its values that count


@dataclasses.dataclass(frozen=True)
class Conditions:
    """It is false if there are none."""

    rules: tuple[tuple[int, Rules], ...]  # of each coordinate, parents first

    @classmethod
    def of(cls, parameters: dict[str, Any], layout: Layout) -> Self:
        pairs, spans = zip(layout.leaves, layout.prefixes, strict=True), layout.spans
        rules = {name: _rules_of(name, prefix, parameters) for name, prefix in pairs}
        try:
            order = list(graphlib.TopologicalSorter(rules).static_order())
        except graphlib.CycleError as error:
            raise ValueError(f"the conditions go round in a circle: {error.args[1]}") from None
        own = {k: tuple((spans[parent][0], v) for parent, v in rules[k].items()) for k in order}
        return cls(tuple((i, own[name]) for name in order for i in spans[name]))

    def __bool__(self) -> bool:
        return any(rules for _, rules in self.rules)

    def active(self, value: Callable[[int], Array]) -> Array:
        """Which coordinates (..., d) apply, given each parent's `value`."""
        rules_of = dict(self.rules)
        met: dict[Rules, Any] = {}  # once for all the coordinates that share their rules
        for rules in dict.fromkeys(rules_of.values()):
            met[rules] = True
            for parent, values in rules:
                chosen = (jnp.asarray(value(parent))[..., None] == jnp.array(values)).any(axis=-1)
                met[rules] &= met[rules_of[parent]] & chosen
        columns = np.array([list(met).index(rules_of[i]) for i in range(len(rules_of))])
        return jnp.stack(jnp.broadcast_arrays(*met.values()), axis=-1)[..., columns]

    @property
    def roots(self) -> list[int]:
        """The coordinates that are always active, and that others depend on."""
        rules = dict(self.rules)
        return sorted({parent for own in rules.values() for parent, _ in own if not rules[parent]})

    def typical_count(self, levels: np.ndarray) -> float:
        """How many coordinates are active at a random point."""
        chances: dict[int, float] = {}
        for child, rules in self.rules:
            chances[child] = math.prod(chances[i] * len(v) / int(levels[i]) for i, v in rules)
        return sum(chances.values())

    def inactive_given(self, values: dict[int, Any]) -> set[int]:
        """The coordinates that some known values make inactive, whatever the others are."""
        inactive: set[int] = set()
        for child, rules in self.rules:
            for parent, wanted in rules:
                if parent in inactive or (parent in values and values[parent].item() not in wanted):
                    inactive.add(child)
        return inactive

    def listed(self, parameters: list[Any]) -> np.ndarray | None:
        """Every point (m, d), as the indices of its values, if they are few."""
        if not all(parameter.count for parameter in parameters):
            return None
        indices = np.full((1, len(parameters)), -1)  # while it is inactive
        for child, rules in self.rules:
            active, count = np.ones(len(indices), bool), parameters[child].count
            for parent, values in rules:
                active &= np.isin(indices[:, parent], _indices_of(parameters[parent], values))
            if int(active.sum()) * (count - 1) + len(indices) > MAX_LISTED:
                return None
            branches = np.repeat(indices[active], count, axis=0)
            branches[:, child] = np.arange(len(branches)) % count
            indices = np.vstack([indices[~active], branches])
        return np.maximum(indices, 0)


def _rules_of(name: str, prefix: str, parameters: dict[str, Any]) -> dict[str, tuple[Any, ...]]:
    """The values, as a trace holds them, that each of its parents must have."""
    rules = {}
    for parent, labels in parameters[name].when or ():
        parent = _nearest(parent, prefix, parameters)
        chooser, what = parameters.get(parent), f"the value of {parent!r} that {name!r} depends on"
        if chooser is not None and chooser.goal is not None:
            raise ValueError(f"{name!r} depends on {parent!r}, but no condition may on a {chooser}")
        if not isinstance(chooser, Choice | Integer):
            cause = "not in the space" if chooser is None else "real: use a choice or an Integer"
            raise ValueError(f"{name!r} depends on {parent!r}, which is {cause}")
        (wanted,) = labels.values
        is_label = isinstance(chooser, Choice) and chooser.finder()(wanted)
        is_many = isinstance(wanted, list | tuple | range | set | np.ndarray) and not is_label
        if not (values := list(wanted) if is_many else [wanted]):
            raise ValueError(f"{what} is an empty list")
        if isinstance(chooser, Choice):
            indices = chooser.replace(when=None).indices(np.fromiter(values, object), what)
            values = chooser.table[indices].tolist()
        elif strange := [v for v in values if not _is_in(chooser, v)]:
            raise ValueError(f"{what} is {strange[0]!r}, which is {chooser.refusal()}")
        rules[parent] = tuple(sorted(values))
    return rules


def _nearest(name: Any, prefix: str, parameters: dict[str, Any]) -> Any:
    """A name is sought beside the parameter that uses it, and then further and further out."""
    scopes = [prefix[: i + 1] for i, letter in enumerate(prefix) if letter == "."]
    return next((f"{s}{name}" for s in reversed(scopes) if f"{s}{name}" in parameters), name)


def _is_in(integer: Integer, value: Any) -> bool:
    return isinstance(value, int | np.integer) and bool(integer.lower <= value <= integer.upper)


def _indices_of(chooser: Any, values: tuple[Any, ...]) -> np.ndarray:
    if isinstance(chooser, Integer):
        return np.array(values) - chooser.lower
    return np.flatnonzero(np.isin(chooser.table, values))
