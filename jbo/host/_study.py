"""Ask and tell on the host, for objectives that JAX cannot trace."""

import os
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np

from jbo._core.checks import as_count
from jbo._core.compilation import program
from jbo.host import _cells, _queue, _reports
from jbo.host._archive import is_key
from jbo.host._asker import Asker
from jbo.host._change import carried, has_results_inside, rejudged, with_strategy
from jbo.host._curves import Curves
from jbo.host._host_state import capacity_for, fetched, first_state, on_host
from jbo.host._ledger import Cells, Ledger
from jbo.host._narrowing import in_jax_precision
from jbo.host._optimize import ExhaustedError, optimize
from jbo.host._outcomes import admitting_aux, amended, split_aux, told
from jbo.host._report import plain_point, report
from jbo.host._study_file import StudyFile
from jbo.host._trials import Trial, check_status, row_of, trials_in
from jbo.loop._ask_tell import cancel, reopen, settled, tell
from jbo.loop._observe import observe_rows
from jbo.loop._recommend import recommended
from jbo.loop._records import Outcome, Status, as_outcome, unfinished_in
from jbo.loop._result import Result
from jbo.loop._state import State, costs_of, resize
from jbo.spaces._given import as_space
from jbo.spaces._limits import Request
from jbo.spaces._named import Named
from jbo.strategies import Strategy
from jbo.strategies._screening import screening

_FINISHED = Status.DONE, Status.FAILED
_costs = program()(costs_of)


class Study:
    """The loop as one mutable object, with no limit on its trials, and labels kept as themselves.

    It works on the CPU and in float64, whatever JAX's settings. With `checkpoint`, it saves to that
    file at every change, and resumes from it. A copy or a pickle has no checkpoint.
    A strategy that reads `aux` needs `aux_like`, which is like one trial's.

    >>> study = jbo.Study({"depth": jbo.spaces.Integer(1, 8)}, seed=0)
    >>> trial = study.ask()
    >>> study.tell(trial, (trial.x["depth"] - 3) ** 2)
    >>> study.optimize(lambda x: (x["depth"] - 3) ** 2, budget=8).x
    {'depth': 3}
    """

    def __init__(
        self,
        space: Any,
        *,
        seed: int = 0,
        strategy: Strategy | None = None,
        maximize: bool | tuple[bool, ...] = False,
        num_objectives: int = 1,
        num_constraints: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
        aux_like: Any = None,
    ) -> None:
        self._space = as_space(space)
        self._identity: str | None = uuid.uuid4().hex
        self._declares_aux, self._ledger = aux_like is not None, Ledger()
        self._latest: dict[int, float] = {}  # the level that each trial has just reported
        self._start_threading()
        problem: Any = {"num_objectives": num_objectives, "num_constraints": num_constraints}
        problem |= {"maximize": maximize, "aux_like": split_aux(fetched(aux_like))[0]}
        with on_host():
            self._state = first_state(self._space, seed, strategy, **problem)
            self._file = None if checkpoint is None else StudyFile(checkpoint, int(seed))
            if self._file:
                saved = self._file.resume(self._state, self._identity)
                self._state, self._identity, self._ledger = saved
                if self._space._constraints is not None:
                    self._state, self._ledger = rejudged(self._space, self._state, self._ledger)

    def _start_threading(self) -> None:
        self._mutex = threading.Condition()  # re-entrant
        self._running: set[int] = set()  # the trials that `optimize` has in hand, on any thread
        self._asker = Asker(aux=self._declares_aux)
        self._exclusions: tuple[Any, Any] = (), None  # the ledger's, and those as arrays

    def __getstate__(self) -> dict[str, Any]:
        # Outside `on_host`, JAX would narrow its arrays as it copies them.
        state = jax.tree.map(lambda leaf: leaf if is_key(leaf) else np.array(leaf), self._state)
        own = {k: v for k, v in vars(self).items() if k not in ("_mutex", "_running", "_asker")}
        return own | {"_state": state, "_file": None}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self._start_threading()

    def ask(self, *, fixed: Any = None) -> Trial:
        """The next point to try. It raises `RuntimeError` once a finite space is exhausted.

        `fixed={name: value}` sets what is given, not chosen; in a `Box` the names may be indices.
        """
        return self.ask_batch(1, fixed=fixed)[0]

    def ask_batch(self, n: int, *, fixed: Any = None) -> list[Trial]:
        """`n` points to try at once, queued ones first; fewer if a finite space runs out."""
        n = as_count(n, "n")
        with self._changing():
            fixed = _cells.as_cells(self._space, fixed, "fixed")
            request, first = self._request(fixed), int(self._state.num_trials)
            state, ledger = _queue.dequeued(self._space, self._with_room(n), self._ledger, n, fixed)
            if left := n - (int(state.num_trials) - first):
                state = self._asked(state, left, fixed, request)
            if not (ids := range(first, int(state.num_trials))):
                raise ExhaustedError(
                    f"the space is exhausted: every point{f' with {fixed}' * bool(fixed)} has been "
                    f"tried{', ruled out' * bool(ledger.excluded)} or is pending"
                )
            self._commit(state, ledger)
            return self._trials(ids)

    def tell(
        self, trial_or_id: Trial | int, outcome: Any, x: Any = None, *, allow_outside: bool = False
    ) -> None:
        """Record a pending trial's value or `Outcome`; NaN marks it failed.

        An `aux` is a number, an array, a text or a dict of them. `x` is what was really run, or by
        name the part of it that differs from what was asked; `allow_outside` is as for `observe`.
        After `report`, telling the last report's value again ends the trial at that level.
        """
        with self._changing():
            row, outcome = self._row(trial_or_id), as_outcome(fetched(outcome))
            curves = self._ledger.curves if self._has_curves else Curves()
            is_repeat = _reports.repeats_report(curves.of(row), self._latest.get(row), outcome)
            if not (is_repeat and self._status[row] in _FINISHED):
                check_status(self._state, row, "pending", Status.PENDING)
            state, ledger = self._state, self._ledger
            if row in curves.trial:
                if not is_repeat:
                    level = _reports.level_told(self._space, state, curves, row, x)
                    ledger = _reports.with_report(state, ledger, row, level, outcome)
                allow_outside |= self._is_outside(row)
                state, outcome, x = _reports.ending(self._space, state, ledger, row, outcome, x)
            self._commit(*told(self._space, state, ledger, row, outcome, x, allow_outside))

    def report(self, trial_or_id: Trial | int, level: float, outcome: Any) -> bool:
        """Record a trial's value or `Outcome` at one `level` of the space's `Fidelity`.

        True means go on. False means that the trial is over and needs no `tell`: it has reached
        the upper level, or is NaN, or has fallen behind the other trials, by the rule in
        docs/fidelity.md. A `cost` is that since the last report; by default, the levels between.

        >>> space = {"rate": jbo.spaces.Real(0, 1), "epoch": jbo.spaces.Fidelity(1, 9)}
        >>> study = jbo.Study(space)
        >>> for loss in (1.0, 2.0):
        ...     trial = study.ask()
        ...     for epoch in range(1, 10):
        ...         if not study.report(trial, epoch, loss / epoch):
        ...             break
        >>> study.result().history.x["epoch"].tolist()
        [9, 1]
        """
        with self._changing():
            row, level = self._row(trial_or_id), _reports.as_level(self._space, level)
            own, outcome = self._ledger.curves.of(row), as_outcome(fetched(outcome))
            is_overrun = len(own) and level > own.level[-1] and self._status[row] in _FINISHED
            if not is_overrun:  # a trial may be run on all the same
                check_status(self._state, row, "pending", Status.PENDING)
            ledger = _reports.with_report(self._state, self._ledger, row, level, outcome)
            if is_overrun or not _reports.is_worth_more(self._state, ledger.curves, row, level):
                self._end_curve(ledger, row, outcome)
                return False
            self._commit(self._state, ledger)
            self._latest = self._latest | {row: level}  # a new dict: a copy shares the old one
            return True

    def correct(
        self, trial_or_id: Trial | int, outcome: Any, x: Any = None, *, allow_outside: bool = False
    ) -> None:
        """Tell a finished trial again, or with `None`, withdraw it as if it had been cancelled.

        What the new outcome leaves out stays: constraints, noise, the gradient and `aux`.
        """
        with self._changing():
            row = self._row(trial_or_id, "finished", *_FINISHED)
            state = settled(reopen(self._state, np.array([row], np.int32)), self._state)
            if outcome is not None:
                outcome = amended(
                    self._state, self._ledger.notes, row, as_outcome(fetched(outcome))
                )
                self._commit(
                    *told(self._space, state, self._ledger, row, outcome, x, allow_outside)
                )
            elif x is None:
                self._commit(cancel(state, row))
            else:
                raise ValueError("None withdraws a trial: to mend its x, give its outcome again")

    def cancel(self, trial_or_id: Trial | int) -> None:
        """Withdraw a pending trial. It teaches nothing, and does not count towards a budget."""
        with self._changing():
            self._commit(cancel(self._state, self._row(trial_or_id, "pending", Status.PENDING)))

    def observe(self, x: Any, outcome: Any, *, allow_outside: bool = False) -> None:
        """Record earlier results at one point, a dict of columns, a DataFrame or rows (n, d).

        With `allow_outside`, points outside the space teach the model, and are never the best.
        """
        with self._changing():
            space, first = self._space, int(self._state.num_trials)
            outcome, unfinished = as_outcome(fetched(outcome)), unfinished_in(x, space.names)
            many = outcome.value.ndim > (len(self._state.maximize) > 1)
            held = (
                space.in_trace(x, many=many, is_open=allow_outside)
                if isinstance(space, Named)
                else x
            )
            state = self._with_room(len(outcome.value) if many else 1)
            state, outcome, notes = admitting_aux(state, outcome, first, leading=many)
            state = observe_rows(state, fetched(held), outcome, unfinished, allow_outside)
            ledger = self._ledger.with_rows("notes", notes)
            if allow_outside:
                ledger = _cells.with_strange_labels(space, state, ledger, x, first, many)
            self._commit(state, ledger)

    def enqueue(self, x: Any) -> None:
        """Have `ask` give this point next, after any that are queued already."""
        with self._changing():
            ledger = _queue.enqueued(self._space, self._ledger, self._excluded, x)
            self._commit(self._state, ledger)

    def exclude(self, x: Any) -> None:
        """Never propose this point; or, given only some parameters, any point with those values.

        Along a real range it covers 0.2% on either side. Results that it has stay as they are.
        """
        with self._changing():
            self._commit(self._state, _queue.excluding(self._space, self._ledger, x))

    def change(
        self, space: Any = None, strategy: Strategy | None = None, *, earlier: Any = None
    ) -> None:
        """Go on in another space, or with another strategy, and keep every result.

        A trial that the new space lacks still teaches the model, but is not the best. `earlier`
        gives each new parameter the value that it had in the trials so far. From here on, the
        checkpoint opens with the new space and strategy.
        """
        with self._changing():
            if space is None and earlier is None:
                if strategy is not None:
                    self._commit(with_strategy(self._state, strategy))
                return
            space = self._space if space is None else as_space(space)
            earlier = _cells.as_cells(space, earlier, "earlier")
            self._commit(*carried(self._space, self._state, self._ledger, space, strategy, earlier))
            self._space, self._exclusions = space, ((), None)

    def recommend(self, fixed: Any = None) -> Any:
        """`jbo.recommend`, as plain values and labels."""
        with self._mutex, on_host():
            fixed = _cells.as_cells(self._space, fixed, "fixed")
            x = recommended(self._state, self._request(fixed) if fixed else None)
            if not fixed and not has_results_inside(self._state):
                raise ValueError(
                    "every result lies outside the space, so there is none to recommend"
                )
            return plain_point(self._space, x)

    @property
    def pending(self) -> list[Trial]:
        """The trials that have been asked for, and neither told nor cancelled."""
        with self._mutex:
            if not (ids := np.flatnonzero(self._status == Status.PENDING).tolist()):
                return []
            with on_host():
                return self._trials(ids)

    @property
    def state(self) -> State:
        """The state for the pure functions, such as `jbo.recommend`, in JAX's precision."""
        return in_jax_precision(self._state)

    def result(self) -> Result:
        """What has been found, as NumPy and plain values, with one history row for each trial."""
        with self._mutex:
            parts = self._space, self._state, self._ledger
        return report(*parts)

    def optimize(
        self,
        fn: Callable[[Any], Any],
        budget: int | None = None,
        timeout: float | None = None,
        callback: Callable[["Study", Trial], Any] | None = None,
        *,
        cost_budget: float | None = None,
        catch: type[BaseException] | tuple[type[BaseException], ...] = (),
        progress: bool | None = None,
    ) -> Result:
        """Evaluate `fn(x)`, pending trials first, until `budget` trials have finished in all.

        It also stops once `timeout` seconds of this call have passed, though never within a trial,
        or if `callback(study, trial)`, which follows each trial, is true, or once all the trials
        have cost `cost_budget`. In a space with a `Fidelity`, `fn` may be a generator, which yields
        an outcome for each level from the lowest: each is reported, until it is closed.
        An exception in `catch` marks the trial failed. Any other, or Ctrl-C, leaves it pending.
        Calls from several threads share the work.
        """
        catch = (catch,) if isinstance(catch, type) else tuple(catch)
        optimize(self, fn, budget, cost_budget, timeout, callback, catch, progress)
        return self.result()

    def __repr__(self) -> str:
        status = self._status
        counts = [f"{np.sum(status == s)} {s.name.lower()}" for s in Status if s and s in status]
        return f"Study({', '.join([*counts, self._summary()])})"

    def _summary(self) -> str:
        found = self.result()
        if not found.found:
            return "nothing found yet"
        if found.history.pareto is not None:
            return f"{found.history.pareto.sum()} on the Pareto front"
        if (i := self._space.fidelity) is None:
            return f"best {found.value:.6g}"
        return f"best {found.value:.6g} at {(name := self._space.names[i])} {found.x[name]:g}"

    @property
    def _status(self) -> np.ndarray:
        return np.asarray(self._state.table.status)

    @property
    def _finished(self) -> int:
        return int(np.isin(self._status, _FINISHED).sum())

    @property
    def _spent(self) -> float:
        with self._mutex, on_host():
            unfinished = _reports.unfinished_costs(self._state, self._ledger.curves)
            return float(np.sum(_costs(self._state) + unfinished))

    @property
    def _has_curves(self) -> bool:
        return len(self._ledger.curves) > 0 and self._space.fidelity is not None

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._mutex, on_host():
            if self._file:
                self._file.check_owned()
            yield

    def _commit(self, state: State, ledger: Ledger | None = None) -> None:
        """The file first, so that a call which raises has changed nothing."""
        ledger = ledger or self._ledger
        if state.table.outside is not None:  # integers may have become floats
            ledger = ledger.replace(num_moved=int(state.num_trials))
        if self._file:
            self._file.save(state, self._identity, ledger)
        self._state, self._ledger = state, ledger
        self._mutex.notify_all()

    def _with_room(self, count: int) -> State:
        state, needed = self._state, int(self._state.num_trials) + count
        return state if needed <= state.capacity else resize(state, capacity_for(needed))

    @property
    def _excluded(self) -> _queue.Exclusions:
        if self._exclusions[0] is not (excluded := self._ledger.excluded):
            self._exclusions = excluded, _queue.exclusions(self._space, excluded)
        return self._exclusions[1]

    def _request(self, fixed: Cells) -> Request | None:
        request = _cells.request_for(self._space, fixed, "fixed")
        if self._excluded is None:
            return request
        return Request(request.fixed if request else {}, self._excluded)

    def _asked(self, state: State, count: int, fixed: Cells, request: Request | None) -> State:
        if not self._has_curves:
            return self._asker.ask(state, count, None, partial(_grown, state), request)[0]
        name, levels = _reports.fidelity_of(self._space, "a curve")
        shown = _reports.lifted(state, self._ledger.curves)
        shown = shown.replace(strategy=screening(state.strategy))
        request = self._request(fixed | {name: levels.upper})
        asked = self._asker.ask(shown, count, None, partial(_grown, shown), request)[0]
        level = _reports.as_level(self._space, fixed.get(name, levels.upper))
        return _reports.with_asked(state, asked.replace(strategy=state.strategy), level)

    def _end_curve(self, ledger: Ledger, row: int, outcome: Outcome) -> None:
        state, outcome, x = _reports.ending(self._space, self._state, ledger, row, outcome, None)
        self._commit(*told(self._space, state, ledger, row, outcome, x, self._is_outside(row)))

    def _is_outside(self, row: int) -> bool:
        outside = self._state.table.outside
        return outside is not None and bool(np.asarray(outside)[row])

    def _row(self, trial: Trial | int, expected: str = "", *statuses: Status) -> int:
        row = row_of(trial, self._state, self._ledger, self._identity)
        if statuses:
            check_status(self._state, row, expected, *statuses)
        return row

    @property
    def _due(self) -> list[Trial]:
        """The pending trials that `ask` could still give."""
        space, trials = self._space, [t for t in self.pending if not self._is_outside(t.id)]
        if not self._ledger.excluded:
            return trials
        with on_host():
            points = ((trial, _cells.as_cells(space, trial.x)) for trial in trials)
            return [
                t for t, cells in points if not _queue.is_excluded(space, self._excluded, cells)
            ]

    def _trials(self, ids: Sequence[int]) -> list[Trial]:
        return trials_in(self._space, self._state, self._ledger, self._identity, ids)


def _grown(state: State, capacity: int) -> State:
    """`resize`, with a `tell` that changes nothing, so that both are compiled."""
    state, outcome = resize(state, capacity), Outcome(np.full(len(state.maximize), np.nan))
    return tell(state, -1, outcome)
