"""An acquisition's beliefs through one batch: what is fantasised, and what must be beaten."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core.pareto import times_beaten
from jbo.acquisitions import Acquisition, Belief
from jbo.acquisitions._base import Utility
from jbo.learning import Models
from jbo.learning._models import Evaluated
from jbo.spaces import Region
from jbo.strategies._base import Context
from jbo.strategies._plugin import Weight

_NUM_FANTASIES = 128
_NUM_FRONT_FANTASIES = 32  # with several objectives each has a front to tile, which is dear
_MAX_NOISY = 32  # observed points whose values are fantasised: the most promising
BELIEF, SEARCH, FANTASIES, FRONT, SPARES = range(5)  # each has a random stream of its own


class Beliefs:
    """The unit points `x`, where `mask`, are fantasised: room for the `earlier` ones of the batch,
    then some observed ones if the acquisition is noisy, then the latest `pending` in flight.
    """

    def __init__(
        self,
        acquisition: Acquisition,
        context: Context,
        models: Models,
        earlier: int,
        pending: int,
        weight: Weight | None,
    ) -> None:
        several = context.gains.shape[1] > 1
        self.acquisition, self.context, self.models = acquisition, context, models
        self.weight, self.observed = weight, range(0)
        weights_key = jax.random.fold_in(context.key, FRONT) if several else None
        self.evaluated, parts = models.evaluated(weights_key), []
        self.is_moved = bool(context.region.fixed) or context.inside is not None
        if self.is_moved:
            self.evaluated = self._moved(self.evaluated)
        if earlier:
            parts.append((jnp.zeros((earlier, context.x.shape[1])), jnp.zeros(earlier, bool)))
        if acquisition.noisy and acquisition.uses_fantasies:
            rows, seen = _most_promising(self.evaluated), self.evaluated
            real, self.observed = seen.done[rows], range(earlier, earlier + len(rows))
            parts.append((seen.x[rows], real))
            feasible = seen.feasible[rows] & ~real if self.is_moved else False
            self.evaluated = seen.replace(feasible=seen.feasible.at[rows].set(feasible))
        if pending:
            latest = jnp.flatnonzero(context.pending[::-1], size=pending, fill_value=-1)
            x = context.x[-1 - latest]  # as if at the upper level, or it would be chosen again
            parts.append((context.region.aimed(x), latest >= 0))
        self.fantasized = tuple(map(jnp.concatenate, zip(*parts, strict=True)))
        if parts:  # the same draws for the whole batch
            key = jax.random.fold_in(context.key, FANTASIES)
            count = _NUM_FRONT_FANTASIES if several else _NUM_FANTASIES
            self.normals = models.normals(key, count, len(self.fantasized[1]))

    def _moved(self, seen: Evaluated) -> Evaluated:
        """A result in another context, or outside the space, is no record for this point to beat.

        What the model predicts at the nearest point that could be chosen stands in for it.
        """
        region, models = self.context.region, self.models
        x = region.project(jnp.clip(seen.x, region.lower, region.upper))
        inputs = region.encode(x)
        here = (jnp.abs(inputs - models.observations.space.embed(seen.x)) < 1e-3).all(axis=1)
        if self.context.inside is not None and len(x) == len(self.context.x):
            here &= self.context.inside
        gains, likely = models.gains_at(inputs), models.is_likely(inputs)
        real = here & seen.feasible
        feasible = real | (~here & seen.done & likely & (bool(region.fixed) | ~real.any()))
        merit = jnp.where(feasible, jnp.sum(gains / models["objective"].spread, axis=1), -jnp.inf)
        elsewhere = jnp.clip(seen.incumbent, region.lower, region.upper)
        incumbent = jnp.where(feasible.any(), x[jnp.argmax(merit)], elsewhere)
        done = seen.done & here
        return seen.replace(x=x, gains=gains, done=done, feasible=feasible, incumbent=incumbent)

    def worth(self, key: Array, slot: Any, *place: Any) -> tuple[Callable[[Array], Array], bool]:
        """From the model's inputs to scores, and whether those are logarithms."""
        utility, weight, count = self._utility(key, slot, *place), self.weight, self._count(slot)
        return (lambda x: utility(x) + weight(x, count)) if weight else utility, utility.is_log

    def _count(self, slot: Array | int) -> Array:
        has_row = self.context.index < self.context.num_trials  # as an overtaken Optuna trial does
        return self.context.num_trials - has_row + slot

    def _utility(self, *place: Any) -> Utility:
        count, acquisition = self.models.num_samples, self.acquisition
        if not (count and acquisition.uses_fantasies):  # a random one draws from the mixture
            return Utility.of(acquisition, self._belief(self.models, self.evaluated, *place))

        def under_sample(index: Array) -> Utility:
            models = self.models.under_sample(index)
            seen, encode = self.evaluated, self.context.region.encode
            gains = models.gains_at(encode(seen.x)) if self.is_moved else models.gains_at_data()
            seen = seen.replace(gains=gains)
            return Utility.of(acquisition, self._belief(models, seen, *place))

        return lax.map(under_sample, jnp.arange(count)).replace(stacked=True)

    def _belief(
        self,
        models: Models,
        seen: Evaluated,
        key: Array,
        slot: Array | int,
        region: Region,
        fantasized: tuple,
    ) -> Belief:
        context = self.context
        gains = jnp.where(seen.feasible[:, None], seen.gains, -jnp.inf)[None]
        if fantasized:
            models = models.given(region.encode(fantasized[0]), fantasized[1], self.normals)
            drawn = models.fantasy_gains()
            if context.region.fixed:
                drawn = jnp.where(context.region.agrees(fantasized[0])[:, None], drawn, -jnp.inf)
            gains = jnp.concatenate([jnp.repeat(gains, len(drawn), axis=0), drawn], axis=1)
        return Belief(
            key=key,
            num_trials=self._count(slot),
            num_pending=jnp.sum(context.pending) + slot,
            gains=gains,
            incumbent=region.encode(seen.incumbent),
            spread=models["objective"].spread.reshape(-1),
            noise_variance=models["objective"].column(0).posterior.noise_variance
            + seen.noise_variance,
            models=models,
            region=region,
            observed=self.observed,
            has_weight=self.weight is not None,
            draw_points=lambda key, count: region.encode(context.random_points(key, count)),
        )


def _most_promising(seen: Evaluated) -> Array:
    beaten_by = times_beaten(seen.gains, seen.feasible)
    rank = jnp.where(seen.done, beaten_by + _MAX_NOISY // 2 * ~seen.feasible, jnp.inf)
    return jnp.argsort(rank)[:_MAX_NOISY]
