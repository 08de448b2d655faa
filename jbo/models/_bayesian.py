"""A model whose hyperparameters are sampled, and the mixture that is its posterior."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core.checks import as_count, check_type
from jbo._core.dataset import Dataset
from jbo._core.learned import Defaults
from jbo._core.linalg import dot
from jbo._core.modes import unchecked
from jbo._core.pytree import static, take
from jbo._core.special import log_mean_exp
from jbo.models._base import Model, Posterior
from jbo.models._chain import import_blackjax
from jbo.models._evidence import Loss
from jbo.models._prediction import Prediction

_NUM_SAMPLES = 16


class FullyBayesian(Model):
    """`model`, averaged over `num_samples` (16) draws from `p(θ | data) ∝ p(y | x, θ) p(θ)`.

    θ is every `None` and `Learned` in it. `fit` draws them by blackjax's HMC, and each leaf of
    the fitted prior's `.model` then has a leading axis of samples. The posterior is their equal
    mixture: its moments and draws are exact, and its quantiles are a Gaussian's. A loop goes on
    with one chain from step to step, and averages the acquisition over the samples (Snoek,
    Larochelle and Adams 2012, "Practical Bayesian optimization of machine learning algorithms").

    A hyperprior is the density of the value itself, except for `LogNormal` and `Hierarchical`.
    Without one, a positive value is uniform in its logarithm, so give it `bounds`.

    >>> prior = jbo.models.FullyBayesian(jbo.models.GaussianProcess(), num_samples=8)
    >>> strategy = jbo.BayesOpt(model=prior)
    """

    model: Model
    num_samples: int = static()
    _is_sampled: bool = static(default=False)

    def __init__(self, model: Model, *, num_samples: int | None = None) -> None:
        check_type(model, Model, "model")
        if isinstance(model, FullyBayesian):
            raise TypeError("model is FullyBayesian already")
        if getattr(model, "likelihood", ()):
            raise TypeError("FullyBayesian cannot take a likelihood, as its evidence is a bound")
        import_blackjax()
        count = _NUM_SAMPLES if num_samples is None else as_count(num_samples, "num_samples")
        self._set(model=model, num_samples=count, _is_sampled=False)

    @property
    def uses_gradients(self) -> bool:  # type: ignore[override]
        return self.model.uses_gradients

    @unchecked
    def condition(self, data: Dataset) -> "Mixture":
        return self.condition_within(data, None)

    @unchecked
    def log_evidence(self, data: Dataset) -> Array:
        return log_mean_exp(self._each(lambda one: one.log_evidence(data)))

    def leave_one_out(self, data: Dataset, rows: Array, noisy: bool) -> Prediction:
        each = self._each(lambda one: one.leave_one_out(data, rows, noisy))
        return Prediction(*_pooled(each.mean, each.variance))

    def with_defaults(self, defaults: Defaults) -> Self:
        return self if self._is_sampled else super().with_defaults(defaults)

    def _each(self, function: Callable[[Model], Any]) -> Any:
        """In turn, since two batches of solves at once can deadlock jaxlib's CPU pool."""
        if not self._is_sampled:  # it has nothing to learn
            return lax.map(lambda _: function(self.model), jnp.zeros(1))
        return lax.map(function, self.model)

    def at_draws(self, loss: Loss, draws: Array) -> Self:
        return self.replace(model=jax.vmap(lambda v: loss.at(v)[0])(draws), _is_sampled=True)

    def under_sample(self, index: Array) -> Model:
        return take(self.model, index) if self._is_sampled else self.model

    def mapped(self, change: Callable[[Model], Model]) -> Self:
        return self.replace(model=(jax.vmap(change) if self._is_sampled else change)(self.model))

    def condition_within(self, data: Dataset, capacity: int | None) -> "Mixture":
        self.check_rows(len(data.x))
        parts = self._each(lambda one: one.condition_within(data, capacity))
        return Mixture(
            parts, noise_variance=parts.noise_variance.mean(), dim=parts.dim, ok=parts.ok.all()
        )

    def check_rows(self, count: int) -> None:
        self.model.check_rows(int(count * (1 + self.num_samples / 8) ** 0.5))  # a matrix for each


def _pooled(means: Array, variances: Array) -> tuple[Array, Array]:
    return means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)


class Mixture(Posterior):
    parts: Any  # posteriors of equal weight, stacked

    @property
    def count(self) -> int:
        return len(self.parts.ok)

    def _each(self, function: Callable[[Posterior], Any]) -> Any:
        return lax.map(function, self.parts)

    @unchecked
    def moments(self, x: Array) -> tuple[Array, Array]:
        return _pooled(*self._each(lambda one: one.moments(x)))

    @unchecked
    def covariance(self, a: Array, b: Array) -> Array:
        def terms(one: Posterior) -> tuple[Array, Array, Array]:
            return one.covariance(a, b), one.moments(a)[0], one.moments(b)[0]

        within, *means = self._each(terms)
        left, right = (mean - mean.mean(axis=0) for mean in means)
        return within.mean(axis=0) + dot(left.T, right) / self.count

    @unchecked
    def update(self, data: Dataset) -> Self:
        """The samples and their weights stay as they were."""
        parts = self._each(lambda one: one.update(data))
        return self.replace(parts=parts, ok=parts.ok.all())

    def draw(self, key: Array) -> Callable[[Array], Array]:
        which, key = jax.random.split(key)
        return take(self.parts, jax.random.randint(which, (), 0, self.count)).draw(key)

    def sample_at(self, x: Array, key: Array, num_samples: int) -> Array:
        which, key = jax.random.split(key)
        draws = self._each(lambda one: one.sample_at(x, key, num_samples))
        chosen = jax.random.randint(which, (num_samples,), 0, self.count)
        return draws[chosen, jnp.arange(num_samples)]

    def rounding_scale(self, x: Array) -> Array:
        return self._each(lambda one: one.rounding_scale(x)).mean(axis=0)

    def mean_at_data(self, x: Array) -> Array:
        return self._each(lambda one: one.mean_at_data(x)).mean(axis=0)

    def failure(self) -> str:
        return take(self.parts, jnp.argmin(self.parts.ok)).failure()
