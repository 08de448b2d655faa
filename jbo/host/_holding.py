"""Which pending trials a call of `optimize` may take. Call these under `on_host`."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jbo.host._processes import Process
from jbo.host._queue import is_excluded
from jbo.host._record import StudyRecord
from jbo.host._telling import failed
from jbo.host._trials import Holder

_AT_WORK: set[Holder] = set()  # in this process


@contextmanager
def at_work() -> Iterator[Holder]:
    """A holder for one call of `optimize`."""
    holder = Holder(uuid.uuid4().hex, Process.here())
    _AT_WORK.add(holder)
    try:
        yield holder
    finally:
        _AT_WORK.remove(holder)


def with_holder(record: StudyRecord, row: int, holder: Holder | None, **more: Any) -> StudyRecord:
    return record.with_trials(row, record.trials[row].replace(holder=holder, **more))


def survey(record: StudyRecord, user: Holder) -> tuple[StudyRecord, list[int], int]:
    """With the dead's trials let go; the trials that are free; and how many the living are running.

    What was asked by hand is free only to the `user` who asked. Another machine's is left alone.
    """
    free, running, is_dead = [], 0, {}
    for row in record.pending:
        trial = record.trials[row]
        if (holder := trial.holder) and (process := holder.process):
            if process not in is_dead:
                is_dead[process] = process != Process.here() and process.is_dead
            if is_dead[process]:
                record = bereft(record, row, f"process {process.pid} ended while it was running it")
                if record.trials[row].status != trial.status:
                    continue
            elif process != Process.here() or holder in _AT_WORK:
                running += process.is_local
                continue
        elif holder not in (None, user):
            continue
        if trial.is_tried and not is_excluded(record.space, record.exclusions, trial.cells):
            free.append(row)
    return record, free, running


def bereft(record: StudyRecord, row: int, cause: str, *, runs_alone: bool = False) -> StudyRecord:
    """Its worker has died. It is free to be run again, unless that has happened before."""
    deaths = record.trials[row].deaths + 1
    record = with_holder(record, row, None, deaths=deaths, runs_alone=runs_alone)
    return record if deaths < 2 else failed(record, row, f"its worker died twice: {cause}")
