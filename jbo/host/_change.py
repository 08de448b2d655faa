"""Carry a study's trials into another space, or to another strategy. Call it under `on_host`."""

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np

from jbo._core.pytree import take
from jbo.host import _reports
from jbo.host._on_host import first_state
from jbo.host._queue import exclusions, still_inside
from jbo.host._record import StudyRecord, moved
from jbo.host._trial_list import TrialList
from jbo.host._trials import TrialRecord, state_of
from jbo.loop._state import State
from jbo.rows._columns import columns_in
from jbo.rows._rows import Status
from jbo.spaces._cells import Cells, as_cells, cells_in, points_of
from jbo.spaces._judging import admitted
from jbo.spaces._labels import describe
from jbo.spaces._mixture import Part
from jbo.spaces._space import Space


def with_strategy(record: StudyRecord, strategy: Any) -> StudyRecord:
    return record.replace(like=state_of(record.trials, _like(record.like, record.space, strategy)))


def carried(record: StudyRecord, space: Space, strategy: Any, earlier: Any) -> StudyRecord:
    old, like = record.space, _like(record.like, space, strategy)
    tree, space, earlier = space.tree, like.space, as_cells(like.space, earlier, "earlier")
    trials = [_reports.within(space, old, trial) for trial in record.trials]
    points = [*(_as_known(trial, earlier) for trial in trials), *record.queue]
    try:
        new = _missing(space, points, earlier)
        points = [point | cells for point, cells in zip(points, new, strict=True)]
        trials = moved(space, trials, points[: len(trials)], [], True) if trials else []
    except (TypeError, ValueError) as error:
        error.add_note("That is of the trials so far, which the new space must be able to hold.")
        raise
    for row, (trial, cells) in enumerate(zip(trials, new, strict=False)):
        held = dict(trial.told)
        for column in columns_in(trial.told):
            held = column.moved(held, old, space)
        guessed = {k: v for k, v in (trial.guessed | cells).items() if k not in earlier}
        trials[row] = trial.replace(told=held, guessed=guessed)
    if _has_results(record.trials) and not _has_results(trials):
        warnings.warn("every result lies outside the new space, so none is the best", stacklevel=3)
    return record.replace(
        tree=tree,
        like=state_of(trials, like),
        trials=TrialList(trials),
        queue=still_inside(space, points[len(trials) :]),
        exclusions=exclusions(space, record.excluded),
    )


def is_misjudged(record: StudyRecord) -> bool:
    """A file holds only a constraint's name, and its code may have been edited since."""
    if (space := record.space).constraints is None:
        return False
    now = admitted(space, state_of(record.trials, record.like).rows.x, allow_outside=True).outside
    if any(is_out != trial.outside for trial, is_out in zip(record.trials, now, strict=False)):
        return True
    queued = record.queue and points_of(space, record.queue, is_open=True)
    return bool(record.queue and admitted(space, queued, allow_outside=True).outside.any())


def rejudged(record: StudyRecord) -> StudyRecord:
    return carried(record, record.space, None, None).replace(tree=record.tree)


def _has_results(trials: Any) -> bool:
    return any(trial.status == Status.DONE and trial.is_tried for trial in trials)


def _like(old: State, space: Space, strategy: Any) -> State:
    return first_state(
        space,
        0,
        old.strategy if strategy is None else strategy,
        maximize=old.maximize,
        num_objectives=old.schema.objectives,
        num_constraints=old.schema.constraints,
        aux_like=take(old.rows.told["aux"], 0),
    ).replace(names=old.names, keys=old.keys, faults=old.faults)


def _as_known(trial: TrialRecord, earlier: Cells) -> Cells:
    """With its former cells, and without a guess that `earlier` now replaces."""
    guesses = {(k, describe(v)) for k, v in trial.guessed.items() if k in earlier}
    return {
        k: v for k, v in (trial.former | trial.cells).items() if (k, describe(v)) not in guesses
    }


def _missing(space: Space, points: list[Cells], earlier: Cells) -> list[Cells]:
    """For each point, a value for every active parameter that it lacks."""
    if not points:
        return []
    middle = space.decode(jnp.full((1, space.dim), 0.5), jnp.zeros(1, int))
    (usual,) = cells_in(space, middle, inactive=True)
    parts = [name for name, parameter in space.parameters.items() if isinstance(parameter, Part)]
    usual |= dict.fromkeys(parts, 0.0) | earlier  # a new ingredient was in no earlier mixture
    x = points_of(space, [usual | point for point in points], is_open=True)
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
