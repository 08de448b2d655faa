"""A strategy's past and guess, in the terms of an Optuna study."""

import math
import warnings
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from jbo.integrations._distributions import Axis
from jbo.plugins._guess import as_guess, plain
from jbo.spaces import Categorical, Integer
from jbo.spaces._choices import Choice

_PATIENCE = 10  # trials, by which a guessed name should have come up


class KnownAxis(Axis):
    """A parameter of the space that a strategy was pretrained for."""

    def __init__(self, parameter: Any) -> None:
        if isinstance(parameter, Choice):
            with warnings.catch_warnings(action="ignore"):  # that a storage cannot hold any label
                super().__init__(CategoricalDistribution(parameter.choices))
        else:
            kind = IntDistribution if isinstance(parameter, Integer) else FloatDistribution
            super().__init__(kind(parameter.lower, parameter.upper, log=parameter.log))
        self.parameter, self.relative = parameter, False

    def given(self, when: Any) -> Any:
        return self.parameter

    def to_optuna(self, x: Any, distribution: Any) -> Any:
        if isinstance(distribution, CategoricalDistribution):
            return self.parameter.label(np.asarray(x))
        axis = Axis(distribution)  # which rounds it to any step
        return axis.to_optuna(axis.from_optuna(x, distribution), distribution)

    def from_optuna(self, value: Any, distribution: Any) -> Any:
        if not isinstance(own := self.parameter, Choice):
            return value if own.lower <= value <= own.upper else None
        found = own.finder()(value)
        return own.table[found[0]].item() if found else None

    def is_like(self, other: Any) -> bool:
        own = self.distribution
        if isinstance(other, CategoricalDistribution):
            choices = getattr(own, "choices", ())
            return len(choices) == len(other.choices) and all(c in other.choices for c in choices)
        if isinstance(self.parameter, Categorical):
            return False
        if isinstance(own, CategoricalDistribution):  # a `Discrete`, which steps may stand for
            return other.step is not None and _has_ends(other, own.choices[0], own.choices[-1])
        return own.log == other.log and _has_ends(other, own.low, own.high)


def _has_ends(distribution: Any, low: Any, high: Any) -> bool:
    return math.isclose(distribution.low, low) and math.isclose(distribution.high, high)


def known_axes(strategy: Any) -> dict[str, Any]:
    parameters = past.parameters if (past := getattr(strategy, "past", None)) else {}
    for name, level in ((name, p) for name, p in parameters.items() if p.goal is not None):
        raise ValueError(
            f"the sampler does not support a strategy pretrained with {name!r} as {level}: "
            "pretrain without it, since Optuna's steps are the pruner's"
        )
    return {name: KnownAxis(parameter) for name, parameter in parameters.items()}


def checked_axis(axes: dict[str, Any], name: str, distribution: Any) -> KnownAxis:
    if name not in axes:
        raise ValueError(f"the strategy was pretrained for {list(axes)}, without {name!r}")
    if not axes[name].is_like(distribution):
        raise ValueError(
            f"the strategy was pretrained with {name!r} as {axes[name].parameter}, "
            f"not {distribution}: pretrain it for the space that the objective suggests"
        )
    return axes[name]


def guess_of(strategy: Any) -> dict[str, Any]:
    guess = getattr(strategy, "guess", None)
    if not isinstance(guess, dict | None):
        raise TypeError("the sampler needs a guess by name, as a dict")
    return {name: plain(value) for name, value in (guess or {}).items()}


def guessed_on(axis: Axis, name: str, value: Any) -> Any:
    """The guessed `value`, as the axis's parameter has it."""
    d = axis.distribution
    is_choice = isinstance(d, CategoricalDistribution)
    is_inside = (
        value in d.choices if is_choice else type(value) is float and d.low <= value <= d.high
    )
    if not is_inside:
        raise ValueError(f"guess[{name!r}] is {value!r}, which is outside {d}")
    return axis.from_optuna(round(value) if isinstance(d, IntDistribution) else value, d)


def with_guess_on(strategy: Any, axes: dict[str, Axis], num_trials: int) -> Any:
    """With the part of its guess that the study has met so far."""
    guess = guess_of(strategy)
    if num_trials == _PATIENCE and (unknown := sorted(guess.keys() - axes.keys())):
        warnings.warn(f"guess has {unknown}, which no trial has suggested yet", stacklevel=2)
    met = {name: guessed_on(axes[name], name, guess[name]) for name in guess.keys() & axes.keys()}
    return strategy.replace(guess=as_guess(met))
