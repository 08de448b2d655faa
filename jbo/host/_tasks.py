"""Past tasks as users bring them, read into the model's inputs. Call these under `on_host`."""

import itertools
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

from jbo._core.checks import as_float
from jbo._core.compilation import program
from jbo._core.pytree import take
from jbo._core.tables import aligned, as_table, has_index, place
from jbo.host._on_host import fetched
from jbo.host._study import Study
from jbo.loop._result import Result
from jbo.rows._rows import Status
from jbo.rows._sheet import unfinished_in
from jbo.spaces._cells import cells_in, points_of
from jbo.spaces._reading import columns_in, read
from jbo.spaces._space import Space

_REACH = -1.0, 2.0  # in the unit cube; what lies further off is no less foreign


class Task(NamedTuple):
    unit: np.ndarray  # (n, d)
    inputs: np.ndarray  # (n, D)
    scores: np.ndarray  # (n,)


def read_tasks(space: Space, tasks: Any, maximize: bool) -> list[Task]:
    if isinstance(tasks, Mapping | str) or not (tasks := list(_each(tasks))):
        raise ValueError("tasks must be a list of one or more (x, values) or Results")
    points, gains = [], []
    for number, task in enumerate(tasks):
        try:
            x, y = _of_result(space, task) if isinstance(task, Result) else _of_pair(space, task)
        except (TypeError, ValueError) as error:
            raise type(error)(f"task {number}: {error}") from None
        is_greater = task.state.maximize[0] if isinstance(task, Result) else maximize
        points.append(fetched(x))
        gains.append(np.where(np.isfinite(y), y if is_greater else -y, -np.inf))
    ends = np.cumsum([len(y) for y in gains])[:-1]
    located = _located(space, jax.tree.map(lambda *parts: np.concatenate(parts), *points))
    units, inputs = (np.split(np.asarray(whole), ends) for whole in located)
    found = []
    for number, (unit, x, y) in enumerate(zip(units, inputs, gains, strict=True)):
        for row, i in np.argwhere(np.isnan(unit))[:1]:
            raise ValueError(f"task {number}: x[{space.names[i]!r}] is blank{place((row,))}")
        if len(np.unique(y)) < 2:
            message = f"task {number} has no two different values, and is left out"
            warnings.warn(message, stacklevel=3)
        else:
            found.append(Task(unit, x, normal_scores(y)))
    if not found:
        raise ValueError("no task has two different values, so there is nothing to learn from")
    return found


def normal_scores(gains: np.ndarray) -> np.ndarray:
    """`Φ⁻¹((rank - ½) / n)`, in which neither a task's scale nor its outliers show."""
    _, group, ties = np.unique(gains, return_inverse=True, return_counts=True)
    return ndtri((np.cumsum(ties) - ties / 2) / len(gains))[group]


def _each(tasks: Any) -> Iterator[Any]:
    """A sweep's stack of results is so many tasks."""
    for task in [tasks] if isinstance(tasks, Result | Study) else tasks:
        if isinstance(task, Study):
            yield task.result()
        elif isinstance(task, Result) and task.state.num_trials.ndim:
            yield from _each(take(task, run) for run in range(len(task.state.num_trials)))
        else:
            yield task


def _of_pair(space: Space, task: Any) -> tuple[Any, np.ndarray]:
    if not isinstance(task, tuple | list) or len(task) != 2:
        raise TypeError(f"it must be a pair (x, values) or a Result, not {task!r:.80}")
    x: Any = task[0] if isinstance(task[0], list | tuple) else as_table(task[0])
    values = aligned(task[1], x.index if has_index(x) else None, "values")
    values = np.asarray(as_float(fetched(values), "values"))
    if (values := values[:, 0] if values.shape[1:] == (1,) else values).ndim != 1:
        raise ValueError(f"values must have shape (n,), of one objective, not {values.shape}")
    unfinished = unfinished_in(x, space.names) if hasattr(x, "columns") else None
    if unfinished is None:  # an exported history has columns of its own
        _check_names(space, _names_in(space, x, values))
    else:
        limits = [as_float(x[k], k) for k in x.columns if re.fullmatch(r"constraint_\d+", str(k))]
        values = np.where(np.any(np.greater(limits, 0), axis=0), np.nan, values)
    x = _read(space, x)
    shape = space.layout.batch_of(x)
    if shape != values.shape:
        raise ValueError(f"x has points of shape {shape}, but values have shape {values.shape}")
    return take((x, values), slice(None) if unfinished is None else unfinished == 0)


def _of_result(space: Space, found: Result) -> tuple[Any, np.ndarray]:
    history, own = found.history, found.state.space
    if len(found.state.maximize) > 1:
        raise ValueError("it has several objectives, and pretrain takes one")
    _check_names(space, own.names)
    status, x = np.asarray(history.status), history.x
    rows = np.flatnonzero((status == Status.DONE) | (status == Status.FAILED))
    is_broken = (np.asarray(history.constraints) > 0).any(axis=1)  # and so no better than a failure
    values = np.where((status == Status.DONE) & ~is_broken, history.value, np.nan)
    # By label, since the choices may have changed. A Study's history has the more exact numbers.
    points = cells_in(
        own, x if own.layout.is_array else take(found.state.rows.x, slice(len(status)))
    )
    if history.curves is None or own.level is None:
        return points_of(space, [points[row] for row in rows], is_open=True), values[rows]
    # A stopped trial's last value is at another level than its rivals', but its curve is not.
    trials, levels, reported = (history.curves[name] for name in ("trial", "level", "value"))
    # That of a trial that was withdrawn, corrected or infeasible teaches nothing.
    stands = np.isin(np.arange(len(status)), trials[reported == values[trials]])
    kept = (stands | (status == Status.FAILED) | (status == Status.PENDING))[trials]
    trials, levels, reported, values = trials[kept], levels[kept], reported[kept], values[rows]
    alone, name = ~np.isin(rows, trials), own.names[own.level]
    reports = [points[row] | {name: level} for row, level in zip(trials, levels, strict=True)]
    x = points_of(space, [points[row] for row in rows[alone]] + reports, is_open=True)
    return x, np.append(values[alone], reported)


def _names_in(space: Space, x: Any, values: np.ndarray) -> Any:
    """Of the parameters, if `x` is read by name. A table may hold its values too."""
    layout = space.layout
    if layout.is_dict and isinstance(x, list | tuple) and x and isinstance(x[0], Mapping):
        return {name for point in x for name in layout.by_name(point)}
    if not hasattr(x, "keys") or (hasattr(x, "columns") and layout.is_array and not layout.headed):
        return space.names
    x = layout.by_name(x)

    def holds_values(name: Any) -> bool:
        column = np.asarray(x[name])
        return column.dtype.kind in "fiu" and np.array_equal(column, values, equal_nan=True)

    return [name for name in x.keys() if name in space.names or not holds_values(name)]  # noqa: SIM118


def _check_names(space: Space, names: Any) -> None:
    spans = {} if space.layout.is_array else space.layout.spans  # an array may come whole
    names = [
        n
        for name in names
        for n in ([space.names[i] for i in spans[name]] if name in spans else [name])
    ]
    needed = itertools.compress(space.names, space.each(lambda parameter: not parameter.when))
    lacking = [name for name in needed if name not in names]
    others = sorted((name for name in names if name not in space.names), key=str)
    causes = [f"lacks {lacking}"] * bool(lacking) + [f"has {others}"] * bool(others)
    if causes:
        raise ValueError(
            f"it {' and '.join(causes)}, but the space has {list(space.names)}: "
            "give it as a table of those, in which a new column holds the value that was used"
        )


def _read(space: Space, x: Any) -> Any:
    """As `read`, but a label need not be one of the space's."""
    if space.labelled:
        x = columns_in(space, x)
        for name, choice in space.labelled.items():
            if name in x and getattr(x[name], "dtype", np.dtype(object)).kind not in "iu":
                cells = np.fromiter(x[name], object)
                x[name] = jnp.asarray(choice.indices(cells, f"x[{name!r}]", is_open=True))
    return read(space, x)


@program()
def _located(space: Space, x: Any) -> tuple[Array, Array]:
    unit = jnp.clip(space.locate(space.conform(x)), *_REACH)
    return unit, space.opened().embed(unit)
