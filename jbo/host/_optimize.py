"""`Study.optimize`: keep trials in flight until something says to stop.

Any number of calls may share a study, from threads or through its file.
"""

import dataclasses
import inspect
import logging
import math
import warnings
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from jbo._core.checks import as_count
from jbo.host import _holding
from jbo.host._asking import ExhaustedError, Trial, asked, handle_of
from jbo.host._budgets import Limits
from jbo.host._job import Catch, Job, Run, Threads, text_of
from jbo.host._progress import progress_bar
from jbo.host._record import StudyRecord
from jbo.host._referee import Referee
from jbo.host._reports import is_plain, whole_levels
from jbo.host._store import Store
from jbo.host._study_result import summary_of
from jbo.host._telling import after_run, reported
from jbo.host._trials import FINISHED, Holder
from jbo.rows._outcome import Outcome
from jbo.rows._rows import Status
from jbo.spaces._cells import Cells, as_point

_logger = logging.getLogger("jbo")
_POLL = 0.1  # seconds between looks at what other processes have done


def optimize(
    store: Store,
    fn: Callable[[Any], Any],
    limits: Limits,
    catch: Catch,
    executor: futures.Executor | None,
    workers: int | None,
    callback: Callable[[Trial], Any] | None,
    progress: bool | None,
) -> None:
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r:.80}")
    if executor is not None and workers is None:
        raise TypeError(
            "an executor does not say its size: give workers=, the trials to run at once"
        )
    workers = 1 if workers is None else as_count(workers, "workers")
    total = None if limits.trials == math.inf else limits.trials

    def count() -> int:
        return min(store.record.count(*FINISHED), limits.trials)

    def follow(trial: Trial) -> Any:
        if not bar.disable:
            bar.set_postfix_str(summary_of(store.record), refresh=False)
            bar.update(count() - bar.n)
        return callback is not None and callback(trial)

    with ExitStack() as stack:
        if executor is None and workers > 1:
            executor = Threads()
        if workers > 1:
            store.compiler.expect(workers - 1)
            stack.callback(store.compiler.expect, 0)
        bar = stack.enter_context(
            progress_bar(progress, total=total, initial=count(), unit="trial")
        )
        holder = stack.enter_context(_holding.at_work())
        _Call(store, holder, fn, limits, catch, executor, workers).run(follow)


@dataclasses.dataclass
class _Call:
    store: Store
    holder: Holder
    fn: Callable[[Any], Any]
    limits: Limits
    catch: Catch
    executor: futures.Executor | None
    workers: int
    flying: dict[futures.Future[Run], Trial] = dataclasses.field(default_factory=dict)
    errors: list[Exception] = dataclasses.field(default_factory=list)
    is_over: bool = False  # so that nothing more is started

    def run(self, follow: Callable[[Trial], Any]) -> None:
        """After an error, though not after Ctrl-C, it waits for the trials in flight."""
        try:
            while self.flying or not self.is_over:
                with self._deferring():
                    self._step(follow)
        finally:
            self._let_go()
        if self.errors:
            for later in self.errors[1:]:
                _logger.warning("%s", text_of(later))
            if isinstance(self.errors[0], futures.BrokenExecutor):
                self.errors[0].add_note("No result is lost. Optimize on a new executor to go on.")
            raise self.errors[0]

    @contextmanager
    def _deferring(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.errors.append(error)
            self.is_over = True

    def _step(self, follow: Callable[[Trial], Any]) -> None:
        """Start one trial, if it can, and record those that have ended: the next ask needs them."""
        has_room = not self.is_over and len(self.flying) < self.workers
        if has_room and (taken := self._take()):
            self.flying[self._start(*taken)] = taken[1]
            patience = 0.0
        elif not self.flying:
            with self.store.mutex:  # another's trial may yet be left pending
                self.store.mutex.wait(0 if self.is_over else _POLL)
            return
        else:
            patience = _POLL
        futures.wait(self.flying, patience, futures.FIRST_COMPLETED)  # blind to a cancelled one
        for future in [future for future in self.flying if future.done()]:
            with self._deferring():
                if (trial := self._settle(self.flying.pop(future), future)) and follow(trial):
                    self.is_over = True

    def _take(self) -> tuple[StudyRecord, Trial] | None:
        """A pending trial that nobody has, or else a new one, unless a limit is in the way."""
        store, limits = self.store, self.limits
        if limits.are_reached(store.record):  # a study that is finished need not even be writable
            self.is_over = True
            return None
        with store.changing() as before:
            record, free, running = _holding.survey(before, store.user)
            finished, row = record.count(*FINISHED), None
            together = [*free[:1], *(trial.id for trial in self.flying.values())]
            must_wait = self.flying and any(record.trials[row].runs_alone for row in together)
            if finished + running < limits.trials and not (must_wait or limits.are_reached(record)):
                try:
                    record = record if free else asked(record, 1, self._top(record), store.compiler)
                    row = free[0] if free else len(record.trials) - 1
                    record = _holding.with_holder(record, row, self.holder)
                except ExhaustedError as error:
                    if not running:
                        warnings.warn(f"stopped after {finished} trials: {error}", stacklevel=6)
                        self.is_over = True
            if record is not before:
                store.commit(record)
        return None if row is None else (record, self._handle(record, row))

    def _top(self, record: StudyRecord) -> Cells:
        """The level of a generator's trial, even in a study that has chosen levels so far."""
        if not inspect.isgeneratorfunction(self.fn):
            return {}
        name, levels = whole_levels(record.space)
        return {name: levels[-1]} if is_plain(record) else {}

    def _handle(self, record: StudyRecord, row: int) -> Trial:
        trial = handle_of(record, row)
        if not inspect.isgeneratorfunction(self.fn):
            return trial
        name, levels = whole_levels(record.space)
        cells = record.trials[row].cells | {name: levels[-1]}  # it may have been queued with less
        return dataclasses.replace(trial, x=as_point(record.space, cells, record.tree))

    @property
    def _is_live(self) -> bool:
        """Whether the objective runs in this thread, and so can report as it goes."""
        return self.executor is None and self.limits.trial_seconds == math.inf

    def _start(self, record: StudyRecord, trial: Trial) -> futures.Future[Run]:
        goes_on: Any = partial(self._report, trial)
        if not self._is_live:
            has_levels = record.space.level is not None and record.space.levels[record.space.level]
            funds = self.limits.funds_left(record)
            goes_on = Referee.of(record, trial.id, funds) if has_levels else _never
        job = Job(self.fn, trial.x, self.catch, self.limits.trial_seconds, goes_on)
        if self.executor is not None:
            return self.executor.submit(Job.run, job)
        future: futures.Future[Run] = futures.Future()
        future.set_result(job.run())
        return future

    def _report(self, trial: Trial, outcomes: list[Outcome]) -> bool:
        with _noting(trial, outcomes[-1]), self.store.changing() as record:
            if record.trials[trial.id].status == Status.CANCELLED:
                return False
            level = whole_levels(record.space)[1][len(outcomes) - 1]
            self.store.commit(record := reported(record, trial.id, level, outcomes[-1]))
        is_pending = record.trials[trial.id].status == Status.PENDING
        return is_pending and self.limits.funds_left(record) > 0

    def _settle(self, trial: Trial, future: futures.Future[Run]) -> Trial | None:
        """Record how it ended. The trial as it is then, if it is over."""
        try:
            run = future.result()
        except Exception as error:
            is_broken = isinstance(error, futures.BrokenExecutor)
            if not (is_broken or type(error).__name__ == "KilledWorker"):  # which is Dask's
                error.add_note(f"Trial {trial.id} is still pending.")
                raise
            with self.store.changing() as record:
                if record.trials[trial.id].status == Status.PENDING:
                    record = _holding.bereft(record, trial.id, text_of(error), runs_alone=is_broken)
                self.store.commit(record)
            if is_broken and not self.errors:
                raise
            return handle_of(record, trial.id) if record.trials[trial.id].error else None
        if run.error:
            _logger.warning("trial %d failed: %s", trial.id, run.error)
        given = run.outcome if run.reports is None else run.reports[-1:]
        with _noting(trial, given), self.store.changing() as record:
            if record.trials[trial.id].status == Status.CANCELLED:
                _logger.warning("trial %d was cancelled, and gave %r", trial.id, given)
                return None
            self.store.commit(record := after_run(record, trial.id, run, self._is_live))
        return handle_of(record, trial.id)

    def _let_go(self) -> None:
        """Keep what has ended, and leave the rest pending for anyone."""
        for future, trial in self.flying.items():
            if not future.cancel() and future.done():
                with suppress(BaseException):  # one is on its way up already
                    self._settle(trial, future)

        def held_in(record: StudyRecord) -> list[int]:
            return [row for row in record.pending if record.trials[row].holder == self.holder]

        with suppress(Exception):  # they are free to this process all the same, and then to all
            if held_in(self.store.record):
                with self.store.changing() as record:
                    for row in held_in(record):
                        record = _holding.with_holder(record, row, None)
                    self.store.commit(record)


def _never(outcomes: list[Outcome]) -> bool:
    return False


@contextmanager
def _noting(trial: Trial, outcome: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"Trial {trial.id} gave {outcome!r:.500}, which was not recorded.")
        raise
