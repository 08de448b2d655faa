"""Which of Optuna's parameters are suggested only for some values of another."""

from collections.abc import Sequence
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from jbo.integrations._distributions import Axis

_MAX_VALUES = 32  # of an integer that others depend on, such as a number of layers


def conditions_of(trials: Sequence[FrozenTrial], axes: dict[str, Axis]) -> dict[str, Any]:
    """The `when` of each parameter whose absences one other parameter explains.

    A value that has not been seen counts as needing it, until a finished trial shows otherwise.
    """
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    conditions: dict[str, Any] = {}
    for name in axes:
        if not (without := [trial for trial in complete if name not in trial.params]):
            continue
        having = [trial for trial in trials if name in trial.params]
        # Of several that explain it, the one with fewest values is the least likely to by chance.
        parents = [parent for parent in _always_with(name, having, conditions) if parent in axes]
        for parent in sorted(parents, key=lambda parent: axes[parent].parameter.count):
            if not 1 < axes[parent].parameter.count <= _MAX_VALUES:
                continue
            needs, lacks = (_values(parent, axes[parent], some) for some in (having, without))
            # If the parent is missing too, its own absence is the cause.
            if lacks and None not in needs and not needs & lacks:
                first = getattr(axes[parent].parameter, "lower", 0)
                values = range(first, first + axes[parent].parameter.count)
                conditions[name] = {parent: [value for value in values if value not in lacks]}
                break
    return conditions


def _always_with(name: str, trials: list[FrozenTrial], conditions: dict[str, Any]) -> list[str]:
    """Less those that depend on it. A storage need not keep the order of suggestion."""

    def depends(other: str) -> bool:
        return other == name or any(map(depends, conditions.get(other, ())))

    common = set(trials[0].params).intersection(*(trial.params for trial in trials))
    return [parent for parent in sorted(common) if not depends(parent)]


def _values(name: str, axis: Axis, trials: list[FrozenTrial]) -> set[Any]:
    return {
        axis.from_optuna(t.params[name], t.distributions[name]) for t in trials if name in t.params
    }
