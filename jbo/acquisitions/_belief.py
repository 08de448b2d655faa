"""What an acquisition knows."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.pytree import Pytree, static
from jbo._core.special import greatest
from jbo.learning import Models
from jbo.models import Posterior
from jbo.spaces import Region


class Belief(Pytree, kw_only=True):
    """What an acquisition is given. Values are gains: warped, and signed so that higher is better.

    Points are the model's inputs (n, D). There is one fantasy unless points are pending or the
    acquisition is `noisy`.
    """

    key: Array
    """A new one for each point."""
    num_trials: Array
    """How many came before this point, for settings that follow a schedule."""
    num_pending: Array
    """How many of those have no result yet."""
    gains: Array
    """(fantasies, points, objectives): of the points known or pending; -inf where infeasible."""
    incumbent: Array
    """The best point so far, (D,)."""
    spread: Array
    """The deviation of the gains observed, (objectives,)."""
    noise_variance: Array
    """Of a reading of the first objective: the model's, plus any told with the incumbent."""
    models: Models
    """Of every column, given the fantasies."""
    region: Region
    """Where the point may lie."""
    draw_points: Callable[[Array, int], Array] = static()
    """From a key and a count to random points of the space."""
    has_weight: bool = static(default=False)  # from a plugin
    observed: range = static(default=range(0))  # the rows of the fantasies that are not pending

    @property
    def posterior(self) -> Posterior:
        """The first objective's, before any fantasy."""
        return self.models["objective"].column(0).posterior

    @property
    def best(self) -> Array:
        """The first objective's best feasible gain (fantasies,); a poor one if none is feasible."""
        model = self.models["objective"].column(0)
        return jnp.maximum(greatest(self.gains[..., 0], 1), model.warped_worst - 3 * model.spread)

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The objectives' mean (fantasies, n, objectives) and deviation (n, objectives)."""
        return self.models["objective"].predict(x)

    def covariance(self, a: Array, b: Array) -> Array:
        """The first objective's (n, m), given the fantasies; `posterior`'s is before them."""
        return self.models["objective"].column(0).covariance(a, b)

    @property
    def pending(self) -> tuple[Array, Array]:
        """The points (a, D) in flight or earlier in the batch, and which rows (a,) count."""
        if (drawn := self.models["objective"].column(0).fantasies) is None:
            return jnp.zeros((0, len(self.incumbent))), jnp.zeros(0, bool)
        rows = np.delete(np.arange(len(drawn.x)), self.observed)
        return drawn.x[rows], drawn.mask[rows]

    @property
    def real_columns(self) -> np.ndarray:
        """Internal: which of the model's inputs (D,) can take any value."""
        space = self.region.space
        return np.repeat((space.levels == 0) & (not space.is_listed), space.widths)

    def between(self, start: Array, x: Array, share: np.ndarray) -> Array:
        """Internal: a `share` of the way from `start` to `x`, with x's own discrete values."""
        return jnp.where(self.real_columns, jnp.clip(start + share * (x - start), 0, 1), x)

    @property
    def is_constrained(self) -> bool:
        return "constraint" in self.models.observations.roles

    @property
    def is_weighted(self) -> bool:
        return self.is_constrained or self.has_weight
