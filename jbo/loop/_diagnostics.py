"""What plots and analyses ask of a state's fitted models. Points are in the unit cube."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core.compilation import program
from jbo._core.sobol import sobol
from jbo._core.statistics import nonzero
from jbo.algorithms._bayes import BayesOpt
from jbo.learning import Models
from jbo.loop._context import context_of, region_of
from jbo.loop._state import State
from jbo.loop._unwarp import Unwarp, predict_values
from jbo.strategies._beliefs import BELIEF, Beliefs

_NUM_PAIRS = 4096


@program()
def quantiles_at(models: Models, output: int, unit: Array, q: Array) -> Array:
    """An objective's quantiles (q, n) at `unit` (n, d)."""
    inputs = models.observations.space.embed(unit)
    return predict_values(models["objective"].column(output), inputs, noisy=False).quantile(q)


@program()
def along(state: State, row: int, coordinate: int, line: Array) -> Array:
    """A trial's point with one coordinate at each of `line` (n,), and its mixtures kept whole."""
    held = jnp.arange(state.space.dim) == coordinate
    return context_of(state).region.holding(
        jnp.where(held, line[:, None], state.rows.unit[row]), held
    )


@program()
def leave_one_out(models: Models, output: int, rows: Array, q: Array) -> Array:
    """The quantiles (rows, q) of each row's reading, given every success at another point."""
    model, seen = models["objective"].column(output), models.observations
    data = model.as_seen(seen.outputs(output), seen.space.embed(seen.x))
    held_out = model.of_gains.leave_one_out(data.cleaned(), rows, noisy=True)
    return Unwarp(model.bijection, model.sign).quantile(held_out, q).T


@program()
def acquisition_at(state: State, models: Models, unit: Array) -> Array:
    """The scores (n,) of `unit` (n, d); logarithmic ones as shares of the greatest."""
    if not isinstance(state.strategy, BayesOpt):
        raise ValueError(f"{type(state.strategy).__name__} has no acquisition")
    context = state.strategy.all_plugins.joined(context_of(state))
    context = context.replace(pending=jnp.zeros_like(context.pending))
    acquisition, weight = state.strategy.acquisition_for(context), context.plugins.weight(context)
    beliefs, key = (
        Beliefs(acquisition, context, models.believing(), 0, 0, weight),
        jax.random.fold_in(context.key, BELIEF),
    )
    worth, is_log = beliefs.worth(key, 0, context.region, beliefs.fantasized)
    scores = worth(context.region.encode(unit))
    return jnp.exp(scores - scores.max()) if is_log else scores


@program()
def total_effects(state: State, models: Models, output: int) -> Array:
    """Jansen's `E[(f(A) - f(A, with i from B))²] / 2` of the posterior median, by parameter."""
    space, key, model = state.space, jax.random.key(0), models["objective"].column(output)
    region = region_of(state)
    if space.has_rows or (space.has_rules and space.is_listed):
        listing: Any = space.listing()
        odds = region.replace(tried=jnp.zeros_like(region.tried)).available(len(listing)) / 1.0
        first, second = jax.random.choice(key, listing, (2, _NUM_PAIRS), p=odds)
    else:
        first, second = jnp.split(sobol(key, jnp.arange(_NUM_PAIRS), 2 * space.dim), 2, axis=1)
        first, second = region.spread(first), jnp.roll(region.spread(second), space.has_rules, 0)

    def median(unit: Array) -> Array:
        return model.unwarp(model.posterior.moments(region.encode(unit))[0])

    def effect(is_swapped: Array) -> Array:
        change = median(region.project(jnp.where(is_swapped, second, first))) - before
        return jnp.mean((change / scale) ** 2) / 2

    before = median(first)
    scale = nonzero(jnp.ptp(before))
    groups = [np.isin(np.arange(space.dim), span) for span in space.layout.groups.values()]
    return lax.map(effect, np.array(groups))
