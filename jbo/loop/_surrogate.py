"""The loop's model, fitted to every success, and the point that it recommends."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import statistics
from jbo._core.checks import is_concrete
from jbo._core.pytree import take
from jbo.loop._faults import ADVICE, not_finite
from jbo.loop._records import Status
from jbo.loop._result import is_feasible, point_at
from jbo.loop._state import State, check_state, context_of, plan_for
from jbo.loop._unwarp import Surrogate, Unwarp, Unwarped
from jbo.models._base import Predictor
from jbo.strategies._bayes import BayesOpt
from jbo.strategies._modelling import Fitted, outputs_of

_FIT_STEPS = 50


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
    return surrogate_of(state, refitted(state), constraints=constraints)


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


def refitted(state: State) -> Fitted:
    """The models of the successful trials, fitted to convergence."""
    if is_concrete(state.table.status) and Status.DONE not in np.asarray(state.table.status):
        raise ValueError("no trial has succeeded yet, so there is nothing to model")
    fitted = _refitted(state)
    if is_concrete(fitted) and not np.all(fitted.posterior.ok):
        raise ValueError(f"{not_finite(state.strategy)}. {ADVICE}")
    return fitted


@jax.jit
def _refitted(state: State) -> Fitted:
    status = state.table.status
    without_failures = state.table.replace(
        status=jnp.where(status == Status.FAILED, Status.CANCELLED, status)
    )
    return fitted_to(state.replace(table=without_failures), _FIT_STEPS)


def fitted_to(state: State, steps: int) -> Fitted:
    """The strategy's model, or else the default one, after `steps` more steps of fitting."""
    context, strategy = context_of(state, 1, plan_for(state)), state.strategy
    modeller = (strategy if isinstance(strategy, BayesOpt) else BayesOpt())._modeller(context)
    if isinstance(strategy, BayesOpt):
        return modeller.fit(context, strategy._hyperparameters(state.memory), steps)[1]
    return modeller.fit(context, modeller.start(context), _FIT_STEPS)[1]


@jax.jit
def _recommend(state: State, fitted: Fitted) -> Any:
    x, done = state.space.embed(state.table.unit), state.table.status == Status.DONE
    means = jax.vmap(lambda one: one.posterior.moments(x)[0])(fitted)
    thresholds = jax.vmap(lambda one: one.bijection.forward(jnp.zeros(1))[0])(fitted)
    # A reading that breaks a constraint is overruled only by a clear margin.
    margins = (means - thresholds)[1:] / fitted.spread[1:, None]
    readings = state.table.constraints.T
    met = margins >= jnp.where(readings <= 0, -0.01, 0.01)
    trusted = jax.vmap(_is_verdict, in_axes=(0, None))(readings, done)
    eligible = done & jnp.where(trusted[:, None], readings <= 0, met).all(axis=0)
    eligible = jnp.where(eligible.any(), eligible, is_feasible(state))
    return point_at(state, jnp.argmax(jnp.where(eligible, means[0], -jnp.inf)), eligible.any())


def _is_verdict(readings: Array, done: Array) -> Array:
    """Whether every pass, or every failure, reads the same: a step that no smooth model fits."""

    def alike(rows: Array) -> Array:
        least, greatest = statistics.extremes(readings, rows)
        return (least == greatest) & (jnp.sum(rows) > 1)

    return alike(done & (readings <= 0)) | alike(done & (readings > 0))


def surrogate_of(state: State, fitted: Fitted, *, constraints: bool = False) -> Predictor:
    count = len(state.maximize)
    signs = outputs_of(context_of(state, 1, plan_for(state))._first(1)).sign
    outputs = Unwarped(fitted.posterior, Unwarp(fitted.bijection, signs))
    chosen = take(outputs, slice(count, None) if constraints else slice(count))
    return Surrogate(state.space, chosen, squeeze=count == 1 and not constraints)
