"""Carry a study's trials into another space, or to another strategy. Call it under `on_host`."""

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np

from jbo._core.compilation import program
from jbo._core.pytree import take
from jbo.host._cells import cells_in, in_trace, relocated
from jbo.host._host_state import first_state
from jbo.host._ledger import Cells, Ledger
from jbo.host._queue import still_inside
from jbo.host._reports import ends_in, fidelity_of
from jbo.loop._records import Status
from jbo.loop._state import State, first_memory, resize
from jbo.spaces._judging import judged
from jbo.spaces._labels import describe
from jbo.spaces._mixture import Part
from jbo.spaces._space import Space

_TOLD = "status", "constraints", "noise_variance", "aux", "cost"
_first_memory = program()(first_memory)


def with_strategy(state: State, strategy: Any) -> State:
    state = state.replace(strategy=_blank(state, state.space, strategy).strategy, memory=None)
    return state.replace(memory=_first_memory(state))


def carried(
    old_space: Space, old: State, ledger: Ledger, space: Space, strategy: Any, earlier: Cells
) -> tuple[State, Ledger]:
    state, count = _blank(old, space, strategy), int(old.num_trials)
    state = state if state.capacity == old.capacity else resize(state, old.capacity)
    points = cells_in(old_space, old.table.x, range(count), ledger.former)
    points = [_as_known(ledger, row, cells, earlier) for row, cells in enumerate(points)]
    ends, value = ends_in(space, old, ledger.curves), np.array(old.table.value)
    for row, level, reported in zip(ends.trial, ends.level.tolist(), ends.value, strict=True):
        points[row][fidelity_of(old_space, "a curve")[0]], value[row] = level, reported
    points += ledger.queue
    try:
        new = _missing(space, points, earlier)
        points = [point | cells for point, cells in zip(points, new, strict=True)]
        if count:
            state, ledger = relocated(space, state, ledger, dict(enumerate(points[:count])), True)
    except (TypeError, ValueError) as error:
        error.add_note("That is of the trials so far, which the new space must be able to hold.")
        raise
    guessed = {
        row: {k: v for k, v in (ledger.guessed.get(row, {}) | cells).items() if k not in earlier}
        for row, cells in enumerate(new[:count])
    }
    told = {name: getattr(old.table, name) for name in _TOLD} | {"value": jnp.asarray(value)}
    table = state.table.replace(**told, **_gradients(old, space))
    state = old.replace(space=state.space, strategy=state.strategy, table=table, memory=None)
    if has_results_inside(old) and not has_results_inside(state):
        warnings.warn("every result lies outside the new space, so none is the best", stacklevel=3)
    ledger = ledger.with_rows("guessed", guessed).replace(queue=still_inside(space, points[count:]))
    return state.replace(memory=_first_memory(state)), ledger


def rejudged(space: Space, state: State, ledger: Ledger) -> tuple[State, Ledger]:
    """A file holds only a constraint's name, and its code may have been edited since."""
    count, before = int(state.num_trials), state.table.outside
    now = np.asarray(judged(state.space, state.table.x)[1]).any(axis=1)
    if np.asarray(now != (False if before is None else before))[:count].any():
        return carried(space, state, ledger, space, None, {})
    return state, ledger.replace(queue=still_inside(space, list(ledger.queue)))


def has_results_inside(state: State) -> bool:
    done, outside = np.asarray(state.table.status) == Status.DONE, state.table.outside
    return bool(np.any(done if outside is None else done & ~np.asarray(outside)))


def _blank(old: State, space: Space, strategy: Any) -> State:
    return first_state(
        space,
        0,
        old.strategy if strategy is None else strategy,
        maximize=old.maximize,
        num_objectives=len(old.maximize),
        num_constraints=old.table.constraints.shape[1],
        aux_like=take(old.table.aux, 0),
    )


def _as_known(ledger: Ledger, row: int, cells: Cells, earlier: Cells) -> Cells:
    """With its former cells, and without a guess that `earlier` now replaces."""
    guesses = {(k, describe(v)) for k, v in ledger.guessed.get(row, {}).items() if k in earlier}
    cells = ledger.former.get(row, {}) | cells
    return {k: v for k, v in cells.items() if (k, describe(v)) not in guesses}


def _missing(space: Space, points: list[Cells], earlier: Cells) -> list[Cells]:
    """For each point, a value for every active parameter that it lacks."""
    if not points:
        return []
    middle = space.decode(jnp.full((1, space.dim), 0.5), jnp.zeros(1, int))
    (usual,) = cells_in(space, middle, [0], inactive=True)
    parts = [name for i, name in enumerate(space.names) if isinstance(space.parameter(i), Part)]
    usual |= dict.fromkeys(parts, 0.0) | earlier  # a new ingredient was in no earlier mixture
    x = space.read(in_trace(space, [usual | point for point in points], is_open=True))
    new = [
        {k: usual[k] for k, applies in zip(space.names, row, strict=True) if applies and k not in p}
        for p, row in zip(points, np.asarray(space.active(x)), strict=True)
    ]
    lacking = set().union(*new)
    for name in sorted(lacking - {*earlier, *parts}):
        warnings.warn(
            f"earlier trials are taken to have had {name!r} = {usual[name]!r}: "
            f"give their real value by change(earlier={{{name!r}: ...}})",
            stacklevel=4,
        )
    for name in sorted(earlier.keys() - lacking):
        warnings.warn(f"earlier[{name!r}] is not used, since no trial lacks it", stacklevel=4)
    return new


def _gradients(old: State, space: Space) -> dict[str, Any]:
    """Each parameter keeps its own."""
    if old.table.gradient is None or space.levels.all():
        return {}
    names = old.space.names
    columns = np.array([names.index(name) if name in names else -1 for name in space.names])
    known = old.table.gradient_mask[..., columns] & (columns >= 0) & (space.levels == 0)
    gradient = jnp.where(known, old.table.gradient[..., columns], 0)
    return {"gradient": gradient, "gradient_mask": known}
