"""An Optuna sampler. It needs the `optuna` extra."""

import math
import threading
import zlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from jbo._core.checks import as_count, check_type
from jbo.host._float64 import ask_lazily, capacity_for, first_state, in_float64
from jbo.integrations._distributions import Axis, search_space_of
from jbo.loop._records import Status
from jbo.loop._state import State, domain_of
from jbo.strategies import Strategy

__all__ = ["Sampler"]


class Sampler(optuna.samplers.BaseSampler):
    """Optuna's trials, proposed by a jbo `strategy`. `seed=None` draws a fresh seed.

    The model is rebuilt from the storage for each trial, so any number of workers can share a
    study. Running trials count as pending; failed and pruned ones are steered away from.
    Constraints are read from `trial.set_constraint`. A new parameter is first drawn uniformly.

    >>> import optuna
    >>> from jbo.integrations.optuna import Sampler
    >>> study = optuna.create_study(sampler=Sampler(seed=0))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", -1, 1) - 0.5) ** 2, n_trials=15)
    >>> round(study.best_params["x"], 1)
    0.5
    """

    def __init__(self, *, seed: int | None = None, strategy: Strategy | None = None) -> None:
        if strategy is not None:
            check_type(strategy, Strategy, "strategy")
        fresh = int(np.random.default_rng().integers(2**31))
        self._seed = fresh if seed is None else as_count(seed, "seed", minimum=0)
        self._strategy = strategy
        self._mutex = threading.Lock()
        self._proposals: dict[tuple[str, int], dict[str, Any]] = {}
        self._warm: tuple[Any, Any] = (None, None)  # the last problem, and its strategy's memory

    def __getstate__(self) -> dict[str, Any]:
        return {"seed": self._seed, "strategy": self._strategy}

    def __setstate__(self, settings: dict[str, Any]) -> None:
        Sampler.__init__(self, **settings)

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return search_space_of(study.get_trials(deepcopy=False))

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        axes = {name: Axis(distribution) for name, distribution in search_space.items()}
        with self._mutex, in_float64():
            others = [t for t in study.get_trials(deepcopy=False) if t.number != trial.number]
            state, problem = self._state_of(study, others, axes)
            if self._warm[0] == problem:
                state = state.replace(memory=self._warm[1])
            state, trials = ask_lazily(state, 1, trial.number)
            self._warm = problem, state.memory
            proposal = {name: axis.to_optuna(trials.x[name].item()) for name, axis in axes.items()}
            self._proposals[study.study_name, trial.number] = proposal
        return proposal

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        # Optuna calls this for a parameter that is new, or whose range has just changed.
        return Axis(param_distribution).random(self._rng(trial, param_name))

    def _rng(self, trial: FrozenTrial, name: str) -> np.random.Generator:
        """By trial number, so that workers with one seed never draw alike."""
        return np.random.default_rng([self._seed, trial.number, zlib.crc32(name.encode())])

    def _state_of(
        self, study: optuna.Study, trials: Sequence[FrozenTrial], axes: dict[str, Axis]
    ) -> tuple[State, Any]:
        limits = sorted(
            {name for t in trials if t.state == TrialState.COMPLETE for name in t.constraints}
        )
        maximize = tuple(d == optuna.study.StudyDirection.MAXIMIZE for d in study.directions)
        capacity = capacity_for(len(trials) + 1)
        state = first_state(
            {name: axis.parameter for name, axis in axes.items()},
            self._seed,
            self._strategy,
            capacity,
            maximize=maximize,
            num_objectives=len(maximize),
            num_constraints=len(limits),
        )
        table = jax.tree.map(np.array, state.table)
        for row, trial in enumerate(trials):
            x = self._point(study, trial, axes)
            table.status[row] = Status.CANCELLED if x is None else _status(trial, limits)
            for name, value in (x or {}).items():
                table.x[name][row] = value
            if table.status[row] == Status.DONE:
                table.value[row] = trial.values
                table.constraints[row] = [trial.constraints[name] for name in limits]
        problem = (
            study.study_name,
            [axis.distribution for axis in axes.values()],
            list(axes),
            limits,
            capacity,
        )
        return _encoded(state.replace(table=table, num_trials=np.int32(len(trials)))), problem

    def _point(
        self, study: optuna.Study, trial: FrozenTrial, axes: dict[str, Axis]
    ) -> dict[str, Any] | None:
        """The trial's point; `None` if it has none yet, or lies outside today's ranges."""
        # A parameter that a trial never used had no effect, so any value is true of it.
        params = self._proposals.get((study.study_name, trial.number), {}) | trial.params
        if not params:
            return None
        x = {}
        for name, axis in axes.items():
            x[name] = axis.from_optuna(params[name]) if name in params else None
            if x[name] is None and name in trial.params:
                return None
            if x[name] is None:
                x[name] = axis.from_optuna(axis.random(self._rng(trial, name)))
        return x


def _status(trial: FrozenTrial, limits: list[str]) -> Status:
    if not trial.state.is_finished():
        return Status.PENDING
    if trial.state != TrialState.COMPLETE:
        return Status.FAILED
    numbers = [*trial.values, *(trial.constraints.get(name, math.nan) for name in limits)]
    return Status.DONE if np.isfinite(numbers).all() else Status.FAILED


@jax.jit
def _encoded(state: State) -> State:
    unit = state.space.encode(state.table.x)
    return state.replace(table=state.table.replace(unit=unit, code=domain_of(state).identify(unit)))
