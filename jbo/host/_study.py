"""Ask and tell on the host, for objectives that JAX cannot trace."""

import dataclasses
import logging
import os
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np

from jbo._core.checks import as_count, as_float
from jbo.host._archive import is_key
from jbo.host._asker import Asker
from jbo.host._host_state import capacity_for, fetched, first_state, on_host
from jbo.host._narrowing import in_jax_precision
from jbo.host._progress import progress_bar
from jbo.host._study_file import StudyFile, with_aux
from jbo.loop._ask_tell import cancel, observe_rows, tell
from jbo.loop._records import Outcome, Status, as_outcome, unfinished_in
from jbo.loop._result import Result, result
from jbo.loop._state import State, resize
from jbo.spaces import Pool
from jbo.spaces._named import Named, as_space, labels
from jbo.strategies import Strategy

_logger = logging.getLogger("jbo")


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """A point to evaluate: `x` is a dict of plain values, or an array. `index` is a pool's row."""

    id: int
    x: Any
    index: int | None = None
    # The study's identity, and the point as it was asked, which the user may have changed in `x`.
    _origin: tuple[str | None, str] | None = dataclasses.field(default=None, repr=False)


class _ExhaustedError(RuntimeError):
    pass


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

    _declares_aux = False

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
        self._declares_aux = aux_like is not None
        self._start_threading()
        problem: Any = {"num_objectives": num_objectives, "num_constraints": num_constraints}
        problem |= {"maximize": maximize, "aux_like": _as_aux(fetched(aux_like))}
        with on_host():
            self._state = first_state(self._space, seed, strategy, **problem)
            self._file = None if checkpoint is None else StudyFile(checkpoint)
            if self._file:
                self._state, self._identity = self._file.resume(self._state, self._identity)

    def _start_threading(self) -> None:
        self._mutex = threading.Condition()  # re-entrant
        self._running: set[int] = set()  # the trials that `optimize` has in hand, on any thread
        self._asker = Asker(aux=self._declares_aux)

    def __getstate__(self) -> dict[str, Any]:
        # Outside `on_host`, JAX would narrow its arrays as it copies them.
        state = jax.tree.map(lambda leaf: leaf if is_key(leaf) else np.array(leaf), self._state)
        own = {k: v for k, v in vars(self).items() if k not in ("_mutex", "_running", "_asker")}
        return own | {"_state": state, "_file": None}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self._start_threading()

    def ask(self) -> Trial:
        """The next point to try. It raises `RuntimeError` once a finite space is exhausted."""
        return self.ask_batch(1)[0]

    def ask_batch(self, n: int) -> list[Trial]:
        """`n` points to try at once; fewer if a finite space runs out."""
        n = as_count(n, "n")
        with self._changing():
            state = self._with_room(n)
            state, trials = self._asker.ask(state, n, None, partial(_grown, state))
            ids = [i for i in np.asarray(trials.id).tolist() if i >= 0]
            if not ids:
                raise _ExhaustedError(
                    "the space is exhausted: every point has been tried or is pending"
                )
            self._commit(state)
        return self._trials(ids)

    def tell(self, trial_or_id: Trial | int, outcome: Any) -> None:
        """Record a pending trial's value or `Outcome`; NaN marks it failed.

        An `aux` is a number, an array or a dict of them.
        """
        with self._changing():
            state, outcome = _admitting_aux(self._state, as_outcome(fetched(outcome)), leading=0)
            self._commit(tell(state, self._pending_id(trial_or_id), outcome))

    def cancel(self, trial_or_id: Trial | int) -> None:
        """Withdraw a pending trial. It teaches nothing, and does not count towards a budget."""
        with self._changing():
            self._commit(cancel(self._state, self._pending_id(trial_or_id)))

    def observe(self, x: Any, outcome: Any) -> None:
        """Record earlier results at one point, a dict of columns, a DataFrame or rows (n, d)."""
        with self._changing():
            outcome, unfinished = as_outcome(fetched(outcome)), unfinished_in(x, self._space.names)
            many = outcome.value.ndim > (len(self._state.maximize) > 1)
            if isinstance(self._space, Named):
                x = self._space.in_trace(x, many=many)
            state = self._with_room(len(outcome.value) if many else 1)
            state, outcome = _admitting_aux(state, outcome, leading=many)
            self._commit(observe_rows(state, fetched(x), outcome, unfinished))

    @property
    def pending(self) -> list[Trial]:
        """The trials that have been asked for, and neither told nor cancelled."""
        return self._trials(np.flatnonzero(self._status == Status.PENDING).tolist())

    @property
    def state(self) -> State:
        """The state for the pure functions, such as `jbo.recommend`, in JAX's precision."""
        return in_jax_precision(self._state)

    def result(self) -> Result:
        """What has been found, as NumPy and plain values, with one history row for each trial."""
        state = self._state
        with on_host():
            found = jax.tree.map(np.array, result(state).replace(state=None))
        count = int(state.num_trials)
        history = jax.tree.map(lambda leaf: leaf[:count], found.history)
        if isinstance(self._space, Named):
            columns = {name: history.x[name] for name in self._space.parameters}
            for name, choice in history._choices.items():
                columns[name] = np.fromiter(labels({name: choice}, columns)[name], object, count)
            history = history.replace(x=columns)
        best = found._best and {
            "x": labels(self._space, found.x),
            "value": float(found.value),
            "best_so_far": found.best_so_far[:count],
            "index": None if found.index is None else int(found.index),
        }
        return found.replace(
            found=bool(found.found),
            ok=bool(found.ok),
            history=history,
            state=in_jax_precision(state),
            _best=best,
        )

    def optimize(
        self,
        fn: Callable[[Any], Any],
        *,
        budget: int,
        catch: type[BaseException] | tuple[type[BaseException], ...] = (),
        progress: bool | None = None,
    ) -> Result:
        """Evaluate `fn(x)`, pending trials first, until `budget` trials have finished in all.

        An exception in `catch` marks the trial failed. Any other, or Ctrl-C, leaves it pending.
        Calls from several threads share the work.
        """
        budget = as_count(budget, "budget", minimum=0)
        catch = (catch,) if isinstance(catch, type) else tuple(catch)
        with progress_bar(
            progress, total=budget, initial=min(self._finished, budget), unit="trial"
        ) as bar:
            while trial := self._take(budget):
                try:
                    self._evaluate(fn, trial, catch)
                finally:
                    with self._mutex:
                        self._running.remove(trial.id)
                        self._mutex.notify_all()
                if not bar.disable:
                    bar.set_postfix_str(self._summary(), refresh=False)
                    bar.update(min(self._finished, budget) - bar.n)
        return self.result()

    def _take(self, budget: int) -> Trial | None:
        """A trial that no thread has; `None` once the budget or the space has run out."""
        with self._mutex:
            while self._finished < budget:
                if self._finished + len(self._running) < budget:
                    try:
                        idle = [trial for trial in self.pending if trial.id not in self._running]
                        trial = (idle or [self.ask()])[0]
                        self._running.add(trial.id)
                        return trial
                    except _ExhaustedError as error:
                        if not self._running:
                            message = f"stopped after {self._finished} trials: {error}"
                            warnings.warn(message, stacklevel=3)
                            return None
                self._mutex.wait()  # another thread's trial may yet be left pending
        return None

    def _evaluate(
        self, fn: Callable[[Any], Any], trial: Trial, catch: tuple[type[BaseException], ...]
    ) -> None:
        try:
            outcome = fn(trial.x)
        except catch as error:
            _logger.warning("trial %d failed: %r", trial.id, error)
            outcome = np.full(len(self._state.maximize), np.nan)
        try:
            self.tell(trial, outcome)
        except Exception as error:
            error.add_note(f"Trial {trial.id} gave {outcome!r:.500}, which was not recorded.")
            raise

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
        return f"best {found.value:.6g}"

    @property
    def _status(self) -> np.ndarray:
        return np.asarray(self._state.table.status)

    @property
    def _finished(self) -> int:
        return int(np.isin(self._status, (Status.DONE, Status.FAILED)).sum())

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._mutex, on_host():
            if self._file:
                self._file.check_owned()
            yield

    def _commit(self, state: State) -> None:
        """The file first, so that a call which raises has changed nothing."""
        if self._file:
            self._file.save(state, self._identity)
        self._state = state
        self._mutex.notify_all()

    def _with_room(self, count: int) -> State:
        state, needed = self._state, int(self._state.num_trials) + count
        return state if needed <= state.capacity else resize(state, capacity_for(needed))

    def _pending_id(self, trial: Trial | int) -> int:
        number = as_count(
            trial.id if isinstance(trial, Trial) else trial, "a trial's id", minimum=0
        )
        if number >= int(self._state.num_trials):
            raise ValueError(f"trial {number} is unknown: no such trial was asked for")
        if isinstance(trial, Trial) and trial._origin:
            (study, point), (own, own_point) = trial._origin, self._origin(number)
            if point != own_point or own not in (study, None):  # format 1 kept no identity
                raise ValueError(f"trial {number} was asked of another study")
        if (status := Status(self._status[number])) != Status.PENDING:
            raise ValueError(f"trial {number} is not pending: it is already {status.name.lower()}")
        return number

    def _trials(self, ids: list[int]) -> list[Trial]:
        x, codes = jax.tree.map(np.asarray, (self._state.table.x, self._state.table.code))
        return [
            Trial(
                i,
                labels(self._space, jax.tree.map(lambda column, i=i: column[i], x)),
                int(codes[i]) if isinstance(self._space, Pool) else None,
                self._origin(i),
            )
            for i in ids
        ]

    def _origin(self, row: int) -> tuple[str | None, str]:
        cells = (np.asarray(column)[row] for column in jax.tree.leaves(self._state.table.x))
        return self._identity, b"".join(cell.tobytes() for cell in cells).hex()


def _grown(state: State, capacity: int) -> State:
    """`resize`, with a `tell` that changes nothing, so that both are compiled."""
    state, outcome = resize(state, capacity), Outcome(np.full(len(state.maximize), np.nan))
    return tell(state, -1, outcome)


def _as_aux(aux: Any) -> Any:
    if not isinstance(aux, Mapping):
        return None if aux is None else as_float(aux, "aux")
    return {str(name): as_float(value, f"aux[{name!r}]") for name, value in aux.items()}


def _admitting_aux(state: State, outcome: Outcome, leading: int) -> tuple[State, Outcome]:
    """A column for any `aux` that is new, and NaN for any that this outcome lacks."""
    aux, columns = _as_aux(outcome.aux), state.table.aux
    if aux is None:
        return state, outcome
    if columns is not None and isinstance(aux, Mapping) != isinstance(columns, dict):
        raise ValueError("aux must be a dict in every outcome of a study, or in none")
    if not isinstance(aux, Mapping):
        return with_aux(state, aux.shape[leading:]), outcome.replace(aux=aux)
    state = with_aux(state, {name: value.shape[leading:] for name, value in aux.items()})
    rows = outcome.value.shape[:leading]
    missing = {
        name: np.full(rows + column.shape[1:], np.nan) for name, column in state.table.aux.items()
    }
    return state, outcome.replace(aux=missing | dict(aux))
