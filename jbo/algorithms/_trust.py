"""Bayesian optimisation inside a box that follows the best point."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jbo._core import statistics
from jbo._core.checks import as_count
from jbo._core.pytree import Pytree, select, static
from jbo.algorithms._bayes import BayesOpt
from jbo.learning import Models
from jbo.models import Model
from jbo.plugins import Plugin, Plugins
from jbo.spaces import Region
from jbo.strategies import Context, Proposal
from jbo.strategies._design import design_size

_FIRST_SIDE, _MAX_SIDE, _MIN_SIDE = 0.8, 1.6, 2.0**-7
_SUCCESSES_TO_GROW = 3


class Progress(Pytree):
    first_trial: Array  # since the last restart
    side: Array
    best: Array
    judged: Array  # results that have been counted as a success or a failure
    successes: Array
    failures: Array


def _fresh(first_trial: Array) -> Progress:
    side, best = jnp.asarray(_FIRST_SIDE, float), jnp.asarray(-jnp.inf, float)
    return Progress(first_trial, side, best, *[jnp.zeros((), int)] * 3)


class _Box(Plugin):
    side: Array

    def region(self, region: Region, context: Context, models: Models) -> Region:
        centre = jnp.clip(models.incumbent(), region.lower, region.upper)
        half = self.side / 2 * _stretch(models["objective"].prior, len(centre))
        return region.within(centre - half, centre + half)


class TrustRegion(BayesOpt, kw_only=True):
    """TuRBO: `BayesOpt`, with its arguments, in a box around the best point. One objective.

    The box's side starts at 0.8 of the space's, stretched along long lengthscales. It doubles after
    three improving steps in a row, and halves after `patience` evaluations without one: by default
    the dimension, but at least 4. Under 1/128, the search restarts from a new design.
    (Eriksson and others 2019, "Scalable global optimization via local Bayesian optimization".)

    >>> strategy = jbo.TrustRegion(patience=10)
    """

    patience: int | None = static(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.patience is not None:
            self._set(patience=as_count(self.patience, "patience"))

    def init(self, context: Context) -> Any:
        if context.gains.shape[1] > 1:
            raise ValueError("TrustRegion does not support several objectives: use BayesOpt")
        return _fresh(jnp.zeros((), int)), super().init(context)

    def propose(self, context: Context) -> Proposal:
        progress, memory = context.memory
        progress = self._judged(progress, _at_goal(_since(progress, context)))
        progress = select(progress.side < _MIN_SIDE, _fresh(context.num_trials), progress)
        context = _since(progress, context).replace(memory=memory)
        found = super().propose(Plugins([_Box(progress.side)]).joined(context))
        return found.replace(memory=(progress, found.memory))

    def _judged(self, progress: Progress, context: Context) -> Progress:
        results = jnp.sum(context.done | context.failed)
        worst, best = statistics.extremes(context.gains[:, 0], context.feasible)
        # The design, and the search for a first feasible point, say nothing of the box's size.
        design = design_size(self.num_initial, self.all_plugins.joined(context).plugins)
        counts = (results > progress.judged) & (progress.judged >= design) & context.feasible.any()
        improved = best > progress.best + 1e-4 * (best - worst)
        successes = jnp.where(improved, progress.successes + 1, 0)
        failures = jnp.where(improved, 0, progress.failures + results - progress.judged)
        grow = successes >= _SUCCESSES_TO_GROW
        shrink = failures >= (self.patience or max(4, context.x.shape[1]))
        side = jnp.minimum(progress.side * jnp.where(grow, 2, jnp.where(shrink, 0.5, 1)), _MAX_SIDE)
        successes, failures = successes * ~grow, failures * ~shrink
        changed = progress.replace(side=side, successes=successes, failures=failures)
        best = jnp.where(context.feasible.any(), best, -jnp.inf)
        return select(counts, changed, progress).replace(best=best, judged=results)


def _since(progress: Progress, context: Context) -> Context:
    """The context without the trials from before the last restart."""
    current = jnp.arange(len(context.x)) >= progress.first_trial
    done, failed, pending = (m & current for m in (context.done, context.failed, context.pending))
    return context.replace(done=done, failed=failed, pending=pending)


def _at_goal(context: Context) -> Context:
    """Without the results at lower levels, which are no measure of progress."""
    is_top = context.at_upper_level
    return context.replace(done=context.done & is_top, failed=context.failed & is_top)


def _stretch(model: Model, dim: int) -> Array:
    """The lengthscales over their geometric mean, if there is one for each coordinate."""
    part = getattr(model, "kernel", None) or getattr(model, "features", None)
    lengthscale = getattr(part, "lengthscale", None)
    if lengthscale is None or jnp.shape(lengthscale) != (dim,):
        return jnp.ones(dim)
    return lengthscale / jnp.exp(jnp.mean(jnp.log(lengthscale)))
