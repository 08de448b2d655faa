"""Ask and tell on the host, for objectives that JAX cannot trace."""

import os
import uuid
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, Self

from jbo._core.checks import as_count
from jbo._core.pytree import take
from jbo.host import _queue
from jbo.host._archive import resolved
from jbo.host._asking import Trial, asked_alike, check_status, handle_of, row_of
from jbo.host._aux import aux_columns, read_aux
from jbo.host._budgets import Limits
from jbo.host._change import carried, is_misjudged, rejudged, with_strategy
from jbo.host._holding import with_holder
from jbo.host._narrowing import in_jax_precision
from jbo.host._observing import observed
from jbo.host._on_host import fetched, first_state, on_host
from jbo.host._optimize import optimize
from jbo.host._predictions import predicted
from jbo.host._record import StudyRecord, in_numbers, told, withdrawn
from jbo.host._store import Copy, Store, check_whole
from jbo.host._study_file import StudyFile
from jbo.host._study_result import plain_point, result_of, summary_of
from jbo.host._telling import ended, reported
from jbo.host._trials import FINISHED, state_of
from jbo.loop._recommend import recommended
from jbo.loop._result import Result
from jbo.loop._state import State
from jbo.rows._rows import Status
from jbo.spaces._cells import as_cells
from jbo.spaces._constructors import as_space
from jbo.strategies import Strategy

_LABELS = "/labels", "/when"  # for which a model can make do with stand-ins


class Study:
    """The loop as one mutable object, with no limit on its trials, and labels kept as themselves.

    It works on the CPU and in float64, whatever JAX's settings. With `checkpoint`, it saves every
    change to that SQLite file, resumes from it, and shares it with any other study on that file.
    A copy has no checkpoint; but one that is sent to another process shares it, or refuses to ask.
    `objectives={name: "min" or "max"}` and `constraints=[name]` are as for `jbo.init`.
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
        objectives: Any = None,
        constraints: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        aux_like: Any = None,
    ) -> None:
        space, (_, shapes) = as_space(space), read_aux(fetched(aux_like), {})
        problem: Any = {"num_objectives": num_objectives, "num_constraints": num_constraints}
        problem |= {"maximize": maximize, "aux_like": take(aux_columns([], shapes, 1), 0)}
        problem |= {"objectives": objectives, "constraints": constraints}
        with on_host():
            like = first_state(space, seed, strategy, **problem)
            record = StudyRecord(space.tree, like, uuid.uuid4().hex, aux_shapes=shapes)
            file = (
                None if checkpoint is None else StudyFile(resolved(checkpoint), record, int(seed))
            )
            self._store = Store(record := file.current() if file else record, file)
            if file and is_misjudged(record):
                with self._store.changing() as record:
                    self._store.commit(rejudged(record))

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """The study at a `checkpoint`, without its script, and while others work on it.

        A file holds no code. If the study has a function, a part of your own or a label that is no
        plain value, this one can only be read and plotted, and its `ask` says what it lacks.

        >>> import tempfile
        >>> path = tempfile.mkdtemp() + "/study.db"
        >>> jbo.Study({"n": jbo.spaces.Integer(1, 8)}, checkpoint=path).observe({"n": 3}, 0.5)
        >>> jbo.Study.open(path).trials
        [Trial(id=0, x={'n': 3}, status='done', value=0.5)]
        """
        study = object.__new__(cls)
        with on_host():
            file = StudyFile(resolved(path))
            study._store = Store(file.current(), file)
        return study

    def __getstate__(self) -> Copy:
        return self._store.copy()

    def __setstate__(self, copy: Copy) -> None:
        self._store = Store.of(copy)

    def ask(self, *, fixed: Any = None) -> Trial:
        """The next point to try. It raises `RuntimeError` once a finite space is exhausted.

        `fixed={name: value}` sets what is given, not chosen; in a `Box` the names may be indices.
        """
        return self.ask_batch(1, fixed=fixed)[0]

    def ask_batch(self, n: int, *, fixed: Any = None, shared: Any = ()) -> list[Trial]:
        """`n` points to try at once, queued ones first; fewer if a finite space runs out.

        The parameters named in `shared` are chosen with the first point, and the same for the rest.
        """
        n = as_count(n, "n")
        with self._store.changing() as before:
            fixed = as_cells(before.space, fixed, "fixed")
            record = asked_alike(before, n, fixed, shared, self._store.compiler)
            for row in (rows := range(len(before.trials), len(record.trials))):
                record = with_holder(record, row, self._store.user)
            self._store.commit(record)
        return [handle_of(record, row) for row in rows]

    def tell(
        self, trial_or_id: Trial | int, outcome: Any, x: Any = None, *, allow_outside: bool = False
    ) -> None:
        """Record a pending trial's value or `Outcome`; NaN marks it failed.

        An `aux` is a number, an array, a text or a dict of them. `x` is what was really run, or by
        name the part of it that differs from what was asked; `allow_outside` is as for `observe`.
        A trial that lacks some of several objectives may be told again, to fill those in.
        After `report`, telling any reported value again ends the trial at its last level.
        """
        with self._store.changing() as record:
            row = row_of(record, trial_or_id)
            self._store.commit(ended(record, row, outcome, x, allow_outside))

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
        with self._store.changing() as record:
            row = row_of(record, trial_or_id)
            self._store.commit(record := reported(record, row, level, outcome))
        return record.trials[row].status == Status.PENDING

    def correct(
        self, trial_or_id: Trial | int, outcome: Any, x: Any = None, *, allow_outside: bool = False
    ) -> None:
        """Tell a finished trial again, or with `None`, withdraw it as if it had been cancelled.

        What the new outcome leaves out stays: objectives, constraints, noise, gradient and `aux`.
        """
        with self._store.changing() as record:
            check_status(record, row := row_of(record, trial_or_id), "finished", *FINISHED)
            if outcome is not None:
                record, outcome = in_numbers(record, row, outcome)
                record = told(record, row, outcome, x, allow_outside)
                mended = record.trials[row].replace(is_corrected=True)
                self._store.commit(record.with_trials(row, mended))
            elif x is None:
                self._store.commit(withdrawn(record, row))
            else:
                raise ValueError("None withdraws a trial: to mend its x, give its outcome again")

    def cancel(self, trial_or_id: Trial | int) -> None:
        """Withdraw a pending trial. It teaches nothing, and does not count towards a budget."""
        with self._store.changing() as record:
            check_status(record, row := row_of(record, trial_or_id), "pending", Status.PENDING)
            self._store.commit(withdrawn(record, row))

    def observe(
        self, x: Any, outcome: Any = None, *, allow_outside: bool = False, replicates: bool = False
    ) -> None:
        """Record earlier results at one point, a dict of columns, a DataFrame or rows (n, d).

        Without an `outcome`, the table holds those too, and a row that has none is pending.
        With `allow_outside`, points outside the space teach the model, and are never the best.
        Of a table that has been observed before, only what is new is added, with a warning;
        `replicates` adds every row.
        """
        store = self._store
        with store.changing() as before:
            is_met = None if replicates else store.has_met
            record, rows = observed(before, x, outcome, allow_outside, store.user, is_met)
            store.commit(record)
            store.met.update(rows)

    def enqueue(self, x: Any) -> None:
        """Have `ask` give this point next, after any that are queued already."""
        with self._store.changing() as record:
            self._store.commit(_queue.enqueued(record, as_cells(record.space, x)))

    def exclude(self, x: Any) -> None:
        """Never propose this point; or, given only some parameters, any point with those values.

        Along a real range it covers 0.2% on either side. Results that it has stay as they are.
        """
        with self._store.changing() as record:
            self._store.commit(_queue.excluding(record, as_cells(record.space, x)))

    def change(
        self, space: Any = None, strategy: Strategy | None = None, *, earlier: Any = None
    ) -> None:
        """Go on in another space, or with another strategy, and keep every result.

        A trial that the new space lacks still teaches the model, but is not the best. `earlier`
        gives each new parameter the value that it had in the trials so far. From here on, the
        checkpoint opens with the new space and strategy.
        """
        with self._store.changing() as record:
            if space is not None or earlier is not None:
                space = record.space.replace(tree=record.tree) if space is None else as_space(space)
                self._store.commit(carried(record, space, strategy, earlier))
            elif strategy is not None:
                self._store.commit(with_strategy(record, strategy))

    def recommend(self, fixed: Any = None) -> Any:
        """`jbo.recommend`, as plain values and labels."""
        check_whole(record := self._store.record, but=_LABELS)
        with on_host():
            fixed = as_cells(record.space, fixed, "fixed")
            request = _queue.request_of(record, fixed) if fixed else None
            return plain_point(record, recommended(state_of(record.judged, record.like), request))

    def predict(self, x: Any, *, noisy: bool = False) -> Any:
        """`jbo.predict` of the results so far at points `x`: a `Prediction`, in the user's units.

        With named objectives it is a dict, of one for each objective and constraint.

        >>> study = jbo.Study({"t": jbo.spaces.Real(0, 10)}, objectives={"gain": "max"})
        >>> study.observe({"t": [0, 2, 4, 6, 8, 10], "gain": [100, 120, 140, 160, 180, 200]})
        >>> round(study.predict({"t": 5})["gain"].mean.item())
        150
        """
        check_whole(record := self._store.record, but=_LABELS)
        return predicted(record, x, noisy)

    @property
    def pending(self) -> list[Trial]:
        """The trials that have been asked for, and neither told nor cancelled."""
        record = self._store.record
        return [handle_of(record, row) for row in record.pending]

    @property
    def trials(self) -> list[Trial]:
        """Every trial so far, by id, with its `status`, and its `value` or `error`."""
        record = self._store.record
        return [handle_of(record, row) for row in range(len(record.trials))]

    @property
    def state(self) -> State:
        """The state for the pure functions, such as `jbo.recommend`, in JAX's precision."""
        with on_host():
            state = self._store.record.state
        return in_jax_precision(state)

    def result(self) -> Result:
        """What has been found, as NumPy and plain values, with one history row for each trial."""
        return result_of(self._store.record)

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
        executor: Executor | None = None,
        workers: int | None = None,
        trial_timeout: float | None = None,
    ) -> Result:
        """Evaluate `fn(x)`, free pending trials first, until `budget` trials have finished in all.

        It also stops once `timeout` seconds of this call have passed, though never within a trial,
        or if `callback(study, trial)`, which follows each trial, is true, or once all the trials
        have cost `cost_budget`. In a space with a `Fidelity`, `fn` may be a generator, which yields
        an outcome for each level from the lowest: each is reported, until it is closed.
        An exception in `catch` marks the trial failed. Any other, or Ctrl-C, leaves it pending.
        Calls from several threads, or from processes that share a checkpoint, share the work.

        It keeps `workers` trials in flight on `executor`, by default on threads. A trial fails if
        it takes over `trial_timeout` seconds, or if its worker dies twice: see docs/workers.md.
        """
        if all(limit is None for limit in (budget, cost_budget, timeout, callback)):
            raise TypeError(
                "optimize needs a budget, a timeout or a callback, or a cost_budget, to stop by"
            )
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of (study, trial), not {callback!r:.80}")
        catch = (catch,) if isinstance(catch, type) else tuple(catch)
        limits = Limits.of(budget, cost_budget, timeout, trial_timeout)
        follow = None if callback is None else partial(callback, self)
        optimize(self._store, fn, limits, catch, executor, workers, follow, progress)
        return self.result()

    def __repr__(self) -> str:
        record = self._store.record
        counts = [f"{n} {status.name.lower()}" for status in Status if (n := record.count(status))]
        return f"Study({', '.join([*counts, summary_of(record)])})"
