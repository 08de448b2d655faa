"""A study's partial results. Call these under `on_host`.

A trial keeps its curve, and once it has ended, is told its last report and its whole cost.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jbo._core.checks import as_float
from jbo.host._aux import read_aux
from jbo.host._curves import Curves, goes_on, rung_passed
from jbo.host._record import StudyRecord, rows_told, told, top_of
from jbo.host._trials import FINISHED, Report, TrialRecord
from jbo.plugins._costs import charged
from jbo.rows._columns import Held
from jbo.rows._outcome import Outcome, is_done
from jbo.rows._rows import Status
from jbo.spaces._cells import as_cells
from jbo.spaces._space import Space

_FREE_FAILURES = 10


def fidelity_of(space: Space, what: str) -> tuple[str, Any]:
    """The name and the parameter."""
    if space.level is None:
        raise ValueError(
            f"{what} needs a Fidelity in the space, such as jbo.spaces.Fidelity(1, 50)"
        )
    return space.names[space.level], space.parameter(space.level)


def whole_levels(space: Space) -> tuple[str, range]:
    name, levels = fidelity_of(space, "an objective that is a generator")
    if not levels.count:
        raise ValueError(f"a generator needs integer levels, but {name!r} is {levels}: use report")
    return name, range(levels.lower, levels.upper + 1)


def as_level(space: Space, level: Any) -> float:
    name, levels = fidelity_of(space, "report")
    number = as_float(level, "level")
    if number.ndim or not levels.lower <= number <= levels.upper or (levels.count and number % 1):
        raise ValueError(f"level must be a value of {name!r}, a {levels}, not {level!r:.80}")
    return float(number)


def has_curve(space: Space, trial: TrialRecord) -> bool:
    return bool(trial.curve) and space.level is not None


def has_curves(record: StudyRecord) -> bool:
    return record.space.level is not None and any(record.trials.summaries(_any_curve))


def is_plain(record: StudyRecord) -> bool:
    """Whether it is known to be told one result for each level that it asks for."""
    return any(record.trials.summaries(_any_told)) and not has_curves(record)


def _any_told(rows: range, trials: Sequence[TrialRecord]) -> bool:
    return any(trial.status == Status.DONE and not trial.source for trial in trials)


def _any_curve(rows: range, trials: Sequence[TrialRecord]) -> bool:
    return any(trial.curve for trial in trials)


def reported(
    record: StudyRecord, row: int, level: float, outcome: Outcome, is_wanted: bool | None
) -> StudyRecord:
    """With one more report, and ended there if the trial is over, or was already."""
    record = _with_report(record, row, level, outcome)
    if record.trials[row].status in FINISHED or not (
        is_wanted or _is_worth_more(record, row, level)
    ):
        return _ended(record, row, outcome, None, False)
    return record


def told_last(
    record: StudyRecord, row: int, outcome: Outcome, x: Any, is_open: bool
) -> StudyRecord:
    """A new value is a report at `x`'s level, or at the one asked, unless the curve is past it."""
    space, trial = record.space, record.trials[row]
    if not repeats_report(trial, outcome):
        name, cells = fidelity_of(space, "a curve")[0], as_cells(space, x)
        asked = float(max(trial.cells[name], trial.curve[-1].level))
        level = as_level(space, cells[name]) if name in cells else asked
        return _ended(_with_report(record, row, level, outcome), row, outcome, x, is_open)
    is_rerun = any(r.level == trial.latest and _is_told(r, outcome.value) for r in trial.curve)
    return _ended(record, row, outcome, x, is_open, as_told=not is_rerun)


def repeats_report(trial: TrialRecord, outcome: Outcome) -> bool:
    value, last = np.ravel(outcome.value), trial.curve[-1]
    if len(value) != np.size(last.value):
        return False
    is_same = any(_is_told(report, value) for report in trial.curve)
    return is_same or not (last.is_sound or np.isfinite(value).any())


def _is_told(report: Report, value: np.ndarray) -> bool:
    if value.size == 1:  # which is asked of every rival
        return report.value == value.item() and math.isfinite(report.value)
    return report.is_sound and np.array_equal(
        np.ravel(report.value), np.ravel(value), equal_nan=True
    )


def report_of(level: float, held: Held, cost: float) -> Report:
    """If the outcome has failed, none of its values is finite."""
    (value,), (is_sound,) = np.asarray(held["value"]), np.asarray(is_done(held))
    return Report.of(level, np.where(is_sound | ~np.isfinite(value), value, np.nan), cost)


def _with_report(record: StudyRecord, row: int, level: float, outcome: Outcome) -> StudyRecord:
    """A level that is run again takes the new value, and has cost both runs."""
    trial, held = record.trials[row], rows_told(outcome, record.like, (), {})
    read_aux(outcome.aux, record.aux_shapes)  # so that it is refused now
    cost = np.sum(charged(held.get("cost"), level - _level_before(trial, level, 0.0))).item()
    cost += sum(report.cost for report in trial.curve if report.level == level)
    curve = sorted([*(r for r in trial.curve if r.level != level), report_of(level, held, cost)])
    return record.with_trials(row, trial.replace(curve=tuple(curve), latest=level))


def _ended(
    record: StudyRecord, row: int, outcome: Outcome, x: Any, is_open: bool, as_told: bool = False
) -> StudyRecord:
    """At its divergence, or else at its last report; with that one's value, unless `as_told`."""
    space, trial = record.space, record.trials[row]
    end = next((r for r in trial.curve if not r.is_sound), trial.curve[-1])
    value = outcome.value if as_told and end.is_sound else np.array(end.value)
    outcome = outcome.replace(value=value, cost=_cost_of(trial.curve))
    cells = {fidelity_of(space, "a curve")[0]: end.level} | as_cells(space, x)
    return told(record, row, outcome, cells, is_open or trial.outside or x is None)


def _is_worth_more(record: StudyRecord, row: int, level: float) -> bool:
    space, trial = record.space, record.trials[row]
    levels, (own,) = fidelity_of(space, "report")[1], [r for r in trial.curve if r.level == level]
    if not own.is_sound or level >= levels.upper:
        return False
    before = _level_before(trial, level, -math.inf)
    rung = rung_passed(before, level, float(levels.lower), float(levels.upper))
    if rung is None or level < trial.curve[-1].level:  # a run that was cut off has got past here
        return True
    return goes_on(row, Curves.of([trial.curve]), rivals_of(record, row), rung, signs_of(record))


def rivals_of(record: StudyRecord, row: int) -> Curves:
    space, trial = record.space, record.trials[row]

    def as_rival(other: TrialRecord) -> Sequence[Report]:
        is_broken = other.status == Status.DONE and (other.told["constraints"] > 0).any()
        return () if other is trial or is_broken else _standing(space, other)

    return Curves.of(list(map(as_rival, record.trials)))


def spent(record: StudyRecord) -> float:
    name = None if record.space.level is None else record.space.names[record.space.level]
    finished = [trial for trial in record.trials if trial.status in FINISHED]
    costs = np.array([trial.told.get("cost", -1) for trial in finished], float)
    levels = None if name is None else np.array([trial.cells[name] for trial in finished], float)
    running = sum(running_costs(record))
    total = float(np.sum(charged(costs, levels)) + running)
    if record.count(Status.DONE):
        return total
    # Until one succeeds, the unit of cost is not known. But failures must not go on for ever.
    known = float(np.sum(np.maximum(costs, 0)) + running)
    return known if len(finished) < _FREE_FAILURES else max(total, len(finished))


def usual_cost(record: StudyRecord) -> float:
    """Of one level, for a report that has none of its own; 0 while that is not known."""
    curves = [[report for report in trial.curve if report.is_sound] for trial in record.trials]
    return sum(map(_cost_of, curves)) / max(sum(map(len, curves)), 1)


def running_costs(record: StudyRecord) -> list[float]:
    """What each trial has cost so far, if it is pending."""
    return [_cost_of(t.curve) if t.status == Status.PENDING else 0.0 for t in record.trials]


def lifted(record: StudyRecord) -> list[TrialRecord]:
    """The trials as a strategy should see them: all at one level, with their best values so far.

    A stopped trial then counts as worse than those that beat it, which is all that is known.
    """
    top, signs = top_of(record.space), signs_of(record)

    def shown(trial: TrialRecord) -> TrialRecord:
        held = {column: cell for column, cell in trial.told.items() if column != "cost"}
        if trial.status == Status.DONE and (curve := _standing(record.space, trial)):
            values = np.reshape([report.value for report in curve], (len(curve), -1))
            if np.isfinite(values).any(axis=1).all():
                held["value"] = signs * np.fmin.reduce(signs * values)
        return trial.replace(cells=trial.cells | top, told=held, code=None)

    return list(map(shown, record.trials))


def within(space: Space, old: Space, trial: TrialRecord) -> TrialRecord:
    """A finished curve ends at its last report that does not pass a new `space`'s upper level."""
    if space.level is None or not has_curve(old, trial) or trial.status != Status.DONE:
        return trial
    if not (_standing(old, trial) and (curve := _up_to(space, trial.curve))):
        return trial
    cells = trial.cells | {fidelity_of(old, "a curve")[0]: curve[-1].level}
    return trial.replace(cells=cells, told=trial.told | {"value": np.ravel(curve[-1].value)})


def _standing(space: Space, trial: TrialRecord) -> Sequence[Report]:
    """Its curve, unless it has been withdrawn, or corrected to another value."""
    if not (curve := _up_to(space, trial.curve)) or trial.status != Status.DONE:
        return () if trial.status == Status.CANCELLED else curve
    reports = curve[-1:] if trial.is_corrected else reversed(curve)
    return curve if any(_is_told(report, trial.told["value"]) for report in reports) else ()


def _up_to(space: Space, curve: Sequence[Report]) -> Sequence[Report]:
    upper = float(next(p.goal for p in space.parameters.values() if p.goal is not None))
    return [report for report in curve if report.level <= upper]


def _cost_of(curve: Sequence[Report]) -> float:
    return math.fsum(report.cost for report in curve)


def _level_before(trial: TrialRecord, level: float, otherwise: float) -> float:
    return max((r.level for r in trial.curve if r.level < level), default=otherwise)


def signs_of(record: StudyRecord) -> np.ndarray:
    """That make losses of the values."""
    return np.where(record.like.maximize, -1.0, 1.0)
