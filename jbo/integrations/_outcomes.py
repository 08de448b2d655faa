"""What Optuna's trials came to, as finite numbers that a model can learn from."""

from collections.abc import Sequence

import numpy as np
from optuna.trial import FrozenTrial, TrialState

from jbo.integrations._pruner import curves_of


def constraint_names(trials: Sequence[FrozenTrial]) -> list[str]:
    return sorted(
        {name for t in trials if t.state == TrialState.COMPLETE for name in t.constraints}
    )


def outcomes_of(
    trials: Sequence[FrozenTrial], maximize: tuple[bool, ...], limits: list[str], by_curves: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The values (n, objectives), NaN if there are none, and the constraints (n, limits)."""
    values = np.full((len(trials), len(maximize)), np.nan)
    for row, trial in enumerate(trials):
        if trial.state == TrialState.COMPLETE:
            values[row] = trial.values
    for column, sign in zip(values.T, np.where(maximize, -1, 1), strict=True):
        column[:] = sign * _finite(sign * column)
    if len(maximize) == 1:
        sign = -1 if maximize[0] else 1
        filled = _with_best_reports if by_curves and _end_as_reported(trials) else _with_forecasts
        values[:, 0] = sign * filled(trials, sign * values[:, 0], sign)

    done = ~np.isnan(values).any(axis=1)
    constraints = np.full((len(trials), len(limits)), np.nan)
    for column, name in zip(constraints.T, limits, strict=True):
        readings = np.array([trial.constraints.get(name, np.nan) for trial in trials])
        column[done] = _met_unless_set(readings)[done]
    return values, constraints


def _finite(losses: np.ndarray) -> np.ndarray:
    """To Optuna an infinite value is a result, so it becomes the best or the worst finite one."""
    finite = losses[np.isfinite(losses)]
    if not finite.size:
        return np.clip(losses, -1, 1)
    margin = 0 if np.ptp(finite) else abs(finite[0]) or 1  # or it would tie with them all
    return np.clip(losses, finite.min() - margin, finite.max() + margin)


def _met_unless_set(readings: np.ndarray) -> np.ndarray:
    """Optuna counts a constraint that a trial did not set as met, so it gets a typical margin."""
    finite = readings[np.isfinite(readings)]
    sizes, met = np.abs(finite[finite != 0]), finite[finite <= 0]
    typical = np.median(sizes) if sizes.size else 1.0
    return np.nan_to_num(
        readings,
        nan=np.median(met) if met.size else -typical,
        neginf=finite.min(initial=-typical),
        posinf=finite.max(initial=typical),
    )


def _end_as_reported(trials: Sequence[FrozenTrial]) -> bool:
    """Whether the reports are of the objective itself, and not of a stand-in on another scale."""
    completed = (t for t in trials if t.state == TrialState.COMPLETE and t.intermediate_values)
    return all(t.value in t.intermediate_values.values() for t in completed)


def _with_best_reports(trials: Sequence[FrozenTrial], losses: np.ndarray, sign: int) -> np.ndarray:
    """`losses` (n,), with the best so far for each trial that has a curve, as a `Study` has it."""
    curves, losses = curves_of(trials), losses.copy()
    for row, best in zip(curves.last.trial, curves.best(sign)[:, 0], strict=True):
        if trials[row].state in (TrialState.COMPLETE, TrialState.PRUNED):
            losses[row] = np.fmin(losses[row], best if np.isfinite(best) else np.nan)
    return losses


def _with_forecasts(trials: Sequence[FrozenTrial], losses: np.ndarray, sign: int) -> np.ndarray:
    """`losses` (n,), with a forecast for each pruned trial whose last report was finite."""
    curves = []  # of the completed trials: their steps, their reports and how they ended
    for trial, loss in zip(trials, losses, strict=True):
        reports = [(s, v) for s, v in sorted(trial.intermediate_values.items()) if np.isfinite(v)]
        if reports and not np.isnan(loss):
            curves.append((*(np.array(reports) * [1, sign]).T, loss))
    ends, best = np.sort([end for *_, end in curves]), np.nanmin(losses, initial=np.inf)
    losses, at_step = losses.copy(), {}
    for row, trial in enumerate(trials):
        if trial.state == TrialState.PRUNED and (step := trial.last_step) is not None:
            last = sign * trial.intermediate_values[step]
            if step not in at_step:
                at_step[step] = np.sort([np.interp(step, *curve) for *curve, _ in curves])
            if np.isfinite(last):
                forecast = _forecast(last, at_step[step], ends) if curves else last
                losses[row] = max(forecast, best) if best < np.inf else forecast
    return losses


def _forecast(report: float, reports: np.ndarray, ends: np.ndarray) -> float:
    """A trial ends where it now ranks: among the completed ones' `ends`, as among `reports`.

    Beyond the worst of them, its distance shrinks as the distances between them did.
    """
    spans = np.ptp(reports), np.ptp(ends)
    rate = spans[1] / spans[0] if min(spans) > 0 else 1.0
    return np.interp(report, reports, ends) + rate * max(report - reports[-1], 0)
