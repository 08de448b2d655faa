"""A study's checkpoint: the file of its state, with what a state cannot hold beside it."""

import dataclasses
import os
from typing import Any

import jax
import numpy as np

from jbo._core.tables import as_text
from jbo.host import _archive, _settings
from jbo.host._aux import Shapes, aux_columns, read_aux, texts_in
from jbo.host._checkpoint import CHANGING, read_state, resolved, restore, write_state
from jbo.host._curves import Curves
from jbo.host._lock import Lock
from jbo.host._queue import exclusions
from jbo.host._record import StudyRecord
from jbo.host._trials import FINISHED, Report, TrialRecord, row_in
from jbo.loop._state import State
from jbo.rows._rows import Status
from jbo.spaces._cells import Cells, cells_in

_CURVES = "curves/"


class StudyFile:
    """A process's newest study on a path takes it over, as re-running a notebook cell needs."""

    def __init__(self, path: str | os.PathLike[str], seed: int) -> None:
        self._path, self._seed, self._token = resolved(path), seed, object()
        self._lock = Lock.on(self._path)

    def resume(self, record: StudyRecord) -> StudyRecord:
        """The saved record if there is one, and otherwise this new one."""
        try:
            if self._path.exists():
                record = self._load(record)
            else:
                self.save(record)  # so that an unwritable path fails now
        except BaseException:
            del self._lock  # a traceback must not keep the file locked
            raise
        self._lock.owner = self._token
        return record

    def _load(self, new: StudyRecord) -> StudyRecord:
        fresh = new.like
        manifest, arrays = read_state(self._path, fresh)
        names = (name for name in arrays if f"{name}/".startswith("table/aux/"))
        shapes = {k[len("table/aux/") :]: arrays[k].shape[1:] for k in names} | new.aux_shapes
        state = restore(self._path, manifest, arrays, _with_aux(fresh, shapes))
        saved = arrays | {"seed": arrays["keys"][0]}
        for name, leaf in [("seed", fresh.keys[0]), *_settings.numbers("strategy", fresh.strategy)]:
            own = _archive.to_host(leaf)
            if name not in saved or (_archive.is_key(leaf) and saved[name].shape != own.shape):
                continue  # a newer setting; or an `rbg` key, which release 0.1.0 kept as it was
            if not np.array_equal(saved[name], own):
                cause = f"it was made with {_difference(name, manifest['settings'])}"
                raise ValueError(f"{self._path} does not match: {cause}")
        extras = manifest.get("ledger") or {}
        queue, excluded = (tuple(map(dict, extras.get(k, ()))) for k in ("queue", "excluded"))
        labels: Any = {k: tuple(v) for k, v in extras.get("labels", {}).items()}
        for kind in labels.keys() & state.names.declared:
            if labels[kind] != getattr(state.names, kind):
                raise ValueError(f"{self._path} does not match: its {kind} are {labels[kind]}")
        state = state.replace(names=dataclasses.replace(state.names, **labels))
        return new.replace(
            like=_with_aux(state, new.aux_shapes),
            identity=manifest["study"],
            trials=_trials_in(state, extras, arrays),
            aux_shapes=shapes,
            queue=queue,
            excluded=excluded,
            exclusions=exclusions(state.space, excluded),
        )

    def check_owned(self) -> None:
        if self._lock.owner is not self._token:
            raise RuntimeError(f"a newer Study has taken over {self._path}: use that one")

    def save(self, record: StudyRecord) -> None:
        self._lock.check_writable()
        curves = Curves.of([trial.curve for trial in record.trials])
        more = {_CURVES + name: column for name, column in vars(curves).items() if curves}
        state = record.state
        write_state(self._path, state, record.identity, self._seed, _extras(record, state), more)


def _with_aux(state: State, shapes: Shapes) -> State:
    told = state.rows.told | {"aux": aux_columns([], shapes, state.capacity)}
    return state.replace(rows=state.rows.replace(told=told))


def _extras(record: StudyRecord, state: State) -> dict[str, Any] | None:
    """The manifest's "ledger"."""
    trials, former = list(enumerate(record.trials)), {}
    for row, trial in trials:
        former[row] = trial.former
        for name in record.space.labelled if trial.outside else ():  # a label that the space lacks
            if np.asarray(record.space.layout.split(state.rows.x)[name])[row] < 0:
                former[row] = former[row] | {name: trial.cells[name]}
    extras = {
        "notes": [[row, texts] for row, trial in trials if (texts := texts_in(trial.aux))],
        "former": [[row, _pairs(cells)] for row, cells in former.items() if cells],
        "guessed": [[row, _pairs(trial.guessed)] for row, trial in trials if trial.guessed],
        "queue": list(map(_pairs, record.queue)),
        "excluded": list(map(_pairs, record.excluded)),
        "labels": {
            kind: [k if isinstance(k, int) else as_text(k) for k in labels]
            for kind in ("objectives", "constraints")
            if (labels := getattr(state.names, kind))
        },
        "num_moved": max((row + 1 for row, trial in trials if trial.is_moved), default=0),
    }
    return extras if any(extras.values()) else None


def _pairs(cells: Cells) -> list[list[Any]]:
    """Any other label is recognised again by its text, as from a CSV file."""
    plain = str | int | float | None
    return [[v if isinstance(v, plain) else as_text(v) for v in pair] for pair in cells.items()]


def _trials_in(state: State, extras: dict[str, Any], arrays: Any) -> tuple[TrialRecord, ...]:
    """The inverse of `state_of`."""
    rows, count = jax.device_get(state.rows), int(state.num_trials)
    notes, former, guessed = (
        [dict(saved.get(row, ())) for row in range(state.capacity)]
        for saved in (dict(extras.get(name, ())) for name in ("notes", "former", "guessed"))
    )
    curves: list[list[Report]] = [[] for _ in range(count)]
    if _CURVES + "trial" in arrays:
        for row, *report in zip(
            *(arrays[_CURVES + k].tolist() for k in ("trial", *Report._fields)), strict=True
        ):
            curves[row].append(Report(*report))
    told = {name: column for name, column in rows.told.items() if name != "aux"}
    aux, _ = read_aux(rows.told["aux"], {}, state.capacity)
    points, inside = cells_in(state.space, rows.x, former), rows.inside(rows.status >= 0)
    return tuple(
        TrialRecord(
            cells,
            status := Status(rows.status[row]),
            told=row_in(told, row) if status in FINISHED else {},
            aux=(aux[row] if status in FINISHED else {}) | notes[row],
            curve=tuple(curves[row]),
            code=int(rows.code[row]),
            outside=not inside[row],
            former={name: cell for name, cell in former[row].items() if name not in cells},
            guessed=guessed[row],
            is_moved=row < extras.get("num_moved", 0),
        )
        for row, cells in enumerate(points[:count])
    )


def _difference(name: str, settings: dict[str, str]) -> str:
    if name == "seed":
        return "another seed" + f", {settings.get('seed')}" * ("seed" in settings)
    if name.startswith("strategy/past"):
        return f"another {name}. To go on with the file's own past, do not pretrain"
    return f"another {name}{CHANGING}"
