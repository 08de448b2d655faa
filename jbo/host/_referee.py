"""The stopping rule, packed to go with a trial to a worker that cannot reach the study."""

import dataclasses
import types
from typing import Any, Self

import numpy as np

from jbo.host import _reports
from jbo.host._curves import Curves, goes_on, rung_passed
from jbo.host._record import StudyRecord
from jbo.host._trials import Report
from jbo.rows._columns import Schema
from jbo.rows._outcome import Outcome, unlabelled


@dataclasses.dataclass(frozen=True)
class Referee:
    """It knows the other trials' curves as they were when this one started."""

    row: int
    levels: range
    reached: float  # by an earlier run of it, short of which it is not stopped
    rivals: Curves
    signs: Any
    schema: Schema
    funds: float  # what is left of the cost budget

    @classmethod
    def of(cls, record: StudyRecord, row: int, funds: float) -> Self:
        schema, curve = record.like.schema, record.trials[row].curve
        # The space may hold a function that cannot be pickled.
        schema = schema._replace(space=types.SimpleNamespace(names=record.space.names))  # type: ignore[arg-type]
        levels, reached = _reports.whole_levels(record.space)[1], curve[-1].level if curve else 0
        rivals, signs = _reports.rivals_of(record, row), _reports.signs_of(record)
        return cls(row, levels, reached, rivals, signs, schema._replace(aux_like=None), funds)

    def __call__(self, outcomes: list[Outcome]) -> bool:
        level, lower, upper = self.levels[len(outcomes) - 1], self.levels[0], self.levels[-1]
        if level == upper or not self._report(level, outcomes[-1]).is_sound:
            return False
        if (
            self.funds < np.inf
            and sum(np.nan_to_num(o.cost, nan=1) for o in outcomes) >= self.funds
        ):
            return False
        rung = rung_passed(level - 1 if level > lower else -np.inf, level, lower, upper)
        if rung is None or level < self.reached:
            return True
        own = Curves.of([list(map(self._report, self.levels, outcomes))])
        return goes_on(self.row, own, self.rivals, rung, self.signs)

    def _report(self, level: int, outcome: Outcome) -> Report:
        told = unlabelled(outcome, self.schema, False)
        constraints = () if told.constraints is None else told.constraints
        held = {"value": told.value, "constraints": constraints}
        rows = {name: np.asarray(part, float).reshape(1, -1) for name, part in held.items()}
        return _reports.report_of(level, rows, 0.0)
