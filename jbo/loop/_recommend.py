"""What the fitted models say of the whole space: its best point, and how much is left to gain."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core import statistics
from jbo._core.compilation import program
from jbo._core.modes import with_blanks
from jbo._core.pytree import take
from jbo.learning import Models
from jbo.loop._context import limited_region
from jbo.loop._faults import Fault, raise_errors
from jbo.loop._records import Status, blanked
from jbo.loop._result import feasible_rows
from jbo.loop._state import State, check_state, points_at_top
from jbo.loop._surrogate import refitted
from jbo.maximizers import MultiStart, Search, best_point
from jbo.spaces._limits import Request, fixing

_RISK = 0.1


@with_blanks
def recommend(state: State, *, fixed: Any = None) -> Any:
    """The tried point with the best posterior mean, of those that the model holds feasible.

    With noise, this is a better answer than `result(state).x`, which is the luckiest reading.
    A constraint that only says pass or fail is taken at its word. With `fixed`, as for `ask`, it
    is the best point that has those values, tried or not. A `Fidelity` is at its upper level.

    >>> state = jbo.init(jbo.spaces.Box([0], [10]), key=jax.random.key(0), capacity=8)
    >>> jbo.recommend(jbo.observe(state, [0, 2, 4, 6, 8], [9, 4, 1, 0, 1])).tolist()
    [6.0]
    """
    check_state(state)
    return recommended(state, fixing(state.space, fixed))


def recommended(state: State, request: Request | None) -> Any:
    if len(state.maximize) > 1:
        raise ValueError("with several objectives there is no best point: use history.pareto")
    if request is None:
        return _best_tried(state, refitted(state))
    x, exists = _best_given(state, refitted(state), request)
    raise_errors(~exists * Fault.NOTHING_FEASIBLE)
    return x


@program()
def _best_tried(state: State, models: Models) -> Any:
    row, found = _recommended_row(state, models)
    return blanked(take(points_at_top(state), row), found)


def _recommended_row(state: State, models: Models) -> tuple[Array, Array]:
    table = state.table
    x = models.observations._space.embed(state.space.at_top(table.unit))
    done = table.status == Status.DONE
    readings = table.constraints
    if readings.shape[1]:
        # A reading that breaks a constraint is overruled only by a clear margin.
        model = models["constraint"]
        margins = (model.predict(x)[0][0] - model.warp(0.0)) / model.spread
        modelled = jnp.where(readings <= 0, -0.01, 0.01) - margins
        trusted = jax.vmap(_is_verdict, in_axes=(1, None))(readings, done)
        readings = jnp.where(trusted, readings, modelled)
    eligible = statistics.is_feasible(readings, done, table.outside)
    eligible = jnp.where(eligible.any(), eligible, feasible_rows(state))
    means = models["objective"].posterior.moments(x)[0]
    return jnp.argmax(jnp.where(eligible, means, -jnp.inf)), eligible.any()


def _is_verdict(readings: Array, done: Array) -> Array:
    """Whether every pass, or every failure, reads the same: a step that no smooth model fits."""

    def alike(rows: Array) -> Array:
        least, greatest = statistics.extremes(readings, rows)
        return (least == greatest) & (jnp.sum(rows) > 1)

    return alike(done & (readings <= 0)) | alike(done & (readings > 0))


@program()
def _best_given(state: State, models: Models, request: Request) -> tuple[Any, Array]:
    x, _, exists = _best_of_all(state, models, request, _bound(models, 0.0), 0.5)
    return blanked(x, exists), exists


@program()
def regret_bound_of(state: State, models: Models) -> Array:
    """The highest upper confidence bound, less the recommended point's lower one."""
    count = jnp.sum(state.table.status == Status.DONE).astype(float)
    reach = jnp.sqrt(2 * jnp.log(state.space.dim * count**2 * math.pi**2 / (6 * _RISK)))
    (row, found), model = _recommended_row(state, models), models["objective"]
    here = state.space.embed(state.space.at_top(state.table.unit[row][None]))
    _, there, _ = _best_of_all(state, models, None, _bound(models, reach), _RISK / 2)
    upper = jnp.max(_bound(models, reach)(jnp.vstack([here, there])))
    bound = jnp.abs(model.unwarp(upper) - model.unwarp(_bound(models, -reach)(here)[0]))
    return jnp.where(found, bound, jnp.inf)


def _bound(models: Models, reach: Any) -> Callable[[Array], Array]:
    def of(inputs: Array) -> Array:
        mean, std = models["objective"].predict(inputs)
        return mean[0, :, 0] + reach * std[:, 0]

    return of


def _best_of_all(
    state: State, models: Models, request: Request | None, gain: Callable[..., Array], odds: float
) -> tuple[Any, Array, Array]:
    """The best point that is feasible at these `odds`, its inputs (1, D), and if any is."""
    key = jax.random.fold_in(state.keys[1], state.num_trials)
    region = limited_region(state, request, key)._at_top()
    region = region.replace(_tried=jnp.zeros_like(region._tried))

    def score(unit: Array) -> Array:
        inputs = region.encode(unit)
        shortfall = jnp.minimum(models.log_feasible(inputs)[0] - math.log(odds), 0)
        return gain(inputs) / models["objective"].spread + 30 * shortfall

    start = jnp.clip(models.incumbent(), region.lower, region.upper)
    box: Any = {"lower": region.lower, "upper": region.upper, "region": region}
    search = Search(key=key, score=score, incumbent=start, **box)
    point, _ = best_point(search, MultiStart(num_candidates=2048, num_starts=8, steps=30))
    unit, code, found = region._claim(point[None], key)
    return take(region._decode(unit, code), 0), region.encode(unit), found[0]
