"""The knowledge gradient."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import control
from jbo._core.solver import bfgs
from jbo._core.special import log_improvement, log_mean_exp, positive, safe_sqrt
from jbo.acquisitions._base import Acquisition
from jbo.acquisitions._belief import Belief

_MAX_LISTED = 64  # points of a finite space, up to which all are rivals
_NUM_PROBES, _NUM_RIVALS, _NUM_FANTASIES = 512, 16, 8
_ROUNDING = 8  # of a covariance, in units of the prior variance's last digit
_OPTIMISM = 1.0  # deviations, by which a rival's promise is judged
_SHARES = (-0.6, -0.25, -0.08, 0.08, 0.25, 0.5, 0.75, 1.3)  # of the way from the peak to x


class KnowledgeGradient(Acquisition):
    """`log E[max μ' - max μ]`: how far one noisy reading at x lifts the best posterior mean.

    The next mean is `μ'(a) = μ(a) + Z cov(a, x) / √(σ²(x) + σₙ²)`, a line in a standard normal Z,
    and the highest of some lines has an exact expectation. The maxima are over the whole of a
    space of up to 64 points. In any other they are over x, the mean's peak, 16 promising points
    and 8 on the line through the peak and x. It need not try the best point, so take the
    optimum of `jbo.surrogate` as the answer.

    >>> strategy = jbo.BayesOpt(acquisition=jbo.acquisitions.KnowledgeGradient())
    """

    log_scale: ClassVar[bool] = True

    def prepare(self, belief: Belief) -> tuple[Belief, Array]:
        """With the rivals for the best mean, of which the first leads."""
        belief = belief.replace(models=belief.models.inverted())
        listing = belief.region.space.listing()
        if listing is not None and len(listing) <= _MAX_LISTED:
            return belief, belief.region.encode(listing)
        tried = belief.region.encode(belief.models.observations.x)
        tried = jnp.where(belief.models.observations.mask[:, :1], tried, belief.incumbent)
        peak, anywhere = _peak(belief), belief.draw_points(belief.key, _NUM_PROBES)
        shares = np.minimum(np.geomspace(0.03, 10, _NUM_PROBES), 1)[:, None]
        probes = jnp.vstack([tried, belief.between(peak, anywhere, shares)])
        means, std = (model := belief.models["objective"]).moments(probes)
        mean = means.mean(axis=0)
        hope = jnp.where(belief.models.is_likely(probes), mean + _OPTIMISM * std, -jnp.inf)

        def add_rival(hope: Array, _: None) -> tuple[Array, Array]:
            """Its neighbours would say nothing new, and so lose the hope that it explains."""
            best = jnp.argmax(hope)
            shared = model.covariance(probes[best][None], probes)[0] / positive(std[best])
            left = safe_sqrt(std**2 - shared**2)
            return jnp.minimum(hope, mean + _OPTIMISM * left).at[best].set(-jnp.inf), best

        chosen = control.scan(add_rival, hope, length=_NUM_RIVALS)[1]
        return belief, jnp.vstack([peak, probes[chosen]])

    def score(self, prepared: tuple[Belief, Array], x: Array) -> Array:
        belief, rivals = prepared
        model, own = belief.models["objective"], x[:, None]
        if belief.real_columns.any():
            own = jnp.hstack([own, belief.between(rivals[0], own, np.array(_SHARES)[:, None])])

        def per_candidate(shared: Array, its_own: Array) -> Array:
            """(..., n, points), from the rivals' (..., r) and the others' (..., n k)."""
            its_own = its_own.reshape(*its_own.shape[:-1], *own.shape[:2])
            shared = jnp.broadcast_to(shared[..., None, :], (*its_own.shape[:-1], len(rivals)))
            return jnp.concatenate([its_own, shared], axis=-1)

        flat = own.reshape(-1, x.shape[1])
        means = per_candidate(*(model.moments(p)[0][:_NUM_FANTASIES] for p in (rivals, flat)))
        counts = per_candidate(belief.models.is_likely(rivals), belief.models.is_likely(flat))
        counts |= jnp.arange(counts.shape[1]) == 0  # `Utility` weighs x's own feasibility
        nearby = jax.vmap(lambda points: model.covariance(points[:1], points)[0])(own)
        covariances = jnp.hstack([nearby[:, 1:], model.covariance(x, rivals)])
        # What is within rounding error of zero would make every point look informative.
        error = _ROUNDING * jnp.finfo(x.dtype).eps * model.posterior.rounding_scale(x)[:, None]
        covariances -= jnp.clip(covariances, -error, error)
        variance = model.moments(x)[1][:, None] ** 2
        slopes = jnp.hstack([variance, covariances]) / positive(
            jnp.sqrt(variance + belief.noise_variance)
        )
        return log_mean_exp(jax.vmap(jax.vmap(log_lift), (0, None, None))(means, slopes, counts))


def log_lift(heights: Array, slopes: Array, counts: Array) -> Array:
    """`log(E[max(heights + slopes Z)] - max heights)`, over the lines (m,) that count.

    At each corner c of their upper envelope, where its slope gains Δ, that is `Δ E[(Z - |c|)⁺]`.
    """
    steeper, drop = slopes - slopes[:, None], heights[:, None] - heights  # of column j, over row i
    slack = positive(jnp.finfo(slopes.dtype).eps ** 0.6 * jnp.max(jnp.abs(slopes)))
    is_apart = jnp.abs(steeper) > slack  # a point may be there twice, rounded in two ways
    crossing = jnp.where(is_apart, drop / jnp.where(is_apart, steeper, 1), 0)
    overtaken = jnp.where(counts & is_apart & (steeper > 0), crossing, jnp.inf)
    rises = jnp.max(jnp.where(counts & is_apart & (steeper < 0), crossing, -jnp.inf), axis=1)
    is_hidden = (counts & ~is_apart & (drop < -slack)).any(axis=1)
    leads = counts & ~is_hidden & (rises < jnp.min(overtaken, axis=1))
    # Each leader's successor is the leader with the next slope; of equal lines, the first counts.
    leads &= ~(leads & ~is_apart & np.tri(len(slopes), k=-1, dtype=bool)).any(axis=1)
    gain = jnp.where(leads & is_apart & (steeper > 0), steeper, jnp.inf)
    is_next = jnp.arange(len(slopes)) == jnp.argmin(gain, axis=1)[:, None]
    has_corner = leads & (jnp.min(gain, axis=1) < jnp.inf)
    gain, gap = (jnp.where(has_corner, jnp.sum(is_next * a, axis=1), 1) for a in (steeper, drop))
    return jax.nn.logsumexp(jnp.where(has_corner, log_improvement(-jnp.abs(gap), gain), -1e30))


def _peak(belief: Belief) -> Array:
    """The mean's, uphill from the incumbent, if it is likely to be feasible."""
    start, real = belief.incumbent, belief.real_columns
    if not real.any():
        return start
    found = bfgs(
        lambda point: -belief.predict(point[None])[0].mean() / belief.spread[0],
        start,
        (jnp.where(real, 0, start), jnp.where(real, 1, start)),
        steps=10,
        first_step=0.03,
        max_step=0.5,
        tolerance=1e-6,
    )
    return jnp.where(belief.models.is_likely(found.x[None]), found.x, start)
