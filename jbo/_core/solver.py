"""A quasi-Newton minimiser on a box that costs one evaluation a step."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core import bounded, control
from jbo._core.linalg import dot
from jbo._core.pytree import Pytree, select
from jbo._core.sizes import batch_max
from jbo._core.special import greatest, positive


class Solution(Pytree):
    x: Array
    value: Array  # inf if no point had a finite value and gradient
    gradient: Array
    inverse_hessian: Array
    converged: Array


def bfgs(
    objective: Callable[[Array], Array],
    start: Array,
    bounds: tuple[Array | float, Array | float],
    *,
    steps: int | Array,
    first_step: Array | float = 1.0,
    max_step: float = 2.0,
    tolerance: float = 0.0,
    inverse_hessian: Array | None = None,
    rival: Array | None = None,
    margin: float = 0.0,
    in_batch: bool = False,
    most_steps: int | None = None,
) -> Solution:
    """Minimise `objective` from `start` (d,), in at most `steps` evaluations.

    There is no inner line search, which would double the compiled graph: a step that fails
    still teaches curvature, and shortens the next. Moves are measured by their largest
    coordinate. The search ends once the next step is expected to gain less than `tolerance`.
    `inverse_hessian` may come from a similar problem; zeros mean that nothing is known.
    If it is (k, 2, d), it holds only the last k moves and changes of the gradient: L-BFGS.
    A `rival` start is the second evaluation, and takes over if it is lower by `margin`.
    A search `in_batch` takes all its turns on an accelerator, to the same end: some other would
    need them, and a loop of unknown length waits for the host at each.
    It can be differentiated in reverse if `steps` is an integer, or is at most `most_steps`.
    """
    lower, upper = bounds
    zeros = jnp.zeros_like(start)
    if inverse_hessian is None:
        inverse_hessian = jnp.zeros(2 * start.shape, start.dtype)
    update, newton = (_update, _newton) if inverse_hessian.ndim == 2 else (_remember, _recall)

    def free_gradient(at: Solution) -> tuple[Array, Array]:
        pinned = ((at.x <= lower) & (at.gradient > 0)) | ((at.x >= upper) & (at.gradient < 0))
        return lax.select(pinned, zeros, at.gradient), ~pinned

    def step(carry: tuple[Any, Array]) -> tuple[Any, Array]:
        (at, direction, reach), count = carry
        length = positive(greatest(jnp.abs(direction)))
        x = at.x + direction * jnp.minimum(reach / length, 1)
        to_beat = at.value
        if rival is not None:
            x = lax.select(is_leap := count == 1, rival, x)
            to_beat = lax.select(is_leap, to_beat - margin, to_beat)
        x = jnp.clip(x, lower, upper)
        value, gradient = jax.value_and_grad(objective)(x)
        finite = jnp.isfinite(value) & jnp.isfinite(gradient).all()
        better = finite & (value < to_beat)
        move, is_good, known = x - at.x, better, at.inverse_hessian
        if rival is not None:  # a leap says nothing of the curvature, or of how far to step
            move, is_good = lax.select(is_leap, zeros, move), better | is_leap
            known = lax.select(better & is_leap, jnp.zeros_like(known), known)
        change = lax.select(finite & (move != 0), gradient - at.gradient, zeros)
        curvature = update(known, move, change)

        moved = greatest(jnp.abs(move))
        reach = lax.select(is_good, jnp.clip(3 * moved, reach, max_step), 0.4 * moved)
        at = Solution(
            x=lax.select(better, x, at.x),
            value=jnp.where(better, value, at.value),
            gradient=lax.select(better, gradient, at.gradient),
            inverse_hessian=curvature,
            converged=at.converged,
        )
        slope, free = free_gradient(at)
        steepest = slope * reach / positive(greatest(jnp.abs(slope)))
        is_known, newtons = newton(curvature, slope)
        direction = -lax.select(is_known, free * newtons, steepest)
        expected = jnp.minimum(-dot(direction, slope), reach * jnp.sum(jnp.abs(slope)))
        converged = expected <= tolerance
        converged = converged if rival is None else converged & (count > 0)
        after = at.replace(converged=converged), direction, reach
        return select(is_done(*carry), carry[0], after) if in_batch else after, count + 1

    def is_done(search: Any, count: Array) -> Array:
        return search[0].converged | (count >= steps)

    def goes_on(carry: tuple[Any, Array]) -> Array:
        if not in_batch:
            return ~is_done(*carry)
        needed = batch_max(~is_done(*carry))
        return lax.platform_dependent(cpu=lambda: needed, default=lambda: carry[1] < steps)

    first = Solution(
        x=jnp.clip(start, lower, upper),
        value=jnp.asarray(jnp.inf, start.dtype),
        gradient=zeros,
        inverse_hessian=inverse_hessian,
        converged=jnp.asarray(False),
    )
    carry = (first, zeros, jnp.asarray(first_step, start.dtype)), jnp.asarray(0)
    most = steps if isinstance(steps, int) else most_steps
    loop = control.while_loop if most is None else partial(bounded.while_loop, most=most)
    last = loop(goes_on, step, carry)[0][0]
    return last.replace(converged=last.converged & jnp.isfinite(last.value))


def _curvature(move: Array, change: Array) -> tuple[Array, Array, Array]:
    """Whether the step saw positive curvature; and if so `move · change` and `change · change`."""
    curvature, change_squared = dot(move, change), dot(change, change)
    usable = curvature > 1e-5 * jnp.sqrt(change_squared * dot(move, move))
    return usable, jnp.where(usable, curvature, 1), jnp.where(usable, change_squared, 1)


def _update(inverse_hessian: Array, move: Array, change: Array) -> Array:
    """The BFGS update."""
    usable, curvature, change_squared = _curvature(move, change)
    known, identity = jnp.trace(inverse_hessian) > 0, jnp.eye(len(move), dtype=move.dtype)
    before = jnp.where(known, inverse_hessian, identity * curvature / change_squared)
    image = dot(before, change)
    half = move * (1 + dot(change, image) / curvature) / 2 - image
    after = before + (jnp.outer(half, move) + jnp.outer(move, half)) / curvature
    return jnp.where(usable & jnp.isfinite(jnp.sum(after)), after, inverse_hessian)


def _newton(inverse_hessian: Array, slope: Array) -> tuple[Array, Array]:
    return jnp.trace(inverse_hessian) > 0, dot(inverse_hessian, slope)


def _remember(pairs: Array, move: Array, change: Array) -> Array:
    with_new = jnp.concatenate([pairs[1:], jnp.stack([move, change])[None]])
    return jnp.where(_curvature(move, change)[0], with_new, pairs)


def _recall(pairs: Array, slope: Array) -> tuple[Array, Array]:
    """The two-loop recursion. A pair of zeros does nothing."""
    usable, curvatures, squares = jax.vmap(_curvature)(pairs[:, 0], pairs[:, 1])

    def down(vector: Array, known: tuple[Array, Array]) -> tuple[Array, Array]:
        (move, change), curvature = known
        return vector - (share := dot(move, vector) / curvature) * change, share

    def up(vector: Array, known: tuple[Array, Array, Array]) -> tuple[Array, None]:
        (move, change), curvature, share = known
        return vector + (share - dot(change, vector) / curvature) * move, None

    vector, shares = control.scan(down, slope, (pairs, curvatures), reverse=True)
    vector *= curvatures[-1] / squares[-1]
    return usable[-1], control.scan(up, vector, (pairs, curvatures, shares))[0]
