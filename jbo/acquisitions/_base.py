"""What an acquisition is, and how fantasies and constraints combine with any of them."""

import abc
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core.pytree import Pytree, static
from jbo._core.special import log_mean_exp
from jbo.acquisitions._belief import Belief


class Acquisition(Pytree, kw_only=True):
    """Two stages: `prepare` runs once a proposal, and `score` rates points. Higher is better.

    With `noisy=True`, the values at observed points are fantasised too, in place of their
    posterior means: that turns expected improvement into noisy expected improvement (Letham and
    others 2019, "Constrained Bayesian optimization with noisy experiments").

    >>> class Greedy(jbo.acquisitions.Acquisition):
    ...     def score(self, belief, x):
    ...         return jbo.predict(belief.posterior, x).mean
    """

    noisy: bool = static(default=False)

    log_scale: ClassVar[bool] = False
    """Whether a score is the log of a positive worth; if not, it is signed, in units of gain."""
    objectives: ClassVar[range] = range(1, 2)
    """The numbers of objectives that it can handle."""
    uses_fantasies: ClassVar[bool] = True
    """False if its own randomness keeps a batch apart, so that none need be drawn."""

    def prepare(self, belief: Belief) -> Any:
        """Whatever `score` needs. By default, the belief itself.

        A `FullyBayesian` model prepares once for each sample, and needs a pytree of arrays.
        """
        return belief

    @abc.abstractmethod
    def score(self, prepared: Any, x: Array) -> Array:
        """The scores (n,) or (fantasies, n) of points `x` (n, D)."""


def check_objectives(acquisition: Acquisition, count: int) -> None:
    if count not in acquisition.objectives:
        raise ValueError(
            f"{type(acquisition).__name__} does not support num_objectives={count}: "
            "LogEHVI takes two or three, Scalarized two or more, and the others one"
        )


class Marginal(Acquisition):
    """An acquisition of one point's mean and deviation. A subclass gives `value`.

    >>> class Optimism(jbo.acquisitions.Marginal):
    ...     weight: float = 1.0
    ...     def value(self, mean, std, best):
    ...         return mean - best + self.weight * std
    """

    @abc.abstractmethod
    def value(self, mean: Array, std: Array, best: Array) -> Array:
        """The score, elementwise, where higher gains are better and `best` is the one to beat."""

    def score(self, prepared: Belief, x: Array) -> Array:
        mean, std = prepared.predict(x)
        return self.value(*jnp.broadcast_arrays(mean[..., 0], std[:, 0], prepared.best[:, None]))


class Utility(Pytree):
    """From points (n, D) to scores (n,): weighted by feasibility, over all fantasies."""

    acquisition: Acquisition
    belief: Belief
    prepared: Any
    baseline: Array | None = None
    stacked: bool = static(default=False)  # one for each sample of the hyperparameters

    @classmethod
    def of(cls, acquisition: Acquisition, belief: Belief) -> Self:
        plain = cls(acquisition, belief, acquisition.prepare(belief))
        if acquisition.log_scale or not belief.is_weighted:
            return plain
        # A signed score cannot be multiplied by a probability; its excess over the incumbent's can.
        none_feasible = jnp.isneginf(belief.gains).all(axis=(1, 2))[:, None]
        baseline = plain.raw(belief.incumbent[None]) - 6 * belief.spread[0] * none_feasible
        return plain.replace(baseline=baseline)

    @property
    def is_log(self) -> bool:
        return self.acquisition.log_scale or self.belief.is_weighted

    def __call__(self, x: Array) -> Array:
        if self.stacked:
            return self._average(lax.map(lambda one: one(x), self.replace(stacked=False)))
        scores, belief = self.raw(x), self.belief
        if self.baseline is not None:
            scores = _log_softplus((scores - self.baseline) / (0.003 * belief.spread[0]))
        if belief.is_constrained:
            scores += belief.models.log_feasible(x)
        return self._average(scores)

    def _average(self, scores: Array) -> Array:
        """Over the first axis."""
        return log_mean_exp(scores) if self.is_log else scores.mean(axis=0)

    def raw(self, x: Array) -> Array:
        scores = jnp.atleast_2d(self.acquisition.score(self.prepared, x))
        if scores.shape not in [(1, len(x)), (len(self.belief.gains), len(x))]:
            name = type(self.acquisition).__name__
            raise ValueError(f"{name} gave scores of shape {scores.shape} for {len(x)} points")
        return scores


def _log_softplus(z: Array) -> Array:
    return jnp.where(z < -15, z, jnp.log(jax.nn.softplus(jnp.maximum(z, -15))))
