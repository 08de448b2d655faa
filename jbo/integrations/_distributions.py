"""Optuna's distributions as jbo's parameters."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial

from jbo.spaces import Categorical, Integer, Real
from jbo.spaces._parameters import as_conditions

_SETTLED = 3  # trials in a row with one range, after which it counts as the range
_MAX_INTEGER = 2**52  # past which floats cannot tell neighbours apart


class Axis:
    """Choices and stepped ranges become their indices; other ranges keep their values.

    A `relative` range becomes the share of the way along it, whatever its bounds in each trial.
    """

    def __init__(self, distribution: Any, *, relative: bool = False) -> None:
        self.distribution = d = distribution
        self._categorical = isinstance(d, CategoricalDistribution)
        self._stepped = _is_stepped(d)
        size = _count(d) if self._stepped else d.high if isinstance(d, IntDistribution) else 0
        self.relative = relative or size > _MAX_INTEGER
        self.parameter: Any
        if self.relative:
            self.parameter = Real(0, 1)
        elif self._categorical:
            self.parameter = Categorical(range(len(d.choices)))
        elif self._stepped:
            self.parameter = Integer(0, size - 1)
        else:
            kind = Integer if isinstance(d, IntDistribution) else Real
            self.parameter = kind(d.low, d.high, log=d.log)

    def given(self, when: Any) -> Any:
        """Its parameter, which applies only `when`."""
        return self.parameter.replace(when=as_conditions(when))

    @property
    def meaning(self) -> Any:
        """What a proposal or a memory depends on: the range, or `None` if relative."""
        return None if self.relative else self.distribution

    def to_optuna(self, x: Any, distribution: Any) -> Any:
        """The value in `distribution`, which is this trial's own range, that is nearest to `x`."""
        d = self.distribution
        if self._categorical:
            return d.choices[x]
        value = min(d.low + x * d.step, d.high) if self._stepped else x
        value = min(max(value, distribution.low), distribution.high)
        if distribution != d and _is_stepped(distribution):
            return value_at(distribution, _share_of(distribution, value))
        return value

    def from_optuna(self, value: Any, distribution: Any) -> Any:
        """`None` if the value is out of range."""
        d = self.distribution
        if self.relative:
            return share if 0 <= (share := _share_of(distribution, value)) <= 1 else None
        if self._categorical:
            return int(d.to_internal_repr(value))
        if self._stepped:
            index = _index_of(d, value)
            return index if 0 <= index < self.parameter.count else None
        return value if d.low <= value <= d.high else None


def axes_of(trials: Sequence[FrozenTrial]) -> dict[str, Axis]:
    """Every parameter that any trial has used. One whose range keeps changing gets their hull."""
    seen: dict[str, list[Any]] = defaultdict(list)
    for trial in trials:
        for name, distribution in trial.distributions.items():
            seen[name].append(distribution)
    axes = {}
    for name, history in sorted(seen.items()):
        latest, dependent = history[-1], _is_dependent(history)
        if dependent or any(earlier != latest for earlier in history[-_SETTLED:]):
            low, high = min(d.low for d in history), max(d.high for d in history)
            latest = type(latest)(low, high, log=latest.log, step=latest.step)
        if not latest.single():
            axes[name] = Axis(latest, relative=dependent)
    return axes


def _is_dependent(history: list[Any]) -> bool:
    """A range that follows another parameter goes to and fro; one that is edited does not."""
    runs = [(d, len(list(run))) for d, run in itertools.groupby(history)]
    if all(length >= _SETTLED for _, length in runs[:-1]):
        return False

    def reversals(bounds: list[Any]) -> int:
        rises = [b > a for a, b in itertools.pairwise(bounds) if a != b]
        return sum(a != b for a, b in itertools.pairwise(rises))

    return max(reversals([d.low for d, _ in runs]), reversals([d.high for d, _ in runs])) >= 2


def value_at(distribution: BaseDistribution, share: float) -> Any:
    """The value that is `share` of the way along; a uniform share gives a fair draw."""
    d: Any = distribution
    if isinstance(d, CategoricalDistribution):
        return d.choices[min(int(share * len(d.choices)), len(d.choices) - 1)]
    if _is_stepped(d):
        return min(d.low + int(share * _count(d)) * d.step, d.high)
    low, high = _ends(d)
    value = (1 - share) * low + share * high
    value = math.exp(value) if d.log else value
    return min(max(round(value) if isinstance(d, IntDistribution) else value, d.low), d.high)


def _share_of(d: Any, value: Any) -> float:
    if _is_stepped(d):
        return (_index_of(d, value) + 0.5) / _count(d)
    low, high = _ends(d)
    return ((math.log(value) if d.log else value) - low) / (high - low) if high > low else 0.5


def _ends(d: Any) -> tuple[float, float]:
    half = 0.5 * isinstance(d, IntDistribution)
    return (math.log(d.low - half), math.log(d.high + half)) if d.log else (d.low, d.high)


def _is_stepped(d: Any) -> bool:
    return not isinstance(d, CategoricalDistribution) and d.step is not None and not d.log


def _index_of(d: Any, value: Any) -> int:
    if isinstance(d, IntDistribution):
        return (int(value) - d.low + d.step // 2) // d.step  # exact at any size
    return round((value - d.low) / d.step)


def _count(d: Any) -> int:
    return _index_of(d, d.high) + 1
