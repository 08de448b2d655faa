"""Any likelihood, by the Gaussian that maximises `Σ E log p(yᵢ | fᵢ) - KL(q ‖ prior)`.

The best one is the prior times a site for each row. With E that row's term, as a function of the
mean m and variance s of its f, the site's precision is `τ = -2 ∂E/∂s` and its shift `∂E/∂m + τ m`.
Moving the sites towards those values is a step of the natural gradient. A precision may be
negative, as an outlier's is.
"""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core import control, statistics
from jbo._core.compilation import precise
from jbo._core.coordinates import Coordinates
from jbo._core.dataset import Dataset
from jbo._core.lapack import cholesky_of, inverse_of
from jbo._core.learned import Defaults
from jbo._core.linalg import diagonal, dot, root_of, solve_linear
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree, select, static
from jbo._core.special import nan_unless, positive
from jbo.likelihoods._base import Likelihood
from jbo.likelihoods._integrals import expected_log_density
from jbo.models._inducing import Inducing, InducingPosterior
from jbo.models._observed import observed
from jbo.models._prediction import JointPrediction, Prediction
from jbo.priors import Hierarchical

_MOST_STEPS = 300


class _Guess(Pytree):
    sites: Array  # (2, n): precisions and shifts
    bound: Array
    step: Array  # to the sites that the marginals ask for
    mean: Array  # of each φᵀv
    variance: Array
    inverse: Array
    whitened: Array

    def measured(self, change: Array) -> Array:
        """A change of the sites, by about how many deviations it moves each marginal."""
        along = change[1] - change[0] * self.mean
        return jnp.stack([change[0] * self.variance, along * jnp.sqrt(self.variance)])

    def change_of(self, measure: Array) -> Array:
        precision = measure[0] / self.variance
        return jnp.stack([precision, measure[1] / jnp.sqrt(self.variance) + precision * self.mean])


class _Problem(Pytree):
    likelihood: Likelihood
    y: Array
    mask: Array
    prior_mean: Array
    features: Array  # (m, n)
    rest: Array

    @classmethod
    def of(cls, prior: Any, inducing: Inducing, data: Dataset) -> Self:
        # A masked row takes a real one's value, since its own zero may be impossible.
        y = jnp.where(data.mask, data.y, jnp.max(data.y, where=data.mask, initial=-jnp.inf))
        y = jnp.where(data.mask.any(), y, 1)
        mean = jnp.broadcast_to(prior.mean_at(data.x), y.shape)
        return cls(prior.likelihood, y, data.mask, mean, *inducing.features(data.x))

    def at(self, sites: Array, factorise: Callable[[Array], Array] = root_of) -> _Guess:
        (precision, shift), features = sites, self.features
        root = factorise(jnp.eye(len(features)) + dot(features * precision, features.T))
        scaled = dot(inverse := inverse_of(root), features)
        mean = dot(whitened := dot(scaled, shift), scaled)
        variance, limits = jnp.sum(scaled**2, axis=0), jnp.finfo(mean.dtype)
        floor = limits.eps**2 * jnp.max(lax.stop_gradient(variance), initial=0) + limits.tiny
        variance = jnp.maximum(variance, floor)
        terms = jax.vmap(jax.value_and_grad(expected_log_density, (2, 3)), (None, 0, 0, 0))
        fits, slopes = terms(self.likelihood, self.y, self.prior_mean + mean, variance + self.rest)
        wanted = jnp.stack([-2 * slopes[1], slopes[0] - 2 * slopes[1] * mean])
        squares = jnp.sum(inverse**2) - len(root) + jnp.sum(dot(whitened, inverse) ** 2)
        bound = jnp.sum(fits, where=self.mask) - squares / 2 - jnp.sum(jnp.log(diagonal(root)))
        step = jnp.where(self.mask, wanted, 0) - sites
        return _Guess(sites, bound, step, mean, variance, inverse, whitened)

    def start(self) -> Array:
        rough = self.likelihood.rough_latent(self.y, self.mask)
        precision = self.mask / statistics.centre_and_scale(rough, self.mask)[1] ** 2
        return jnp.stack([precision, precision * (rough - self.prior_mean)])


def _climb(problem: _Problem, digits: float) -> Array:
    """The best sites, to this share of the dtype's digits. A step that loses is tried shorter."""
    eps, count = jnp.finfo(problem.y.dtype).eps, jnp.sum(problem.mask)

    def turn(carry: tuple) -> tuple:
        old, rate, _, turns = carry
        new = problem.at(old.sites + rate * old.step, cholesky_of)
        before, after = old.measured(old.step), old.measured(new.step)
        size, gain = jnp.sum(before**2), new.bound - old.bound
        # Within the bound's own rounding, only the size of the next step shows progress.
        is_level = jnp.abs(gain) < 100 * eps * (jnp.abs(old.bound) + count)
        is_better = jnp.where(is_level, jnp.sum(after**2) < size, gain > 0) | (turns == 0)
        is_better &= jnp.isfinite(new.step).all()
        secant = rate * size / positive(jnp.sum(before * (before - after)))
        longer = jnp.where(turns == 0, 1, jnp.clip(secant, rate / 2, jnp.minimum(3 * rate, 1)))
        rate = jnp.where(is_better, longer, rate / 3)
        best = select(is_better, new, old)
        size = jnp.sum(best.measured(best.step) ** 2)
        is_stuck = rate < jnp.where(is_level, 0.02, 1e-8)
        return best, rate, is_stuck | (size <= count * eps ** (2 * digits)), turns + 1

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(problem.at, start := problem.start()))
    carry = blank.replace(sites=start), jnp.zeros((), eps.dtype), jnp.asarray(False), 0
    return control.while_loop(lambda c: ~c[2] & (c[3] < _MOST_STEPS), turn, carry)[0].sites


def _optimum(digits: float) -> Callable[[_Problem], Array]:
    """`_climb`, whose derivative keeps the step at zero: the implicit function theorem."""
    best_sites = jax.custom_jvp(lambda problem: _climb(problem, digits))

    @best_sites.defjvp
    @unchecked
    @precise
    def _(primals: tuple[_Problem], tangents: tuple[_Problem]) -> tuple[Array, Array]:
        sites, (problem,) = best_sites(*primals), primals
        at = lax.stop_gradient(problem.at(sites))

        def step(problem: _Problem, measure: Array) -> Array:
            return at.measured(problem.at(sites + at.change_of(measure)).step)

        zero = jnp.zeros_like(sites)
        push = jax.jvp(lambda moved: step(moved, zero), primals, tangents)[1]
        response = jax.linearize(lambda measure: step(problem, measure), zero)[1]
        return sites, -at.change_of(solve_linear(response, push))

    return best_sites


# The bound is flat at its peak, and so needs fewer digits than a prediction does.
_best_sites, _near_best_sites = _optimum(0.7), _optimum(0.45)


@jax.custom_jvp
def _best_bound(problem: _Problem) -> Array:
    return problem.at(_near_best_sites(problem)).bound


@_best_bound.defjvp
@unchecked
@precise
def _best_bound_jvp(primals: tuple[_Problem], tangents: tuple[_Problem]) -> tuple[Array, Array]:
    """At a peak, the sites' own motion adds nothing."""
    sites = _near_best_sites(*primals)
    return jax.jvp(lambda problem: problem.at(sites).bound, primals, tangents)


def latent_defaults(likelihood: Likelihood, defaults: Defaults) -> Defaults:
    """On f's scale. A class or a count says little, so the lengthscales keep near each other."""
    start, data = Coordinates(likelihood.with_defaults(defaults)), defaults.data
    rough = start.at(jnp.zeros(start.size))[0].rough_latent(data.y, data.mask)
    defaults = defaults.for_values(rough)
    if not defaults.in_user_units:  # a loop's do already
        return defaults
    old: Any = defaults.lengthscale
    prior = Hierarchical(old.prior.median, old.prior.std, 0.3)
    return defaults.replace(lengthscale=old.replace(prior=prior))


def lower_bound(prior: Any, data: Dataset) -> Array:
    bound = _best_bound(_Problem.of(prior, prior.inducing(data), data))
    return nan_unless(jnp.isfinite(bound) & ~data.noise_variance.any(), bound)


def condition(prior: Any, data: Dataset) -> "VariationalPosterior":
    problem = _Problem.of(prior, inducing := prior.inducing(data), data)
    best = problem.at(_best_sites(problem))
    precision = statistics.mean(jnp.maximum(best.sites[0], 0), data.mask)
    return VariationalPosterior(
        prior=prior,
        inducing=inducing,
        inverse=best.inverse,
        whitened=best.whitened,
        data=data,
        sites=best.sites,
        noise_variance=1 / statistics.nonzero(precision),  # a typical row's, for acquisitions
        dim=data.x.shape[1],
        ok=jnp.isfinite(best.bound) & ~data.noise_variance.any(),
    )


class VariationalPosterior(InducingPosterior, kw_only=True):
    data: Dataset
    sites: Array
    grows: bool = static(default=True)  # no capacity was set, so `update` lengthens the arrays

    def observed(self, latent: Prediction, told_noise: Any = 0) -> Prediction:
        return observed(self.prior.likelihood, latent)

    def predict_joint_at(self, x: Array, noisy: bool) -> JointPrediction:
        if noisy:
            raise ValueError("with a likelihood, only predict takes noisy=True, not predict_joint")
        return super().predict_joint_at(x, noisy)

    def leave_one_out(self, rows: Array, noisy: bool) -> Prediction:
        latent = self.without_sites(self.data.x, self.data.mask, self.sites, rows)
        latent = latent.replace(mean=nan_unless(self.ok, latent.mean))
        return self.observed(latent) if noisy else latent

    @unchecked
    def update(self, data: Dataset) -> Self:
        """A new row changes every site, so this costs what `condition` does."""
        both = jax.tree.map(lambda *rows: jnp.concatenate(rows), self.data, data).cleaned()
        capacity = None if self.grows else len(self.data.x)
        return self.followed_by(self.prior.condition_within(both, capacity))

    def failure(self) -> str:
        data, likelihood = self.data, self.prior.likelihood
        name = type(likelihood.given).__name__
        if data.noise_variance.any():
            return f"{name} takes the place of the data's noise_variance: leave that out"
        rough = likelihood.rough_latent(data.y, data.mask)
        is_bad = data.mask & ~jnp.isfinite(jax.vmap(likelihood.log_density)(data.y, rough))
        if is_bad.any():
            found = f"{float(data.y[row := int(jnp.argmax(is_bad))]):g}, in row {row}"
            return f"with {name}, y must be {likelihood.given.support}, not {found}"
        if not self.grows and data.mask.all() and jnp.isfinite(self.whitened).all():
            return f"the data exceed the capacity of {len(data.x)} rows: give condition more"
        return super().failure()
