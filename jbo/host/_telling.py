"""What it means to tell a trial, or to report on one, by its status. Call these under `on_host`."""

from typing import Any

import numpy as np

from jbo.host import _reports
from jbo.host._asking import check_status
from jbo.host._job import Run
from jbo.host._record import StudyRecord, filled, in_numbers, is_unfilled, told
from jbo.host._trials import FINISHED
from jbo.rows._outcome import Outcome
from jbo.rows._rows import Status


def ended(
    record: StudyRecord,
    row: int,
    outcome: Any,
    x: Any = None,
    is_open: bool = False,
    is_final: bool = True,
) -> StudyRecord:
    """A run `is_final` unless it was jbo that stopped it."""
    record, outcome = in_numbers(record, row, outcome)
    trial = record.trials[row]
    has_curve = _reports.has_curve(record.space, trial)
    is_over = has_curve and trial.status in FINISHED and not trial.is_corrected
    if is_over and _reports.repeats_report(trial, outcome):
        return _reports.told_last(record, row, outcome, x, is_open)
    if is_unfilled(trial):
        return filled(record, row, outcome, x, is_open)
    check_status(record, row, "pending", Status.PENDING)
    if not has_curve:
        return told(record, row, outcome, x, is_open)
    record = _reports.told_last(record, row, outcome, x, is_open)
    return record.with_trials(row, record.trials[row].replace(is_final=is_final))


def reported(
    record: StudyRecord, row: int, level: float, outcome: Any, goes_on: bool | None = None
) -> StudyRecord:
    """Ended there unless it `goes_on`; by default, that is for the rule to say."""
    level, trial = _reports.as_level(record.space, level), record.trials[row]
    is_over = trial.status in FINISHED and not trial.is_corrected
    is_overrun = is_over and trial.curve and level > trial.curve[-1].level
    if not is_overrun:  # a trial may be run on all the same
        check_status(record, row, "pending", Status.PENDING)
    record, outcome = in_numbers(record, row, outcome)
    return _reports.reported(record, row, level, outcome, goes_on)


def failed(record: StudyRecord, row: int, error: str) -> StudyRecord:
    return _with_error(ended(record, row, _no_values(record)), row, error)


def _no_values(record: StudyRecord) -> np.ndarray:
    return np.full(len(record.like.maximize), np.nan)


def _with_error(record: StudyRecord, row: int, error: str) -> StudyRecord:
    return record.with_trials(row, record.trials[row].replace(error=error))


def after_run(record: StudyRecord, row: int, run: Run, is_reported: bool) -> StudyRecord:
    """With what a worker brought back. Its reports may have been made as it went."""
    if run.reports is None:
        return failed(record, row, run.error) if run.error else ended(record, row, run.outcome)
    levels = _reports.whole_levels(record.space)[1]
    for level, outcome in zip(levels, () if is_reported else run.reports, strict=False):
        record = reported(record, row, level, outcome, goes_on=True)
    if run.error and len(run.reports) < len(levels):
        blank = Outcome(_no_values(record), cost=_reports.usual_cost(record))
        record = reported(record, row, levels[len(run.reports)], blank)
        return _with_error(record, row, run.error)
    if not run.reports:
        raise ValueError(f"the objective yielded nothing for trial {row}")
    is_pending = record.trials[row].status == Status.PENDING
    return ended(record, row, run.reports[-1], is_final=run.has_returned) if is_pending else record
