"""What the plots ask of a state's fitted models. Points are in the unit cube."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core.pytree import take
from jbo.loop._state import State, context_of, plan_for, signs_of
from jbo.loop._unwarp import Unwarp
from jbo.strategies._batch import Chooser, known_points
from jbo.strategies._bayes import BayesOpt
from jbo.strategies._modelling import Fitted, outputs_of, warped


@jax.jit
def quantiles_at(state: State, fitted: Fitted, output: int, unit: Array, q: Array) -> Array:
    """An objective's quantiles (q, n) at `unit` (n, d)."""
    one, sign = take(fitted, output), signs_of(state)[output]
    latent = one.posterior._predict(state.space.embed(unit), noisy=False)
    return Unwarp(one.bijection, sign).quantile(latent, q)


@jax.jit
def leave_one_out(state: State, fitted: Fitted, output: int, rows: Array, q: Array) -> Array:
    """The quantiles (rows, q) of each row's reading, given every other success."""
    context = context_of(state, 1, plan_for(state))
    one, column = take((fitted, outputs_of(context)), output)
    data, _ = warped(column.data(context._embed(context.x), one.worst), one.bijection)

    def held_out(row: Array) -> Array:
        others = data.replace(mask=context.done.at[row].set(False))._cleaned()
        reading = one.model.condition(others)._predict(data.x[row][None], noisy=True)
        reading = reading.replace(variance=reading.variance + data.noise_variance[row])
        return Unwarp(one.bijection, column.sign).quantile(take(reading, 0), q)

    return lax.map(held_out, rows)


@jax.jit
def acquisition_at(state: State, fitted: Fitted, unit: Array) -> Array:
    """The scores (n,) of `unit` (n, d); logarithmic ones as shares of the greatest."""
    if not isinstance(state.strategy, BayesOpt):
        raise ValueError(f"{type(state.strategy).__name__} has no acquisition")
    context = context_of(state, 1, plan_for(state))
    context = context.replace(pending=jnp.zeros_like(context.pending))
    acquisition = state.strategy._acquisition(context)
    scores = Chooser(acquisition, context, fitted, known_points(context, fitted)).scores_at(unit)
    is_log = acquisition.log_scale or context.constraints.shape[1]
    return jnp.exp(scores - scores.max()) if is_log else scores
