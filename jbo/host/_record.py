"""All that a study knows, and the changes to one trial. Call these under `on_host`."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from jbo._core.compilation import program
from jbo.host._aux import Shapes, aux_columns, read_aux, texts_in
from jbo.host._on_host import capacity_for, fetched
from jbo.host._trial_list import TrialList
from jbo.host._trials import FINISHED, TrialRecord, row_in, state_of
from jbo.loop._init import fitting_memory
from jbo.loop._observe import rekeyed
from jbo.loop._state import State
from jbo.rows._columns import Held, columns_in
from jbo.rows._outcome import Outcome, as_outcome, is_done, names_after, read_outcome, unlabelled
from jbo.rows._rows import Status
from jbo.spaces import Region
from jbo.spaces._cells import Cells, as_cells, cells_in, points_of
from jbo.spaces._judging import admitted
from jbo.spaces._space import Space


@dataclasses.dataclass(frozen=True, eq=False)
class StudyRecord:
    tree: Any  # the space's parameters, in the order that they were written
    like: State  # for the problem, the keys and the strategy's memory
    identity: str | None  # by which it knows its own trials; format 1 kept none
    trials: TrialList[TrialRecord] = dataclasses.field(default_factory=TrialList)
    aux_shapes: Shapes = dataclasses.field(default_factory=dict)
    queue: tuple[Cells, ...] = ()
    excluded: tuple[Cells, ...] = ()
    exclusions: Any = None  # the same, as arrays
    lacking: tuple[str, ...] = ()  # the code that its file could not supply, by path

    def replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)

    @property
    def space(self) -> Space:
        return self.like.space

    @property
    def state(self) -> State:
        """With every `aux`, where a strategy is shown only what was declared."""
        state = state_of(self.judged, self.like)
        rows = [trial.aux if trial.status in FINISHED else None for trial in self.trials]
        told = state.rows.told | {"aux": aux_columns(rows, self.aux_shapes, state.capacity)}
        return state.replace(rows=state.rows.replace(told=told))

    @property
    def judged(self) -> Sequence[TrialRecord]:
        """The trials, with a run that ended of its own accord as one at the upper level."""
        if not (top := top_of(self.space)):
            return self.trials
        ended = {row: t for row, t in enumerate(self.trials) if t.is_final and not t.outside}
        lifted = {row: t.replace(cells=t.cells | top, code=None) for row, t in ended.items()}
        return self.trials.written(lifted)

    def count(self, *statuses: Status) -> int:
        return sum(rows[status] for rows in self.trials.summaries(_counts) for status in statuses)

    @property
    def pending(self) -> list[int]:
        return [row for rows in self.trials.summaries(_pending) for row in rows]

    def with_trials(self, row: int, *new: TrialRecord) -> Self:
        """From `row` on. What the strategy cannot take is refused now, and not by the next ask."""
        trials, like = self.trials.written(dict(enumerate(new, row))), self.like
        is_novel = any(trial.told.keys() - like.rows.told.keys() for trial in new)
        if is_novel or len(trials) > like.capacity:
            like = state_of(trials, like)
        return self.replace(trials=trials, like=like)

    def refitting(self) -> Self:
        """With the fits as they were at the start, since a result that they read has changed."""
        return self.replace(like=self.like.replace(memory=fitting_memory(self.like, True)))


def top_of(space: Space) -> Cells:
    """Its upper level, if it has levels."""
    if (i := space.level) is None:
        return {}
    return {space.names[i]: np.asarray(space.parameter(i).goal).item()}


def _counts(rows: range, trials: Sequence[TrialRecord]) -> Counter[Status]:
    return Counter(trial.status for trial in trials)


def _pending(rows: range, trials: Sequence[TrialRecord]) -> list[int]:
    return [row for row, t in zip(rows, trials, strict=True) if t.status == Status.PENDING]


def rows_told(outcome: Outcome, like: State, shape: tuple[int, ...], kept: Held) -> Held:
    held = read_outcome(outcome.replace(aux=None), like.schema, shape, kept)
    for column in columns_in(held):
        if np.any(column.is_refused(held, is_done(held))):
            raise ValueError(column.refusal)
    return held


def status_of(held: Held) -> list[Status]:
    return [Status.DONE if done else Status.FAILED for done in np.asarray(is_done(held))]


def _kept(trial: TrialRecord) -> Held:
    """The row of a finished trial, for what it is not told again."""
    lost = () if trial.status == Status.DONE else ("constraints", "noise_variance")
    return {name: cell[None] for name, cell in trial.told.items() if name not in lost}


def in_numbers(record: StudyRecord, row: int, outcome: Any) -> tuple[StudyRecord, Outcome]:
    """A trial's outcome without its labels. An objective that it leaves out stays as it was."""
    like, trial, outcome = record.like, record.trials[row], as_outcome(fetched(outcome))
    if (names := names_after(outcome, schema := like.schema, False)) != like.names:
        record, schema = (
            record.replace(like=like.replace(names=names)),
            schema._replace(names=names),
        )
    kept = trial.told["value"] if trial.status == Status.DONE else None
    return record, unlabelled(outcome, schema, False, kept=kept)


def is_unfilled(trial: TrialRecord) -> bool:
    return trial.status == Status.DONE and bool(np.isnan(trial.told["value"]).any())


def filled(record: StudyRecord, row: int, outcome: Outcome, x: Any, is_open: bool) -> StudyRecord:
    """With objectives that the trial lacked. Those that it has cannot change this way."""
    trial = record.trials[row]
    old, (new,) = trial.told["value"], rows_told(outcome, record.like, (), _kept(trial))["value"]
    value = np.where(np.isnan(new), old, new)
    if (~np.isnan(old) & (value != old)).any():
        raise ValueError(f"trial {row} already has {old}. To mend its result, use correct")
    return told(record, row, outcome.replace(value=value), x, is_open)


def told(record: StudyRecord, row: int, outcome: Outcome, x: Any, is_open: bool) -> StudyRecord:
    """With a trial's outcome, and at any `x`. What a finished one is not told again stays."""
    trial, kept, aux = record.trials[row], {}, {}
    if trial.status in FINISHED:
        record, kept, aux = record.refitting(), _kept(trial), trial.aux
    if x is not None:
        cells = trial.former | trial.cells | as_cells(record.space, x)
        others = (other for other in record.trials if other is not trial)
        (trial,) = moved(record.space, [trial], [cells], others, is_open)
    held = rows_told(outcome, record.like, (), kept)
    (new,), shapes = read_aux(outcome.aux, record.aux_shapes)
    (status,) = status_of(held)
    error = trial.error if status == trial.status else None
    trial = trial.replace(status=status, told=row_in(held, 0), aux=aux | new)
    trial = trial.replace(holder=None, error=error)
    return record.replace(aux_shapes=shapes).with_trials(row, trial)


def withdrawn(record: StudyRecord, row: int) -> StudyRecord:
    trial = record.trials[row]
    record = record.refitting() if trial.status in FINISHED else record
    blank = trial.replace(status=Status.CANCELLED, told={}, aux=texts_in(trial.aux))
    return record.with_trials(row, blank.replace(holder=None, error=None))


def moved(
    space: Space,
    trials: Sequence[TrialRecord],
    points: Sequence[Cells],
    others: Iterable[TrialRecord],
    is_open: bool,
) -> list[TrialRecord]:
    """`trials` at `points`, which may have cells that the space has no use for."""
    x = points_of(space, points, is_open=is_open)
    found = _placed(space, x, points, others, is_open, len(points) == 1)[0]
    return [
        trial.replace(
            cells=new.cells, former=new.former, code=new.code, outside=new.outside, is_moved=True
        )
        for trial, new in zip(trials, found, strict=True)
    ]


def placed(
    like: State, x: Any, given: Sequence[Cells], others: Any, is_open: bool, alone: bool
) -> tuple[list[TrialRecord], Array]:
    """Pending trials at points `x` (n, ...) that the strategy did not choose, and the next keys."""
    trials, codes = _placed(like.space, x, given, others, is_open, alone)
    return trials, _rekeyed(like.keys, codes)


def _placed(
    space: Space, x: Any, given: Sequence[Cells], others: Any, is_open: bool, alone: bool
) -> tuple[list[TrialRecord], Array]:
    x, outside, _ = admitted(space, x, allow_outside=is_open, alone=alone)
    taken: Any = [trial.code for trial in others if trial.is_tried] if space.has_rows else []
    taken = np.pad(
        np.array(taken, np.int32), (0, capacity_for(len(taken)) - len(taken)), constant_values=-1
    )
    codes, given = _codes_of(space, x, ~outside, taken), given or [{}] * len(outside)
    places = zip(cells_in(space, x, given), given, jax.device_get(codes), outside, strict=True)
    return [
        TrialRecord(
            cells,
            code=int(code),
            outside=bool(is_outside),
            former={name: cell for name, cell in all_.items() if name not in cells},
        )
        for cells, all_, code, is_outside in places
    ], codes


@program()
def _codes_of(space: Space, x: Any, inside: Array, taken: Array) -> Array:
    return Region.whole(space, taken, taken >= 0).identify(space.encode(x), inside)


_rekeyed = program()(rekeyed)
