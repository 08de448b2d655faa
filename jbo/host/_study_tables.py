"""From one record to the next as changed rows, and back. docs/checkpoints.md has the format."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from jbo._core.pytree import take
from jbo.host._database import Tables
from jbo.host._queue import exclusions
from jbo.host._record import StudyRecord
from jbo.host._study_head import (
    PARTS,
    Arrays,
    Manifest,
    has_progressed,
    progress_of,
    rebuilt,
    resumed,
    settings_of,
)
from jbo.host._trial_list import TrialList
from jbo.host._trial_rows import TrialRows, as_json
from jbo.loop._state import State
from jbo.spaces._cells import Cells

_LISTS = "queue", "excluded"


@dataclasses.dataclass(frozen=True)
class Saved:
    """A file at one revision. At 0, `record` is only what a script has given, if anything."""

    record: Any
    revision: int = 0
    manifest: Manifest = dataclasses.field(default_factory=dict)
    arrays: Arrays = dataclasses.field(default_factory=dict)
    points: Mapping[str, dict[int, Cells]] = dataclasses.field(default_factory=dict)  # by row

    @classmethod
    def before(cls, like: State) -> Self:
        one = take(like, (0,) * like.num_trials.ndim) if like.num_trials.ndim else like
        return cls(StudyRecord(one.space.tree, one, None))


def changes_to(saved: Saved, record: StudyRecord) -> tuple[Saved, Tables]:
    """The next revision, and the rows that make it."""
    old, is_first = saved.record, not saved.revision
    tables: dict[str, list[Any]] = defaultdict(list)
    manifest, arrays = saved.manifest, saved.arrays
    is_moved = is_first or record.space is not old.space
    if is_moved or record.like.strategy is not old.like.strategy:
        (entries, arrays), (more, others) = settings_of(record), progress_of(record)
        manifest, arrays = manifest | entries | more, arrays | others
    elif has_progressed(record, old):
        entries, others = progress_of(record)
        settings = {name: array for name, array in arrays.items() if _part_of(name) in PARTS}
        manifest, arrays = manifest | entries, settings | others
    if arrays is not saved.arrays:
        known = {} if is_first else saved.manifest
        tables["study"] = [(k, as_json(v)) for k, v in manifest.items() if known.get(k, ...) != v]
        tables["arrays"] = _array_rows(arrays, saved.arrays)

    rows, before = (
        TrialRows(record.like, record.aux_shapes),
        TrialList() if is_first else old.trials,
    )
    for row in record.trials.changed_since(TrialList() if is_moved else before):
        trial, curve = record.trials[row], before[row].curve if row < len(before) else ()
        tables["trials"].append(rows.of_trial(row, trial))
        if trial.curve is not curve:
            kept = set(map(id, curve))
            tables["reports"] += rows.of_reports(row, (r for r in trial.curve if id(r) not in kept))

    points = dict(saved.points)
    for name in _LISTS:
        if is_moved or getattr(record, name) is not getattr(old, name):
            had = saved.points.get(name, {})
            points[name] = _numbered(getattr(record, name), had, is_moved, saved.revision + 1)
            new = [k for k in points[name] if k not in had]
            tables[name] = [(k, as_json(rows.of_point(points[name][k]))) for k in new]
            tables[name] += [(k, None) for k in had if k not in points[name]]
    return Saved(record, saved.revision + 1, manifest, arrays, points), tables


def _numbered(points: Any, had: dict[int, Cells], afresh: bool, revision: int) -> dict[int, Cells]:
    """New points come last, and so are numbered above any row that there has been."""
    known = {} if afresh else {id(point): row for row, point in had.items()}
    return {known.get(id(point), (revision << 24) + i): point for i, point in enumerate(points)}


def _array_rows(arrays: Arrays, old: Arrays) -> list[tuple[Any, ...]]:
    def row(name: str, array: np.ndarray) -> tuple[Any, ...]:
        return name, array.dtype.name, as_json(array.shape), array.tobytes()

    rows = [row(name, array) for name, array in arrays.items() if array is not old.get(name)]
    changed = [new for new in rows if new[0] not in old or new != row(new[0], old[new[0]])]
    return changed + [(name, None, None, None) for name in old if name not in arrays]


def updated(path: Path, saved: Saved, revision: int, tables: Tables) -> Saved:
    """With the rows that have been written since."""
    record, manifest, arrays = saved.record, saved.manifest, saved.arrays
    if tables["study"] or tables["arrays"]:
        manifest = manifest | {name: json.loads(text) for name, text in tables["study"]}
        arrays = arrays | {name: _array(*rest) for name, *rest in tables["arrays"]}
        arrays = {name: array for name, array in arrays.items() if array is not None}
        if parts := _changed_parts(saved, manifest, tables) if record else PARTS:
            record = rebuilt(path, manifest, arrays, record, parts)
        record = resumed(path, manifest, arrays, record)

    rows, old = TrialRows(record.like, record.aux_shapes), record.trials
    trials, curves = rows.trials(tables["trials"]), defaultdict(dict)  # type: ignore[var-annotated]
    for row, *report in tables["reports"]:
        curves[row][report[0]] = rows.report(*report)
    for row, trial in trials.items():
        curve = {r.level: r for r in old[row].curve} if row < len(old) else {}
        if curve := curve | curves[row]:
            trials[row] = trial.replace(curve=tuple(curve[level] for level in sorted(curve)))
    record, points = record.replace(trials=old.written(trials)), dict(saved.points)
    if len(record.trials) != max(len(old), max(trials, default=-1) + 1):
        raise ValueError(f"{path} is damaged: some of its trials are missing")

    for name in filter(tables.get, _LISTS):
        found = {row: text and rows.point(json.loads(text)) for row, text in tables[name]}
        points[name] = {k: v for k, v in sorted((points.get(name, {}) | found).items()) if v}
        record = record.replace(**{name: tuple(points[name].values())})
    if tables["excluded"]:
        record = record.replace(exclusions=exclusions(record.space, record.excluded))
    return Saved(record, revision, manifest, arrays, points)


def _changed_parts(saved: Saved, manifest: Manifest, tables: Tables) -> set[str]:
    """By another's `Study.change`. What a script has given is checked instead."""
    if not saved.revision:
        return set()
    texts = manifest["settings"].items() ^ saved.manifest["settings"].items()
    if manifest["rules"] != saved.manifest["rules"]:
        texts |= {("space/constraints", "")}
    return {_part_of(row[0]) for row in [*texts, *tables["arrays"]]} & {*PARTS}


def _part_of(name: str) -> str:
    return name.partition("/")[0]


def _array(dtype: str, shape: str, data: bytes | None) -> Any:
    return None if data is None else np.frombuffer(data, dtype).reshape(json.loads(shape)).copy()
