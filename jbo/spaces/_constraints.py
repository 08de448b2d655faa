"""Input constraints in the unit cube: find points that meet them, and pull others back to them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core import control
from jbo._core.compilation import fingerprint
from jbo._core.pytree import Pytree, unshared
from jbo._core.statistics import nonzero
from jbo.spaces._calling import called
from jbo.spaces._space import Space

NUM_ANCHORS = 256
_KEPT = 0.8  # the share of the points that each round keeps
_MAX_ROUNDS, _MIXING_ROUNDS = 1000, 24
_BISECTIONS = 20
_STEP = 2.0**-10  # of a finite difference, so that a constraint needs no derivative

Excess = Callable[[Array], Array]  # from points (n, d) to their constraints (n, k), met at <= 0


def constraints_at(space: Space, x: Any) -> Array:
    """(n, k) at the user's points (n, ...). A NaN is a breach."""

    def one(point: Any) -> Array:
        try:
            parts = jax.tree.leaves([called(space, fn, point) for fn in space.constraints])
        except Exception as error:
            error.add_note("jbo was tracing Constrained's fn, which takes one point as JAX arrays.")
            raise
        if not parts or any(jnp.result_type(part).kind == "b" for part in parts):
            raise TypeError(
                "Constrained's fn must return numbers that are <= 0 where a point is allowed, "
                "not a boolean or None: for a <= b, return a - b"
            )
        return jnp.hstack([jnp.ravel(part).astype(float) for part in parts])

    huge = jnp.finfo(jnp.result_type(float)).max ** 0.5
    excess = jax.vmap(one)(lax.stop_gradient(x))
    return jnp.clip(jnp.nan_to_num(lax.stop_gradient(excess), nan=huge), -huge, huge)


def as_it_stands(space: Space) -> Space:
    """Known by what its constraints compute now: JAX would not notice a variable that they read."""
    if space.constraints is None:
        return space

    def anywhere(space: Space) -> Array:
        return constraints_at(space, space.decode(jnp.zeros((1, space.dim)), jnp.zeros(1, int)))

    return space.replace(version=fingerprint(jax.make_jaxpr(anywhere)(unshared(space))))


def slopes_at(excess: Excess, unit: Array) -> Array:
    """(n, d, k), by a step towards the middle, which stays in the cube."""
    steps = jnp.where(unit < 0.5, _STEP, -_STEP)[..., None]
    moved = unit[:, None] + steps * jnp.eye(unit.shape[1])
    there = excess(moved.reshape(-1, unit.shape[1])).reshape(*unit.shape, -1)
    return (there - excess(unit)[:, None]) / steps


def rounding_of(space: Space, excess: Excess, unit: Array, free: Any, error: Any) -> Array:
    """How far a relative `error` in the `free` reals may move each constraint, (n, k)."""
    x = space.decode(unit, jnp.zeros(len(unit), int))
    larger = jax.tree.map(lambda v: v * (1 + _STEP) if v.dtype.kind == "f" else v, x)
    sizes = jnp.where(free & (space.levels == 0), space.encode(larger) - space.encode(x), 0) / _STEP
    return error * jnp.sum(jnp.abs(sizes[..., None] * slopes_at(excess, unit)), axis=1)


class Anchors(Pytree):
    """Points spread over the allowed set, if any was found."""

    points: Array  # (m, d)
    depths: Array  # (m,): the least slack of each; negative if it is not allowed
    scales: Array  # (k,): the constraints' typical sizes
    faces: Array  # (m, d): the coordinates that each must keep, if the set has no inside

    def retract(self, excess: Excess, unit: Array, held: Any, safe: Excess | None = None) -> Array:
        """Each of `unit` (n, d), or the last allowed point on a line to it from an anchor.

        The derivative keeps to the boundary, so that a climb slides along it. Coordinates that
        are `held` have none.
        """
        still, safe, is_flat = lax.stop_gradient(unit), safe or excess, self.faces.any()
        # From a shallow anchor the line grazes the boundary, and ends far from the point.
        distances = jnp.sum((still[:, None] - self.points) ** 2, axis=-1) ** 0.5
        deepest = nonzero(jnp.max(self.depths))
        costs = distances / jnp.maximum(self.depths / deepest, jnp.where(is_flat, 1, 1e-3))
        nearest = jnp.argmin(jnp.where(self.depths >= 0, costs, jnp.inf), axis=1)
        anchor, is_out = self.points[nearest], (safe(still) > 0).any(1, keepdims=True)
        unit = jnp.where(self.faces[nearest] & is_out, anchor, unit)
        still = lax.stop_gradient(unit)

        def bisect(share: Array, step: Array) -> tuple[Array, None]:
            allowed = (safe(anchor + (share + step) * (still - anchor)) <= 0).all(1, keepdims=True)
            return share + step * allowed, None

        halves = 0.5 ** jnp.arange(1.0, _BISECTIONS + 1)
        share = control.scan(bisect, jnp.zeros((len(unit), 1)), halves)[0]
        edge = anchor + share * (still - anchor)
        tightest = jnp.argmax(excess(edge) / self.scales, axis=1)
        normal = jnp.where(held, 0, slopes_at(excess, edge)[jnp.arange(len(edge)), :, tightest])
        normal /= nonzero(jnp.max(jnp.abs(normal), axis=1, keepdims=True))
        outward = jnp.sum(normal * (still - anchor), axis=1, keepdims=True)
        normal = jnp.where(outward > 1e-6, normal / jnp.maximum(outward, 1e-6), 0)
        change = unit - still  # zero, but for its derivative
        along = change - jnp.sum(normal * change, axis=1, keepdims=True) * (still - anchor)
        return jnp.where((safe(still) <= 0).all(1, keepdims=True), unit, edge + share * along)


def find_anchors(
    excess: Excess, shaped: Callable[[Array], Array], points: Array, zero: Array, key: Array
) -> Anchors:
    """Shrink a population of `points` (m, d) onto the allowed set, and let it wander there.

    Each round replaces the worst fifth by copies of the others, and moves every point by the
    difference of two others, if that breaks the constraints no more than the survivors do. So the
    rounds grow with the logarithm of the set's volume. `shaped` keeps mixtures and fixed values.

    A set with no volume often lies where some parameters are 0, at the coordinates `zero` (d,), or
    on a bound. A point that is there tends to stay; a coordinate of NaN counts as neither.
    """
    count, first = len(points), excess(points)

    def is_pinned(unit: Array) -> Array:
        return ((unit == zero) | (unit == 0) | (unit == 1)) & (zero == zero)

    scales = nonzero(jnp.median(jnp.abs(first), axis=0))
    scales = jnp.minimum(scales, 1e6 * nonzero(jnp.min(jnp.abs(first), axis=0)))

    def breach(unit: Array) -> Array:
        return jnp.max(excess(unit) / scales, axis=1)

    def round_(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        points, breaches, rounds, calm = carry
        draws = jax.random.uniform(jax.random.fold_in(key, rounds), (count, points.shape[1] + 5))
        (heir, one, other, size, jump), noise = draws.T[:5], 2 * draws[:, 5:] - 1
        order = jnp.argsort(breaches)
        cut = breaches[order[int(_KEPT * count)]]
        # Strictly under the cut, or a plateau would never be left.
        level = jnp.maximum(jnp.max(jnp.where(breaches < cut, breaches, breaches[order[0]])), 0)
        survives = breaches <= level
        rows = jnp.where(survives, jnp.arange(count), order[(heir * survives.sum()).astype(int)])
        points, breaches = points[rows], breaches[rows]
        stride = points[(one * count).astype(int)] - points[(other * count).astype(int)]
        moved = points + 0.1 ** size[:, None] * stride + 1e-8 ** jump[:, None] * noise
        moved = jnp.clip(1 - jnp.abs(1 - jnp.abs(moved)), 0, 1)  # reflected at the faces
        moved = shaped(jnp.where(is_pinned(points) & (rounds % 2 == 0), points, moved))
        there = breach(moved)
        is_taken = there <= jnp.where(breaches <= 0, 0, level)  # what is allowed stays so
        points = jnp.where(is_taken[:, None], moved, points)
        breaches = jnp.where(is_taken, there, breaches)
        return points, breaches, rounds + 1, calm + (level <= 0)

    def is_unfinished(carry: tuple[Array, ...]) -> Array:
        return (carry[2] < _MAX_ROUNDS) & (carry[3] < _MIXING_ROUNDS)

    start: tuple[Array, ...] = points, breach(points), jnp.zeros((), int), jnp.zeros((), int)
    points, breaches, *_ = control.while_loop(is_unfinished, round_, start)
    pinned = is_pinned(points)
    is_flat = jnp.mean(pinned.any(axis=1)) > 0.9
    return Anchors(points, -breaches, scales, pinned & is_flat)
