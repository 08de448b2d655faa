"""The initial design, and the switch from it to a model."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core import control
from jbo._core.pytree import select
from jbo._core.sizes import smallest_fit
from jbo.designs import Design, Sobol
from jbo.learning._learner import memories_in
from jbo.strategies._base import Context, Proposal
from jbo.strategies._plugin import Plugin

_NUM_INITIAL = 10
_MIN_SUCCESSES = 3
_SAME_POINT = 0.01  # of a design's spacing, which allows for a point written down to three digits
_MAX_SKIP = 2**14


def after_design(
    context: Context,
    step: Callable[[Context], Proposal],
    *,
    design: Design | None = None,
    num_initial: int | None = None,
) -> Proposal:
    """Points of `design` (Sobol) until there are `num_initial` trials; then `step(context)`.

    The default is 10 unless a plugin sets one, and the design goes on until three have succeeded.
    `step` is given only about as many rows as are in use, so that it does not pay for the whole
    budget: read the rows from its argument.

    >>> class SobolThenRandom(jbo.RandomSearch):
    ...     def propose(self, context):
    ...         return jbo.strategies.after_design(context, super().propose, num_initial=16)
    """
    size, sizes = design_size(num_initial, context.plugins), context.sizes
    live = context.done | context.failed | context.pending
    designing = is_designing(size, jnp.sum(live), jnp.sum(context.done))
    points = design_points(context, design or Sobol(), size, designing)
    with jax.debug_nans(False):  # no acquisition scored them
        from_design = Proposal(points, context.memory, jnp.full(context.count, jnp.nan, float))
    if sizes.designing == size:
        return from_design
    streams = any(memory.streamed is not None for memory in memories_in(context.memory))
    stages = sizes.rows[-1:] if streams else sizes.step_rows

    def stage(rows: int) -> tuple[Proposal, Any]:
        if rows == 0:
            return from_design, stage(stages[0])[1] if sizes.records else None
        found = step(context.first(rows))
        scores = from_design.scores if found.scores is None else found.scores
        proposal = Proposal(found.points, found.memory, scores, found.ok)
        if not sizes.records:
            return proposal, None
        region = found.region or context.region
        models = found.models and found.models.padded(len(context.x))
        return proposal, (models, region.lower, region.upper)

    proposal, used = smallest_fit((0, *stages), ~designing * context.num_trials, stage)
    proposal = select(designing, from_design, proposal)
    if used is None:
        return proposal
    whole = context.region
    lower, upper = select(designing, (whole.lower, whole.upper), used[1:])
    return proposal.replace(models=used[0], region=whole.replace(lower=lower, upper=upper))


def design_size(num_initial: int | None, plugins: Plugin) -> int:
    return next(n for n in (num_initial, plugins.num_initial, _NUM_INITIAL) if n is not None)


def is_designing(size: int, num_live: Any, num_done: Any) -> Any:
    return (num_live < size) | (num_done < max(1, min(size, _MIN_SUCCESSES)))


def design_points(context: Context, design: Design, size: int, designing: Array) -> Array:
    """The design's next points; or later ones, if results at those were observed already."""
    dim, near = context.x.shape[1], _SAME_POINT / max(size, _NUM_INITIAL)

    def look(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        skip = carry[1]
        indices = context.index + skip + jnp.arange(context.count)
        points = design.points(context.design_key, indices, max(size, 1), dim)
        points = context.plugins.design(context.region.spread(points), indices, context)
        repeats = context.region.repeats(points, context.x, near)
        return points, jnp.maximum(2 * skip, 1), repeats & (skip < _MAX_SKIP)

    start = jnp.full((context.count, dim), 0.5, float), jnp.zeros((), int), designing
    return control.while_loop(lambda carry: carry[2], look, start)[0]
