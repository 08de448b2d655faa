"""Objectives and constraints by name, and outcomes that come with labels."""

import dataclasses
import difflib
from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np

from jbo._core.checks import as_numbers, numpy_for
from jbo._core.tables import as_table, is_series, plain_text, renamed

_DIRECTIONS = {"min": False, "minimize": False, "max": True, "maximize": True}


@dataclasses.dataclass(frozen=True)
class Names:
    """Those that were not `declared` are the first labels that their values came with."""

    objectives: tuple[Any, ...] | None = None
    constraints: tuple[Any, ...] | None = None
    declared: frozenset[str] = frozenset()

    @classmethod
    def of(cls, objectives: Any, constraints: Any, taken: Collection[Any]) -> Self:
        given = {"objectives": objectives, "constraints": constraints}
        given = {kind: names for kind, names in given.items() if names is not None}
        for kind, names in given.items():
            is_listed = isinstance(names, list | tuple | Mapping)
            if not is_listed or not all(isinstance(name, str) and name.strip() for name in names):
                raise TypeError(f"{kind} must be a list or a dict of names, not {names!r:.80}")
        seen = {plain_text(name) for name in (*taken, "id", "status")}
        for name in (name for names in given.values() for name in names):
            if plain_text(name) in seen:
                raise ValueError(f"the name {name!r} is taken: a table needs a column for each")
            seen.add(plain_text(name))
        return cls(**{k: tuple(names) for k, names in given.items()}, declared=frozenset(given))

    def headings(self, kind: str, count: int) -> tuple[Any, ...]:
        """In an exported history."""
        if kind in self.declared:
            return getattr(self, kind)
        stem = "value" if kind == "objectives" else "constraint"
        return (
            ("value",)
            if (stem, count) == ("value", 1)
            else tuple(f"{stem}_{i}" for i in range(count))
        )

    def index_of(self, objective: Any) -> Any:
        if not isinstance(objective, str):
            return objective
        if objective not in (self.objectives or ()):
            raise ValueError(f"objective must be an index, or one of {list(self.objectives or ())}")
        return self.objectives.index(objective)  # type: ignore[union-attr]


def directions_in(objectives: Mapping[str, Any]) -> tuple[bool, ...]:
    for name, word in objectives.items():
        if not isinstance(word, str) or word.lower() not in _DIRECTIONS:
            raise ValueError(f'objectives[{name!r}] must be "min" or "max", not {word!r:.80}')
    return tuple(_DIRECTIONS[word.lower()] for word in objectives.values())


def by_label(given: Any, many: bool, count: int) -> Any:
    """`given`, if its labels name outcomes. Those of a Series may be its rows' instead."""
    if not hasattr(given := as_table(given), "keys") or (is_series(given) and many and count < 2):
        return None
    labels = list(given.keys())
    is_numbered = all(type(label) is int for label in labels) and labels == list(range(len(labels)))
    return None if is_numbered and not isinstance(given, dict) else given


def adopting(names: Names, kind: str, given: Any, many: bool, count: int) -> Names:
    """So that the same labels in another order are not taken by position."""
    table = by_label(given, many, count)
    if table is None or count < 2 or getattr(names, kind) or isinstance(table, dict):
        return names
    labels = tuple(table.keys())
    is_own = set(labels) >= set(names.headings(kind, count))
    adopted: Any = {} if is_own or len(set(labels)) != count else {kind: labels}
    return dataclasses.replace(names, **adopted)


def in_order(table: Any, names: Names, kind: str, count: int, others: Collection[Any]) -> Any:
    """(..., count), with NaN for an objective that is missing, and which were there.

    A table's row may hold anything else, but a plain dict only the `others`.
    """
    wanted = getattr(names, kind) or names.headings(kind, count)
    if not (kind in names.declared or any(name in table for name in wanted)):
        wanted = names.headings(kind, count)
    if count == 1 and kind not in names.declared and len(table.keys()) == 1:
        wanted = tuple(table.keys())  # nothing could be swapped
    is_dict, table = isinstance(table, dict), renamed(table, [*wanted, *others])
    there = [name in table for name in wanted]
    strange = [k for k in table.keys() if k not in (*wanted, *others)]  # noqa: SIM118
    is_row = not is_dict or any(name in table for name in others if name not in _all(names))
    for name in (name for name, found in zip(wanted, there, strict=True) if not found):
        close = difflib.get_close_matches(plain_text(name), map(plain_text, strange), cutoff=0.7)
        if close or kind == "constraints" or kind not in names.declared:
            hint = "" if kind in names.declared else f". Give the {kind} names, by {kind}="
            raise ValueError(f"the outcome has {list(table.keys())}, but not {name!r}{hint}")
    if (strange and not is_row) or not any(there):
        raise ValueError(
            f"the outcome has {strange or list(table.keys())}, where {list(wanted)} are the {kind}"
        )
    parts = [as_numbers(table[name], repr(name)) for name in wanted if name in table]
    if len(shapes := {part.shape for part in parts}) > 1:
        raise ValueError(f"the {kind} must have one shape, not {sorted(shapes)}")
    blank, found = np.full(parts[0].shape, np.nan), iter(parts)
    return numpy_for(parts).stack(
        [next(found) if is_there else blank for is_there in there], -1
    ), there


def _all(names: Names) -> tuple[Any, ...]:
    return (*(names.objectives or ()), *(names.constraints or ()))
