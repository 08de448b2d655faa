"""A trial as plain values, and the one function that makes a state of a list of them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.compilation import program
from jbo.host._aux import Aux, aux_columns, shapes_of
from jbo.host._on_host import capacity_for
from jbo.loop._init import blank_row, fitting_memory, modelled_in
from jbo.loop._observe import unit_of
from jbo.loop._state import State
from jbo.rows._columns import Held
from jbo.rows._rows import Rows, Status
from jbo.spaces import Region
from jbo.spaces._cells import Cells
from jbo.spaces._space import Space

FINISHED = Status.DONE, Status.FAILED


class Report(NamedTuple):
    level: float
    value: float
    cost: float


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

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    @property
    def is_tried(self) -> bool:
        return self.status != Status.CANCELLED and not self.outside


def state_of(trials: Sequence[TrialRecord], like: State, room: int = 0) -> State:
    """With `room` for more. `like` gives the problem, the keys and the memory, but not the rows."""
    capacity = max(like.capacity, capacity_for(len(trials) + room))
    rows = _rows_of(trials, like, capacity)
    state = like.replace(rows=rows, num_trials=np.array(len(trials), np.int32))
    afresh = modelled_in(rows) != modelled_in(like.rows)
    if afresh or capacity != like.capacity:
        state = state.replace(memory=fitting_memory(state, afresh))
    return state


def _rows_of(trials: Sequence[TrialRecord], like: State, capacity: int) -> Rows:
    def column(values: list[Any], blank: Any) -> Any:
        whole = np.full((capacity, *np.shape(blank)), blank)
        whole[: len(values)] = np.reshape(values, (len(values), *np.shape(blank)))
        return whole

    schema = like.schema
    told = [trial.told if trial.status in FINISHED else {} for trial in trials]
    blanks = blank_row(schema._replace(aux_like=None), set().union(*told))
    columns = {k: column([t.get(k, b) for t in told], b) for k, b in blanks.items() if k != "aux"}
    finished = [trial.aux if trial.status in FINISHED else None for trial in trials]
    columns["aux"] = aux_columns(finished, shapes_of(schema.aux_like), capacity)
    outside = column([trial.outside for trial in trials], False)
    has_point = column([bool(trial.cells) for trial in trials], False)
    x = _points_of(like.space, trials, capacity, bool(outside.any()))
    x, unit = _located(like.space, x, has_point, marked := outside if outside.any() else None)
    if any(trial.code is None for trial in trials):
        code = _identified(like.space, unit, has_point & ~outside)
    else:
        code = column([trial.code for trial in trials], np.int32(-1))
    status = column([trial.status for trial in trials], np.int32(Status.EMPTY))
    return Rows(x=x, unit=unit, code=code, status=status, told=columns, outside=marked)


def _points_of(space: Space, trials: Sequence[TrialRecord], capacity: int, is_open: bool) -> Any:
    """As a trace holds them, with zeros wherever there is no cell."""
    parts, layout = {}, space.layout
    for (name, parameter), shape in zip(space.parameters.items(), layout.shapes, strict=True):
        if parameter.is_labelled:
            labels = (trial.cells.get(name, parameter.choices[0]) for trial in trials)
            values = parameter.indices(np.fromiter(labels, object), name, is_open)
        else:
            names = [space.names[i] for i in layout.spans[name]] if shape else [name]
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
