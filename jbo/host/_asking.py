"""A study's next trials: queued ones, and then the strategy's. Call these under `on_host`."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jbo._core.checks import as_count
from jbo.host import _queue, _reports
from jbo.host._precompiler import Precompiler
from jbo.host._record import StudyRecord, top_of
from jbo.host._trials import FINISHED, TrialRecord
from jbo.loop._ask_tell import Order
from jbo.plugins import Plugins
from jbo.plugins._screening import Screening
from jbo.rows._rows import Status
from jbo.spaces._cells import Cells, as_point, cells_in
from jbo.spaces._labels import describe
from jbo.spaces._reading import shared_in


class ExhaustedError(RuntimeError):
    pass


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """A point to evaluate: `x` is shaped like the space, of plain values. `index` is a pool's row.

    A parameter that is inactive is left out. The rest is as it was when this was made: `value` is
    `None` until it has finished, and a dict with named objectives; `error` says why it failed.
    """

    id: int
    x: Any
    index: int | None = None
    status: Status = dataclasses.field(default=Status.PENDING, kw_only=True)
    value: Any = dataclasses.field(default=None, kw_only=True)
    error: str | None = dataclasses.field(default=None, kw_only=True)
    # The study's identity, and the point as it was asked, which the user may have changed in `x`.
    origin: tuple[str | None, str] | None = dataclasses.field(default=None, repr=False)

    def __repr__(self) -> str:
        shown = {"id": self.id, "x": self.x, "index": self.index}
        if self.status != Status.PENDING:
            shown |= {"status": self.status.name.lower(), "value": self.value, "error": self.error}
        return f"Trial({', '.join(f'{k}={v!r}' for k, v in shown.items() if v is not None)})"


def asked(record: StudyRecord, count: int, fixed: Cells, compiler: Precompiler) -> StudyRecord:
    """With `count` more pending trials, or as many as the space has left."""
    first, _ = len(record.trials), _queue.request_of(record, fixed)  # which checks them
    record = _queue.dequeued(record, count, fixed)
    if left := count - (len(record.trials) - first):
        record = _proposed(record, left, fixed, compiler)
    if len(record.trials) == first:
        raise ExhaustedError(
            f"the space is exhausted: every point{f' with {fixed}' * bool(fixed)} has been "
            f"tried{', ruled out' * bool(record.excluded)} or is pending"
        )
    return record


def asked_alike(
    record: StudyRecord, count: int, fixed: Cells, shared: Any, compiler: Precompiler
) -> StudyRecord:
    """The first of them chooses the `shared` parameters for the rest."""
    if not (names := [record.space.names[i] for i in shared_in(record.space, shared)]) or count < 2:
        return asked(record, count, fixed, compiler)
    record = asked(record, 1, fixed, compiler)
    chosen = {name: cell for name, cell in record.trials[-1].cells.items() if name in names}
    with contextlib.suppress(ExhaustedError):
        record = asked(record, count - 1, fixed | chosen, compiler)
    return record


def _proposed(record: StudyRecord, count: int, fixed: Cells, compiler: Precompiler) -> StudyRecord:
    shown: Sequence[TrialRecord]
    space, shown, plugins = record.space, record.trials, Plugins()
    # A trial that may turn out to report as it goes must be free to run to the end.
    top = {} if _reports.is_plain(record) else top_of(space)
    if _reports.has_curves(record):
        shown, plugins = _reports.lifted(record), Plugins([Screening()])
    elif top.keys() <= fixed.keys():
        top = {}
    order = Order(_queue.request_of(record, fixed | top), plugins)
    like, trials, codes = compiler.ask(shown, record.like, count, order)
    ids, new = np.asarray(trials.id), []
    level = {name: _reports.as_level(space, fixed[name]) for name in top.keys() & fixed.keys()}
    for row, code, cells in zip(ids, codes, cells_in(space, trials.x), strict=True):
        if row >= 0:
            cells |= {name: type(cells[name])(value) for name, value in level.items()}
            new.append(TrialRecord(cells, code=None if level else int(code)))
    return record.replace(like=like).with_trials(len(record.trials), *new)


def handle_of(record: StudyRecord, row: int) -> Trial:
    trial = record.trials[row]
    x = as_point(record.space, trial.cells, record.tree)
    index = trial.code if record.space.has_rows else None
    origin, value = (record.identity, describe(trial.cells)), _value_of(record, trial)
    error = trial.error or ("its outcome was not finite" if trial.status == Status.FAILED else None)
    return Trial(row, x, index, origin, status=trial.status, value=value, error=error)


def _value_of(record: StudyRecord, trial: TrialRecord) -> Any:
    if trial.status not in FINISHED:
        return None
    values, names = trial.told["value"].tolist(), record.like.names
    if "objectives" in names.declared:
        return dict(zip(names.headings("objectives", len(values)), values, strict=True))
    return values[0] if len(values) == 1 else np.array(values)


def row_of(record: StudyRecord, trial: Trial | int) -> int:
    number = trial.id if isinstance(trial, Trial) else trial
    if np.ndim(number) or np.asarray(number).dtype.kind not in "iu":
        raise TypeError(f"give one trial at a time, or its id as an integer, not {trial!r:.80}")
    if (row := as_count(number, "a trial's id", minimum=0)) >= len(record.trials):
        raise ValueError(f"trial {row} is unknown: no such trial was asked for")
    if isinstance(trial, Trial) and trial.origin:
        (study, point), own = trial.origin, record.trials[row]
        is_elsewhere = not own.is_moved and point != describe(own.cells)
        if is_elsewhere or record.identity not in (study, None):
            raise ValueError(f"trial {row} was asked of another study")
    return row


def check_status(record: StudyRecord, row: int, expected: str, *statuses: Status) -> None:
    if (status := record.trials[row].status) not in statuses:
        cause = f"{'still' if status == Status.PENDING else 'already'} {status.name.lower()}"
        hint = ". To mend its result, use correct" * (status in FINISHED)
        raise ValueError(f"trial {row} is not {expected}: it is {cause}{hint}")
