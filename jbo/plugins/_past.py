"""What earlier tasks have taught, and the prior that it gives a new one."""

import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import is_concrete
from jbo._core.learned import Hyperparameter, Learned
from jbo._core.linalg import dot
from jbo._core.pytree import Pytree, static
from jbo.kernels import Kernel
from jbo.learning._hooks import Draft
from jbo.means import Mean
from jbo.models import GaussianProcess, Model
from jbo.priors import LogNormal, Normal
from jbo.spaces import Real
from jbo.spaces._labels import Labels
from jbo.spaces._space import Space
from jbo.strategies import Context
from jbo.strategies._plugin import Plugin

NUM_LAYERS = 3
# A search stays among the good points, whose spread is about half that of a whole past task.
_WEIGHT, _WEIGHT_STD = 2.0, 2.0
_VARIANCE, _VARIANCE_STD = 2.0, 3.0
_NOISE_STD = 1.5
_HALF_LIFE = 12  # results


class Network(Pytree):
    """From the model's inputs (..., D) to a mean and some features (..., 1 + k).

    Files hold these numbers, so the formula is part of their format.
    """

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]

    def __call__(self, x: Array) -> Array:
        hidden = math.sqrt(12) * (x - 0.5)
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            hidden = jax.nn.silu(dot(hidden, weight) + bias)
        return dot(hidden, self.weights[-1]) + self.biases[-1]


class Past(Plugin, kw_only=True):
    """A task's normal scores are `mean(x) + w · features(x)`, with `w ~ N(0, I)`, and a rest."""

    networks: Network  # stacked
    stretch: Array  # (d,): the rest's lengthscales, over the default's
    noise_variance: Array
    top: Array  # the mean at the best points
    starts: Array  # (k, d), in the unit cube
    _parameters: Labels = static()  # of the space, as pairs of a name and a parameter

    # Half of the design is spread out: its own starts are too alike to show that it is wrong.
    num_initial: ClassVar[int] = 8

    @classmethod
    def blank(cls, space: Space) -> Self:
        """With a placeholder for each array."""
        pairs = Labels((name, space.parameter(i)) for i, name in enumerate(space.names))
        zero: Any = np.zeros(())
        numbers = dict.fromkeys(["stretch", "noise_variance", "top", "starts"], zero)
        return cls(networks=Network(*[(zero,) * NUM_LAYERS] * 2), _parameters=pairs, **numbers)

    @property
    def parameters(self) -> dict[Any, Any]:
        return dict(self._parameters.values)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """The mean (...,) and features (..., k). What the networks disagree on is a feature too."""
        outputs = jax.vmap(lambda network: network(x), out_axes=-1)(self.networks)
        mean, count = outputs[..., 0, :].mean(axis=-1), outputs.shape[-1]
        features = outputs.at[..., 0, :].add(-mean[..., None]).reshape(*mean.shape, -1)
        return mean - self.top, features / math.sqrt(count)

    def checked_for(self, space: Space) -> Self:
        remedy = "pretrain it for this space, which the past tasks need not lie in"
        if (names := list(self.parameters)) != list(space.names):
            raise ValueError(
                f"the strategy was pretrained for {names}, not {list(space.names)}: {remedy}"
            )
        for i, (name, own) in enumerate(self.parameters.items()):
            if not _is_same(own, given := space.parameter(i)):
                raise ValueError(
                    f"the strategy was pretrained with {name!r} as {own}, not {given}: {remedy}"
                )
        return self

    def design(self, points: Array, indices: Array, context: Context) -> Array:
        first = context.region.project(jnp.asarray(self.starts).at[indices].get(mode="clip"))
        return jnp.where(indices[:, None] < len(self.starts), first, points)

    def draft(self, draft: Draft) -> Draft:
        """As results arrive, the hyperpriors become those of a task that has no past."""
        check_takes_past(draft.model)
        if draft.observations.roles.count("objective") > 1:
            raise ValueError("a pretrained strategy does not support several objectives")
        defaults: Any = draft.defaults
        trust, noise, own = _trust(draft), defaults.noise_variance, defaults.lengthscale
        initial, bounds, median = jax.tree.map(
            lambda v: v * self.stretch**trust, (own.initial, own.bounds, own.prior.median)
        )
        own = own.replace(initial=initial, bounds=bounds, prior=own.prior.replace(median=median))
        ratio = self.noise_variance * defaults.deviation**2 / noise.prior.median
        spread = (1 - trust) * noise.prior.std + trust * _NOISE_STD
        noise = noise.replace(prior=LogNormal(noise.prior.median * ratio**trust, spread))
        return draft._replace(defaults=defaults.replace(lengthscale=own, noise_variance=noise))

    def prior(self, draft: Draft) -> Draft:
        """The Gaussian process, plus the past if the output is no constraint."""
        model: Any = draft.model
        is_objective, trust = ~draft.output.is_constraint, _trust(draft)
        unit = is_objective * draft.output.sign * draft.defaults.deviation
        weight = Learned(_WEIGHT, prior=Normal(trust * _WEIGHT, _WEIGHT_STD), positive=False)
        # A constraint has no use for it, but a median of zero would have no logarithm.
        prior = LogNormal(jnp.where(is_objective, trust**2, 1) * _VARIANCE, _VARIANCE_STD)
        variance = Learned(_VARIANCE, prior=prior, bounds=(1e-8, 1e3))
        mean, kernel = PastMean(model.mean, self, unit, weight), PastKernel(self, unit, variance)
        return draft._replace(model=model.replace(mean=mean, kernel=model.kernel + kernel))


def _trust(draft: Draft) -> Array:
    return ~draft.output.is_constraint / (1 + (jnp.sum(draft.output.mask) / _HALF_LIFE) ** 4)


def check_takes_past(model: Model | None) -> None:
    model = getattr(model, "model", model)  # which `FullyBayesian` wraps
    if not isinstance(model, GaussianProcess | None):
        raise TypeError(f"a past is added to a GaussianProcess, not to {type(model).__name__}")


def _is_same(own: Any, given: Any) -> bool:
    if jax.tree.structure(own) != jax.tree.structure(given):  # type: ignore[operator]
        return False
    if not (isinstance(own, Real) and is_concrete(given)):
        return True
    return np.allclose([own.lower, own.upper], [given.lower, given.upper], rtol=1e-6, atol=0)


class PastMean(Mean):
    mean: Hyperparameter
    past: Past
    unit: Array
    weight: Hyperparameter

    def __call__(self, x: Array) -> Array:
        own = self.mean(x) if callable(self.mean) else self.mean
        return own + self.unit * self.weight * self.past(x)[0]


class PastKernel(Kernel):
    """Bayesian linear regression on the past's features and its mean."""

    past: Past
    unit: Array
    variance: Hyperparameter

    def _features(self, x: Array) -> Array:
        mean, features = self.past(x)
        return self.unit * jnp.sqrt(self.variance) * jnp.append(features, mean[..., None], axis=-1)

    def __call__(self, a: Array, b: Array) -> Array:
        return dot(self._features(a), self._features(b))

    def matrix(self, a: Array, b: Array) -> Array:
        return dot(self._features(a), self._features(b).T)

    def draw_basis(self, key: Array, size: int, dim: int) -> Array:
        return jax.random.normal(key, (self.past.networks.biases[-1].size + 1, size))

    def basis(self, draws: Array, x: Array) -> Array:
        return dot(self._features(x), draws)
