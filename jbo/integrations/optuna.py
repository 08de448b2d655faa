"""An Optuna sampler and a pruner. They need the `optuna` extra."""

import threading
import traceback
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from jbo._core.checks import as_count, check_type
from jbo.host._on_host import first_state, on_host
from jbo.host._precompiler import Precompiler
from jbo.host._trials import TrialRecord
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
from jbo.loop._ask_tell import Order
from jbo.loop._state import State
from jbo.plugins import Plugins
from jbo.plugins._screening import Screening
from jbo.rows._rows import Status
from jbo.strategies import Strategy

__all__ = ["Pruner", "Sampler"]
_INTERRUPTED = "jbo:interrupted:"


class Sampler(optuna.samplers.BaseSampler):
    """Optuna's trials, proposed by a jbo `strategy`. `seed=None` draws a fresh seed.

    The model is rebuilt from the storage for each trial, so any number of workers can share a
    study. Running trials count as pending, failed ones are steered away from unless Ctrl-C ended
    them, and a pruned one counts with the value that it was heading for. Constraints are read from
    `trial.set_constraint`. A new parameter is first drawn uniformly. One that is suggested only
    for some values of another choice or integer becomes conditional on it.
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
        self._compiler = Precompiler()
        self._proposals: dict[tuple[str, int], dict[str, tuple[Any, Any]]] = {}
        self._last: dict[tuple[str, int], tuple[Any, State]] = {}  # a problem, and its memory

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
            trials = trials[:-1] if trials[-1].number == trial.number else trials
            problem, like = self._like(study, trials, axes, *self._last.get(bracket, (None, None)))
            has_curves = any(t.intermediate_values for t in trials)
            by_curves = isinstance(study.pruner, Pruner) and has_curves
            records = self._records(study, trials, trial, axes, like, by_curves)
            order = Order(None, Plugins([Screening()] * by_curves), trial.number)
            like, asked, _ = self._compiler.ask(records, like, 1, order)
            self._last[bracket] = problem, like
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

    def after_trial(
        self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Any
    ) -> None:
        if state == TrialState.FAIL and _is_interrupted():
            optuna.Study.set_user_attr(study, f"{_INTERRUPTED}{trial.number}", True)

    def _draw(self, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> Any:
        """By trial number, so that workers with one seed never draw alike."""
        rng = np.random.default_rng([self._seed, trial.number, zlib.crc32(name.encode())])
        return value_at(distribution, rng.random())

    def _like(
        self,
        study: optuna.Study,
        trials: Sequence[FrozenTrial],
        axes: dict[str, Axis],
        last_problem: Any,
        last: Any,
    ) -> tuple[Any, State]:
        """The problem, and a state of it: the `last`, with its memory, if nothing has changed."""
        names = constraint_names(trials)
        conditions = {} if self._known else conditions_of(trials, axes)
        maximize = tuple(d == optuna.study.StudyDirection.MAXIMIZE for d in study.directions)
        strategy = (
            with_guess_on(self._strategy, axes, len(trials)) if self._guess else self._strategy
        )
        problem = {name: axis.meaning for name, axis in axes.items()}, maximize, names, conditions
        if problem == last_problem:
            return problem, last
        space = {name: axis.given(conditions.get(name)) for name, axis in axes.items()}
        counts = {"num_objectives": len(maximize), "num_constraints": len(names)}
        return problem, first_state(space, self._seed, strategy, maximize=maximize, **counts)

    def _records(
        self,
        study: optuna.Study,
        trials: Sequence[FrozenTrial],
        current: FrozenTrial,
        axes: dict[str, Axis],
        like: State,
        by_curves: bool,
    ) -> list[TrialRecord]:
        """Each trial keeps its row from one call to the next, because a memory may refer to it."""
        outcomes = outcomes_of(trials, like.maximize, constraint_names(trials), by_curves)
        done, labelled, records = (
            np.isfinite(np.hstack(outcomes)).all(axis=1),
            like.space.labelled,
            [],
        )
        lost = {current.number} | _lost(study, trials)
        for trial, value, constraints, is_done in zip(trials, *outcomes, done, strict=True):
            x = None if trial.number in lost else self._point(study, trial, axes)
            if x is None:
                records.append(TrialRecord({}, Status.CANCELLED))
                continue
            x |= {name: choice.choices[x[name]] for name, choice in labelled.items()}
            status = Status.DONE if is_done else Status.FAILED
            status = status if trial.state.is_finished() else Status.PENDING
            records.append(TrialRecord(x, status, {"value": value, "constraints": constraints}))
        return records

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


def _is_interrupted() -> bool:
    """Optuna gives no reason for a failure, but its caller holds a Ctrl-C, to raise it again."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    theirs = (f for f in frames if f.f_globals.get("__name__", "").startswith("optuna."))
    return any(isinstance(v, KeyboardInterrupt) for f in theirs for v in f.f_locals.values())


def _lost(study: optuna.Study, trials: Sequence[FrozenTrial]) -> set[int]:
    """The trials that failed through no fault of their points."""
    if not (failed := [trial.number for trial in trials if trial.state == TrialState.FAIL]):
        return set()
    # Through the class, as in `after_trial`: Hyperband's view of a study hides these members.
    marks = optuna.Study.user_attrs.__get__(study)
    return {number for number in failed if f"{_INTERRUPTED}{number}" in marks}
