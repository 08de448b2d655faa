"""Thompson sampling."""

from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.linalg import cholesky, dot, row_scale, solve_upper
from jbo._core.pytree import Pytree
from jbo.acquisitions._base import Acquisition
from jbo.acquisitions._belief import Belief
from jbo.models import Posterior

_NUM_ANCHORS = 256


class Thompson(Acquisition):
    """`f(x)`, for one draw `f ~ p(f | data)`, and a new one for each point of a batch.

    See Kandasamy and others 2018, "Parallelised Bayesian optimisation via Thompson sampling".
    With a kernel that has no `basis`, or a posterior that has no `draw`, f is drawn exactly at 256
    points, half of them near the incumbent, and is elsewhere the mean given those.

    >>> strategy = jbo.BayesOpt(acquisition=jbo.acquisitions.Thompson())
    """

    uses_fantasies: ClassVar[bool] = False

    def prepare(self, belief: Belief) -> Callable[[Array], Array]:
        try:
            return belief.posterior.draw(belief.key)
        except NotImplementedError:
            return _Anchored.drawn(belief)

    def score(self, prepared: Callable[[Array], Array], x: Array) -> Array:
        return prepared(x)


class _Anchored(Pytree):
    """`μ(x) + Σ(x, Z) Σ(Z, Z)⁻¹ (f(Z) - μ(Z))`, for anchors Z."""

    posterior: Posterior
    anchors: Array
    weights: Array

    @classmethod
    def drawn(cls, belief: Belief) -> "_Anchored":
        place_key, value_key = jax.random.split(belief.key)
        shares = np.minimum(np.geomspace(0.03, 30, _NUM_ANCHORS), 1)[:, None]
        anchors = belief.between(
            belief.incumbent, belief.draw_points(place_key, _NUM_ANCHORS), shares
        )
        posterior, scale = belief.posterior, row_scale(belief.posterior.rounding_scale(anchors))
        # Enough that one factorisation does, and that the weights do not magnify rounding errors.
        jitter = jnp.diag(_NUM_ANCHORS * jnp.finfo(scale.dtype).eps * scale)
        root, _ = cholesky(posterior.covariance(anchors, anchors) + jitter, scale)
        return cls(
            posterior, anchors, solve_upper(root.T, jax.random.normal(value_key, (_NUM_ANCHORS,)))
        )

    def __call__(self, x: Array) -> Array:
        return self.posterior.moments(x)[0] + dot(
            self.posterior.covariance(x, self.anchors), self.weights
        )
