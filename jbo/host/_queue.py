"""A study's queued and excluded points. Call these under `on_host`."""

import contextlib
import itertools
import warnings
from typing import Any

import numpy as np

from jbo._core.sizes import padded_size
from jbo._core.tables import is_blank
from jbo.host._cells import as_cells, cells_in, in_trace, request_for
from jbo.host._ledger import Cells, Ledger
from jbo.loop._observe import observe_rows
from jbo.loop._records import Outcome, Status
from jbo.loop._state import State
from jbo.spaces._conditional import Conditional
from jbo.spaces._judging import judged, refuse
from jbo.spaces._limits import SAME, Request, checked, excluded_radius
from jbo.spaces._space import Space

Exclusions = tuple[np.ndarray, np.ndarray] | None  # as a `Request` has them


def enqueued(space: Space, ledger: Ledger, excluded: Exclusions, x: Any) -> Ledger:
    held = space.read(in_trace(space, [as_cells(space, x)]))
    conformed, outside, _ = judged(space, held)
    refuse(space, held, outside, alone=True)
    (point,) = cells_in(space, conformed, [0])
    if is_excluded(space, excluded, point):
        raise ValueError(f"{point} has been ruled out. If you try it all the same, use observe")
    return ledger.replace(queue=(*ledger.queue, point))


def dequeued(
    space: Space, state: State, ledger: Ledger, count: int, fixed: Cells
) -> tuple[State, Ledger]:
    """With up to `count` queued points pending. Those with other `fixed` values wait."""
    if not (queue := ledger.queue):
        return state, ledger
    given = _unit(space, fixed)
    suited = (i for i, p in enumerate(queue) if not (np.abs(_unit(space, p) - given) > SAME).any())
    if not (due := list(itertools.islice(suited, count))):
        return state, ledger
    x = in_trace(space, [queue[i] for i in due])
    untold = Outcome(np.full((len(due), len(state.maximize)), np.nan))
    state = observe_rows(state, x, untold, np.full(len(due), Status.PENDING), False)
    return state, ledger.replace(queue=tuple(p for i, p in enumerate(queue) if i not in due))


def still_inside(space: Space, queue: list[Cells]) -> tuple[Cells, ...]:
    if not queue:
        return ()
    x, outside, _ = judged(space, space.read(in_trace(space, queue, is_open=True)))
    is_outside: Any = np.asarray(outside).any(axis=1)
    if lost := [point for point, out in zip(queue, is_outside, strict=True) if out]:
        warnings.warn(f"these lie outside the new space, and leave the queue: {lost}", stacklevel=4)
    return tuple(cells_in(space, x, np.flatnonzero(~is_outside)))


def excluding(space: Space, ledger: Ledger, x: Any) -> Ledger:
    cells = _without_inactive(space, as_cells(space, x))
    if request_for(space, cells, "x") is None:
        raise ValueError("x names no parameter, and so would rule out every point")
    new = exclusions(space, (cells,))
    queue = tuple(point for point in ledger.queue if not is_excluded(space, new, point))
    return ledger.replace(queue=queue, excluded=(*ledger.excluded, cells))


def exclusions(space: Space, excluded: tuple[Cells, ...]) -> Exclusions:
    """Those that today's space cannot reach have no effect."""
    rows = []
    for cells in excluded:
        with contextlib.suppress(ValueError, TypeError):
            rows.append(_unit(space, cells))
    if not rows:
        return None
    unit = np.resize(rows, (padded_size(len(rows), 16), space.dim))  # few shapes to compile
    return np.nan_to_num(unit), ~np.isnan(unit)


def is_excluded(space: Space, excluded: Exclusions, point: Cells) -> bool:
    if excluded is None:
        return False
    same = np.abs(excluded[0] - _unit(space, point)) <= excluded_radius(space)
    return bool((same | ~excluded[1]).all(axis=1).any())


def _unit(space: Space, cells: Cells) -> np.ndarray:
    """(d,), with NaN for a parameter that has no cell."""
    request = request_for(space, cells, "x")
    found = checked(space, request.fixed) if request else {}
    return np.array([float(found[i][0]) if i in found else np.nan for i in range(space.dim)])


def _without_inactive(space: Space, cells: Cells) -> Cells:
    """Less what is blank, or is made inactive by the rest."""
    if not isinstance(space, Conditional):
        return cells

    def is_given(name: str) -> bool:
        choices = getattr(space.parameters[name], "choices", ())
        return not is_blank(cells[name]) or any(choice is None for choice in choices)

    cells = {name: value for name, value in cells.items() if is_given(name)}
    inactive = space.inactive_given((request_for(space, cells, "x") or Request({})).fixed)
    return {k: v for k, v in cells.items() if space.names.index(k) not in inactive}
