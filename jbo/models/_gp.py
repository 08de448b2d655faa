"""The Gaussian process prior."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import statistics
from jbo._core.checks import as_setting, check_size, check_type, require
from jbo._core.dataset import Dataset
from jbo._core.lapack import inverse_of
from jbo._core.learned import Defaults, Hyperparameter, Learned, unfitted
from jbo._core.linalg import (
    cholesky,
    diagonal,
    dot,
    gaussian_energy,
    row_scale,
    solve_lower,
)
from jbo._core.modes import unchecked
from jbo._core.pytree import Signed, as_pytree, take
from jbo._core.special import LOG_SQRT_2PI, nan_unless
from jbo.kernels import Kernel, Matern52
from jbo.likelihoods._base import Likelihood, Mirrored
from jbo.models import _readings, _variational
from jbo.models._base import Model, Posterior
from jbo.models._gp_posterior import GPPosterior, packed
from jbo.models._held_out import merged
from jbo.models._inducing import Inducing
from jbo.models._prediction import Prediction, with_noise


class GaussianProcess(Model, kw_only=True):
    """`y = f(x) + ε`, with `f ~ GP(mean, kernel)` and `ε ~ N(0, noise_variance)`.

    With `K = k(X, X) + noise_variance · I`, the posterior of `f(x)` has mean
    `mean + k(x, X) K⁻¹ (y - mean)` and variance `k(x, x) - k(x, X) K⁻¹ k(X, x)`: algorithm 2.1
    of Rasmussen and Williams 2006, as scikit-learn's `GaussianProcessRegressor` gives it.
    The `mean` is a number or a function of one point, and the default kernel is a Matérn-5/2.
    `K`'s diagonal grows by `jitter` times the kernel's, and by more only if it cannot be
    factorised; `posterior.jitter` is the most that was added.
    Observed gradients add d rows to `K` for each point, and need a smooth kernel.

    A `likelihood` takes the place of the noise. The posterior is then the Gaussian q that maximises
    `Σ E_q log p(yᵢ | fᵢ) - KL(q ‖ prior)`, and `log_evidence` is that lower bound.

    >>> kernel = jbo.kernels.RBF(lengthscale=1.0, variance=1.0)
    >>> prior = jbo.models.GaussianProcess(kernel=kernel, noise_variance=3.0)
    >>> posterior = jbo.condition(prior, jbo.Dataset([[0.0]], [2.0]))
    >>> float(jbo.predict(posterior, [0.0]).mean)
    0.5
    """

    kernel: Kernel = None  # type: ignore[assignment]
    mean: Hyperparameter = 0.0
    noise_variance: Hyperparameter = None
    jitter: Any = 0.0
    likelihood: Any = None  # held as () if there is none, since a `None` is learned
    _gradient_noise: Any = ()  # set by `fit`

    def __post_init__(self) -> None:
        self._set(kernel=Matern52() if self.kernel is None else self.kernel)
        self._set(jitter=as_setting(self.jitter, "jitter"))
        check_type(self.kernel, Kernel, "kernel")
        self._set(kernel=as_pytree(self.kernel))
        if isinstance(self.mean, type):
            raise TypeError(f"mean must be an instance, such as {self.mean.__name__}()")
        if callable(self.mean):
            self._set(mean=as_pytree(self.mean))
        else:
            self._signed("mean")
        self._variance("noise_variance")
        self._set(likelihood=() if self.likelihood is None else self.likelihood)
        if self.likelihood != ():
            check_type(self.likelihood, Likelihood, "likelihood")
            message = "a likelihood takes the place of noise_variance: give one or the other"
            noise = getattr(self.noise_variance, "initial", self.noise_variance)
            require(lambda v: v == 0, np.zeros(()) if noise is None else noise, otherwise=message)
            self._set(noise_variance=np.zeros(()))

    @property
    def uses_gradients(self) -> bool:  # type: ignore[override]
        return not self.likelihood

    @unchecked
    def condition(self, data: Dataset) -> Any:
        if self.likelihood:
            return _variational.condition(self, data)
        gram, residual = self.gram_and_residual(data)
        scale = row_scale(diagonal(gram))
        root, jitter = cholesky(gram, scale)
        whitened, mask = solve_lower(root, residual), _readings.readings(data)[1]
        posterior = GPPosterior(
            prior=self,
            x=data.x,
            mask=mask,
            root=root,
            whitened=whitened,
            noise=self.noise_of(data) + jitter * scale,
            jitter=(self.jitter + jitter) * jnp.max(mask * diagonal(gram), initial=0),
            noise_variance=self.noise_variance,
            ok=jnp.isfinite(whitened).all(),
            dim=data.x.shape[1],
            width=data.width,
        )
        return posterior.checked_for(data)

    @unchecked
    def log_evidence(self, data: Dataset) -> Array:
        if self.likelihood:
            return _variational.lower_bound(self, data)
        count = jnp.sum(_readings.readings(data)[1])
        evidence = -gaussian_energy(*self.gram_and_residual(data)) - count * LOG_SQRT_2PI
        if data.width == 1:
            return evidence
        return nan_unless(_readings.is_smooth(self.kernel, data), evidence)

    def leave_one_out(self, data: Dataset, rows: Array, noisy: bool) -> Prediction:
        if self.likelihood:
            return self.condition(data).leave_one_out(rows, noisy)
        if data.width > 1:
            return super().leave_one_out(data, rows, noisy)
        single, first = merged(data, self.noise_of(data))
        posterior = self.replace(noise_variance=0.0, jitter=0.0).condition(single)
        inverse = inverse_of(posterior.root)
        variance = 1 / jnp.sum(inverse**2, axis=0)
        mean = single.y - variance * dot(posterior.whitened, inverse)
        floor = jnp.finfo(mean.dtype).eps * self.kernel.diagonal(data.x)
        latent = take(Prediction(mean, jnp.maximum(variance - posterior.noise, floor)), first[rows])
        return with_noise(latent, self.noise_variance + data.noise_variance[rows], noisy)

    def inducing(self, data: Dataset) -> Inducing:
        """Internal: the points whose values stand for the function, if it is approximated."""
        self.check_rows(len(data.x))
        return Inducing.at(self.kernel, data.x, data.mask)

    def with_defaults(self, defaults: Defaults) -> Self:
        model = self
        if self.likelihood:
            defaults = _variational.latent_defaults(self.likelihood, defaults)
        if self.noise_variance is None:
            model = model.replace(jitter=jnp.maximum(self.jitter, defaults.jitter))
            model = model.replace(_gradient_noise=_readings.learned_noise(defaults))
        if isinstance(self.mean, Learned):
            data = defaults.data
            distance = statistics.root_mean_square(data.y - self.mean.initial, data.mask)
            model = model.replace(mean=self.mean.replace(_unit=statistics.nonzero(distance)))
        elif self.mean is not None and not unfitted(self.mean):
            data = defaults.data  # the kernel must explain any offset that the mean leaves
            distance = statistics.root_mean_square(data.y - self.mean_at(data.x), data.mask)
            ratio = statistics.nonzero(distance / defaults.deviation)
            defaults = defaults.with_variance_times(ratio**2)
        return Model.with_defaults(model, defaults)

    def mean_at(self, x: Array) -> Array:
        mean = jax.vmap(self.mean)(x) if callable(self.mean) else self.mean
        if shape := jnp.shape(mean)[callable(self.mean) :]:
            raise ValueError(f"GaussianProcess's mean must be a scalar, not of shape {shape}")
        return mean

    def noise_of(self, data: Dataset) -> Array:
        noise = _readings.noise_of(data, self.noise_variance, self._gradient_noise)
        if data.width == 1:
            return noise + self.jitter * self.kernel.diagonal(data.x)
        return noise + self.jitter * _readings.variances(self.kernel, data.x)

    def gram_and_residual(self, data: Dataset) -> tuple[Array, Array]:
        """A masked row is a row of the identity with a zero target, which changes nothing."""
        self.check_rows(len(data.x) * data.width)
        if shape := jnp.shape(self.noise_variance):
            raise ValueError(
                f"GaussianProcess's noise_variance must be a scalar, not of shape {shape}"
            )
        (y, mask), x = _readings.readings(data), data.x
        if data.width == 1:
            gram, mean = self.kernel.matrix(x, x), self.mean_at(x)
        else:
            gram = _readings.covariance(self.kernel, x, x)
            mean = _readings.of(lambda point: jnp.sum(self.mean_at(point[None])), x)
        gram = jnp.where(mask[:, None] & mask, gram, 0)
        gram += jnp.diag(jnp.where(mask, self.noise_of(data), 1))
        return gram, jnp.where(mask, y - mean, 0)

    def condition_within(self, data: Dataset, capacity: int | None) -> Posterior:
        if capacity is None:
            return self.condition(data)
        self.check_rows(capacity * data.width)
        posterior = self.condition(packed(data, capacity))
        return posterior.replace(grows=False, ok=posterior.ok & (jnp.sum(data.mask) <= capacity))

    def check_rows(self, count: int) -> None:
        what = f"A Gaussian process on {count} rows"  # a fit holds about eight matrices
        remedy = "use fewer (a point with a gradient takes 1 + d), or SparseGP or BayesianLinear"
        check_size(8 * count**2, what, f"{remedy}, whose sizes do not grow")

    def signed_by(self, sign: Array) -> Self:
        mean = Signed(self.mean, sign) if callable(self.mean) else sign * self.mean
        likelihood = self.likelihood and Mirrored(self.likelihood, sign)
        return self.replace(mean=mean, likelihood=likelihood)
