"""Optuna's intermediate values as curves, and the pruner that judges them."""

import math
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from jbo._core.checks import as_count
from jbo.host._curves import Curves, goes_on, rung_passed


class Pruner(optuna.pruners.BasePruner):
    """Stops a trial as `Study.report` would: if it is NaN, or not among the best at a rung.

    `max_step` is the last step of a whole run. A jbo `Sampler` in the same study then learns from
    the same curves, and searches more broadly, since a poor trial costs little.

    >>> import optuna
    >>> from jbo.integrations.optuna import Pruner, Sampler
    >>> study = optuna.create_study(sampler=Sampler(seed=0), pruner=Pruner(max_step=9))
    >>> for loss in (1.0, 2.0):
    ...     trial = study.ask()
    ...     trial.report(loss, step=1)
    ...     print(trial.should_prune())
    False
    True
    """

    def __init__(self, max_step: int) -> None:
        self._max_step = as_count(max_step, "max_step", minimum=2)
        self._asked: dict[tuple[Any, ...], tuple[float, float]] = {}  # the last two steps

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        if not all(map(math.isfinite, trial.intermediate_values.values())):
            return True
        sign = -1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else 1
        # From the last time that it was asked: an objective may report more often than that.
        running = study.study_name, trial.number, trial.datetime_start
        before, level = self._asked.get(running, (-math.inf, -math.inf))
        if trial.last_step is not None and trial.last_step > level:
            before, level = self._asked[running] = level, trial.last_step
        if (rung := rung_passed(before, level, 1, self._max_step)) is None:
            return False
        others = (t for t in study.get_trials(deepcopy=False) if t.number != trial.number)
        rivals = curves_of([t for t in others if not _is_infeasible(t)])
        return not goes_on(trial.number, curves_of([trial]), rivals, rung, sign)


def curves_of(trials: Sequence[FrozenTrial]) -> Curves:
    """Each is numbered by its place in `trials`."""
    reports = (sorted(trial.intermediate_values.items()) for trial in trials)
    return Curves.of([[(step, value, 1.0) for step, value in curve] for curve in reports])


def _is_infeasible(trial: FrozenTrial) -> bool:
    return trial.state == TrialState.COMPLETE and any(v > 0 for v in trial.constraints.values())
