"""The tree-structured Parzen estimator."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from jbo._core.checks import as_count, as_setting, require
from jbo._core.pytree import static
from jbo.baselines._order import ranks
from jbo.strategies import Context, Proposal, Strategy, after_design
from jbo.strategies._plugin import Plugins

_MOST_GOOD = _RECENT = 25


class TPE(Strategy, kw_only=True):
    """Of `num_candidates` draws from l, the one with the greatest `l(x) / g(x)`.

    Here l is a density of the best `share` of the trials, 25 at most, and g one of the rest and of
    those pending. Their kernels, bandwidths and weights are as in Optuna 5's `TPESampler`. The
    first `num_initial` points are `BayesOpt`'s.

    >>> strategy = jbo.baselines.TPE(share=0.2)
    """

    share: Any = 0.1
    num_candidates: int = static(default=24)
    num_initial: int = static(default=10)

    def __post_init__(self) -> None:
        self._set(share=as_setting(self.share, "share", zero=False))
        require(lambda share: share < 1, self.share, otherwise="share must be under 1")
        self._set(num_candidates=as_count(self.num_candidates, "num_candidates"))
        self._set(num_initial=as_count(self.num_initial, "num_initial", minimum=0))

    def propose(self, context: Context) -> Proposal:
        context = context.replace(plugins=Plugins(), region=context.region.at_goal())
        found = after_design(context, self._step, num_initial=self.num_initial)
        return Proposal(context.region.aimed(found.points))

    def _step(self, context: Context) -> Proposal:
        count = jnp.minimum(jnp.ceil(self.share * jnp.sum(context.done) - 1e-4), _MOST_GOOD)
        is_good = ranks(context, context.done) < count
        is_bad = (context.done | context.failed | context.pending) & ~is_good
        good, bad = _Parzen(context, is_good), _Parzen(context, is_bad)

        def best(key: Array) -> Array:
            candidates = good.sample(key, self.num_candidates)
            return candidates[
                jnp.argmax(good.log_density(candidates) - bad.log_density(candidates))
            ]

        return Proposal(jax.lax.map(best, jax.random.split(context.key, context.count)))


class _Parzen:
    """A mixture with a kernel on each trial in `mask`, and a broad one for a prior."""

    def __init__(self, context: Context, mask: Array) -> None:
        x, count, region = context.x, jnp.sum(mask), context.region
        self.unordered, self.levels = region.unordered, np.maximum(region.levels, 1).astype(float)
        self.searched = region.space.searched
        # Trials before the latest 25 fade, down to the first.
        age = (jnp.cumsum(mask) - 1) / jnp.maximum(count - _RECENT - 1, 1)
        fading = jnp.where(
            count > _RECENT, jnp.minimum(age + (1 - age) / jnp.maximum(count, 1), 1), 1
        )
        self.log_weights = jnp.append(
            jnp.where(mask, jnp.log(jnp.where(mask, fading, 1)), -jnp.inf), 0
        )
        self.centres = jnp.vstack([x, jnp.full(x.shape[1], 0.5)])
        widths = jnp.clip(_wider_gaps(x, mask), 1 / jnp.minimum(count + 2, 100), 1)
        self.widths = jnp.vstack([widths, jnp.ones(x.shape[1])])
        # A category is kept with this chance, and otherwise drawn afresh.
        self.loyalty = jnp.append(jnp.ones(len(x)), 0)[:, None] / (1 + self.levels / (count + 1))

    def sample(self, key: Array, count: int) -> Array:
        which_key, step_key, label_key = jax.random.split(key, 3)
        which = jax.random.categorical(which_key, self.log_weights, shape=(count,))
        centre, width = self.centres[which], self.widths[which]
        step = jax.random.truncated_normal(step_key, -centre / width, (1 - centre) / width)
        points = jnp.clip(centre + width * step, 0, 1)
        if not self.unordered.any():
            return points
        luck, anywhere = jax.random.uniform(label_key, (2, *centre.shape))
        return jnp.where(
            self.unordered, jnp.where(luck < self.loyalty[which], centre, anywhere), points
        )

    def log_density(self, x: Array) -> Array:
        """(n,), up to a constant."""
        mass = ndtr((1 - self.centres) / self.widths) - ndtr(-self.centres / self.widths)
        logs = -(((x[:, None] - self.centres) / self.widths) ** 2) / 2 - jnp.log(self.widths * mass)
        if self.unordered.any():
            is_same = jnp.abs(x[:, None] - self.centres) * self.levels < 0.5
            chance = self.loyalty * is_same + (1 - self.loyalty) / self.levels
            logs = jnp.where(self.unordered, jnp.log(chance), logs)
        return jax.nn.logsumexp(jnp.sum(logs * self.searched, axis=-1) + self.log_weights, axis=1)


def _wider_gaps(x: Array, mask: Array) -> Array:
    """Along each axis, from each row in `mask` to the further of its two neighbours in it."""
    order, count = jnp.argsort(jnp.where(mask[:, None], x, 2), axis=0), jnp.sum(mask)
    gaps = jnp.diff(jnp.take_along_axis(x, order, axis=0), axis=0)
    gaps = jnp.pad(jnp.where(jnp.arange(1, len(x))[:, None] < count, gaps, 0), ((1, 1), (0, 0)))
    wider = jnp.put_along_axis(x, order, jnp.maximum(gaps[:-1], gaps[1:]), axis=0, inplace=False)
    return jnp.where(count > 1, wider, jnp.maximum(x, 1 - x))
