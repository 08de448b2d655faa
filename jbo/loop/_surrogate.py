"""The loop's model, fitted to every success."""

from typing import Any

import numpy as np

from jbo._core.checks import is_concrete
from jbo._core.compilation import program
from jbo._core.modes import with_blanks
from jbo.learning import Models
from jbo.loop._context import context_of
from jbo.loop._faults import advice, not_finite
from jbo.loop._state import State, check_state
from jbo.loop._unwarp import Surrogate
from jbo.models._base import Predictor
from jbo.rows._rows import Status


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
    if constraints and not state.schema.constraints:
        raise ValueError("the state has no constraints to model")
    return surrogate_of(refitted(state), "constraint" if constraints else "objective")


def refitted(state: State, *, failures: bool = False) -> Models:
    """The strategy's models of the successful trials, and perhaps of the `failures`, converged."""
    if is_concrete(state.rows.status) and Status.DONE not in np.asarray(state.rows.status):
        raise ValueError("no trial has succeeded yet, so there is nothing to model")
    models = _refitted(state, np.bool_(failures))
    if is_concrete(models) and not all(np.all(m.posterior.ok) for m in models.by_role.values()):
        raise ValueError(f"{not_finite(state.strategy)}. {advice(state.strategy)}")
    return models


@program()
def _refitted(state: State, failures: Any) -> Models:
    context = context_of(state)
    return state.strategy.final_models(context.replace(failed=context.failed & failures))


def surrogate_of(models: Models, role: str) -> Predictor:
    model = models[role]
    squeeze = role == "objective" and not model.sign.ndim
    return Surrogate(models.observations.space, model, squeeze)
