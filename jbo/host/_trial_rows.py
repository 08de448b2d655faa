"""Trials and points as rows of a study's tables, in JSON that SQLite's own functions can read."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jbo._core.tables import as_text
from jbo.host._aux import Shapes, texts_in
from jbo.host._processes import Process
from jbo.host._trials import Holder, Report, Source, TrialRecord
from jbo.loop._init import blank_row
from jbo.loop._state import State
from jbo.rows._columns import COLUMNS, Held
from jbo.rows._rows import Status
from jbo.spaces._cells import Cells
from jbo.spaces._labels import describe

Row = tuple[Any, ...]
as_json = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


class TrialRows:
    """Both ways, for the trials of one state."""

    def __init__(self, like: State, aux_shapes: Shapes) -> None:
        self._like, self._aux_shapes = like, aux_shapes
        self._counts = {
            "objectives": len(like.maximize),
            "constraints": like.rows.told["constraints"].shape[-1],
        }

    def of_trial(self, row: int, trial: TrialRecord) -> Row:
        told, notes, holder = dict(trial.told), texts_in(trial.aux), trial.holder
        value, constraints = told.pop("value", None), told.pop("constraints", None)
        details = {
            "former": self.of_point(trial.former),
            "guessed": self.of_point(trial.guessed),
            **{name: getattr(trial, name) for name in _FLAGS},
            "source": trial.source,
        }
        details = {name: detail for name, detail in details.items() if detail}
        return (
            row,
            trial.status.name.lower(),
            as_json(self.of_point(trial.cells)),
            None if value is None else self._of_value(value),
            None if constraints is None else _json(self._named("constraints", constraints)),
            trial.error and trial.error.encode(errors="backslashreplace").decode(),
            _json({name: _listed(cell) for name, cell in trial.aux.items() if name not in notes}),
            _json(notes),
            _json({name: _listed(cell) for name, cell in told.items()}),
            holder and as_json({"token": holder.token} | _fields(holder.process)),
            as_json({"code": trial.code, "latest": trial.latest} | details),
        )

    def of_reports(self, row: int, reports: Iterable[Report]) -> Iterator[Row]:
        for level, value, cost in reports:  # SQLite keeps no sign on a zero in a REAL column
            yield row, float(level) + 0.0, self._of_value(value), float(cost) + 0.0

    def trials(self, rows: Iterable[Row]) -> dict[int, TrialRecord]:
        """Without their curves."""
        blanks = blank_row(self._like.schema._replace(aux_like=None), COLUMNS)
        return {row[0]: self._trial(blanks, *row[1:]) for row in rows}

    def report(self, level: float, value: Any, cost: float) -> Report:
        return Report.of(level, _value(value), cost)

    def of_point(self, cells: Cells) -> dict[str, Any]:
        return {str(name): self._of_cell(name, cell) for name, cell in cells.items()}

    def point(self, saved: dict[str, Any]) -> Cells:
        space = self._like.space
        names = {str(name): name for name in space.names}

        def cell(name: str, given: Any) -> Any:
            if not isinstance(given, dict):
                return given
            if "index" in given:
                return space.labelled[name].choices[given["index"]]
            return float(given["number"])

        return {names.get(name, name): cell(name, given) for name, given in saved.items()}

    def _of_cell(self, name: Any, cell: Any) -> Any:
        """A label that is neither plain nor a choice is known again by its text, as from CSV."""
        if type(cell) is float:
            return cell if math.isfinite(cell) else {"number": str(cell)}
        if cell is None or type(cell) in (str, int, bool):
            return cell
        if isinstance(cell, np.generic):
            return self._of_cell(name, cell.item())
        choices = getattr(self._like.space.parameters.get(name), "choices", ())
        found = [i for i, choice in enumerate(choices) if choice is cell]
        found = found or [i for i, other in enumerate(choices) if describe(other) == describe(cell)]
        return {"index": found[0], "label": as_text(cell)} if found else as_text(cell)

    def _of_value(self, value: Any) -> float | str | None:
        if self._counts["objectives"] > 1:
            return as_json(self._named("objectives", value))
        return None if math.isnan(number := np.asarray(value, float).item()) else number

    def _named(self, kind: str, numbers: Any) -> dict[str, Any]:
        headings = self._like.names.headings(kind, self._counts[kind])
        return dict(zip(headings, _listed(numbers), strict=True))

    def _trial(self, blanks: Held, status: str, x: str, value: Any, *rest: Any) -> TrialRecord:
        error, texts = rest[1], (x, rest[0], *rest[2:])
        cells, constraints, aux, notes, told, holder, details = map(_parsed, texts)
        if (found := Status[status.upper()]) in (Status.DONE, Status.FAILED):
            told = {"value": _value(value), "constraints": [*constraints.values()]} | told
        token, source = holder.pop("token", None), details.get("source")
        return TrialRecord(
            self.point(cells),
            found,
            told={k: _array(told[k], b.dtype, b.shape) for k, b in blanks.items() if k in told},
            aux={k: _array(cell, float, self._aux_shapes[k]) for k, cell in aux.items()} | notes,
            former=self.point(details.get("former", {})),
            guessed=self.point(details.get("guessed", {})),
            error=error,
            holder=token and Holder(token, Process(**holder) if holder else None),
            source=source and Source(*source),
            **{name: details[name] for name in ("code", "latest", *_FLAGS) if name in details},
        )


_FLAGS = "outside", "is_moved", "is_final", "is_corrected", "deaths", "runs_alone"


def _fields(process: Process | None) -> dict[str, Any]:
    return process._asdict() if process else {}


def _json(named: dict[str, Any]) -> str | None:
    return as_json(named) if named else None


def _parsed(text: str | None) -> Any:
    return json.loads(text) if text else {}


def _listed(numbers: Any) -> Any:
    """JSON has no NaN, for which it gets null, and no infinity, which goes as text."""
    if (finite := np.isfinite(array := np.asarray(numbers))).all():
        return array.tolist()
    blanks = np.where(np.isnan(array), np.array(None), array.astype(str).astype(object))
    return np.where(finite, array.astype(object), blanks).tolist()


def _array(listed: Any, dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    return np.array(listed, object).astype(dtype).reshape(shape)


def _value(saved: Any) -> np.ndarray:
    listed = [*json.loads(saved).values()] if isinstance(saved, str) else [saved]
    return _array(listed, float, (-1,))
