"""A study of format 1 or 2: a state's .npz, with what a state cannot hold beside it."""

from pathlib import Path
from typing import Any

import jax

from jbo.host._aux import as_aux, read_aux
from jbo.host._queue import exclusions
from jbo.host._record import StudyRecord
from jbo.host._state_file import read_state
from jbo.host._study_head import PARTS, Arrays, Manifest, rebuilt, resumed
from jbo.host._trial_list import TrialList
from jbo.host._trials import FINISHED, Report, TrialRecord, row_in
from jbo.loop._state import State
from jbo.rows._rows import Status
from jbo.spaces._cells import cells_in

_CURVES = "curves/"


def read_archive(path: Path, own: StudyRecord | None) -> tuple[StudyRecord, Manifest, Arrays]:
    manifest, arrays = read_state(path, own.like if own else None)
    extras, seed = manifest.get("ledger") or {}, manifest["settings"].get("seed")
    manifest |= {"labels": extras.get("labels", {}), "seed": seed and int(seed)}
    record = resumed(path, manifest, arrays, own or rebuilt(path, manifest, arrays, None, PARTS))
    queue, excluded = (tuple(map(dict, extras.get(k, ()))) for k in ("queue", "excluded"))
    record = record.replace(
        trials=_trials_in(record.like, extras, arrays),
        queue=queue,
        excluded=excluded,
        exclusions=exclusions(record.space, excluded),
    )
    return record, manifest, arrays


def _trials_in(state: State, extras: dict[str, Any], arrays: Any) -> TrialList[TrialRecord]:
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
    numbers = {k[len("table/aux/") :]: v for k, v in arrays.items() if k.startswith("table/aux")}
    aux, _ = read_aux(as_aux(numbers), {}, state.capacity)
    points, inside = cells_in(state.space, rows.x, former), rows.inside(rows.status >= 0)
    return TrialList(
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
