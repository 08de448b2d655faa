"""Bayesian linear regression, in square-root form.

Write the weights as `w = m + S v`, where `S Sᵀ` is the prior covariance, so that `v` is standard
normal (or flat). The posterior of `v` is then a least-squares problem, whose rows are the
identity's and those of `ΦS / σ`. Its QR factorisation is the whole posterior, and new rows are
folded into it.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import control, statistics
from jbo._core.checks import check_size, float_dtype
from jbo._core.coordinates import Coordinates
from jbo._core.dataset import Dataset
from jbo._core.learned import Defaults, Hyperparameter, Learned, with_defaults
from jbo._core.linalg import dot, qr, solve_lower, solve_upper
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree, as_pytree, take
from jbo._core.special import LOG_SQRT_2PI, nan_unless
from jbo.features import Features, RandomFourier, Spherical, feature_matrix
from jbo.models import _readings
from jbo.models._base import Model, Posterior
from jbo.models._held_out import held_out, merged
from jbo.models._prediction import Prediction, with_noise
from jbo.models._standardized import Standardizer, standardize


class BayesianLinear(Model, kw_only=True):
    """`y = wᵀφ(x) + ε`, with `w ~ N(weight_mean, weight_covariance)`, `ε ~ N(0, noise_variance)`.

    With `A = ΦᵀΦ/σ² + Σ⁻¹`, the posterior's `.weight_mean` (p,) is `A⁻¹(Φᵀy/σ² + Σ⁻¹m)` and its
    `.weight_covariance` (p, p) is `A⁻¹`. The prior covariance is a scalar, (p,) or (p, p); in the
    first two, `inf` is the flat prior, whose density counts as 1 in the evidence. `features` maps
    one point (d,) to (p,); the default is the identity, with no intercept.

    `fit` learns a `None` covariance as one variance, of the weights on standardised features, so
    that the inputs' origin and units do not matter. The fitted prior keeps that standardisation.

    >>> prior = jbo.models.BayesianLinear(
    ...     weight_covariance=jnp.inf, noise_variance=0.01, features=jbo.features.Polynomial(1)
    ... )
    >>> posterior = jbo.condition(prior, jbo.Dataset([0, 1, 2], [1, 3, 5]))
    >>> [round(weight, 3) for weight in posterior.weight_mean.tolist()]
    [1.0, 2.0]
    """

    weight_covariance: Hyperparameter = None
    weight_mean: Hyperparameter = 0.0
    noise_variance: Hyperparameter = None
    features: Any = None
    _standardizer: Any = ()  # set by `fit`
    _gradient_noise: Any = ()  # likewise

    streams: ClassVar[bool] = True
    uses_gradients: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.features is not None and not callable(self.features):
            raise TypeError(f"features must be a function of one point, not {self.features!r}")
        self._set(features=as_pytree(_identity if self.features is None else self.features))
        self._signed("weight_mean")
        self._variance("noise_variance")
        self._coerce(
            "weight_covariance",
            _is_covariance,
            "a variance, a vector of variances or a symmetric positive definite matrix",
        )
        if np.ndim(getattr(self.weight_covariance, "initial", 0)) == 2:
            raise ValueError("a learned weight_covariance must be a scalar or a vector")

    @unchecked
    def condition(self, data: Dataset) -> "LinearPosterior":
        return self._before(data).absorb(data, _refactor)

    def _before(self, data: Dataset) -> "LinearPosterior":
        dim = data.x.shape[1]
        features = self.features
        features = features.for_dimension(dim) if isinstance(features, Features) else features
        p = jax.eval_shape(feature_matrix, features, data.x).shape[1]
        count = len(data.x) * data.width
        check_size((count + p) * p, f"{p} features", "use fewer, or add the rows by update")
        mean, covariance = self._shaped("weight_mean", p), self._shaped("weight_covariance", p)
        if jnp.shape(self.noise_variance):
            raise ValueError("BayesianLinear's noise_variance must be a scalar")
        if covariance.ndim == 2:
            flat, scale = jnp.zeros(p, bool), jnp.linalg.cholesky(covariance)
        else:
            flat = covariance == jnp.inf
            scale = jnp.sqrt(jnp.where(flat, 1, covariance))
        return LinearPosterior(
            features=features,
            standardizer=self._standardizer or None,
            prior_mean=mean,
            scale=scale,
            root=jnp.diag(jnp.where(flat, 0.0, 1.0)),
            target=jnp.zeros(p),
            log_fit=jnp.sum(flat) * LOG_SQRT_2PI,
            noise_variance=self.noise_variance,
            gradient_noise=self._gradient_noise,
            dim=dim,
        )

    @unchecked
    def log_evidence(self, data: Dataset) -> Array:
        posterior = self.condition(data)
        log_evidence = posterior.log_fit - jnp.sum(jnp.log(jnp.abs(jnp.diag(posterior.root))))
        return nan_unless(posterior.ok, log_evidence)

    def leave_one_out(self, data: Dataset, rows: Array, noisy: bool) -> Prediction:
        if data.width > 1:
            return super().leave_one_out(data, rows, noisy)
        noise = self.noise_variance + data.noise_variance
        single, first = merged(data, noise)
        before = self._before(data).replace(noise_variance=0.0)
        design, values, std = before.weighted(single)
        error, variance = held_out(before.root, design, values)
        latent = Prediction(single.y - std * error, std**2 * variance)
        return with_noise(take(latent, first[rows]), noise[rows], noisy)

    def with_defaults(self, defaults: Defaults) -> Self:
        data = defaults.data
        # The weights carry the scale, not the features.
        unit_variance = defaults.with_variance_times(1 / defaults.variance.initial)
        features = with_defaults(self.features, unit_variance)
        start = Coordinates(features)
        first_features = start.at(jnp.zeros(start.size))[0]
        phi = feature_matrix(first_features, data.x)
        phi_size = statistics.nonzero(jnp.linalg.norm(statistics.root_mean_square(phi, data.mask)))
        weight_size = statistics.nonzero(statistics.root_mean_square(data.y, data.mask)) / phi_size

        standardizer, likely = self._standardizer, weight_size**2
        has_units = defaults.in_user_units and not isinstance(features, RandomFourier | Spherical)
        if self.weight_covariance is None and has_units and len(data.x):
            standardizer, likely = standardize(first_features, data)

        def given(value: Any, default: Any) -> Any:
            return default if value is None else value

        mean = given(self.weight_mean, Learned(0.0, positive=False))
        variance = defaults.with_variance_times(likely / defaults.deviation**2).variance
        learns_noise = self.noise_variance is None
        return self.replace(
            _standardizer=standardizer,
            _gradient_noise=_readings.learned_noise(defaults)
            if learns_noise
            else self._gradient_noise,
            features=features,
            weight_mean=mean.replace(_unit=weight_size) if isinstance(mean, Learned) else mean,
            weight_covariance=given(self.weight_covariance, variance),
            noise_variance=given(self.noise_variance, defaults.noise_variance),
        )

    def _shaped(self, name: str, p: int) -> Array:
        value = jnp.asarray(getattr(self, name))
        if value.shape not in [(), (p,), (p, p)][: 3 if name == "weight_covariance" else 2]:
            raise ValueError(f"{name} has shape {value.shape}, but there are {p} features")
        return value if value.ndim else jnp.full(p, value)

    def signed_by(self, sign: Array) -> Self:
        return self.replace(weight_mean=sign * self.weight_mean)


def _identity(x: Array) -> Array:
    return x


def _is_covariance(value: np.ndarray) -> Any:
    if value.ndim < 2:
        return value >= 0
    if value.shape != (len(value), len(value)) or not np.isfinite(value).all():
        return False
    symmetric = np.allclose(value, value.T, rtol=0, atol=1e-5 * np.abs(value).max())
    return symmetric and np.linalg.eigvalsh(value)[0] > 0


def _refactor(root: Array, target: Array, rows: Array, values: Array) -> tuple[Array, Array, Array]:
    """The triangle, target and squared residual of the stacked least-squares problem."""
    values = jnp.concatenate([values, target])
    q, root = qr(jnp.vstack([rows, root]))
    target = dot(values, q)
    return root, target, jnp.sum((values - dot(q, target)) ** 2)


def _fold_in(root: Array, target: Array, rows: Array, values: Array) -> tuple[Array, Array, Array]:
    """As `_refactor`, in O(p²) a row: one reflection a column, which touches one row of `root`."""

    def reflect(new: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        j, old = step
        pivot, below = old[j], new[:, j]
        length = -jnp.copysign(jnp.sqrt(pivot**2 + dot(below, below)), pivot)
        tail = below / (pivot - length)
        shared = (length - pivot) / length * (old + dot(tail, new))
        return (new - jnp.outer(tail, shared)).at[:, j].set(0), old - shared

    steps = (jnp.arange(len(root)), jnp.column_stack([root, target]))
    left, triangle = control.scan(reflect, jnp.column_stack([rows, values]), steps)
    return triangle[:, :-1], triangle[:, -1], jnp.sum(left[:, -1] ** 2)


class LinearPosterior(Posterior, kw_only=True):
    features: Callable[[Array], Array]
    standardizer: Standardizer | None  # of the features that `S v` weighs
    prior_mean: Array  # m
    scale: Array  # S: its diagonal, or a triangle
    root: Array  # R, upper triangular: v has precision RᵀR
    target: Array  # v has mean R⁻¹ target
    log_fit: Array  # the log evidence, but for its term in |R|
    gradient_noise: Any = ()
    inverse: Array | None = None  # of Rᵀ

    @property
    @unchecked
    def weight_mean(self) -> Array:
        return self.prior_mean + self._on_features(solve_upper(self.root, self.target))

    @property
    @unchecked
    def weight_covariance(self) -> Array:
        half = jax.vmap(self._on_features)(solve_lower(self.root.T, jnp.eye(len(self.root))))
        return dot(half.T, half)

    def _on_features(self, v: Array) -> Array:
        """`w - m`, for `v` (p,)."""
        shift = dot(self.scale, v) if self.scale.ndim == 2 else self.scale * v
        return self.standardizer.weights(self.features, shift) if self.standardizer else shift

    def design(self, x: Array) -> tuple[Array, Array]:
        """The prior mean `Φm` (n,) and the rows `ΦS` (n, p)."""
        phi = feature_matrix(self.features, x)
        psi = self.standardizer.matrix(self.features, x) if self.standardizer else phi
        rows = dot(psi, self.scale) if self.scale.ndim == 2 else psi * self.scale
        return dot(phi, self.prior_mean), rows

    def _whiten(self, rows: Array) -> Array:
        """`R⁻ᵀ Sᵀ Φᵀ`, (p, m)."""
        if self.inverse is None:
            return solve_lower(self.root.T, rows.T)
        return dot(self.inverse, rows.T)

    def inverted(self) -> Self:
        return self.replace(inverse=solve_lower(self.root.T, jnp.eye(len(self.root))))

    @unchecked
    def moments(self, x: Array) -> tuple[Array, Array]:
        prior_mean, rows = self.design(x)
        if self.inverse is None:
            v = solve_upper(self.root, self.target)
        else:
            v = dot(self.target, self.inverse)
        return prior_mean + dot(rows, v), jnp.sum(self._whiten(rows) ** 2, axis=0)

    @unchecked
    def covariance(self, a: Array, b: Array) -> Array:
        left, right = (self._whiten(self.design(x)[1]) for x in (a, b))
        return dot(left.T, right)

    @unchecked
    def update(self, data: Dataset) -> Self:
        count = len(data.x) * data.width
        return self.absorb(data, _fold_in if 8 * count < len(self.root) else _refactor)

    def weighted(self, data: Dataset) -> tuple[Array, Array, Array]:
        """The rows and values of the least-squares problem, and the noise's deviations."""
        # A masked row takes an unmasked row's inputs: its own zeros may be outside φ's domain.
        x = data.x
        if len(x):
            x = jnp.where(data.mask[:, None], x, x[jnp.argmax(data.mask)])
        if data.width == 1:
            prior_mean, rows = self.design(x)
        else:
            both = _readings.of(lambda point: jnp.append(*self.design(point[None])), x)
            prior_mean, rows = both[:, 0], both[:, 1:]
        y, mask = _readings.readings(data)
        noise = _readings.noise_of(data, self.noise_variance, self.gradient_noise)
        std = jnp.sqrt(jnp.where(mask, noise, 1))
        rows = jnp.where(mask[:, None], rows, 0) / std[:, None]
        return rows, jnp.where(mask, y - prior_mean, 0) / std, std

    def absorb(self, data: Dataset, factorise: Callable[..., tuple[Array, Array, Array]]) -> Self:
        (rows, values, std), mask = self.weighted(data), _readings.readings(data)[1]
        root, target, misfit = factorise(self.root, self.target, rows, values)
        log_fit = -misfit / 2 - jnp.sum(mask * (jnp.log(std) + LOG_SQRT_2PI))

        # Only a flat direction can be singular: the prior gives any other a pivot of 1 or more.
        pivots, eps = jnp.abs(jnp.diag(root)), jnp.finfo(root.dtype).eps
        determined = pivots > 8 * eps * jnp.sum(jnp.abs(root), axis=0)
        proper = jnp.all(determined | (jnp.diag(self.root) != 0))
        ok = self.ok & proper & jnp.isfinite(root).all() & jnp.isfinite(target).all()
        return self.replace(root=root, target=target, log_fit=self.log_fit + log_fit, ok=ok)

    def draw(self, key: Array) -> "_Plane":
        noise = jax.random.normal(key, self.target.shape)
        return _Plane(self, solve_upper(self.root, self.target + noise))

    def sample_at(self, x: Array, key: Array, num_samples: int) -> Array:
        return jax.vmap(lambda key: self.draw(key)(x))(jax.random.split(key, num_samples))

    def failure(self) -> str:
        if jnp.isfinite(self.root).all() and jnp.isfinite(self.target).all():
            return (
                "the flat prior gives an improper posterior: the data do not determine every "
                f"weight, in {float_dtype()} precision. Give weight_covariance a finite value"
            )
        return (
            "the posterior is not finite: noise_variance must be positive, "
            f"and the features finite in {float_dtype()} precision"
        )


class _Plane(Pytree):
    posterior: LinearPosterior
    v: Array

    def __call__(self, x: Array) -> Array:
        prior_mean, rows = self.posterior.design(x)
        return prior_mean + dot(rows, self.v)
