"""A study's queued and excluded points. Call these under `on_host`."""

import contextlib
import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jbo._core.sizes import padded_size
from jbo._core.tables import is_blank
from jbo.host._record import StudyRecord, placed
from jbo.spaces._cells import Cells, cells_in, points_of, request_for
from jbo.spaces._judging import admitted
from jbo.spaces._limits import Request, checked, excluded_radius
from jbo.spaces._space import SAME, Space


def enqueued(record: StudyRecord, cells: Cells) -> StudyRecord:
    space = record.space
    x = admitted(space, points_of(space, [cells]), allow_outside=None, alone=True).x
    if is_excluded(space, record.exclusions, point := cells_in(space, x)[0]):
        raise ValueError(f"{point} has been ruled out. If you try it all the same, use observe")
    return record.replace(queue=(*record.queue, point))


def dequeued(record: StudyRecord, count: int, fixed: Cells) -> StudyRecord:
    """With up to `count` queued points pending. Those with other `fixed` values wait."""
    if not (queue := record.queue):
        return record
    space, given = record.space, _unit(record.space, fixed)
    same = np.asarray(space.same_within(jnp.asarray(given))) if fixed else SAME
    suited = (i for i, p in enumerate(queue) if not (np.abs(_unit(space, p) - given) > same).any())
    if not (due := list(itertools.islice(suited, count))):
        return record
    x = points_of(space, [queue[i] for i in due])
    trials, keys = placed(record.like, x, (), record.trials, False, False)
    queue = tuple(point for i, point in enumerate(queue) if i not in due)
    record = record.replace(queue=queue, like=record.like.replace(keys=keys))
    return record.with_trials(len(record.trials), *trials)


def still_inside(space: Space, queue: Sequence[Cells]) -> tuple[Cells, ...]:
    if not queue:
        return ()
    x, outside, _ = admitted(space, points_of(space, queue, is_open=True), allow_outside=True)
    if lost := list(itertools.compress(queue, outside)):
        warnings.warn(f"these lie outside the new space, and leave the queue: {lost}", stacklevel=4)
    return tuple(itertools.compress(cells_in(space, x), ~outside))


def excluding(record: StudyRecord, cells: Cells) -> StudyRecord:
    space, cells = record.space, _without_inactive(record.space, cells)
    if request_for(space, cells, "x") is None:
        raise ValueError("x names no parameter, and so would rule out every point")
    new, excluded = exclusions(space, [cells]), (*record.excluded, cells)
    queue = tuple(point for point in record.queue if not is_excluded(space, new, point))
    return record.replace(queue=queue, excluded=excluded, exclusions=exclusions(space, excluded))


def request_of(record: StudyRecord, fixed: Cells) -> Request | None:
    request = request_for(record.space, fixed, "fixed")
    if record.exclusions is None:
        return request
    return Request(request.fixed if request else {}, record.exclusions)


def is_excluded(space: Space, found: Any, point: Cells) -> bool:
    """Whether any of these `exclusions` covers it."""
    if found is None:
        return False
    same = np.abs(found[0] - _unit(space, point)) <= np.asarray(excluded_radius(space, found[0]))
    return bool((same | ~found[1]).all(axis=1).any())


def exclusions(space: Space, excluded: Sequence[Cells]) -> Any:
    """As a `Request` has them. Those that today's space cannot reach have no effect."""
    rows = []
    for cells in excluded:
        with contextlib.suppress(ValueError, TypeError):
            rows.append(_unit(space, cells))
    if not rows:
        return None
    unit = np.resize(rows, (padded_size(len(rows), 16), space.dim))  # few shapes to compile
    return np.nan_to_num(unit), ~np.isnan(unit)


def _unit(space: Space, cells: Cells) -> np.ndarray:
    """(d,), with NaN for a parameter that has no cell."""
    request = request_for(space, cells, "x")
    found = checked(space, request.fixed) if request else {}
    return np.array([float(found[i][0]) if i in found else np.nan for i in range(space.dim)])


def _without_inactive(space: Space, cells: Cells) -> Cells:
    """Less what is blank, or is made inactive by the rest."""
    if not space.conditions:
        return cells

    def is_given(name: str) -> bool:
        choices = getattr(space.parameters.get(name), "choices", ())
        return not is_blank(cells[name]) or any(choice is None for choice in choices)

    cells = {name: value for name, value in cells.items() if is_given(name)}
    inactive = space.conditions.inactive_given(
        (request_for(space, cells, "x") or Request({})).fixed
    )
    return {k: v for k, v in cells.items() if space.names.index(k) not in inactive}
