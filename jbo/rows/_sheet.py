"""Earlier results as users keep them: points and outcomes, in one table or in several."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jbo._core.checks import as_numbers, is_concrete
from jbo._core.tables import aligned, as_table, has_index, is_empty, is_series, prefixed, renamed
from jbo.rows._columns import COLUMNS, Schema
from jbo.rows._names import Names, by_label
from jbo.rows._outcome import Outcome, as_outcome, names_after, unlabelled
from jbo.rows._rows import Status


class Sheet(NamedTuple):
    x: Any
    outcome: Outcome  # of arrays
    many: bool
    names: Names
    unfinished: np.ndarray | None  # each row's status, should it have no value; or 0


def read_sheet(x: Any, outcome: Any, schema: Schema) -> Sheet:
    """Without an `outcome`, `x` holds those too, and a row that has none is still pending."""
    x, is_one_table = x if isinstance(x, list | tuple) else as_table(x), outcome is None
    if is_one_table and not hasattr(outcome := as_table(x), "keys"):
        raise TypeError("observe needs an outcome, unless x is a table that holds the outcomes too")
    outcome, index = as_outcome(outcome), None
    if many := _is_many(x, outcome.value, schema):
        indexed = [part for part in jax.tree.leaves(x) if has_index(part)]
        if indexed:
            index = indexed[0].index
            x = jax.tree.map(lambda part: aligned(part, index, "a column of x"), x)
    outcome = outcome.replace(**_exported(x, outcome, schema))
    schema = schema._replace(names=names_after(outcome, schema, many))
    outcome = unlabelled(outcome, schema, many, index)
    if many and is_concrete(x, outcome) and hasattr(as_table(x), "keys"):
        x, outcome = _without_empty_rows(x, outcome)
    unfinished = unfinished_in(x, schema.space.names)
    if is_one_table and unfinished is None:
        unfinished = np.array(Status.PENDING)
    return Sheet(x, outcome, many, schema.names, unfinished)


def _exported(x: Any, outcome: Outcome, schema: Schema) -> dict[str, Any]:
    """What else an exported history says of its trials, unless `outcome` says it."""
    space = schema.space
    found: dict[str, Any] = {}
    if not hasattr(x, "keys") or not {"id", "status"} <= set(headings := list(x.keys())):
        return {}
    taken = {*schema.names.headings("objectives", schema.objectives)}
    taken |= {*(limits := schema.names.headings("constraints", schema.constraints))}

    def column(name: str) -> Any:
        return np.asarray(as_numbers(x[f"trial.{name}" if name in taken else name], repr(name)))

    def has(name: str) -> bool:
        is_own = name not in space.names or prefixed(name) in headings
        return (f"trial.{name}" in headings) if name in taken else (name in headings and is_own)

    if limits and all(name in headings for name in limits) and outcome.value is not x:
        found["constraints"] = np.stack([as_numbers(x[k], repr(k)) for k in limits], -1)
    for name in COLUMNS.keys() - {"value", "constraints", "aux"}:
        entries = [f"{name}_{i}" for i in range(schema.objectives)]
        if has(name) or all(map(has, entries)):
            found[name] = column(name) if has(name) else np.stack(list(map(column, entries)), -1)
    if slopes := {k: column(f"gradient.{k}") for k in space.names if has(f"gradient.{k}")}:
        found["gradient"] = slopes
    if "cost" in found:  # which an export shows even if none was told
        level = 1 if space.level is None else as_numbers(x[space.names[space.level]], "the level")
        if np.all((found["cost"] == level) | (found["cost"] == 0)):
            del found["cost"]
    return {name: cells for name, cells in found.items() if name not in outcome.given}


def _is_many(x: Any, value: Any, schema: Schema) -> bool:
    if hasattr(x, "columns") or hasattr(value, "columns"):
        return True
    if is_series(value):
        own = schema.names.headings("objectives", schema.objectives)
        return schema.objectives == 1 and own[0] not in renamed(value, own)
    if by_label(value, False, schema.objectives) is not None:
        own = schema.names.headings("objectives", schema.objectives)
        return any(np.ndim(part) for name, part in renamed(value, own).items() if name in own)
    return value.ndim > (schema.objectives > 1)


def _without_empty_rows(x: Any, outcome: Outcome) -> tuple[Any, Outcome]:
    value, table = np.asarray(outcome.value), as_table(x)
    if not value.ndim or not (blank := np.isnan(value).all(tuple(range(1, value.ndim)))).any():
        return x, outcome
    columns = {name: table[name] for name in table.keys()}  # noqa: SIM118
    if any(np.shape(np.asarray(c, object))[:1] != blank.shape for c in columns.values()):
        return x, outcome  # which is for the reader to refuse
    for column in columns.values():
        blank &= np.fromiter(map(is_empty, column), bool)
    if not blank.any():
        return x, outcome

    def kept(part: Any) -> Any:
        if np.shape(part)[:1] != blank.shape:
            return part
        return np.asarray(part, object if isinstance(part, list) else None)[~blank]

    rows = {
        k: [c for c, skip in zip(v, blank, strict=True) if not skip] for k, v in columns.items()
    }
    parts = jax.tree.map(kept, outcome.given, is_leaf=lambda node: isinstance(node, list))
    if isinstance(x, list | tuple):
        return [row for row, skip in zip(x, blank, strict=True) if not skip], Outcome(**parts)
    return x[~blank] if has_index(x) else rows, Outcome(**parts)


def unfinished_in(table: Any, names: tuple[Any, ...]) -> np.ndarray | None:
    """Each row's status in an exported history of `names`, if it has no result; otherwise 0."""
    table = as_table(table)
    if not hasattr(table, "keys") or "status" not in (table := renamed(table, ["status"])):
        return None
    if "status" in names and prefixed("status") not in table:
        return None
    words = np.char.strip(np.char.lower(np.asarray(table["status"], object).astype(str)))
    return Status.PENDING * (words == "pending") + Status.CANCELLED * (words == "cancelled")
