"""Pictures of what a model believes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import jbo.analysis as analysis
from jbo._core.checks import as_points
from jbo._core.dataset import Dataset
from jbo._core.modes import with_blanks
from jbo.loop._diagnostics import acquisition_at, along, leave_one_out, quantiles_at
from jbo.loop._result import contenders_in
from jbo.loop._state import State, check_state, objective_of
from jbo.loop._surrogate import refitted
from jbo.models._base import Predictor
from jbo.models._regression import predict
from jbo.plot._axes import (
    Coordinate,
    coordinates,
    height_of,
    new_axes,
    or_new,
    readable,
    room_for,
    title_of,
)

_LEVELS = np.array([0.025, 0.5, 0.975])
_LINE, _PLANE = 400, 80  # grid points along an axis
_DOTS = {"s": 16, "color": "black", "edgecolors": "white", "linewidths": 0.5, "zorder": 3}


def prediction(model: Predictor, x: Any, *, data: Dataset | None = None, ax: Any = None) -> Any:
    """A posterior of one input, at `x` (m,): its median, its 95% band, and perhaps its `data`.

    >>> data = jbo.Dataset([0.0, 1.0], [1.0, 3.0])
    >>> prior = jbo.models.BayesianLinear(weight_covariance=9, noise_variance=1)
    >>> ax = jbo.plot.prediction(jbo.condition(prior, data), jnp.linspace(0, 2, 50), data=data)
    """
    x, ax = np.sort(as_points(x, 1).ravel()), or_new(ax)
    _band(ax, x, np.asarray(predict(model, x[:, None]).quantile(_LEVELS)))
    if data is not None:
        ax.scatter(data.x[data.mask, 0], data.y[data.mask], **_DOTS)
    ax.set(xlabel="x", ylabel="value")
    return ax


@with_blanks
def posterior(state: State, *, objective: int | str = 0, ax: Any = None) -> Any:
    """The surrogate's median and the trials, in one dimension (with a 95% band) or two.

    >>> state = jbo.init(jbo.spaces.Box(0, 1), key=jax.random.key(0), capacity=4)
    >>> ax = jbo.plot.posterior(jbo.observe(state, [0.1, 0.4, 0.9], [2.0, 1.0, 3.0]))
    """
    (axes, unit), objective = _whole_space(state), objective_of(state, objective)
    quantiles = quantiles_at(refitted(state), objective, unit, _LEVELS)
    done, ax = _shown_trials(state), ax or room_for(axes, together=True)[0]
    if len(axes) == 2:
        return _map(
            ax,
            state,
            axes,
            unit,
            np.asarray(quantiles[1]),
            f"predicted {title_of(state, objective)}",
        )
    _band(ax, axes[0].position(unit[:, 0]), np.asarray(quantiles), axes[0])
    ax.set_ylabel(title_of(state, objective), parse_math=False)
    tried = axes[0].position(state.rows.unit[done, 0])
    ax.scatter(tried, state.rows.told["value"][done, objective], **_DOTS)
    return ax


@with_blanks
def acquisition(state: State, *, ax: Any = None) -> Any:
    """What the next point would score, were nothing pending, in one dimension or two.

    A logarithmic acquisition is shown as a share of its greatest value.

    >>> state = jbo.init(jbo.spaces.Box(0, 1), key=jax.random.key(0), capacity=4)
    >>> ax = jbo.plot.acquisition(jbo.observe(state, [0.1, 0.4, 0.9], [2.0, 1.0, 3.0]))
    """
    axes, unit = _whole_space(state)
    scores, ax = (
        np.asarray(acquisition_at(state, refitted(state), unit)),
        ax or room_for(axes, together=True)[0],
    )
    if len(axes) == 2:
        return _map(ax, state, axes, unit, scores, "acquisition")
    style = "o" if axes[0].parameter.count else "-"
    ax.plot(axes[0].position(unit[:, 0]), scores, style, color="C1")
    axes[0].label(ax, "x")
    ax.set_ylabel("acquisition")
    return ax


@with_blanks
def slices(
    state: State, *, objective: int | str = 0, axes: Sequence[Any] | None = None
) -> list[Any]:
    """The surrogate along each parameter, with the others as in the best trial, which is marked.

    Give one of `axes` for each parameter; named ones go in alphabetical order. As one part of a
    mixture grows, the others shrink. Input constraints are not shown.

    >>> state = jbo.init(jbo.spaces.Box(0, 1), key=jax.random.key(0), capacity=4)
    >>> axes = jbo.plot.slices(jbo.observe(state, [0.1, 0.4, 0.9], [2.0, 1.0, 3.0]))
    """
    check_state(state)
    fitted, shown, table = refitted(state), coordinates(state.space), state.rows
    values, objective = table.told["value"], objective_of(state, objective)
    gains = np.nan_to_num(np.asarray(state.signs * values)[:, objective], nan=-np.inf)
    best = np.lexsort((gains, contenders_in(state), table.done))[-1]
    axes = room_for(shown) if axes is None else list(np.ravel(axes))
    if len(axes) < len(shown):
        raise ValueError(f"there are {len(axes)} axes for {len(shown)} parameters")
    for i, (coordinate, ax) in enumerate(zip(shown, axes, strict=False)):
        line = coordinate.grid(_LINE)
        unit = along(state, best, i, np.resize(line, _LINE))  # one shape, so one compilation
        quantiles = np.asarray(quantiles_at(fitted, objective, unit, _LEVELS))
        _band(ax, coordinate.position(line), quantiles[:, : len(line)], coordinate)
        ax.set_ylabel(title_of(state, objective), parse_math=False)
        ax.scatter(coordinate.position(table.unit[best, i]), values[best, objective], **_DOTS)
    return axes


@with_blanks
def calibration(state: State, *, objective: int | str = 0, ax: Any = None) -> Any:
    """Each result against its prediction from all the others, with a 95% interval.

    The hyperparameters stay as fitted to every trial. Of more than 200 trials, 200 are held out.

    >>> state = jbo.init(jbo.spaces.Box(0, 1), key=jax.random.key(0), capacity=4)
    >>> ax = jbo.plot.calibration(jbo.observe(state, [0.1, 0.4, 0.9], [2.0, 1.0, 3.0]))
    """
    check_state(state)
    fitted, output = refitted(state), objective_of(state, objective)
    rows = np.flatnonzero(state.rows.done & np.isfinite(state.rows.told["value"][:, output]))
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), 200)).astype(int)]
    low, middle, high = np.asarray(leave_one_out(fitted, output, rows, _LEVELS)).T
    observed, ax = np.asarray(state.rows.told["value"])[rows, output], or_new(ax)
    inside = (low <= observed) & (observed <= high)
    colours = np.where(inside, "C0", "C3")
    ax.vlines(observed, low, high, colors=colours, alpha=0.4)
    ax.scatter(observed, middle, s=14, c=colours)
    ax.axline((observed[0], observed[0]), slope=1, color="0.5", linewidth=1)
    ax.set_xlabel(f"observed {title_of(state, output, '')}".strip(), parse_math=False)
    ax.set_ylabel("predicted from the others")
    ax.set_title(f"{inside.sum()} of {len(rows)} inside their 95% interval")
    return ax


def importance(state: State, *, objective: int | str = 0, ax: Any = None) -> Any:
    """`analysis.importance`, as a bar for each parameter, with the greatest at the top.

    >>> state = jbo.init(jbo.spaces.Box(0, 1), key=jax.random.key(0), capacity=4)
    >>> ax = jbo.plot.importance(jbo.observe(state, [0.1, 0.4, 0.9], [2.0, 1.0, 3.0]))
    """
    shares = analysis.importance(state, objective=objective)
    names, rows = readable(map(str, shares)), -np.arange(len(shares))
    ax = new_axes(height=1 + height_of(names))[0] if ax is None else ax
    ax.bar_label(ax.barh(rows, list(shares.values())), fmt="{:.0%}", padding=2)
    ax.set_yticks(rows, names, parse_math=False)
    ax.set(xlabel="share of the variance", xlim=(0, 1.15 * max(*shares.values(), 0.01)))
    return ax


def _whole_space(state: State) -> tuple[list[Coordinate], np.ndarray]:
    check_state(state)
    axes = coordinates(state.space)
    if len(axes) > 2:
        raise ValueError(f"{len(axes)} parameters cannot be drawn at once: use jbo.plot.slices")
    grids = np.meshgrid(*(axis.grid(_LINE if len(axes) == 1 else _PLANE) for axis in axes))
    return axes, np.stack(grids, axis=-1).reshape(-1, len(axes))


def _shown_trials(state: State) -> np.ndarray:
    """One outside the space has no place on its axes."""
    return np.asarray(state.rows.inside(state.rows.done))


def _band(ax: Any, x: np.ndarray, quantiles: np.ndarray, along: Coordinate | None = None) -> None:
    low, middle, high = quantiles
    if along and 0 < along.parameter.count <= 30:
        (line,) = ax.plot(x, middle, "o")
        ax.vlines(x, low, high, color=line.get_color(), alpha=0.25, linewidth=6)
    else:
        (line,) = ax.plot(x, middle)
        ax.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    if along:
        along.label(ax, "x")


def _map(
    ax: Any, state: State, axes: list[Coordinate], unit: np.ndarray, values: np.ndarray, name: str
) -> Any:
    x, y = (axis.position(np.unique(unit[:, i])) for i, axis in enumerate(axes))
    mesh = ax.pcolormesh(_edges(x, axes[0]), _edges(y, axes[1]), values.reshape(len(y), len(x)))
    ax.figure.colorbar(mesh, ax=ax).set_label(name, parse_math=False)
    tried = np.asarray(state.rows.unit)[_shown_trials(state)]
    ax.scatter(*(axis.position(tried[:, i]) for i, axis in enumerate(axes)), **_DOTS)
    for axis, which in zip(axes, "xy", strict=True):
        axis.label(ax, which)
    return ax


def _edges(centres: np.ndarray, along: Coordinate) -> np.ndarray:
    margin = 0.5 if along.parameter.count else 0
    return np.r_[centres[0] - margin, (centres[1:] + centres[:-1]) / 2, centres[-1] + margin]
