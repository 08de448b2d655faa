"""Optuna's distributions as jbo's parameters."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial

from jbo.spaces import Categorical, Integer, Real

_SETTLED = 3  # trials in a row with one range, after which it counts as the range


def search_space_of(trials: Sequence[FrozenTrial]) -> dict[str, BaseDistribution]:
    """Every parameter that any trial has used. One whose range keeps changing gets their hull."""
    seen: dict[str, list[Any]] = defaultdict(list)
    for trial in trials:
        for name, distribution in trial.distributions.items():
            seen[name].append(distribution)
    space = {}
    for name, history in sorted(seen.items()):
        latest = history[-1]
        if any(earlier != latest for earlier in history[-_SETTLED:]):
            low, high = min(d.low for d in history), max(d.high for d in history)
            latest = type(latest)(low, high, log=latest.log, step=latest.step)
        if not latest.single():
            space[name] = latest
    return space


class Axis:
    """Choices and stepped ranges become their indices; other ranges keep their values."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = d = distribution
        self._categorical = isinstance(d, CategoricalDistribution)
        self._stepped = not self._categorical and d.step is not None and not d.log
        self.parameter: Any
        if self._categorical:
            self.parameter = Categorical(range(len(d.choices)))
        elif self._stepped:
            self.parameter = Integer(0, round((d.high - d.low) / d.step))
        else:
            self.parameter = (Integer if isinstance(d, IntDistribution) else Real)(
                d.low, d.high, log=d.log
            )

    def to_optuna(self, x: Any) -> Any:
        d = self.distribution
        if self._categorical:
            return d.choices[x]
        return min(d.low + x * d.step, d.high) if self._stepped else x

    def from_optuna(self, value: Any) -> Any:
        """`None` if the value is out of range."""
        d = self.distribution
        if self._categorical:
            return int(d.to_internal_repr(value))
        if self._stepped:
            index = round((value - d.low) / d.step)
            return index if 0 <= index < self.parameter.count else None
        return value if d.low <= value <= d.high else None

    def random(self, rng: np.random.Generator) -> Any:
        d = self.distribution
        if self._categorical or self._stepped:
            return self.to_optuna(int(rng.integers(self.parameter.count)))
        if not d.log:
            return float(rng.uniform(d.low, d.high))
        half = 0.5 * isinstance(d, IntDistribution)
        value = math.exp(rng.uniform(math.log(d.low - half), math.log(d.high + half)))
        return min(max(round(value) if half else value, d.low), d.high)
