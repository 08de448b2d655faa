"""Earlier results, added to a study once however often they are given. Call it under `on_host`."""

import hashlib
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from jbo._core.pytree import take
from jbo._core.tables import is_blank
from jbo.host._aux import read_aux, texts_in
from jbo.host._on_host import fetched
from jbo.host._record import StudyRecord, placed, rows_told, status_of
from jbo.host._trials import FINISHED, Holder, Source, TrialRecord, row_in
from jbo.loop._observe import as_rows
from jbo.rows._columns import COLUMNS
from jbo.rows._rows import Status
from jbo.rows._sheet import read_sheet
from jbo.spaces._cells import Cells
from jbo.spaces._labels import describe
from jbo.spaces._reading import columns_in as parameters_in
from jbo.spaces._reading import read, with_indices
from jbo.spaces._space import Space

_SINGLE = -1  # the sheet of every point that was observed by itself
Met = Callable[[int], bool]


def observed(
    record: StudyRecord, x: Any, outcome: Any, is_open: bool, holder: Holder, is_met: Met | None
) -> tuple[StudyRecord, list[int]]:
    """With the rows that are new, or with all if `is_met` is `None`; and the trials that they are.

    A trial `is_met` once this run of a script has made it, or has observed it again.
    """
    x, outcome, many, names, unfinished = read_sheet(x, fetched(outcome), record.like.schema)
    space, record = record.space, record.replace(like=record.like.replace(names=names))
    x = x if space.labelled else fetched(x)  # a label's index is known by being a JAX array
    points = fetched(read(space, with_indices(space, x, many=many, is_open=is_open)))
    points, shape = as_rows(space, points)
    held = rows_told(outcome, record.like, shape, {})
    aux, shapes = read_aux(outcome.aux, record.aux_shapes, len(held["value"]) if many else None)
    labels = _labels_in(space, x, many) if is_open else []
    trials, keys = placed(record.like, points, labels, record.trials, is_open, not shape)
    waiting = np.isnan(held["value"]).all(axis=1) * (0 if unfinished is None else unfinished)
    sheet = len(record.trials) if len(trials) > 1 else _SINGLE
    for row, status in enumerate(status_of(held)):
        if waiting[row]:
            trial = trials[row].replace(status=Status(waiting[row]), aux=texts_in(aux[row]))
        else:
            trial = trials[row].replace(status=status, told=row_in(held, row), aux=aux[row])
        trials[row] = trial.replace(
            source=Source(sheet, _point_of(trial), _result_of(trial)),
            holder=holder if trial.status == Status.PENDING else None,
        )

    for name, choice in space.labelled.items() if is_open else ():
        texts = {describe(trial.cells[name]) for trial in trials if name in trial.cells}
        if strange := sorted(texts - set(map(describe, choice.choices))):
            cause = f"{name!r} has {', '.join(strange)}, which its choices lack"
            warnings.warn(f"{cause}: those rows lie outside the space", stacklevel=3)
    known = _known(record, trials, is_met, bool(shape)) if is_met and trials else {}
    record, first = record.replace(aux_shapes=shapes), len(record.trials)
    repeated = {row for row, own in known.items() if _repeats(record.trials[own], trials[row])}
    for row in repeated:
        record = _annotated(record, known[row], trials[row])
    for row in sorted(known.keys() - repeated):
        record = _filled_in(record, known[row], trials[row], row)
    if repeated:
        cause = f"{len(repeated)} of these {len(trials)} rows are in the study already"
        advice = "If they are new measurements, pass replicates=True"
        warnings.warn(f"{cause}, and were not added again. {advice}", stacklevel=3)
    if new := [trial for row, trial in enumerate(trials) if row not in known]:
        if known and space.has_rows:  # of a pool's equal rows, those took none
            kept = [row not in known for row in range(len(trials))]
            again = placed(
                record.like, take(points, np.array(kept)), (), record.trials, is_open, False
            )
            new = [t.replace(code=other.code) for t, other in zip(new, again[0], strict=True)]
        record = record.replace(like=record.like.replace(keys=keys)).with_trials(first, *new)
    return record, [*known.values(), *range(first, len(record.trials))]


def _known(
    record: StudyRecord, rows: Sequence[TrialRecord], is_met: Met, is_table: bool
) -> dict[int, int]:
    """The trial that each row has been before, if it has."""
    points = [row.source.point for row in rows if row.source]
    at: dict[str, list[int]] = {point: [] for point in points}
    for index in record.trials.summaries(_by_point):
        for point in index.keys() & at.keys():
            at[point] += index[point]
    if len(rows) > 1:
        known = _known_in_table(record, rows, [at[point] for point in points])
    else:
        replayed = (own for own in at[points[0]] if _is_replayed(record, own, rows[0], is_met))
        awaited = (own for own in at[points[0]] if _awaits(record.trials[own], rows[0], is_table))
        known = dict(enumerate(islice(chain(replayed, awaited), 1)))
    if not known and (
        twins := [
            own
            for row, point in zip(rows, points, strict=True)
            for own in at[point]
            if row.status in FINISHED and _repeats(record.trials[own], row)
            if len(rows) > 1 or not is_met(own)
        ]
    ):
        cause = f"the very point and result of trial {twins[0]} were added again, as a replicate"
        warnings.warn(f"{cause}. If it is none, withdraw it by correct(id, None)", stacklevel=4)
    return known


def _awaits(trial: TrialRecord, row: TrialRecord, is_table: bool) -> bool:
    """A point that is no table's row leaves a trial that was asked to its `tell`."""
    return trial.status == Status.PENDING and bool(is_table or trial.source)


def _is_replayed(record: StudyRecord, own: int, row: TrialRecord, is_met: Met) -> bool:
    """A script that is run again gives its single points from the first, and in their order."""

    def is_single(at: int) -> bool:
        return bool((source := record.trials[at].source) and source.sheet == _SINGLE)

    trial = record.trials[own]
    if is_met(own) or not is_single(own) or not (_repeats(trial, row) or _follows(trial, row)):
        return False
    return next(map(is_met, filter(is_single, reversed(range(own)))), True)


def _known_in_table(
    record: StudyRecord, rows: Sequence[TrialRecord], places: list[list[int]]
) -> dict[int, int]:
    """One equal result may be a true replicate, as two yields of 0 are.

    So a row is known only if most of the table that it came in has come again, or if most of this
    table has come before.
    """

    def matched(known: dict[int, int], is_same: Callable[..., bool]) -> dict[int, int]:
        known, taken = dict(known), set(known.values())
        for row, others in enumerate(places):
            free = () if row in known else (own for own in others if own not in taken)
            for own in islice((own for own in free if is_same(record.trials[own], rows[row])), 1):
                known[row] = own
                taken.add(own)
        return known

    known = matched({}, lambda trial, row: row.status != Status.PENDING and _repeats(trial, row))
    known = matched(matched(known, _follows), _repeats)
    counts = Counter(_sheet_of(record.trials[own]) for own in known.values())
    sizes: Counter[int | None] = Counter()
    for some in record.trials.summaries(_sheet_sizes) if known else ():
        sizes.update(some)
    whole = {sheet for sheet, count in counts.items() if 2 * count > sizes[sheet]}
    whole |= counts.keys() & {_SINGLE}  # or a table that once had one row
    sheets = set(counts) if 2 * len(known) > len(rows) else whole
    known = {row: own for row, own in known.items() if _sheet_of(record.trials[own]) in sheets}
    # The rest of a table that is known has been edited.
    return matched(known, lambda trial, row: _sheet_of(trial) in whole - {None, _SINGLE})


def _sheet_of(trial: TrialRecord) -> int | None:
    return trial.source.sheet if trial.source else None


def _repeats(trial: TrialRecord, row: TrialRecord) -> bool:
    """As the trial was observed, or as it is now."""
    result = _result_of(row)
    if result is None:
        was_blank = trial.source and trial.source.result is None
        return bool(was_blank) or trial.status == row.status
    return result in (trial.source and trial.source.result, _result_of(trial))


def _follows(trial: TrialRecord, row: TrialRecord) -> bool:
    """Whether the row has all that the trial has."""
    if trial.status != Status.DONE or row.status != Status.DONE:
        return trial.status == Status.PENDING
    old, new = trial.told["value"], row.told["value"]
    return _digest(np.where(np.isnan(old), np.nan, new).tolist()) == _digest(old.tolist())


def _annotated(record: StudyRecord, own: int, row: TrialRecord) -> StudyRecord:
    """With the other cells that it lacked; and if it is pending, in this user's hands."""
    trial = record.trials[own]
    if trial.status != row.status:
        return record
    if (
        trial.status == Status.PENDING
        and trial.source
        and not (trial.holder and trial.holder.process)
    ):
        return record.with_trials(own, trial.replace(holder=row.holder))
    aux = {k: v for k, v in trial.aux.items() if isinstance(v, str | int) or not np.isnan(v).all()}
    untold = {k for k, v in trial.told.items() if k in COLUMNS and np.all(v == COLUMNS[k].untold)}
    told = {name: cell for name, cell in trial.told.items() if name not in untold - {"value"}}
    if row.aux.keys() <= aux.keys() and row.told.keys() <= told.keys():
        return record
    return record.with_trials(own, trial.replace(aux=row.aux | aux, told=row.told | told))


def _filled_in(record: StudyRecord, own: int, row: TrialRecord, place: int) -> StudyRecord:
    trial = record.trials[own]
    if not _follows(trial, row):
        new, old = (t.told.get("value", t.status.name.lower()) for t in (row, trial))
        raise ValueError(
            f"this table has been observed before, and its row {place} is trial {own}. "
            f"But it has {new}, and the trial {old}. Mend the table, or the trial by correct; "
            "or if all these rows are new measurements, pass replicates=True"
        )
    record = record.refitting() if trial.status in FINISHED else record
    changes = {"status": row.status, "told": trial.told | row.told, "aux": trial.aux | row.aux}
    return record.with_trials(own, trial.replace(**changes, holder=None))


def _by_point(rows: range, trials: Sequence[TrialRecord]) -> dict[str, list[int]]:
    index: dict[str, list[int]] = {}
    for row, trial in zip(rows, trials, strict=True):
        is_as_observed = trial.source and not trial.is_moved
        for point in {trial.source and trial.source.point, not is_as_observed and _point_of(trial)}:
            if point:
                index.setdefault(point, []).append(row)
    return index


def _sheet_sizes(rows: range, trials: Sequence[TrialRecord]) -> Counter[int | None]:
    return Counter(map(_sheet_of, trials))


def _point_of(trial: TrialRecord) -> str:
    return _digest(list(trial.cells.values()))


def _result_of(trial: TrialRecord) -> str | None:
    if trial.status not in FINISHED:
        return None
    numbers = np.append(trial.told["value"], trial.told["constraints"])
    return _digest(numbers.tolist() if trial.status == Status.DONE else [])


def _digest(cells: list[Any]) -> str:
    """To the digits that survive a spreadsheet."""
    texts = [f"{cell + 0.0:.12g}" if type(cell) is float else describe(cell) for cell in cells]
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:16]


def _labels_in(space: Space, x: Any, many: bool) -> list[Cells]:
    """As they were given, since they may be none of the space's."""
    columns = parameters_in(space, x) if space.labelled else {}
    names = [name for name in columns if name in space.labelled]
    rows = zip(*(columns[name] if many else [columns[name]] for name in names), strict=True)
    return [{k: v for k, v in zip(names, row, strict=True) if not is_blank(v)} for row in rows]
