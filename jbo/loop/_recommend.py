"""The search of an `ask`, for other ends: the best point, and how much is left to gain."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core import statistics
from jbo._core.checks import is_concrete
from jbo._core.compilation import program
from jbo._core.modes import with_blanks
from jbo._core.pytree import Pytree, take
from jbo.learning import Learner, Models
from jbo.loop._context import region_of
from jbo.loop._state import Fault, State, check_state, raise_errors
from jbo.loop._surrogate import refitted
from jbo.maximizers import MultiStart, Search, best_listed, best_point
from jbo.models import GaussianProcess
from jbo.plugins import Plugins
from jbo.rows._rows import blanked
from jbo.spaces._limits import Request, fixing
from jbo.warps import Standardize

_RISK = 0.1
_FURTHER = 1.25
_USUAL, _KNOWN = 3.0, 0.3  # in a prior's deviations


@with_blanks
def recommend(state: State, *, fixed: Any = None) -> Any:
    """The tried point with the best posterior mean, of those that were and seem feasible.

    With noise, this is a better answer than `result(state).x`, which is the luckiest reading.
    A constraint that only says pass or fail is taken at its word. With `fixed`, as for `ask`, it
    is the best point that has those values, tried or not. A `Fidelity` is at its upper level.
    If there is no such point it raises, or under a trace gives NaN.

    >>> state = jbo.init(jbo.spaces.Box([0], [10]), key=jax.random.key(0), capacity=8)
    >>> jbo.recommend(jbo.observe(state, [0, 2, 4, 6, 8], [9, 4, 1, 0, 1])).tolist()
    [6.0]
    """
    check_state(state)
    return recommended(state, fixing(state.space, fixed))


def recommended(state: State, request: Request | None) -> Any:
    if len(state.maximize) > 1:
        raise ValueError("with several objectives there is no best point: use history.pareto")
    # An untried point must keep away from the failures, as a proposal does.
    models = refitted(state, failures=request is not None)
    if is_concrete(state.rows) and not statistics.is_feasible(*_readings(state)).any():
        raise ValueError("no result is feasible, so there is none to recommend")
    if request is not None:
        x, exists = _best_given(state, models, request)
        raise_errors(~exists * Fault.NOTHING_FEASIBLE)
        return x
    x, found = _best_tried(state, models)
    if is_concrete(found) and not found:
        raise ValueError(
            "every feasible result lies outside the space, or would at its upper level, "
            "so there is none to recommend. With fixed=, an untried point will do"
        )
    return x


def _readings(state: State) -> tuple[Array, Array]:
    return state.rows.told["constraints"], state.rows.done


class _Bound(Pytree):
    """`mean + reach · std`, at the model's inputs. Only the `std` over `known` counts."""

    models: Models
    reach: Any = 0.0
    known: Any = 0.0

    def __call__(self, inputs: Array) -> Array:
        mean, std = self.models["objective"].predict(inputs)
        return mean[0, :, 0] + self.reach * jnp.maximum(std[:, 0] - self.known, 0)


@program()
def _best_tried(state: State, models: Models) -> tuple[Any, Array]:
    (row, found), space, x = _recommended_row(state, models), state.space, state.rows.x
    if (i := space.level) is not None:
        x = space.with_entry(x, i, space.parameter(i).value_at(jnp.ones(())))
    return blanked(take(x, row), found), found


def _recommended_row(state: State, models: Models) -> tuple[Array, Array]:
    space, (readings, done), eligible = state.space, _readings(state), state.rows.feasible
    inputs = models.observations.space.embed(unit := space.at_goal(state.rows.unit))
    if space.level is not None:
        eligible &= space.is_at_goal(state.rows.unit) | region_of(state).permits(unit)
    if readings.shape[1]:
        # A lucky reading is overruled by a clear margin, unless the model cannot be right.
        model = models["constraint"]
        margins = (model.predict(inputs)[0][0] - model.warp(0.0)) / model.spread
        trusted = jax.vmap(_is_verdict, in_axes=(1, None))(readings, done)
        confirmed = eligible & (trusted | (margins >= -0.01)).all(axis=1)
        eligible = jnp.where(confirmed.any(), confirmed, eligible)
    return best_listed(_Bound(models), inputs, eligible)[0], eligible.any()


def _is_verdict(readings: Array, done: Array) -> Array:
    """Whether every pass, or every failure, reads the same: a step that no smooth model fits."""

    def alike(rows: Array) -> Array:
        least, greatest = statistics.extremes(readings, rows)
        return (least == greatest) & (jnp.sum(rows) > 1)

    return alike(done & (readings <= 0)) | alike(done & (readings > 0))


@program()
def _best_given(state: State, models: Models, request: Request) -> tuple[Any, Array]:
    x, _, exists = _best_of_all(state, _Bound(models), request, 0.5)
    return blanked(x, exists), exists


@program()
def regret_bound_of(state: State, models: Models) -> Array:
    """The highest upper confidence bound, less the recommended point's lower one."""
    count = jnp.sum(state.rows.done).astype(float)
    reach = jnp.sqrt(2 * jnp.log(state.space.dim * count**2 * math.pi**2 / (6 * _RISK)))
    (row, found), model = _recommended_row(state, models), models["objective"]
    here = state.space.embed(state.space.at_goal(state.rows.unit[row][None]))
    _, there, _ = _best_of_all(state, _Bound(models, reach), None, _RISK / 2)
    upper = jnp.max(_Bound(models, reach)(jnp.vstack([here, there])))
    bound = jnp.abs(model.unwarp(upper) - model.unwarp(_Bound(models, -reach)(here)[0]))
    if models.learner.model is None:
        bound = jnp.maximum(bound, _room_elsewhere(state, models, here, reach))
    return jnp.where(found, bound, jnp.inf)


def _room_elsewhere(state: State, default: Models, here: Array, reach: Array) -> Array:
    """What a basin that has not been seen may gain on `here`.

    The default's warp and dome rule one out. So this asks a plain model, wherever that knows
    little, with its deviation raised until a basin like the one that was found is no surprise.
    """
    learner = Learner(model=GaussianProcess(mean=None), warp=Standardize())
    models = learner.converged(default.observations.replace(plugins=Plugins()))
    model: Any = models["objective"]
    own, deviation = _Bound(models)(here)[0], jnp.sqrt(model.prior.kernel.variance)
    stretch = jnp.maximum(1, (own - model.of_gains.mean) / (_USUAL * deviation))
    upper = _Bound(models, _FURTHER * reach * stretch, _KNOWN * deviation)
    there = _best_of_all(state, upper, None, _RISK / 2)[1]
    top, is_unknown = upper(there)[0], model.predict(there)[1][0, 0] > upper.known
    return (is_unknown & (top > own)) * jnp.abs(model.unwarp(top) - model.unwarp(own))


def _best_of_all(
    state: State, gain: _Bound, request: Request | None, odds: float
) -> tuple[Any, Array, Array]:
    """The best point that is feasible at these `odds`, its inputs (1, D), and if any is."""
    key, models = jax.random.fold_in(state.keys[1], state.num_trials), gain.models
    region = region_of(state, request).at_goal()
    region = region.replace(tried=jnp.zeros_like(region.tried))

    def worth(inputs: Array) -> Array:
        shortfall = jnp.minimum(models.log_feasible(inputs)[0] - math.log(odds), 0)
        return gain(inputs) / models["objective"].spread + 30 * shortfall

    search = Search.of(worth, region, key, jnp.clip(models.incumbent(), region.lower, region.upper))
    point, _ = best_point(search, MultiStart(num_candidates=2048, num_starts=8, steps=30))
    unit, code, found = region.claim(point[None], key)
    return take(region.decode(unit, code), 0), region.encode(unit), found[0]
