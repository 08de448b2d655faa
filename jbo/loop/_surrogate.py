"""The loop's model, fitted to every success, and the point that it recommends."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import statistics
from jbo._core.checks import is_concrete
from jbo._core.compilation import program
from jbo._core.modes import with_blanks
from jbo.learning import Models
from jbo.learning._learner import memories_in
from jbo.loop._faults import ADVICE, not_finite
from jbo.loop._records import Status
from jbo.loop._result import feasible_rows, point_at
from jbo.loop._state import State, check_state, context_of
from jbo.loop._unwarp import Surrogate
from jbo.models._base import Predictor
from jbo.strategies._bayes import BayesOpt

_FIT_STEPS = 50


@with_blanks
def surrogate(state: State, *, constraints: bool = False) -> Predictor:
    """A model of every successful trial, for `predict`, `predict_joint`, `sample` and so on.

    It takes the space's points and answers in the user's units: moments and quantiles come back
    through the warp. With several objectives, or `constraints=True`, answers gain a last axis.

    >>> state = jbo.init(jbo.spaces.Box([0], [10]), key=jax.random.key(0), capacity=8)
    >>> state = jbo.observe(state, [0, 2, 4, 6, 8, 10], [100, 120, 140, 160, 180, 200])
    >>> round(float(jbo.predict(jbo.surrogate(state), [5.0]).mean))
    150
    """
    check_state(state)
    if constraints and not state.table.constraints.shape[1]:
        raise ValueError("the state has no constraints to model")
    return surrogate_of(refitted(state), "constraint" if constraints else "objective")


@with_blanks
def recommend(state: State) -> Any:
    """The tried point with the best posterior mean, of those that the model holds feasible.

    With noise, this is a better answer than `result(state).x`, which is the luckiest reading.
    A constraint that only says pass or fail is taken at its word.

    >>> state = jbo.init(jbo.spaces.Box([0], [10]), key=jax.random.key(0), capacity=8)
    >>> jbo.recommend(jbo.observe(state, [0, 2, 4, 6, 8], [9, 4, 1, 0, 1])).tolist()
    [6.0]
    """
    check_state(state)
    if len(state.maximize) > 1:
        raise ValueError("with several objectives there is no best point: use history.pareto")
    return _recommend(state, refitted(state))


def refitted(state: State) -> Models:
    """The models of the successful trials, fitted to convergence."""
    if is_concrete(state.table.status) and Status.DONE not in np.asarray(state.table.status):
        raise ValueError("no trial has succeeded yet, so there is nothing to model")
    models = _refitted(state)
    if is_concrete(models) and not all(np.all(m.posterior.ok) for m in models._by_role.values()):
        raise ValueError(f"{not_finite(state.strategy)}. {ADVICE}")
    return models


@program()
def _refitted(state: State) -> Models:
    status = jnp.where(state.table.status == Status.FAILED, Status.CANCELLED, state.table.status)
    return fitted_to(state.replace(table=state.table.replace(status=status)))


def fitted_to(state: State) -> Models:
    """The strategy's models, from its last fit, or else the default ones."""
    is_bayes = isinstance(state.strategy, BayesOpt)
    strategy: Any = state.strategy if is_bayes else BayesOpt()
    learner, observations = strategy._learner, strategy.observations(context_of(state))
    memories = (is_bayes and memories_in(state.memory)) or [learner.init(observations)]
    return learner.fit(observations, memories[0], steps=_FIT_STEPS)[0]


@program()
def _recommend(state: State, models: Models) -> Any:
    x, done = state.space.embed(state.table.unit), state.table.status == Status.DONE
    eligible, readings = done, state.table.constraints
    if readings.shape[1]:
        # A reading that breaks a constraint is overruled only by a clear margin.
        model = models["constraint"]
        margins = (model.predict(x)[0][0] - model.warp(0.0)) / model.spread
        modelled = jnp.where(readings <= 0, -0.01, 0.01) - margins
        trusted = jax.vmap(_is_verdict, in_axes=(1, None))(readings, done)
        eligible = statistics.is_feasible(jnp.where(trusted, readings, modelled), done)
    eligible = jnp.where(eligible.any(), eligible, feasible_rows(state))
    means = models["objective"].posterior.moments(x)[0]
    return point_at(state, jnp.argmax(jnp.where(eligible, means, -jnp.inf)), eligible.any())


def _is_verdict(readings: Array, done: Array) -> Array:
    """Whether every pass, or every failure, reads the same: a step that no smooth model fits."""

    def alike(rows: Array) -> Array:
        least, greatest = statistics.extremes(readings, rows)
        return (least == greatest) & (jnp.sum(rows) > 1)

    return alike(done & (readings <= 0)) | alike(done & (readings > 0))


def surrogate_of(models: Models, role: str) -> Predictor:
    model = models[role]
    squeeze = role == "objective" and not model._sign.ndim
    return Surrogate(models.observations._space, model, squeeze)
