"""Failed trials as a class to predict, and not as bad values."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jbo._core.dataset import Dataset
from jbo._core.special import log_cdf
from jbo.kernels import Matern52
from jbo.learning import Observations
from jbo.learning._defaults import usual_lengthscale
from jbo.likelihoods import Bernoulli
from jbo.models import SparseGP
from jbo.strategies import Context
from jbo.strategies._plugin import Plugin, Plugins, Weight

# The value's model stays hopeful where trials fail, since it learns nothing there.
_CAUTION = 6.0


class Failures(Plugin):
    """For searches in which many trials fail: the acquisition is weighted by `P(success)⁶`.

    A `Bernoulli` GP gives that probability. A failure then no longer counts as the worst value,
    which bends the model around a crash that was only bad luck, and keeps it from an optimum at
    the edge of what works. `recommend` and `surrogate` still count it so.

    >>> strategy = jbo.BayesOpt(plugins=[jbo.plugins.Failures()])
    """

    def propose(self, context: Context, rest: Callable[[Context], Any]) -> Any:
        return rest(Plugins([_Unvalued()]).joined(context))

    def weight(self, context: Context) -> Weight:
        kernel = Matern52(lengthscale=usual_lengthscale(context.region.space), variance=8.0)
        data = Dataset(
            context.region.encode(context.x), context.done, mask=context.done | context.failed
        )
        prior = SparseGP(kernel=kernel, likelihood=Bernoulli(), num_inducing=128)
        posterior = prior.condition(data.cleaned())

        def log_weight(x: Array, num_trials: Array) -> Array:
            mean, variance = posterior.moments(x)
            # Until a trial fails, it would only discourage exploring.
            return _CAUTION * context.failed.any() * log_cdf(mean / jnp.sqrt(1 + variance))

        return log_weight


class _Unvalued(Plugin):
    def observations(self, observations: Observations, context: Context) -> Observations:
        return observations.replace(failed=jnp.zeros_like(observations.failed))
