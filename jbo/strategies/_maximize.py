"""From fitted models to a batch of points, chosen one at a time."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core import control
from jbo._core.pytree import take
from jbo._core.sizes import smallest_fit
from jbo.acquisitions import Acquisition
from jbo.acquisitions._base import check_objectives
from jbo.learning import Models
from jbo.maximizers import Maximizer, Search, best_point
from jbo.spaces import Region
from jbo.strategies._base import Context, Proposal
from jbo.strategies._beliefs import BELIEF, SEARCH, SPARES, Beliefs

_SEPARATION, _WIDEST = 2e-3, 0.15  # in the unit cube, between points in flight
_SURE = 3e-3  # of the values' spread: a deviation under which a reading teaches next to nothing
_ENOUGH, _MOST_FANTASIES = 4, 512


def maximize_acquisition(
    acquisition: Acquisition,
    context: Context,
    models: Models,
    *,
    region: Region | None = None,
    maximizer: Maximizer | None = None,
) -> Proposal:
    """A proposal of `context.count` points of `region`, with `context.memory` unchanged.

    Each maximises `E[acquisition(x) · P(x is feasible)]`, over fantasies of the points that are
    pending or were chosen before it (Snoek, Larochelle and Adams 2012, "Practical Bayesian
    optimization of machine learning algorithms"; Gardner and others 2014, "Bayesian optimization
    with inequality constraints").

    >>> class Refit(jbo.strategies.Strategy):  # from the priors, at every step
    ...     def propose(self, context):
    ...         learner, seen = jbo.learning.Learner(), context.observations
    ...         models, _ = learner.fit(seen, learner.init(seen))
    ...         return jbo.strategies.maximize_acquisition(jbo.acquisitions.UCB(), context, models)
    """
    check_objectives(acquisition, models.observations.roles.count("objective"))
    plugins, count, fitted, models = context.plugins, context.count, models, models.believing()
    whole, weight = (
        plugins.region(region or context.region, context, models),
        plugins.weight(context),
    )
    region, maximizer = whole.at_goal(), maximizer or plugins.maximizer
    earlier = (count - 1) * acquisition.uses_fantasies

    if earlier >= _MOST_FANTASIES:
        raise ValueError(
            f"a batch of {count} is over the limit of {_MOST_FANTASIES}, since each point "
            "depends on all before it: ask in parts, or use jbo.acquisitions.Thompson()"
        )

    def batch(max_pending: int) -> tuple[Array, Array]:
        beliefs = Beliefs(acquisition, context, models, earlier, max_pending, weight)

        def choose(region: Region, fantasized: Any, slot: Any) -> tuple[Array, Array]:
            keys = [jax.random.fold_in(context.key, use) for use in (BELIEF, SEARCH)]
            keys = [jax.random.fold_in(key, slot) if count > 1 else key for key in keys]
            worth, _ = beliefs.worth(keys[0], slot, region, fantasized)
            search = Search.of(worth, region, keys[1], beliefs.evaluated.incumbent)
            if earlier + max_pending and not region.space.is_listed:
                search = _apart(search, models, *take(fantasized, np.r_[:earlier, -max_pending:0]))
            return best_point(search, maximizer)

        def step(carry: tuple[Region, Any], slot: Array) -> tuple[Any, tuple[Array, Array]]:
            region, fantasized = carry
            point, score = choose(region, fantasized, slot)
            point, code, _ = region.nearest(point, jax.random.fold_in(context.key, SPARES))
            if earlier:
                x, mask = fantasized
                here = (jnp.arange(len(mask)) == slot) & (slot < earlier)
                fantasized = jnp.where(here[:, None], point, x), mask | here
            return (region.with_tried(slot, code), fantasized), (point, score)

        if count == 1:
            return take(choose(region, beliefs.fantasized, 0), None)
        return control.scan(step, (region.with_room(count), beliefs.fantasized), jnp.arange(count))[
            1
        ]

    sizes = context.sizes.pending if acquisition.uses_fantasies else (0,)
    sizes = tuple(min(size, _MOST_FANTASIES) for size in sizes)
    points, scores = smallest_fit(sizes, jnp.sum(context.pending), batch)
    points = plugins.finish(points, context, models)
    ok = models.ok & ~jnp.isnan(scores).any()
    return Proposal(points, context.memory, scores, ok, fitted, whole)


def _apart(search: Search, models: Models, others: Array, mask: Array) -> Search:
    """A model that is sure of the optimum would send every worker to it.

    A few points whose values it knows already may refine that; the rest must go further off.
    """
    encode, model = search.region.encode, models["objective"]
    deviations = lax.stop_gradient(model.predict(encode(others))[1] / model.spread)
    is_known = mask & (deviations < _SURE).all(axis=1)
    reach = jnp.where(is_known & (jnp.sum(is_known) >= _ENOUGH), _WIDEST, _SEPARATION)

    def score(unit: Array) -> Array:
        gaps = jnp.sum((encode(unit)[:, None] - encode(others)) ** 2, axis=-1)
        return jnp.where((mask & (gaps < reach**2)).any(axis=1), -jnp.inf, search.score(unit))

    return search.replace(score=score)
