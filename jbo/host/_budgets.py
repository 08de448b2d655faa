"""When a call of `optimize` starts no more trials."""

import dataclasses
import math
import time
from typing import Any

from jbo._core.checks import as_count, as_setting
from jbo.host._record import StudyRecord
from jbo.host._reports import spent
from jbo.host._trials import FINISHED


@dataclasses.dataclass(frozen=True)
class Limits:
    trials: Any  # a count, or infinity
    funds: float
    deadline: float
    trial_seconds: float

    @classmethod
    def of(cls, budget: Any, cost_budget: Any, timeout: Any, trial_timeout: Any) -> "Limits":
        def limit(given: float | None, name: str) -> float:
            return math.inf if given in (None, math.inf) else float(as_setting(given, name))

        if not (seconds := limit(trial_timeout, "trial_timeout")):
            raise ValueError("trial_timeout must be over 0, or None")
        return cls(
            math.inf if budget is None else as_count(budget, "budget", minimum=0),
            limit(cost_budget, "cost_budget"),
            time.monotonic() + limit(timeout, "timeout"),
            seconds,
        )

    def funds_left(self, record: StudyRecord) -> float:
        return self.funds - spent(record) if self.funds < math.inf else math.inf

    def are_reached(self, record: StudyRecord) -> bool:
        is_late = time.monotonic() >= self.deadline
        return is_late or record.count(*FINISHED) >= self.trials or self.funds_left(record) <= 0
