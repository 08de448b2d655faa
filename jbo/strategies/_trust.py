"""Bayesian optimisation inside a box that follows the best point."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jbo._core import statistics
from jbo._core.checks import as_count
from jbo._core.pytree import Pytree, select, static
from jbo.strategies._base import Context, Proposal
from jbo.strategies._batch import Known
from jbo.strategies._bayes import BayesOpt
from jbo.strategies._modelling import Fitted, Hyperparameters

_FIRST_SIDE, _MAX_SIDE, _MIN_SIDE = 0.8, 1.6, 2.0**-7
_SUCCESSES_TO_GROW = 3


class Region(Pytree):
    first_trial: Array  # since the last restart
    side: Array
    best: Array
    judged: Array  # results that have been counted as a success or a failure
    successes: Array
    failures: Array


def _new_region(first_trial: Array) -> Region:
    zero = jnp.zeros((), int)
    return Region(
        first_trial, jnp.asarray(_FIRST_SIDE, float), jnp.asarray(-jnp.inf, float), zero, zero, zero
    )


class TrustRegion(BayesOpt, kw_only=True):
    """TuRBO: `BayesOpt`, with its arguments, in a box around the best point. One objective.

    The box's side starts at 0.8 of the space's, stretched along long lengthscales. It doubles after
    three improving steps in a row, and halves after `patience` evaluations without one: by default
    the dimension, but at least 4. Under 1/128, the search restarts from a new design.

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
        return _new_region(jnp.zeros((), int)), super().init(context)

    def propose(self, context: Context) -> Proposal:
        region, memory = context.memory
        region = self._judged(region, _since(region, context))
        restart = region.side < _MIN_SIDE
        region = select(restart, _new_region(context.num_trials), region)
        memory = memory.replace(fitted_on=jnp.where(restart, 0, memory.fitted_on))

        def box(fitted: Fitted, known: Known) -> tuple[Array, Array]:
            half = region.side / 2 * _stretch(fitted, len(known.incumbent))
            half = jnp.where(context._domain.space.unordered, 1, half)
            return jnp.maximum(known.incumbent - half, 0), jnp.minimum(known.incumbent + half, 1)

        proposal = self._propose(_since(region, context).replace(memory=memory), box)
        return proposal.replace(memory=(region, proposal.memory))

    def _judged(self, region: Region, context: Context) -> Region:
        results = jnp.sum(context.done | context.failed)
        worst, best = statistics.extremes(context.gains[:, 0], context._feasible())
        # The design, and the search for a first feasible point, say nothing of the box's size.
        counts = (
            (results > region.judged)
            & (region.judged >= self._num_initial)
            & context._feasible().any()
        )
        improved = best > region.best + 1e-4 * (best - worst)
        successes = jnp.where(improved, region.successes + 1, 0)
        failures = jnp.where(improved, 0, region.failures + results - region.judged)
        grow = successes >= _SUCCESSES_TO_GROW
        shrink = failures >= (self.patience or max(4, context.x.shape[1]))
        side = jnp.minimum(region.side * jnp.where(grow, 2, jnp.where(shrink, 0.5, 1)), _MAX_SIDE)
        changed = region.replace(
            side=side, successes=successes * ~grow, failures=failures * ~shrink
        )
        best = jnp.where(context._feasible().any(), best, -jnp.inf)
        return select(counts, changed, region).replace(best=best, judged=results)

    def _hyperparameters(self, memory: Any) -> Hyperparameters:
        return super()._hyperparameters(memory[1])


def _since(region: Region, context: Context) -> Context:
    """The context without the trials from before the last restart."""
    current = jnp.arange(len(context.x)) >= region.first_trial
    return context.replace(
        done=context.done & current,
        failed=context.failed & current,
        pending=context.pending & current,
    )


def _stretch(fitted: Fitted, dim: int) -> Array:
    """The objective's lengthscales over their geometric mean, if it has one for each coordinate."""
    part = getattr(fitted.model, "kernel", None) or getattr(fitted.model, "features", None)
    lengthscale = getattr(part, "lengthscale", None)
    if lengthscale is None or lengthscale.shape[1:] != (dim,):
        return jnp.ones(dim)
    return lengthscale[0] / jnp.exp(jnp.mean(jnp.log(lengthscale[0])))
