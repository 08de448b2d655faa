"""`Study.optimize`: evaluate trials until something says to stop, on any number of threads."""

import dataclasses
import inspect
import itertools
import logging
import math
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from jbo._core.checks import as_count, as_setting
from jbo.host._asking import ExhaustedError, Trial, handle_of
from jbo.host._on_host import on_host
from jbo.host._progress import progress_bar
from jbo.host._queue import is_excluded
from jbo.host._record import StudyRecord
from jbo.host._reports import spent, whole_levels
from jbo.host._store import Store
from jbo.host._study_result import summary_of
from jbo.host._trials import FINISHED
from jbo.rows._outcome import as_outcome
from jbo.rows._rows import Status
from jbo.spaces._cells import as_point
from jbo.spaces._space import Space

_logger = logging.getLogger("jbo")
_ENDED = object()
Catch = tuple[type[BaseException], ...]


def optimize(
    study: Any,
    store: Store,
    fn: Callable[[Any], Any],
    budget: int | None,
    cost_budget: float | None,
    timeout: float | None,
    callback: Callable[[Any, Any], Any] | None,
    catch: Catch,
    progress: bool | None,
) -> None:
    if budget is None and cost_budget is None and timeout is None and callback is None:
        raise TypeError(
            "optimize needs a budget, a timeout or a callback, or a cost_budget, to stop by"
        )
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of (study, trial), not {callback!r:.80}")
    limit: Any = math.inf if budget is None else as_count(budget, "budget", minimum=0)
    seconds, funds = _as_limit(timeout, "timeout"), _as_limit(cost_budget, "cost_budget")

    def is_spent() -> bool:
        return funds < math.inf and spent(store.record) >= funds

    deadline, done = time.monotonic() + seconds, min(store.record.count(*FINISHED), limit)
    with progress_bar(progress, total=budget, initial=done, unit="trial") as bar:
        while trial := _take(study, store, limit, deadline, is_spent):
            try:
                _evaluate(study, store.record, fn, trial, catch, is_spent)
            finally:
                with store.mutex:
                    store.running.remove(trial.id)
                    store.mutex.notify_all()
            if not bar.disable:
                bar.set_postfix_str(summary_of(store.record), refresh=False)
                bar.update(min(store.record.count(*FINISHED), limit) - bar.n)
            if callback is not None and callback(study, trial):
                break


def _as_limit(limit: float | None, name: str) -> float:
    return math.inf if limit in (None, math.inf) else float(as_setting(limit, name))


def _take(
    study: Any, store: Store, budget: float, deadline: float, is_spent: Callable[[], bool]
) -> Any:
    """A trial that no thread has; `None` once a budget, the time or the space has run out."""
    with store.mutex:
        while (finished := store.record.count(*FINISHED)) < budget and (
            left := deadline - time.monotonic()
        ) > 0:
            if is_spent():
                break
            if finished + len(store.running) < budget:
                try:
                    trial = _idle(store) or study.ask()
                    store.running.add(trial.id)
                    return trial
                except ExhaustedError as error:
                    if not store.running:
                        message = f"stopped after {finished} trials: {error}"
                        warnings.warn(message, stacklevel=4)
                        return None
            store.mutex.wait(min(left, 3600))  # another thread's trial may yet be left pending
    return None


def _idle(store: Store) -> Trial | None:
    """The first pending trial that no thread has, and that `ask` could still give."""
    record = store.record
    for row, trial in enumerate(record.trials):
        if trial.status == Status.PENDING and trial.is_tried and row not in store.running:
            with on_host():
                if not is_excluded(record.space, record.exclusions, trial.cells):
                    return handle_of(record, row)
    return None


def _evaluate(
    study: Any,
    record: StudyRecord,
    fn: Callable[[Any], Any],
    trial: Any,
    catch: Catch,
    is_spent: Callable[[], bool],
) -> None:
    def attempt(call: Callable[[], Any]) -> Any:
        try:
            return call()
        except catch as error:
            _logger.warning("trial %d failed: %r", trial.id, error)
            return np.full(len(record.like.maximize), np.nan)

    if inspect.isgeneratorfunction(fn):  # before any report, the strategy picks levels of its own
        name, levels = whole_levels(record.space)
        cells = record.trials[trial.id].cells | {name: int(levels.upper)}
        trial = dataclasses.replace(trial, x=as_point(record.space, cells, record.tree))
    outcome = attempt(lambda: fn(trial.x))
    if isinstance(outcome, Generator):
        with closing(outcome) as run:
            _follow(
                study, record.space, trial, lambda: attempt(lambda: next(run, _ENDED)), is_spent
            )
    else:
        with _noting(trial, outcome):
            study.tell(trial, outcome)


def _follow(
    study: Any, space: Space, trial: Any, step: Callable[[], Any], is_spent: Callable[[], bool]
) -> None:
    """Report each of a generator's outcomes, until the trial is over."""
    last, levels = None, whole_levels(space)[1]
    for level in itertools.count(int(levels.lower)):
        if (given := step()) is _ENDED:
            break
        with _noting(trial, given):
            last = as_outcome(given)
            last = last.replace(cost=np.ones(())) if last.cost is None else last
            if not study.report(trial, level, last):
                return
        if is_spent():
            break
    if last is None:
        raise ValueError(f"the objective yielded nothing for trial {trial.id}")
    study.tell(trial, last)


@contextmanager
def _noting(trial: Any, outcome: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"Trial {trial.id} gave {outcome!r:.500}, which was not recorded.")
        raise
