"""An acquisition under a posterior of the user's own, with no loop around it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core import statistics
from jbo._core.checks import as_key, as_setting, check_type
from jbo._core.compilation import jit
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree, Signed
from jbo.acquisitions._base import Acquisition, Utility, check_objectives
from jbo.acquisitions._belief import Belief
from jbo.learning import FittedModel, Models, Observations
from jbo.learning._observations import OBJECTIVE
from jbo.models import Posterior
from jbo.spaces import Box, Region
from jbo.warps._base import Affine


@unchecked
def evaluate(
    acquisition: Acquisition,
    posterior: Posterior,
    x: Any,
    *,
    observed: Any = None,
    best: Any = None,
    maximize: bool = False,
    pending: Any = None,
    space: Box | None = None,
    key: Array | None = None,
) -> Array:
    """The scores (...) of the points `x` (..., d), under a `posterior` from `condition`.

    Higher is better. The value to beat is `best`, or else the best posterior mean at the `observed`
    points (n, d). Points that are `pending` (a, d) are fantasised. An acquisition that looks at
    other points than `x` needs their `space`, and is then given all points in its unit cube. The
    `key` of any random draws is `jax.random.key(0)` by default.

    >>> prior = jbo.models.BayesianLinear(weight_covariance=1.0, noise_variance=1.0)
    >>> posterior = jbo.condition(prior, jbo.Dataset([[1.0]], [3.0]))
    >>> mean = jbo.acquisitions.UCB(beta=0)
    >>> round(float(jbo.acquisitions.evaluate(mean, posterior, [2.0], best=3, maximize=True)), 3)
    3.0
    """
    check_type(acquisition, Acquisition, "acquisition")
    check_type(posterior, Posterior, "posterior")
    check_type(space, Box, "space", optional=True)
    check_objectives(acquisition, 1)
    if observed is None and (best is None or acquisition.noisy):
        raise TypeError(
            "give the observed points" + ", or best, the value to beat" * (not acquisition.noisy)
        )
    if best is not None and acquisition.noisy:
        raise TypeError("a noisy acquisition draws the value to beat: leave out best")
    if space is not None and space.dim != posterior.dim:
        raise ValueError(f"the space has {space.dim} inputs, and the posterior {posterior.dim}")
    read = posterior.point_reader()
    observed, pending = (
        jnp.zeros((0, posterior.dim)) if given is None else read(given).reshape(-1, posterior.dim)
        for given in (observed, pending)
    )
    if best is None and not len(observed):
        raise ValueError("observed is empty: give best, the value to beat")
    best = None if best is None else as_setting(best, "best", signed=True).reshape(())
    lower, upper = (0.0, 1.0) if space is None else (space.lower, space.upper)
    gains = _OfGains(
        posterior,
        1.0 if maximize else -1.0,
        lower,
        upper - lower,
        noise_variance=posterior.noise_variance,
        dim=posterior.dim,
    )
    key = jax.random.key(0) if key is None else as_key(key)
    return _scores(acquisition, gains, read(x), observed, pending, best, key, space is not None)


class _NoRegion(Pytree):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise TypeError("this acquisition looks at other points than x: give their space")


class _OfGains(Posterior):
    """`sign · f(lower + width · x)`."""

    inner: Posterior
    sign: Any
    lower: Any
    width: Any

    def _own(self, x: Array) -> Array:
        return self.lower + self.width * x

    def unit(self, x: Array) -> Array:
        return (x - self.lower) / statistics.nonzero(self.width)

    def moments(self, x: Array) -> tuple[Array, Array]:
        mean, variance = self.inner.moments(self._own(x))
        return self.sign * mean, variance

    def covariance(self, a: Array, b: Array) -> Array:
        return self.inner.covariance(self._own(a), self._own(b))

    def rounding_scale(self, x: Array) -> Array:
        return self.inner.rounding_scale(self._own(x))

    def draw(self, key: Array) -> Callable[[Array], Array]:
        path = Signed(self.inner.draw(key), self.sign)
        return lambda x: path(self._own(x))


@jit(7)
def _scores(
    acquisition: Acquisition,
    posterior: _OfGains,
    x: Array,
    observed: Array,
    pending: Array,
    best: Array | None,
    key: Array,
    has_space: bool,
) -> Array:
    points, observed, pending = (
        posterior.unit(p.reshape(-1, posterior.dim)) for p in (x, observed, pending)
    )
    known = observed if len(observed) else lax.stop_gradient(points)
    means = posterior.moments(known)[0]
    gains = (means if best is None else posterior.sign * best[None])[None, :, None]
    cube = Box(jnp.zeros(posterior.dim), 1)
    models = _models(posterior, observed, means, gains.max(), cube)
    noisy = observed if acquisition.noisy else observed[:0]
    if acquisition.uses_fantasies and len(drawn := jnp.vstack([noisy, pending])):
        models = models.fantasize(drawn, key=jax.random.fold_in(key, 1))
        values = models.fantasy_gains()
        gains = values if len(noisy) else jnp.hstack([jnp.repeat(gains, len(values), 0), values])
    region: Any = (
        Region.whole(cube, jnp.zeros(0, int), jnp.zeros(0, bool)) if has_space else _NoRegion()
    )
    belief = Belief(
        key=key,
        num_trials=jnp.asarray(len(observed) + len(pending)),
        num_pending=jnp.asarray(len(pending)),
        gains=gains,
        incumbent=known[jnp.argmax(means)],
        spread=models[OBJECTIVE].spread[None],
        noise_variance=posterior.noise_variance,
        models=models,
        region=region,
        draw_points=lambda key, count: region.sample(key, count),
        observed=range(len(noisy)),
    )
    return Utility.of(acquisition, belief)(points).reshape(x.shape[:-1])


def _models(posterior: _OfGains, x: Array, means: Array, best: Array, cube: Box) -> Models:
    """As a `Learner` would give them, with no warp, and with `means` for the results."""
    spread = (
        statistics.centre_and_scale(means, jnp.ones(len(means), bool))[1]
        if len(x) > 1
        else jnp.ones(())
    )
    worst, column = jnp.minimum(means.min(), best), means[: len(x), None]
    model = FittedModel(
        prior=None,  # type: ignore[arg-type]
        of_gains=None,  # type: ignore[arg-type]
        posterior=posterior,
        spread=spread,
        ok=posterior.inner.ok,
        bijection=Affine(0.0, 1.0),
        sign=posterior.sign,
        worst=worst,
        warped_worst=worst,
        told_noise=None,
    )
    seen = Observations(
        x=x,
        roles=(OBJECTIVE,),
        gains=column,
        noise_variance=jnp.zeros_like(column),
        mask=jnp.ones(column.shape, bool),
        failed=jnp.zeros(len(x), bool),
        signs=posterior.sign[None],
        key=None,  # type: ignore[arg-type]
        space=cube,
        sizes=None,  # type: ignore[arg-type]
        plugins=None,
    )
    return Models(seen, {OBJECTIVE: model}, None)
