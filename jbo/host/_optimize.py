"""`Study.optimize`: evaluate trials until something says to stop, on any number of threads."""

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
from jbo.host._progress import progress_bar
from jbo.host._reports import fidelity_of
from jbo.loop._records import as_outcome

_logger = logging.getLogger("jbo")
_ENDED = object()
Catch = tuple[type[BaseException], ...]


class ExhaustedError(RuntimeError):
    pass


def optimize(
    study: Any,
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
        return funds < math.inf and study._spent >= funds

    deadline, done = time.monotonic() + seconds, min(study._finished, limit)
    with progress_bar(progress, total=budget, initial=done, unit="trial") as bar:
        while trial := _take(study, limit, deadline, is_spent):
            try:
                _evaluate(study, fn, trial, catch, is_spent)
            finally:
                with study._mutex:
                    study._running.remove(trial.id)
                    study._mutex.notify_all()
            if not bar.disable:
                bar.set_postfix_str(study._summary(), refresh=False)
                bar.update(min(study._finished, limit) - bar.n)
            if callback is not None and callback(study, trial):
                break


def _as_limit(limit: float | None, name: str) -> float:
    return math.inf if limit in (None, math.inf) else float(as_setting(limit, name))


def _take(study: Any, budget: float, deadline: float, is_spent: Callable[[], bool]) -> Any:
    """A trial that no thread has; `None` once a budget, the time or the space has run out."""
    with study._mutex:
        while study._finished < budget and (left := deadline - time.monotonic()) > 0:
            if is_spent():
                break
            if study._finished + len(study._running) < budget:
                try:
                    idle = [trial for trial in study._due if trial.id not in study._running]
                    trial = (idle or [study.ask()])[0]
                    study._running.add(trial.id)
                    return trial
                except ExhaustedError as error:
                    if not study._running:
                        message = f"stopped after {study._finished} trials: {error}"
                        warnings.warn(message, stacklevel=4)
                        return None
            study._mutex.wait(min(left, 3600))  # another thread's trial may yet be left pending
    return None


def _evaluate(
    study: Any, fn: Callable[[Any], Any], trial: Any, catch: Catch, is_spent: Callable[[], bool]
) -> None:
    def attempt(call: Callable[[], Any]) -> Any:
        try:
            return call()
        except catch as error:
            _logger.warning("trial %d failed: %r", trial.id, error)
            return np.full(len(study._state.maximize), np.nan)

    if inspect.isgeneratorfunction(fn):  # before any report, the strategy picks levels of its own
        name, levels = _whole_levels(study)
        trial.x[name] = int(levels.upper)
    outcome = attempt(lambda: fn(trial.x))
    if isinstance(outcome, Generator):
        with closing(outcome) as run:
            _follow(study, trial, lambda: attempt(lambda: next(run, _ENDED)), is_spent)
    else:
        with _noting(trial, outcome):
            study.tell(trial, outcome)


def _follow(study: Any, trial: Any, step: Callable[[], Any], is_spent: Callable[[], bool]) -> None:
    """Report each of a generator's outcomes, until the trial is over."""
    last, levels = None, _whole_levels(study)[1]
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


def _whole_levels(study: Any) -> tuple[str, Any]:
    name, levels = fidelity_of(study._space, "an objective that is a generator")
    if not levels.count:
        raise ValueError(f"a generator needs integer levels, but {name!r} is {levels}: use report")
    return name, levels


@contextmanager
def _noting(trial: Any, outcome: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"Trial {trial.id} gave {outcome!r:.500}, which was not recorded.")
        raise
