"""Choosing points for trials of which most will be stopped at once."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo.maximizers import Maximizer, MultiStart, Search
from jbo.strategies._plugin import Plugin

_NUM_CANDIDATES = 32
_CLIMBING, _BLIND = 0.1, 0.5  # shares of the points


class Broad(Maximizer):
    """A random point, or the best of a few; one time in ten, the acquisition's true maximum.

    A poor point now costs little. And a search that only follows the model fills the first rung
    with quick starters, past which no slower and better setting can get.
    """

    def __call__(self, search: Search) -> Array:
        coin, key = jax.random.split(jax.random.fold_in(search.key, 2))

        draw = jax.random.uniform(coin)

        def best_of_few() -> Array:
            points = jnp.clip(
                search.region.sample(key, _NUM_CANDIDATES), search.lower, search.upper
            )
            scores = search.score(points)  # -inf where a point may not be chosen
            return points[jnp.argmax(jnp.where(draw > 1 - _BLIND, scores > -jnp.inf, scores))]

        return lax.cond(draw < _CLIMBING, lambda: MultiStart()(search), best_of_few)


class Screening(Plugin):
    maximizer: ClassVar[Maximizer] = Broad()
