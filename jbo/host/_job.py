"""One trial, as a worker runs it. It needs neither the study nor its file, and computes no JAX."""

import contextvars
import copy
import ctypes
import dataclasses
import math
import threading
import traceback
import uuid
from collections.abc import Callable, Generator
from concurrent.futures import Executor, Future, wait
from contextlib import closing
from functools import partial
from typing import Any

import jax
import numpy as np

from jbo.rows._outcome import Outcome, as_outcome

Catch = tuple[type[BaseException], ...]
_ENDED = object()
_GRACE = 0.1  # seconds, for the `finally` of an objective that has run out of time


@dataclasses.dataclass
class Run:
    outcome: Any = None
    reports: list[Outcome] | None = None  # if the objective was a generator
    error: str | None = None
    has_returned: bool = False  # of its own accord


class TrialTimeout(BaseException):
    """Raised inside an objective that has run out of time. `except Exception` lets it through."""


@dataclasses.dataclass(frozen=True)
class Job:
    fn: Callable[[Any], Any]
    x: Any
    catch: Catch
    seconds: float
    goes_on: Callable[[list[Outcome]], bool]  # after these, for a generator
    # Dask would answer a job that looks like an earlier one from its cache.
    token: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)

    def run(self) -> Run:
        """The clock starts here, so that time in a queue does not count."""
        run = Run()
        if self.seconds == math.inf:
            self._fill(run)
            return run
        future, thread = _started(self._fill, run)
        try:
            is_in_time = bool(wait([future], self.seconds).done)
            reports = None if run.reports is None else list(run.reports)
        finally:
            if thread.ident and not future.done():
                stop = ctypes.pythonapi.PyThreadState_SetAsyncExc
                stop(ctypes.c_ulong(thread.ident), ctypes.py_object(TrialTimeout))
                thread.join(_GRACE)
        if not is_in_time:
            return Run(None, reports, f"it timed out after {self.seconds:g} seconds")
        future.result()
        return run

    def _fill(self, run: Run) -> None:
        def attempt(call: Callable[..., Any], *arguments: Any) -> Any:
            try:
                return call(*arguments)
            except self.catch as error:
                run.error = text_of(error)
                return _ENDED

        outcome = attempt(self.fn, self.x)
        if not isinstance(outcome, Generator):
            run.outcome = None if outcome is _ENDED else outcome
            return
        run.reports = []
        with closing(outcome):
            while (given := attempt(next, outcome, _ENDED)) is not _ENDED:
                last = jax.tree.map(_copied, as_outcome(given))  # it may be filled in again
                run.reports.append(last.replace(cost=np.ones(())) if last.cost is None else last)
                if not self.goes_on(run.reports):
                    return
        run.has_returned = True


class Threads(Executor):
    """One for each call. Unlike a pool's, they do not hold up a process that Ctrl-C is ending."""

    def submit(self, fn: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return _started(partial(fn, *args, **kwargs))[0]


def _started(fn: Callable[..., Any], *args: Any) -> tuple[Future[Any], threading.Thread]:
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(fn(*args))
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
    thread.start()
    return future, thread


def _copied(leaf: Any) -> Any:
    return leaf if isinstance(leaf, jax.Array) else copy.copy(leaf)


def text_of(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()
