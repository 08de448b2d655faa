"""Every trial, as a user reads it and exports it."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jbo._core.pytree import Pytree, static
from jbo._core.tables import prefixed
from jbo.rows._columns import COLUMNS
from jbo.rows._names import Names
from jbo.rows._rows import Status
from jbo.spaces._layout import Layout
from jbo.spaces._reading import index_column


class History(Pytree, kw_only=True):
    """Every trial in id order, in the user's units and sign: one row for each place in the state.

    Until a trial is told its `value` is NaN, and an empty row's `x` is a placeholder. `index` is
    `None` except with a pool, and `pareto`, the mask of the feasible front, with one objective.
    So is `outside`, until a trial lies outside the space. Every other `Column` is an attribute too:
    `cost` is 0 while nothing is known of it, and `gradient` is `None` until one is told.
    Once a `Study` has had a report, `curves` holds them all: `trial`, `level`, `value` and `cost`.
    Once one of its trials has raised, timed out or lost its worker, `error` has the texts.
    """

    id: Array
    x: Any
    value: Array
    status: Array
    constraints: Array
    noise_variance: Array
    aux: Any
    index: Array | None
    pareto: Array | None = None
    outside: Array | None = None
    curves: Any = None
    error: Any = None
    others: dict[str, Any]  # the columns that have something to show
    former: Any = None  # the columns of parameters that a Study has dropped
    active: Any = None  # (rows, d)
    _choices: dict[str, Any]  # the parameters whose values stand for labels
    _layout: Layout = static()
    _names: Names = static()

    def __getattr__(self, name: str) -> Any:
        if name not in COLUMNS or "others" not in vars(self):
            raise AttributeError(f"a History has no {name!r}")
        return self.others[name] if name in self.others else COLUMNS[name].unshown(self)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each trial, and a column for each parameter, with its labels.

        The runs of a sweep are stacked, and numbered by a `run` column. An inactive cell is blank.
        `observe` reads the table back.
        """
        import pandas as pd

        history = jax.tree.map(np.asarray, self)
        used = history.status != Status.EMPTY
        x = self._layout.by_coordinate(jax.tree.map(lambda leaf: leaf[used], history.x))
        for name, choice in self._choices.items():
            column = x[name]
            if is_labels := column.dtype == object:  # as in a Study's history
                x[name] = choice.indices(column, name, is_open=True)
            if choice.blurred_by_csv:
                x[index_column(name)] = x[name]
            column = column.tolist() if is_labels else choice.plain(column)
            # pandas would turn None into NaN, and the integers beside it into floats.
            is_text = all(isinstance(label, str) for label in choice.choices)
            x[name] = pd.Series(column, dtype=None if is_text else object)
        masks = () if history.active is None else history.active[used].T
        for name, active in zip(self._layout.names, masks, strict=False):
            if not active.all():
                cells = pd.Series(x[name])
                x[name] = (cells if cells.dtype.kind == "f" else cells.astype(object)).where(
                    active, None
                )
        fields = {
            "run": np.cumsum(history.id == 0).reshape(used.shape) - 1 if used.ndim > 1 else None,
            "id": history.id,
            "status": np.array([status.name.lower() for status in Status])[history.status],
            "noise_variance": history.noise_variance if history.noise_variance.any() else None,
            "pareto": history.pareto,
            "index": history.index,
            "outside": history.outside,
            "error": history.error,
        }
        trees = history.others | {"aux": history.aux, "former": history.former}
        for path, leaf in jax.tree_util.tree_leaves_with_path(trees):
            fields[jax.tree_util.keystr(path, simple=True, separator=".")] = leaf
        table = {}
        for name, leaf in fields.items():
            if leaf is not None:
                rows = leaf[used]
                for at in np.ndindex(rows.shape[1:]):
                    table["_".join([name, *map(str, at)])] = rows[:, *at]
        told: dict[Any, Any] = {}
        for kind, leaf in {"objectives": history.value, "constraints": history.constraints}.items():
            columns = leaf[used].T if leaf.ndim > used.ndim else leaf[used][None]
            told |= dict(zip(self._names.headings(kind, len(columns)), columns, strict=True))
        first = {name: table.pop(name) for name in ("run", "id", "status") if name in table}
        table = first | told | {f"trial.{k}" if k in told else k: v for k, v in table.items()}
        # A parameter that shares a field's name keeps its own column.
        if clashes := [name for name in x if name in table and prefixed(name) in x]:
            raise ValueError(f"{prefixed(clashes[0])!r} would name two columns: rename a parameter")
        return pd.DataFrame(table | {prefixed(k) if k in table else k: v for k, v in x.items()})
