"""A trial as plain values, and the one function that makes a state of a list of them."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.compilation import program
from jbo.host._aux import Aux, aux_columns, shapes_of
from jbo.host._on_host import capacity_for
from jbo.host._processes import Process
from jbo.host._trial_list import TrialList
from jbo.loop._init import blank_row, fitting_memory, modelled_in
from jbo.loop._observe import unit_of
from jbo.loop._state import State
from jbo.rows._columns import Held
from jbo.rows._rows import OUTSIDE, Rows, Status
from jbo.spaces import Region
from jbo.spaces._cells import Cells
from jbo.spaces._space import Space

FINISHED = Status.DONE, Status.FAILED
_UNCODED = "no code"


class Report(NamedTuple):
    level: float
    value: Any  # a float, or a tuple with one for each of several objectives
    cost: float

    @classmethod
    def of(cls, level: float, values: np.ndarray, cost: float) -> Self:
        return cls(level, values.item() if len(values) == 1 else tuple(values.tolist()), cost)

    @property
    def is_sound(self) -> bool:
        return bool(np.isfinite(self.value).any())


class Holder(NamedTuple):
    """Who has a pending trial: a call of `optimize`, in a process; or a `Study`'s user."""

    token: str
    process: Process | None = None


class Source(NamedTuple):
    """The row that a trial was observed from, whatever has become of the trial since."""

    sheet: int  # the first trial of the same call; or -1, if it came by itself
    point: str  # digests
    result: str | None


@dataclasses.dataclass(frozen=True, eq=False)
class TrialRecord:
    cells: Cells  # of the parameters that apply
    status: Status = Status.PENDING
    told: Held = dataclasses.field(default_factory=dict)  # one row of each column but `aux`
    aux: Aux = dataclasses.field(default_factory=dict)
    curve: tuple[Report, ...] = ()  # by level
    code: int | None = None  # of its point, if that has been worked out; a pool's row
    outside: bool = False
    former: Cells = dataclasses.field(default_factory=dict)  # what the space no longer has
    guessed: Cells = dataclasses.field(default_factory=dict)  # for a parameter that came later
    is_moved: bool = False  # from the point that was asked, perhaps
    latest: float | None = None  # the level just reported, which is lower in a run started again
    is_final: bool = False  # its curve was ended by the user, and so counts as a whole run
    is_corrected: bool = False
    holder: Holder | None = None
    deaths: int = 0  # of workers that had it
    runs_alone: bool = False  # since it may be what broke an executor
    error: str | None = None
    source: Source | None = None

    def replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)

    @property
    def is_tried(self) -> bool:
        return self.status != Status.CANCELLED and not self.outside


@dataclasses.dataclass
class RowCache:
    """The columns last gathered, so that an ask reads only the trials that have changed since."""

    last: tuple[Any, TrialList[TrialRecord], dict[str, Any]] | None = None


def state_of(
    trials: Sequence[TrialRecord], like: State, room: int = 0, cache: RowCache | None = None
) -> State:
    """With `room` for more. `like` gives the problem, the keys and the memory, but not the rows."""
    trials = trials if isinstance(trials, TrialList) else TrialList(trials)
    capacity = max(like.capacity, capacity_for(len(trials) + room))
    rows = _rows_of(trials, like, capacity, cache or RowCache())
    state = like.replace(rows=rows, num_trials=np.array(len(trials), np.int32))
    afresh = modelled_in(rows) != modelled_in(like.rows)
    if afresh or capacity != like.capacity:
        state = state.replace(memory=fitting_memory(state, afresh))
    return state


def _rows_of(trials: TrialList[TrialRecord], like: State, capacity: int, cache: RowCache) -> Rows:
    space, traits = like.space, frozenset().union(*trials.summaries(_traits))
    form, is_open = (like.space, capacity, traits), OUTSIDE in traits
    if cache.last and cache.last[0] == form and not is_open and len(cache.last[1]) <= len(trials):
        rows = trials.changed_since(cache.last[1])
        new = _gathered([trials[row] for row in rows], like, len(rows), traits)
        columns = jax.tree.map(partial(_patched, np.array(rows, int)), cache.last[2], new)
    else:
        columns = _gathered(trials, like, capacity, traits)
    cache.last = form, trials, columns
    has_point, outside, code = columns["has_point"], columns[OUTSIDE], columns["code"]
    x, unit = _located(space, columns["x"], has_point, marked := outside if is_open else None)
    if _UNCODED in traits:
        code = _identified(space, unit, has_point & ~outside)
    told, status = columns["told"], columns["status"]
    return Rows(x=x, unit=unit, code=code, status=status, told=told, outside=marked)


def _traits(rows: range, trials: Sequence[TrialRecord]) -> frozenset[str]:
    """The names of the columns that they need."""
    names = {name for trial in trials if trial.status in FINISHED for name in trial.told}
    names |= {OUTSIDE for trial in trials if trial.outside}
    return frozenset(names | {_UNCODED for trial in trials if trial.code is None})


def _patched(rows: np.ndarray, column: np.ndarray, cells: np.ndarray) -> np.ndarray:
    column = column.copy()  # JAX may be sharing the old one's memory
    column[rows] = cells
    return column


def _gathered(
    trials: Sequence[TrialRecord], like: State, capacity: int, traits: frozenset[str]
) -> dict[str, Any]:
    def column(values: list[Any], blank: Any) -> Any:
        whole = np.full((capacity, *blank.shape), blank)
        if values:
            whole[: len(values)] = values
        return whole

    schema = like.schema
    told = [trial.told if trial.status in FINISHED else {} for trial in trials]
    blanks = blank_row(schema._replace(aux_like=None), traits)
    columns = {k: column([t.get(k, b) for t in told], b) for k, b in blanks.items() if k != "aux"}
    finished = [trial.aux if trial.status in FINISHED else None for trial in trials]
    columns["aux"] = aux_columns(finished, shapes_of(schema.aux_like), capacity)
    return {
        "told": columns,
        OUTSIDE: column([trial.outside for trial in trials], np.False_),
        "has_point": column([bool(trial.cells) for trial in trials], np.False_),
        "x": _points_of(like.space, trials, capacity, OUTSIDE in traits),
        "code": column([-1 if t.code is None else t.code for t in trials], np.int32(-1)),
        "status": column([trial.status for trial in trials], np.int32(Status.EMPTY)),
    }


def _points_of(space: Space, trials: Sequence[TrialRecord], capacity: int, is_open: bool) -> Any:
    """As a trace holds them, with zeros wherever there is no cell."""
    parts, layout = {}, space.layout
    spans = layout.spans if any(layout.shapes) else {}
    for (name, parameter), shape in zip(space.parameters.items(), layout.shapes, strict=True):
        if parameter.is_labelled:
            labels = (trial.cells.get(name, parameter.choices[0]) for trial in trials)
            values = parameter.indices(np.fromiter(labels, object), name, is_open)
        else:
            names = [space.names[i] for i in spans[name]] if shape else [name]
            given = [[trial.cells.get(entry, 0) for trial in trials] for entry in names]
            values = _as_numbers(given, parameter.dtype, is_open).T.reshape(len(trials), *shape)
        parts[name] = np.zeros((capacity, *shape), values.dtype)
        parts[name][: len(trials)] = values
    return layout.joined(parts)


def _as_numbers(values: Any, dtype: Any, is_open: bool) -> np.ndarray:
    """A column of integers becomes one of floats for the sake of a value between them."""
    if is_open:
        with np.errstate(invalid="ignore"):
            if ((floats := np.array(values, float)).astype(dtype) != floats).any():
                return floats
    return np.array(values, dtype)


@program()
def _located(space: Space, x: Any, has_point: Array, outside: Array | None) -> tuple[Any, Array]:
    middle = space.decode(jnp.full(space.dim, 0.5), jnp.zeros((), int))
    x = space.where(space.active(x) & has_point[:, None], x, middle)
    return x, unit_of(space, x, outside)


@program()
def _identified(space: Space, unit: Array, inside: Array) -> Array:
    return Region.whole(space, jnp.zeros(1, np.int32), jnp.zeros(1, bool)).identify(unit, inside)


def row_in(held: Held, row: int) -> Held:
    return jax.tree.map(lambda column: np.array(column[row]), held)
