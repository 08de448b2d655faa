"""One prior for all the past tasks, fitted by their evidence, and the starts that it suggests."""

import itertools
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core.compilation import program
from jbo._core.linalg import dot, gaussian_energy, root_of
from jbo._core.pytree import Pytree, static
from jbo.kernels import Matern52
from jbo.learning._defaults import usual_lengthscale
from jbo.plugins._past import NUM_LAYERS, Network, Past
from jbo.spaces import Region
from jbo.spaces._space import Space

_WIDTH, _NUM_FEATURES = 48, 6
_LEARNING_RATE = 1e-2
_DECAY_ROWS = 500  # a prior on the weights, which counts for less beside more rows
_LEAST_NOISE = 1e-3
_NUM_STARTS, _SHORTLIST, _NUM_DRAWS, _CHUNK = 4, 256, 256, 4096
_CAUTION, _SEPARATION = 2.0, 1e-3


class TaskPrior(Pytree):
    """`N(mean, features · featuresᵀ + Matérn + offset + noise)`, of one task's normal scores."""

    network: Network
    log_stretch: Array  # (d,)
    log_variances: Array  # of the last three terms
    lengthscale: float = static()
    widths: tuple[int, ...] = static()

    @classmethod
    def first(cls, space: Space, random: np.random.Generator) -> Self:
        sizes = sum(space.widths), *[_WIDTH] * (NUM_LAYERS - 1), 1 + _NUM_FEATURES
        *hidden, last = (random.normal(0, a**-0.5, (a, b)) for a, b in itertools.pairwise(sizes))
        last[:, 0] /= 10  # the mean starts flat; features that did so would stay at zero
        layers: Any = (*hidden, last), tuple(map(np.zeros, sizes[1:]))
        logs: Any = np.zeros(space.dim), np.log([0.05, 0.05, 0.2])
        return cls(Network(*layers), logs[0], logs[1], usual_lengthscale(space), space.widths)

    def rest(self, x: Array) -> Array:
        """The Matérn term (n, n), which is what the network leaves unexplained."""
        stretch = jnp.repeat(jnp.exp(self.log_stretch), np.array(self.widths))
        variance = jnp.exp(self.log_variances[0])
        return Matern52(lengthscale=self.lengthscale * stretch, variance=variance).matrix(x, x)

    def energy(self, x: Array, scores: Array, mask: Array) -> Array:
        """Minus the log evidence, for each row."""
        outputs, (_, offset, noise) = self.network(x), jnp.exp(self.log_variances)
        mean, features, eye = outputs[:, 0], outputs[:, 1:], jnp.eye(len(outputs))
        covariance = dot(features, features.T) + self.rest(x) + offset
        covariance += (noise + _LEAST_NOISE) * eye
        covariance = jnp.where(mask[:, None] & mask, covariance, eye)
        return gaussian_energy(covariance, mask * (scores - mean)) / len(eye)


def optimizer(steps: Any, rows: Any) -> Any:
    import optax  # half a second that most programs need not spend

    def rate(step: Array) -> Array:
        return _LEARNING_RATE * jnp.cos(math.pi / 2 * step / steps) ** 2

    def is_network(prior: TaskPrior) -> TaskPrior:
        return prior.replace(network=True, log_stretch=False, log_variances=False)

    return optax.adamw(rate, weight_decay=jnp.minimum(1, _DECAY_ROWS / rows), mask=is_network)


@program()
def trained(prior: TaskPrior, moments: Any, batches: Any, steps: Array, rows: Array) -> Any:
    """Both, after a step on each of `batches` (steps, tasks, rows), out of `rows` in all."""

    def loss(prior: TaskPrior, batch: Any) -> Array:
        energies = lax.map(lambda task: prior.energy(*task), batch)
        return energies.mean() + jnp.sum(prior.log_stretch**2) / rows

    def step(carry: tuple[TaskPrior, Any], batch: Any) -> tuple[Any, None]:
        prior, moments = carry
        gradient = jax.grad(loss)(prior, batch)
        updates, moments = optimizer(steps, rows).update(gradient, moments, prior)
        return (jax.tree.map(jnp.add, prior, updates), moments), None

    return lax.scan(step, (prior, moments), batches)[0]


@program()
def with_starts(past: Past, prior: TaskPrior, space: Space, known: Array, key: Array) -> Past:
    """First the best mean. Each next start most lowers `E[exp(-2 best)]`, over the prior's draws.

    A loss grows about exponentially as its score falls, so tasks that are served ill count most.
    """
    keys = jax.random.split(key, 3)
    region = Region.whole(space, jnp.zeros(0, np.int32), jnp.zeros(0, bool))
    region = region.limited(None, keys[0], known)
    points = _candidates(region, known, keys[1])
    means = lax.map(lambda unit: past(space.embed(unit))[0], points, batch_size=_CHUNK)
    if space.is_listed:
        means = jnp.where(region.available(len(points)) & space.is_at_goal(points), means, -jnp.inf)
    means, rows = lax.top_k(means, min(_SHORTLIST, len(points)))
    points, is_allowed = points[rows], means > -jnp.inf
    features = past(inputs := space.embed(points))[1]
    covariance = dot(features, features.T) + prior.rest(inputs)
    root = root_of(covariance)
    noise = dot(root, jax.random.normal(keys[2], (len(points), _NUM_DRAWS)))
    draws = means[:, None] + jnp.hstack([noise, -noise])

    def apart_from(row: Array | int) -> Array:
        return jnp.abs(inputs - inputs[row]).max(axis=1) > _SEPARATION

    def choose(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        best, is_left = carry
        risk = jnp.exp(-_CAUTION * jnp.maximum(draws, best)).mean(axis=1)
        row = jnp.argmin(jnp.where(is_left, risk, jnp.inf))
        return (jnp.maximum(best, draws[row]), is_left & apart_from(row)), row

    later = lax.scan(choose, (draws[0], is_allowed & apart_from(0)), length=_NUM_STARTS - 1)[1]
    rows = jnp.pad(later, (1, 0))
    return past.replace(starts=points[rows], top=means[rows[:3]].mean())


def _candidates(region: Region, known: Array, key: Array) -> Array:
    """The whole listing; or else the best past points, others near them, and random ones."""
    space, keys = region.space, jax.random.split(key)
    if (listing := space.listing()) is not None:
        return listing
    radius = np.resize([0, 0.03, 0.1, 0.3, 0.2], (len(known), 1))
    near = jnp.clip(known + radius * jax.random.normal(keys[0], known.shape), 0, 1)
    anywhere = region.spread(jax.random.uniform(keys[1], known.shape))
    return space.snap(region.project(space.at_goal(jnp.vstack([near, anywhere]))))
