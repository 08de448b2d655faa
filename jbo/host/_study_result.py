"""A study's result, as NumPy and plain values."""

from typing import Any

import jax
import numpy as np

from jbo._core.pytree import take
from jbo.host._aux import shown_aux
from jbo.host._curves import Curves
from jbo.host._narrowing import in_jax_precision
from jbo.host._on_host import on_host
from jbo.host._record import StudyRecord
from jbo.host._reports import running_costs
from jbo.loop._history import History
from jbo.loop._result import Result, contenders_in, result
from jbo.loop._state import State
from jbo.spaces._cells import as_point, cells_in


def result_of(record: StudyRecord) -> Result:
    trials, best = record.trials, None
    with on_host():
        state = record.state
        rows = state.rows.replace(told=state.rows.told | {"aux": None})  # or it would compile again
        found = jax.tree.map(np.array, result(state.replace(rows=rows)).replace(state=None))
        if len(state.maximize) == 1:
            best = {
                "x": _best_point(record, state, found),
                "value": float(found.value),
                "best_so_far": found.best_so_far[: len(trials)],
                "index": None if found.index is None else int(found.index),
            }
    history = take(found.history, slice(len(trials)))
    dropped = {name for trial in trials for name in trial.former} - set(record.space.names)
    history = history.replace(
        x=_points(record, history),
        aux=shown_aux([trial.aux for trial in trials], record.aux_shapes),
        former={str(k): np.fromiter((t.former.get(k) for t in trials), object) for k in dropped},
    )
    if any(errors := [trial.error for trial in trials]):
        history = history.replace(error=np.array(errors, object))
    if curves := Curves.of([trial.curve for trial in trials]):
        others = history.others | {"cost": history.cost + running_costs(record)}
        history = history.replace(others=others, curves=vars(curves))
    flags = {"found": bool(found.found), "ok": bool(found.ok)}
    return found.replace(**flags, history=history, state=in_jax_precision(state), _best=best)


def _best_point(record: StudyRecord, state: State, found: Result) -> Any:
    if not found.found or record.space.level is None:
        return plain_point(record, found.x)
    is_best = np.asarray(contenders_in(state)) & (found.history.value == found.value)
    return as_point(record.space, record.trials[np.argmax(is_best)].cells, record.tree)


def plain_point(record: StudyRecord, x: Any) -> Any:
    (cells,) = cells_in(record.space, take(jax.device_get(x), None))
    return as_point(record.space, cells, record.tree)


def _points(record: StudyRecord, history: History) -> Any:
    """With labels, and with NaN or `None` where a parameter is inactive."""
    layout = record.space.layout
    parts = layout.split(history.x)
    for name in record.space.labelled:
        parts[name] = np.fromiter((trial.cells.get(name) for trial in record.trials), object)
    if (level := record.space.level) is not None:  # as it was run, whatever it counts as
        name = record.space.names[level]
        parts[name] = np.array([trial.cells[name] for trial in record.trials], parts[name].dtype)
    for name, span in layout.spans.items() if history.active is not None else ():
        if not (active := history.active[:, span.start]).all():
            blank: Any = np.nan if parts[name].dtype.kind == "f" else None
            parts[name] = np.where(active, parts[name].T, blank).T
    return layout.arranged(record.tree, parts)


def summary_of(record: StudyRecord) -> str:
    found, space = result_of(record), record.space
    if not found.found:
        return "nothing found yet"
    if found.history.pareto is not None:
        return f"{found.history.pareto.sum()} on the Pareto front"
    if space.level is None:
        return f"best {found.value:.6g}"
    name = space.names[space.level]
    return f"best {found.value:.6g} at {name} {space.layout.by_name(found.x)[name]:g}"
