"""Acquisitions for several objectives."""

import math
import sys
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import pareto, statistics
from jbo._core.checks import as_setting
from jbo._core.special import greatest, log_cdf, log_improvement, standard_score
from jbo.acquisitions._base import Acquisition
from jbo.acquisitions._belief import Belief


class _AboveReference(Acquisition, kw_only=True):
    reference: Any = None

    log_scale: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.reference is not None:
            self._set(reference=as_setting(self.reference, "reference", signed=True))

    def _reference(self, belief: Belief) -> Array:
        if self.reference is None:
            front = pareto.non_dominated(belief.gains[0])
            nadir, ideal = statistics.extremes(belief.gains[0], front)
            nadir = jnp.where(front.any(), nadir, belief.models["objective"].warped_worst)
            return nadir - 0.1 * jnp.maximum(front.any() * (ideal - nadir), 2 * belief.spread)
        if self.reference.shape != belief.spread.shape:
            count = len(belief.spread)
            raise ValueError(f"reference has shape {self.reference.shape} for {count} objectives")
        return belief.models["objective"].warp(self.reference)


class LogEHVI(_AboveReference):
    """The log of the expected gain in hypervolume, for two or three objectives.

    Over boxes `[l, u]` that tile the undominated region, it is `Σ Πₖ (EIₖ(lₖ) - EIₖ(uₖ))` (Daulton,
    Balandat and Bakshy 2020, "Differentiable expected hypervolume improvement").
    `reference` (m,) is the worst value of interest in each objective, in the user's units; `None`
    puts it just beyond the front's worst. Volumes are measured after the warp.

    >>> strategy = jbo.BayesOpt(acquisition=jbo.acquisitions.LogEHVI(reference=[18.0, 6.0]))
    """

    objectives: ClassVar[range] = range(2, 4)

    def prepare(self, belief: Belief) -> tuple[Belief, Array, Array]:
        boxes = jax.vmap(pareto.undominated_boxes, in_axes=(0, None))
        return belief, *boxes(belief.gains, self._reference(belief))

    def score(self, prepared: tuple[Belief, Array, Array], x: Array) -> Array:
        belief, lower, upper = prepared
        mean, std = belief.predict(x)
        log_volume = jnp.where((upper > lower).all(axis=-1), 0.0, -jnp.inf)[:, None]
        for k in range(mean.shape[-1]):  # axes: fantasy, point, box
            centre, width = mean[:, :, k, None], std[:, k, None]
            start, end = lower[:, None, :, k], upper[:, None, :, k]
            start = jnp.where(jnp.isfinite(start), start, 0)
            side = log_improvement(centre - start, width)
            if k < mean.shape[-1] - 1:  # the last side is always open
                beyond = log_improvement(centre - jnp.where(end < jnp.inf, end, start), width)
                cut = jnp.log(-jnp.expm1(jnp.minimum(beyond - side, -1e-10)))
                side += jnp.where(end < jnp.inf, cut, 0)
            log_volume += side
        return jax.nn.logsumexp(log_volume, axis=-1)


class Scalarized(_AboveReference):
    """Log expected improvement of `s = minₖ (fₖ - referenceₖ) / wₖ`, for random weights w.

    Each proposal draws new weights, and so aims at another part of the front. It suits any number
    of objectives. `E[max(s - best, 0)] = ∫ Πₖ P(fₖ > referenceₖ + wₖ t) dt`, by quadrature. The
    scalarisation is from Golovin and Zhang 2020, "Random hypervolume scalarizations".

    >>> strategy = jbo.BayesOpt(acquisition=jbo.acquisitions.Scalarized())
    """

    objectives: ClassVar[range] = range(2, sys.maxsize)

    def prepare(self, belief: Belief) -> tuple[Belief, Array, Array]:
        direction = jnp.abs(jax.random.normal(belief.key, belief.spread.shape)) + 1e-3
        weights = belief.spread * direction / jnp.linalg.norm(direction)
        reference = self._reference(belief)
        best = jnp.maximum(greatest(-greatest((reference - belief.gains) / weights, 2), 1), 0)
        return belief, reference + best[:, None] * weights, weights

    def score(self, prepared: tuple[Belief, Array, Array], x: Array) -> Array:
        belief, corner, weights = prepared
        mean, std = belief.predict(x)
        log_excess, spacing = np.linspace(math.log(1e-4), math.log(30), 32, retstep=True)
        levels = corner[:, None, None] + np.exp(log_excess)[:, None] * weights
        log_above = log_cdf(standard_score(mean[:, :, None] - levels, std[:, None])).sum(axis=-1)
        return jax.nn.logsumexp(log_above + log_excess, axis=-1) + math.log(spacing)
