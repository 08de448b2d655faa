"""A study's partial results. Call these under `on_host`.

A trial's row holds its last report and its whole cost; the ledger holds its curve.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jbo._core.checks import as_float
from jbo._core.compilation import program
from jbo.host._cells import as_cells
from jbo.host._curves import Curves, goes_on, rung_passed
from jbo.host._ledger import Cells, Ledger
from jbo.host._outcomes import admitting_aux, amended
from jbo.loop._ask_tell import as_rows, reopen, settled
from jbo.loop._records import Outcome, Status
from jbo.loop._state import State, located, points_at_top
from jbo.spaces._space import Space


def fidelity_of(space: Space, what: str) -> tuple[str, Any]:
    """The name and the parameter."""
    if space.fidelity is None:
        raise ValueError(
            f"{what} needs a Fidelity in the space, such as jbo.spaces.Fidelity(1, 50)"
        )
    return space.names[space.fidelity], space.parameter(space.fidelity)


def as_level(space: Space, level: Any) -> float:
    name, levels = fidelity_of(space, "report")
    number = as_float(level, "level")
    if number.ndim or not levels.lower <= number <= levels.upper or (levels.count and number % 1):
        raise ValueError(f"level must be a value of {name!r}, a {levels}, not {level!r:.80}")
    return float(number)


def level_told(space: Space, state: State, curves: Curves, row: int, x: Any) -> float:
    """That of `tell`'s `x`, or else the one that was asked, unless the curve has passed it."""
    name, cells = fidelity_of(space, "a curve")[0], as_cells(space, x)
    asked = max(np.asarray(state.table.x[name])[row], curves.of(row).level[-1])
    return as_level(space, cells[name]) if name in cells else float(asked)


def with_report(state: State, ledger: Ledger, row: int, level: float, outcome: Outcome) -> Ledger:
    if len(state.maximize) > 1:
        raise ValueError("a curve has one objective: with several, tell each trial's outcome once")
    told: Any = as_rows(*admitting_aux(state, outcome, row)[:2], ())
    value, noise = told.value.item(), told.noise_variance.item()
    value = value if np.isfinite(told.constraints).all() else np.nan
    if np.isfinite(value) and not 0 <= noise < np.inf:
        raise ValueError(f"noise_variance must be finite and at least 0, not {noise}")
    if told.cost is None or np.isnan(cost := told.cost.item()):
        cost = level - _level_before(ledger.curves.of(row), level, 0.0)
    if not 0 <= cost < np.inf:
        raise ValueError(f"cost must be finite and at least 0, not {cost}")
    return ledger.replace(curves=ledger.curves.with_report(row, level, value, cost))


def ending(
    space: Space, state: State, ledger: Ledger, row: int, outcome: Outcome, x: Any
) -> tuple[State, Outcome, Cells]:
    """What to tell, to finish a trial at its divergence or its last report, even a second time."""
    own = ledger.curves.of(row)
    diverged = own[~np.isfinite(own.value)]
    end = diverged if len(diverged) else own.last
    if np.asarray(state.table.status)[row] != Status.PENDING:
        outcome = amended(state, ledger.notes, row, outcome)
        state = settled(reopen(state, np.array([row], np.int32)), state)
    outcome = outcome.replace(value=np.array(end.value[0]), cost=np.array(own.cost.sum()))
    return state, outcome, {fidelity_of(space, "a curve")[0]: end.level[0]} | as_cells(space, x)


def is_worth_more(state: State, curves: Curves, row: int, level: float) -> bool:
    """Whether a pending trial should go on from its report at `level`."""
    own, levels = curves.of(row), fidelity_of(state.space, "report")[1]
    if not np.isfinite(own.value[own.level == level]).all() or level >= levels.upper:
        return False
    before = _level_before(own, level, -np.inf)
    rung = rung_passed(before, level, float(levels.lower), float(levels.upper))
    if rung is None or level < own.level[-1]:  # a run that was cut off has got past here before
        return True
    table = state.table
    is_broken = (np.asarray(table.status) == Status.DONE) & np.any(table.constraints > 0, axis=1)
    rivals = _standing(state, curves)
    rivals = rivals[(rivals.trial != row) & ~np.asarray(is_broken)[rivals.trial]]
    return goes_on(row, own, rivals, rung, _sign(state))


def repeats_report(own: Curves, latest: float | None, outcome: Outcome) -> bool:
    """That at its highest level, or at its `latest`, which is lower for a run started again."""
    if outcome.value.size != 1 or not len(own):
        return False
    value = outcome.value.item()
    is_same = value in (own.value[-1], *own.value[own.level == latest])
    return is_same or not np.isfinite([own.value[-1], value]).any()


def unfinished_costs(state: State, curves: Curves) -> np.ndarray:
    """What each pending trial (capacity,) has cost so far."""
    so_far = np.bincount(curves.trial, curves.cost, state.capacity)
    return so_far * (np.asarray(state.table.status) == Status.PENDING)


def lifted(state: State, curves: Curves) -> State:
    """As a strategy should see it: every trial at the upper level, with its best value so far.

    A stopped trial then counts as worse than those that beat it, which is all that is known.
    """
    curves, value = _standing(state, curves), np.array(state.table.value)
    rows, best = curves.last.trial, _sign(state) * curves.best(_sign(state))
    is_told = np.isfinite(value[rows, 0] + best)
    value[rows[is_told], 0] = best[is_told]
    return _at_top(state.replace(table=state.table.replace(value=value, cost=None)))


@program()
def _at_top(state: State) -> State:
    return located(state.replace(table=state.table.replace(x=points_at_top(state))))


@program()
def with_asked(state: State, asked: State, level: float) -> State:
    """`state`, with the trials that its `lifted` form has been `asked` for, at `level`."""
    old, new, is_old = state.table, asked.table, jnp.arange(state.capacity) < state.num_trials
    name, is_new = fidelity_of(state.space, "a curve")[0], ~is_old & (new.status != Status.EMPTY)
    x = new.x | {name: jnp.where(is_new, level, old.x[name]).astype(old.x[name].dtype)}
    return located(asked.replace(table=old.replace(x=x, status=new.status)))


def ends_in(space: Space, old: State, curves: Curves) -> Curves:
    """Each finished curve's last report that does not pass the upper level of a new `space`."""
    if space.fidelity is None or old.space.fidelity is None:
        return Curves()
    is_done = np.asarray(old.table.status)[curves.trial] == Status.DONE
    return _within(
        space, curves[is_done & np.isin(curves.trial, _standing(old, curves).trial)]
    ).last


def _within(space: Space, curves: Curves) -> Curves:
    return curves[curves.level <= float(fidelity_of(space, "a curve")[1].upper)]


def _standing(state: State, curves: Curves) -> Curves:
    """Without those of trials that have been withdrawn, or corrected to another value."""
    curves = _within(state.space, curves)
    last, status = curves.last, np.asarray(state.table.status)
    value = np.asarray(state.table.value)[last.trial, 0]
    stands = (status[last.trial] == Status.PENDING) | (status[last.trial] == Status.FAILED)
    stands |= (status[last.trial] == Status.DONE) & (value == last.value)
    return curves[np.isin(curves.trial, last.trial[stands])]


def _level_before(own: Curves, level: float, otherwise: float) -> float:
    return float(own.level[own.level < level].max(initial=otherwise))


def _sign(state: State) -> int:
    return -1 if state.maximize[0] else 1
