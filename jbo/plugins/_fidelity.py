"""A search over levels: a model across them, and the level at which each point is run.

The acquisition chooses a point for its promise at the upper level, which is the space's goal.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core.learned import Learned
from jbo._core.linalg import diagonal
from jbo._core.pytree import Pytree, static
from jbo.learning import FittedModel, Models
from jbo.learning._branches import Scaled
from jbo.learning._hooks import Draft
from jbo.means import Dome
from jbo.plugins._costs import CostModel
from jbo.priors import LogNormal, Normal
from jbo.strategies import Context
from jbo.strategies._plugin import Plugin

_TOP_EVERY = 5  # the rest of the design is at the lowest level
_OFFSET_STD, _LOG_SCALE_STD = 2.0, 0.5
_LENGTHSCALE = 3.0, 1.5  # the level's median and log deviation: long, but quick to give way
_LEVELS = np.array([0, 1 / 256, 1 / 64, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])  # in the unit cube
# In evaluations at the upper level: the lower ones may cost two, and a tenth of one for each.
_HEAD_START, _SHARE = 2.0, 0.1
_OVERHEAD = 0.02  # the least that a trial counts as: it takes a row, and a step


class Levels(Plugin):
    def design(self, points: Array, indices: Array, context: Context) -> Array:
        if not context.region.chooses_level:
            return points
        space, is_top = context.region.space, (indices % _TOP_EVERY == 0)[:, None]
        return jnp.where(is_top, space.at_goal(points), points * space.searched)

    def draft(self, draft: Draft) -> Draft:
        """To the default model, lower levels may be offset, scaled or unrelated."""
        space: Any = draft.observations.space
        model: Any = draft.model
        lengthscale = draft.defaults.lengthscale
        lengthscale = lengthscale.replace(prior=Apart(lengthscale.prior, space.level))
        if draft.is_default:
            column = sum(space.widths[: space.level])
            slopes = Learned(np.zeros(1), prior=Normal(0.0, _LOG_SCALE_STD), positive=False)
            offset = Learned(0.0, prior=Normal(0.0, _OFFSET_STD), positive=False)
            mean = Tilted(offset=offset, column=column, height=0.0 if model.mean is None else None)
            model = model.replace(
                kernel=model.kernel * Scaled(slopes, (column,), (1.0,)), mean=mean
            )
        return draft._replace(model=model, defaults=draft.defaults.replace(lengthscale=lengthscale))

    def finish(self, points: Array, context: Context, models: Models) -> Array:
        if not context.region.chooses_level:
            return points
        return _with_levels(context.region.space.at_goal(points), context, models)


class Tilted(Dome, kw_only=True):
    """A dome that rises by `offset` from the upper level to the lowest."""

    offset: Any
    column: int = static()

    def __call__(self, x: Array) -> Array:
        return Dome.__call__(self, x) + self.offset * (1 - x[self.column])


class Apart(Pytree):
    """The hyperprior of the lengthscales, in which the level's says nothing of the others."""

    others: Any
    level: int = static()

    _of_logarithm = True

    def __call__(self, value: Array) -> Array:
        own = LogNormal(*_LENGTHSCALE)(value[self.level])
        others = jax.tree.map(lambda v: jnp.delete(v, self.level) if v.ndim else v, self.others)
        return own + others(jnp.delete(value, self.level))


def _with_levels(points: Array, context: Context, models: Models) -> Array:
    """Each of `points` (n, d) at the level whose reading says most of its goal, for its cost.

    That is their mutual information, `-log(1 - correlation²) / 2`, over the reading's cost.
    """
    space, encode, costs = context.region.space, context.region.encode, CostModel.of(context)
    options = jnp.repeat(points[:, None], len(_LEVELS), axis=1)
    options = options.at[:, :-1, space.level].set(_LEVELS[:-1])

    def prices(unit: Array) -> Array:
        """As shares of the same points' at the upper level."""
        log_share = costs.log(encode(unit)) - costs.log(encode(space.at_goal(unit)))
        return jnp.maximum(jnp.exp(log_share), _OVERHEAD)

    def worth(unit: Array) -> tuple[Array, Array]:
        roles = [role for role in ("objective", "constraint") if role in models.by_role]
        shares = [models[r].over_columns(lambda one: _explained(one, encode(unit))) for r in roles]
        information = -jnp.log1p(-jnp.hstack(shares)).mean(axis=1)
        return information / prices(unit), prices(unit)

    worths, price = lax.map(worth, options)
    choice = jnp.argmax(worths, axis=1)
    live, is_top = context.done | context.failed | context.pending, space.is_at_goal(context.x)
    spent = jnp.sum(live * ~is_top * prices(context.x))
    spent += jnp.cumsum((choice < len(_LEVELS) - 1) * price[jnp.arange(len(points)), choice])
    is_allowed = spent <= _HEAD_START + _SHARE * jnp.sum(live & is_top)
    return options[jnp.arange(len(points)), jnp.where(is_allowed, choice, -1)]


def _explained(model: FittedModel, inputs: Array) -> Array:
    """The share of the last input's variance that a reading at each would remove."""
    posterior = model.posterior
    covariance = posterior.covariance(inputs, inputs)
    floor = jnp.finfo(inputs.dtype).eps * posterior.rounding_scale(inputs)
    variance = jnp.maximum(diagonal(covariance), floor)
    shared = jnp.append(covariance[-1, :-1], variance[-1])
    return jnp.minimum(shared**2 / variance[-1] / (variance + posterior.noise_variance), 1 - 1e-6)
