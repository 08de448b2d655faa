"""An Optuna sampler and a pruner. They need the `optuna` extra."""

import threading
import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from jbo._core.checks import as_count, check_type
from jbo.host._asker import Asker
from jbo.host._host_state import first_state, on_host
from jbo.integrations._conditions import conditions_of
from jbo.integrations._distributions import Axis, axes_of, value_at
from jbo.integrations._knowledge import (
    checked_axis,
    guess_of,
    guessed_on,
    known_axes,
    with_guess_on,
)
from jbo.integrations._outcomes import constraint_names, outcomes_of
from jbo.integrations._pruner import Pruner
from jbo.loop._observe import replay
from jbo.loop._records import Outcome, Status
from jbo.loop._state import State
from jbo.strategies import Strategy
from jbo.strategies._screening import screening

__all__ = ["Pruner", "Sampler"]


class Sampler(optuna.samplers.BaseSampler):
    """Optuna's trials, proposed by a jbo `strategy`. `seed=None` draws a fresh seed.

    The model is rebuilt from the storage for each trial, so any number of workers can share a
    study. Running trials count as pending, failed ones are steered away from, and a pruned one
    counts with the value that it was heading for. Constraints are read from
    `trial.set_constraint`. A new parameter is first drawn uniformly. One that is suggested only
    for some values of an earlier choice or integer becomes conditional on it.
    With a strategy from `jbo.pretrain`, the objective must suggest the space that it was made for.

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
        self._known = known_axes(strategy)
        self._guess = {} if self._known else guess_of(strategy)  # for names that are yet to be met
        self._mutex = threading.Lock()
        self._asker = Asker()
        self._proposals: dict[tuple[str, int], dict[str, tuple[Any, Any]]] = {}
        self._memories: dict[tuple[str, int], tuple[Any, Any]] = {}  # each with its problem

    def __getstate__(self) -> dict[str, Any]:
        return {"seed": self._seed, "strategy": self._strategy}

    def __setstate__(self, settings: dict[str, Any]) -> None:
        Sampler.__init__(self, **settings)

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        axes = {} if self._known else axes_of(study.get_trials(deepcopy=False))
        return {name: axis.distribution for name, axis in axes.items()}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with self._mutex, on_host():
            trials = study.get_trials(deepcopy=False)
            axes = {name: axis for name, axis in axes_of(trials).items() if name in search_space}
            if not (axes := self._known or axes):
                return {}
            # Under Hyperband, `study` is one bracket, which its first trial tells from the others.
            bracket = study.study_name, trials[0].number
            state_of = partial(self._state_of, study, trials, trial, axes)
            state, problem = state_of(0)
            last_problem, memory = self._memories.get(bracket, (None, None))
            if last_problem == problem:
                state = state.replace(memory=jax.tree.map(_at_size, state.memory, memory))
            state, asked = self._asker.ask(state, 1, trial.number, lambda size: state_of(size)[0])
            self._memories[bracket] = problem, state.memory
            proposal = {name: (axis.meaning, asked.x[name].item()) for name, axis in axes.items()}
            self._proposals[study.study_name, trial.number] = proposal
        # A relative value waits for `sample_independent`, which is told this trial's range.
        return {
            name: axes[name].to_optuna(x, meaning)
            for name, (meaning, x) in proposal.items()
            if meaning and not self._known
        }

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        proposal = self._proposals.get((study.study_name, trial.number), {})
        if self._known:
            known = checked_axis(self._known, param_name, param_distribution)
            return known.to_optuna(proposal[param_name][1], param_distribution)
        if param_name not in proposal and param_name in self._guess:
            axis = Axis(param_distribution)
            x = guessed_on(axis, param_name, self._guess[param_name])
            return axis.to_optuna(x, param_distribution)
        if param_name not in proposal:
            return self._draw(trial, param_name, param_distribution)
        meaning, x = proposal[param_name]
        if meaning is None:
            return value_at(param_distribution, x)
        return Axis(meaning).to_optuna(x, param_distribution)

    def _draw(self, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> Any:
        """By trial number, so that workers with one seed never draw alike."""
        rng = np.random.default_rng([self._seed, trial.number, zlib.crc32(name.encode())])
        return value_at(distribution, rng.random())

    def _state_of(
        self,
        study: optuna.Study,
        trials: Sequence[FrozenTrial],
        current: FrozenTrial,
        axes: dict[str, Axis],
        capacity: int,
    ) -> tuple[State, Any]:
        """Each trial keeps its row from one call to the next, because a memory may refer to it."""
        trials = trials[:-1] if trials[-1].number == current.number else trials
        limits = constraint_names(trials)
        conditions = {} if self._known else conditions_of(trials, axes)
        strategy = self._strategy
        if self._guess:
            strategy = with_guess_on(strategy, axes, len(trials))
        maximize = tuple(d == optuna.study.StudyDirection.MAXIMIZE for d in study.directions)
        state = first_state(
            {name: axis.given(conditions.get(name)) for name, axis in axes.items()},
            self._seed,
            strategy,
            max(len(trials) + 1, capacity),
            maximize=maximize,
            num_objectives=len(maximize),
            num_constraints=len(limits),
        )
        if by_curves := isinstance(study.pruner, Pruner) and any(
            t.intermediate_values for t in trials
        ):
            state = state.replace(strategy=screening(state.strategy))
        table, rows = jax.tree.map(np.array, state.table), np.arange(state.capacity)
        used, unfinished = rows < len(trials), np.zeros_like(table.status)
        table.value[used], table.constraints[used] = outcomes_of(
            trials, maximize, limits, by_curves
        )
        for row, trial in enumerate(trials):
            x = None if trial.number == current.number else self._point(study, trial, axes)
            if x is None:
                unfinished[row], table.value[row] = Status.CANCELLED, np.nan
            elif not trial.state.is_finished():
                unfinished[row] = Status.PENDING
            for name, value in (x or {}).items():
                table.x[name][row] = value
        outcome = Outcome(
            table.value, constraints=table.constraints, noise_variance=table.noise_variance
        )
        problem = {name: axis.meaning for name, axis in axes.items()}, maximize, limits, conditions
        return replay(state, table.x, outcome, unfinished, used, False), problem

    def _point(
        self, study: optuna.Study, trial: FrozenTrial, axes: dict[str, Axis]
    ) -> dict[str, Any] | None:
        """The trial's point; `None` if it has none yet, or lies outside today's ranges."""
        proposal = self._proposals.get((study.study_name, trial.number), {})
        if not proposal and not trial.params:
            return None
        x = {}
        for name, axis in axes.items():
            d = trial.distributions.get(name, axis.distribution)
            meaning, proposed = proposal.get(name, (None, None))
            proposed = proposed if meaning == axis.meaning else None
            if name not in trial.params:  # it had no effect, so any value is true of it
                if proposed is None:
                    proposed = axis.from_optuna(self._draw(trial, name, d), d)
                x[name] = proposed
            elif (
                proposed is not None
                and axis.relative
                and value_at(d, proposed) == trial.params[name]
            ):
                x[name] = proposed  # many shares give one integer, and this is the one to learn of
            else:
                x[name] = axis.from_optuna(trial.params[name], d)
        return None if None in x.values() else x


def _at_size(blank: Any, old: Any) -> Any:
    """A memory's leaf with as many rows as `blank`. By NumPy, which has nothing to compile."""
    if blank.shape == old.shape:
        return old
    return np.concatenate([old, np.asarray(blank)[len(old) :]])[: len(blank)]
