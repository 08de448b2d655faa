"""What no proposal may break: mixtures, input constraints, fixed values and exclusions."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core.checks import is_concrete
from jbo._core.compilation import jit, program
from jbo._core.pytree import Pytree
from jbo.spaces._conditions import Conditions
from jbo.spaces._constraints import (
    NUM_ANCHORS,
    Anchors,
    constraints_at,
    find_anchors,
    rounding_of,
)
from jbo.spaces._reading import entries_of
from jbo.spaces._simplex import Simplex
from jbo.spaces._space import SAME, Space
from jbo.spaces._steps import stepped

_NUDGE = 1e-3
_EXCLUDED_RADIUS = 2e-3  # along a real range


class Request(Pytree):
    """What one `ask` adds to the space's own limits."""

    fixed: dict[int, Array]  # by coordinate, as a trace holds them
    excluded: Any = None  # unit points (k, d), and which of their coordinates (k, d) count


class Limits(Pytree):
    space: Space
    request: Request
    mixtures: list[Simplex]
    lower: Array  # (d,): equal to `upper` where a value is fixed
    upper: Array
    key: Array
    known: Array  # (n, d): points that the search for anchors starts from too
    anchors: Anchors | None = None
    listed: Array | None = None  # (m,): which of a listing's points are permitted
    slack: Any = None  # (k,): for a constraint that only repeats a mixture's total
    exists: Any = True  # whether any point meets all but the exclusions

    @classmethod
    def of(cls, space: Space, request: Request, key: Array, known: Array) -> Self:
        mixtures = space.simplexes
        lower, upper, exists = jnp.zeros(space.dim), jnp.ones(space.dim), jnp.asarray(True)
        for i, (unit, inside) in placed(space, request.fixed).items():
            lower, upper, exists = lower.at[i].set(unit), upper.at[i].set(unit), exists & inside
        limits = cls(space, request, mixtures, lower, upper, key, known)
        if (listing := space.listing()) is not None:
            allowed = limits.agrees(listing)
            if space.constraints is not None:
                x = space.decode(listing, jnp.arange(len(listing)))
                allowed &= (constraints_at(space, x) <= 0).all(axis=1)
            listed = allowed & ~limits.is_excluded(listing)
            return limits.replace(listed=listed, exists=exists & allowed.any())
        if space.constraints is not None:
            still, keys = lax.stop_gradient(limits), jax.random.split(key)
            uniform, zero = jax.random.uniform(keys[0], (NUM_ANCHORS, space.dim)), _zero_of(still)
            points = still.spread(uniform)
            if mixtures:
                still, limits = (
                    one.replace(slack=_slack(still, points)) for one in (still, limits)
                )
            known = still.shaped(lax.stop_gradient(known))
            points = _seeded(still, points, still.spread(_on_faces(uniform, zero, key)), known)
            anchors = find_anchors(still.excess, still.shaped, points, zero, keys[1])
            limits, exists = limits.replace(anchors=anchors), exists & (anchors.depths >= 0).any()
        for simplex in mixtures:
            point = limits.as_made(limits.shaped(lower[None]))
            exists &= simplex.holds(point, 1e-5)[0]
            if simplex.max_parts or simplex.step:
                exists &= simplex.can_be_made(point)[0] & limits.agrees(point)[0]
        return limits.replace(exists=exists)

    def fixing(self, values: dict[int, Any]) -> "Limits":
        """With more coordinates fixed."""
        request = self.request.replace(fixed=self.request.fixed | values)
        return Limits.of(self.space, request, self.key, self.known)

    def decode(self, unit: Array, code: Array) -> Any:
        """The user's points, with fixed values as they were given, not rounded through the cube."""
        space, x = self.space, self.space.decode(unit, code)
        for i, value in self.request.fixed.items():
            if not space.has_rows and not space.levels[i]:
                value = space.parameter(i).conform(value)
                if space.conditions:
                    value = jnp.where(space.active(x)[..., i], value, space.entry(x, i))
                x = space.with_entry(x, i, value)
        for step, i in ((s.step, i) for s in self.mixtures for i in s.columns if s.step):
            x = space.with_entry(x, i, stepped(0.0, step, jnp.round(space.entry(x, i) / step)))
        return x

    def project(self, unit: Array, *, final: bool = False) -> Array:
        """A point near each of `unit` (n, d) that keeps the limits, but for exclusions.

        A `final` one stays inside by a margin, however the constraints are rounded.
        """
        unit = self.shaped(unit)
        return self.as_made(unit if self.anchors is None else self._retracted(unit, final))

    def as_made(self, unit: Array) -> Array:
        for simplex in self.mixtures:
            unit = simplex.as_made(unit, self.lower, self.upper)
        return unit

    @jit(2)  # these three are traced once for each shape, however often they are called
    def _retracted(self, unit: Array, final: bool) -> Array:
        assert self.anchors is not None
        still, free = lax.stop_gradient(self), self.upper > self.lower

        def with_margin(unit: Array) -> Array:
            error = 4 * jnp.finfo(unit.dtype).eps
            return still.excess(unit) + rounding_of(still.space, still.excess, unit, free, error)

        held = ~free | (self.space.levels > 0)
        return self.anchors.retract(still.excess, unit, held, with_margin if final else None)

    def spread(self, uniform: Array) -> Array:
        """Points spread over the cube (n, d), as points spread over what is permitted."""
        if self.listed is not None:
            return self.shaped(uniform)
        unit = uniform
        for simplex in self.mixtures:
            unit = simplex.spread(unit, self.lower, self.upper)
        unit = self.shaped(unit)
        if self.anchors is None:
            return self.as_made(unit)
        others = self.anchors.points[np.arange(len(unit)) % NUM_ANCHORS]
        is_allowed = (self.excess(unit) <= 0).all(axis=1, keepdims=True)
        return self.as_made(jnp.where(is_allowed, unit, others))

    def permits(self, unit: Array) -> Array:
        """Which of some projected points (n, d) are not excluded, and meet the constraints."""
        permitted = ~self.is_excluded(self.space.snap(unit))
        is_free = self.space.constraints is None or self.space.has_rows
        return permitted if is_free else permitted & (self.excess(unit) <= 0).all(axis=1)

    def agrees(self, unit: Array) -> Array:
        """Which of `unit` (n, d) have the fixed values, wherever those are active."""
        active = self.space.active_at(unit)
        differs = jnp.abs(self.space.snap(unit) - self.lower) > self.space.same_within(self.lower)
        return ~(differs & active & (self.upper == self.lower)).any(axis=1)

    @jit()
    def shaped(self, unit: Array) -> Array:
        unit = jnp.where(self.upper > self.lower, unit, self.lower)
        for simplex in self.mixtures:
            unit = simplex.project(unit, self.lower, self.upper)
        return unit

    @jit()
    def excess(self, unit: Array) -> Array:
        x = self.decode(self.as_made(unit), jnp.zeros(len(unit), int))
        found = constraints_at(self.space, x)
        return found if self.slack is None else found - self.slack

    def is_excluded(self, snapped: Array) -> Array:
        if self.request.excluded is None:
            return jnp.zeros(len(snapped), bool)
        (points, counts), space = self.request.excluded, self.space
        radius = excluded_radius(space, points)
        same = (jnp.abs(snapped[:, None] - points) <= radius) & space.active_at(snapped)[:, None]
        return (same | ~counts).all(axis=2).any(axis=1)


def excluded_radius(space: Space, points: Any) -> Any:
    if space.has_rows:
        return space.same_within(jnp.asarray(points))
    return np.where(space.levels > 0, SAME, _EXCLUDED_RADIUS)


def _zero_of(limits: Limits) -> Array:
    """Where each free real (d,) is nearest to 0; NaN for the others, and for a mixture's parts."""
    space = limits.space
    is_real = (space.levels == 0) & ~np.isin(np.arange(space.dim), _parts_of(limits))
    zeros = jax.tree.map(jnp.zeros_like, space.decode(limits.lower))
    zero = jnp.clip(space.replace(conditions=Conditions(())).locate(zeros), 0, 1)
    return jnp.where(is_real & (limits.upper > limits.lower), zero, jnp.nan)


def _parts_of(limits: Limits) -> list[int]:
    return [column for simplex in limits.mixtures for column in simplex.columns]


def _on_faces(uniform: Array, zero: Array, key: Array) -> Array:
    """Each row with a share of its coordinates at 0; or in one row of four, on a bound."""
    draws, rows = jax.random.uniform(key, uniform.shape), np.arange(len(uniform))[:, None]
    faces = jnp.where(rows % 4 == 0, jnp.round(uniform), jnp.nan_to_num(zero))
    return jnp.where(draws < (rows / len(uniform)) ** 0.5, faces, uniform)


def _slack(limits: Limits, points: Array) -> Array:
    """For each constraint that is nothing but rounding all over `points`, room for that."""
    plain, eps = limits.replace(mixtures=[]), jnp.finfo(points.dtype).eps
    parts = np.isin(np.arange(limits.space.dim), _parts_of(limits))
    room = jnp.median(rounding_of(limits.space, plain.excess, points, parts, 32 * eps), axis=0)
    return room * (jnp.abs(limits.excess(points)) <= room / 2).all(axis=0)


def _seeded(limits: Limits, points: Array, on_faces: Array, known: Array) -> Array:
    """If no random point is allowed, those on faces that are join them, and the best known one."""
    worst, first = jnp.max(limits.excess(known), axis=1), jnp.max(limits.excess(points), axis=1)
    is_needed = (worst.min() <= 0) & (first.min() > 0)
    # A set that has an inside is left to be found, or its points would gather on its faces.
    inside = limits.shaped(on_faces + _NUDGE * (points - on_faces))
    there, near = ((limits.excess(some) <= 0).all(axis=1) for some in (on_faces, inside))
    is_flat = (first.min() > 0) & (2 * near.sum() < there.sum())
    points = jnp.where(is_flat & there[:, None], on_faces, points)
    return points.at[0].set(jnp.where(is_needed, known[jnp.argmin(worst)], points[0]))


def placed(space: Space, values: dict[int, Array]) -> dict[int, tuple[Array, Array]]:
    """The unit coordinate of each of some values, and whether its parameter can take it."""
    found = {}
    for i, value in values.items():
        parameter = space.parameter(i)
        value = parameter.conform(value)
        found[i] = parameter.unit_of(value), parameter.contains(value)
    return found


checked = program()(placed)


def fixing(space: Space, fixed: Any, what: str = "fixed") -> Request | None:
    """The request for a user's `{name or index: value}`."""
    if fixed is None:
        return None
    if not hasattr(fixed, "keys"):
        raise TypeError(f"{what} must be a dict from parameters to values, not {fixed!r:.80}")
    values, entries = {}, entries_of(space, fixed, what)
    for i, (name, value) in entries.items():
        cell = f"{what}[{name!r}]"
        values[i] = space.parameter(i).read(value, cell)
        if np.ndim(values[i]):
            raise ValueError(f"{cell} must be one value, not {value!r:.80}")
    if not values:
        return None
    if is_concrete(found := checked(space, values)):
        for i, (name, value) in entries.items():
            if not found[i][1]:
                refusal = space.parameter(i).refusal()
                raise ValueError(f"{what}[{name!r}] is {value}, which is {refusal}")
    return Request(values)
