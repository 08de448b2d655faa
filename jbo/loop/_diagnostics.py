"""What plots and analyses ask of a state's fitted models. Points are in the unit cube."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core.compilation import program
from jbo._core.sobol import sobol
from jbo._core.statistics import nonzero
from jbo.learning import Models
from jbo.loop._context import context_of, limited_region
from jbo.loop._state import State
from jbo.loop._unwarp import predict_values
from jbo.spaces._mixture import simplexes
from jbo.strategies._bayes import BayesOpt
from jbo.strategies._beliefs import BELIEF, Beliefs
from jbo.strategies._costs import Costs
from jbo.strategies._guess import Guess

_NUM_PAIRS = 4096


@program()
def quantiles_at(models: Models, output: int, unit: Array, q: Array) -> Array:
    """An objective's quantiles (q, n) at `unit` (n, d)."""
    inputs = models.observations._space.embed(unit)
    return predict_values(models["objective"]._column(output), inputs, noisy=False).quantile(q)


@program()
def along(state: State, row: int, coordinate: int, line: Array) -> Array:
    """A trial's point with one coordinate at each of `line` (n,), and its mixtures kept whole."""
    unit = jnp.where(
        jnp.arange(state.space.dim) == coordinate, line[:, None], state.table.unit[row]
    )
    for simplex in simplexes(state.space):
        unit = simplex.made_up(unit, coordinate)
    return unit


@program()
def leave_one_out(models: Models, output: int, rows: Array, q: Array) -> Array:
    """The quantiles (rows, q) of each row's reading, given every other success."""
    model, seen = models["objective"]._column(output), models.observations
    data = model._as_seen(seen._columns(output), seen._space.embed(seen.x))

    def held_out(row: Array) -> Array:
        rest = data.replace(mask=data.mask.at[row].set(False))._cleaned()
        others = model._of_gains.condition(rest)
        others = others.replace(noise_variance=others.noise_variance + data.noise_variance[row])
        return predict_values(model.replace(posterior=others), data.x[row][None], True).quantile(q)

    return lax.map(held_out, rows)[..., 0]


@program()
def acquisition_at(state: State, models: Models, unit: Array) -> Array:
    """The scores (n,) of `unit` (n, d); logarithmic ones as shares of the greatest."""
    if not isinstance(state.strategy, BayesOpt):
        raise ValueError(f"{type(state.strategy).__name__} has no acquisition")
    context = context_of(state)
    context = context.replace(pending=jnp.zeros_like(context.pending))
    if state.strategy.guess is not None:
        context = context.replace(_guess=Guess.of(state.strategy.guess, context))
    acquisition, key = state.strategy._acquisition(context), jax.random.fold_in(context.key, BELIEF)
    beliefs = Beliefs(acquisition, context, models, 0, 0, Costs.of(context))
    utility = beliefs.utility(key, 0, context.region, beliefs.fantasized)
    scores = utility(context.region.encode(unit))
    return jnp.exp(scores - scores.max()) if utility.is_log else scores


@program()
def total_effects(state: State, models: Models, output: int) -> Array:
    """Jansen's `E[(f(A) - f(A, with column i of B))²] / 2`, (d,), of the posterior median."""
    space, key, model = state.space, jax.random.key(0), models["objective"]._column(output)
    region = limited_region(state, None, key)
    if space.has_rows or (space.has_rules and space.listing() is not None):
        listing: Any = space.listing()
        odds = None if region._limits is None else region._limits.listed / 1.0  # type: ignore[operator]
        first, second = jax.random.choice(key, listing, (2, _NUM_PAIRS), p=odds)
    else:
        first, second = jnp.split(sobol(key, jnp.arange(_NUM_PAIRS), 2 * space.dim), 2, axis=1)
        first, second = region._spread(first), jnp.roll(region._spread(second), space.has_rules, 0)

    def median(unit: Array) -> Array:
        return model.unwarp(model.posterior.moments(region.encode(unit))[0])

    def effect(is_swapped: Array) -> Array:
        change = median(region._project(jnp.where(is_swapped, second, first))) - before
        return jnp.mean((change / scale) ** 2) / 2

    before = median(first)
    scale = nonzero(jnp.ptp(before))
    return lax.map(effect, jnp.eye(space.dim, dtype=bool))
