"""The geometry of several objectives, all maximised. An absent point is a row of -inf."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jbo._core import control
from jbo._core.sizes import batch_max


def non_dominated(points: Array) -> Array:
    """Which rows of `points` (n, m) no other row beats."""

    def is_beaten(point: Array) -> Array:
        return jnp.any((points >= point).all(axis=1) & (points > point).any(axis=1))

    return ~lax.map(is_beaten, points, batch_size=256) & (points > -jnp.inf).all(axis=1)


def times_beaten(points: Array, rivals: Array) -> Array:
    """How many of the rows that are `rivals` (n,) are ahead of each in every objective."""
    return lax.map(lambda own: jnp.sum((own < points).all(axis=1) & rivals), points, batch_size=256)


def hypervolume(points: Array, reference: Array) -> Array:
    """The volume between `reference` (m,) and `points` (n, m), in slices.

    Slices with nothing in them are skipped, so a front of f points costs O(n f^(m-2)).
    """
    points = jnp.maximum(points, reference)
    points = points[jnp.argsort(-points[:, -1])]
    thickness = -jnp.diff(points[:, -1], append=reference[-1:])
    if len(reference) == 2:
        return jnp.sum(thickness * (lax.cummax(points[:, 0]) - reference[0]))

    def area(count: Array) -> Array:
        above = jnp.where(jnp.arange(len(points))[:, None] <= count, points[:, :-1], -jnp.inf)
        needed = batch_max(points[count, -1] > reference[-1])
        return control.switch(
            needed.astype(int),
            [lambda: jnp.zeros_like(reference[0]), lambda: hypervolume(above, reference[:-1])],
        )

    return jnp.sum(thickness * lax.map(area, jnp.arange(len(points))))


def undominated_boxes(points: Array, reference: Array) -> tuple[Array, Array]:
    """Lower and upper corners (boxes, m) that tile what `points` (n, m) leave above `reference`.

    There are n + 1 boxes for two objectives and 2n + 1 for three; some may be empty.
    """
    points = jnp.where((points > reference).all(axis=1, keepdims=True), points, reference)
    points = points[jnp.argsort(points[:, 0])]
    x, y = points[:, 0], points[:, 1]
    left, right = jnp.append(reference[0], x), jnp.append(x, jnp.inf)  # n + 1 strips
    if len(reference) == 2:
        floor = jnp.append(lax.cummax(y, reverse=True), reference[1])
        return jnp.stack([left, floor], 1), jnp.stack([right, jnp.full_like(right, jnp.inf)], 1)

    # Go down the third objective. Each point covers some new area of the first two, above which
    # everything is undominated; a last point at infinity covers the rest.
    n = len(points)
    order = jnp.append(jnp.argsort(-points[:, 2]), n)
    reach = jnp.append(y, jnp.inf)[order, None]
    z = jnp.append(points[:, 2], reference[2])[order]
    top = lax.cummax(jnp.where(order[:, None] >= jnp.arange(n + 1), reach, reference[1]), axis=0)
    bottom = jnp.vstack([jnp.full(n + 1, reference[1]), top[:-1]])
    gained = top > bottom
    joined = gained[:, 1:] & gained[:, :-1] & (bottom[:, 1:] == bottom[:, :-1])
    row, first = jnp.nonzero(gained & ~jnp.pad(joined, ((0, 0), (1, 0))), size=2 * n + 1)
    _, last = jnp.nonzero(gained & ~jnp.pad(joined, ((0, 0), (0, 1))), size=2 * n + 1)
    used = jnp.arange(2 * n + 1) < jnp.sum(gained) - jnp.sum(joined)
    lower = jnp.stack([left[first], bottom[row, first], z[row]], 1)
    upper = jnp.stack([right[last], top[row, first], jnp.full(2 * n + 1, jnp.inf)], 1)
    return lower, jnp.where(used[:, None], upper, lower)


def hypervolume_so_far(points: Array, reference: Array) -> Array:
    """That of the first 1, 2, ..., n of `points` (n, m), in O(nᵐ) and with no sort in a loop."""
    heights, n = jnp.maximum(points - reference, 0), len(points)
    orders = jnp.argsort(-heights, axis=0)
    thickness = -jnp.diff(jnp.take_along_axis(heights, orders, 0), axis=0, append=0)

    def volumes(widths: Array, axis: int) -> Array:
        """Down the slices of one axis. A point has no width until it is in them."""

        def add(carry: tuple[Array, Array], piece: tuple[Array, Array]) -> tuple[Any, None]:
            (total, seen), (row, depth) = carry, piece
            if axis == 1:  # the widest so far, for each count of points
                areas = seen = jnp.maximum(seen, widths[row] * (jnp.arange(n) >= row))
            else:
                areas = volumes(seen := seen.at[row].set(widths[row]), axis - 1)
            return (total + depth * areas, seen), None

        slices = orders[:, axis], thickness[:, axis]
        return control.scan(add, (jnp.zeros(n), jnp.zeros(n)), slices)[0][0]

    return volumes(heights[:, 0], len(reference) - 1)
