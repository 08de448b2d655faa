"""The Gaussian process for many rows."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import statistics
from jbo._core.checks import as_count, check_size
from jbo._core.dataset import Dataset
from jbo._core.learned import Defaults, Learned
from jbo._core.modes import unchecked
from jbo._core.pytree import static
from jbo.models._base import Posterior
from jbo.models._collapsed import CollapsedPosterior, Rows, lower_bound
from jbo.models._gp import GaussianProcess
from jbo.models._inducing import Inducing
from jbo.models._prediction import Prediction, with_noise
from jbo.models._seeding import spread_over

_FIT_WORK = 2e11  # of `n m²`, over all of a fit's evaluations


class SparseGP(GaussianProcess, kw_only=True):
    """A `GaussianProcess` that reads its n rows through m = `num_inducing` points Z, in O(n m²).

    With `Q = k(X, Z) k(Z, Z)⁻¹ k(Z, X)`, its `log_evidence` is Titsias's (2009) lower bound,
    `log N(y; mean, Q + σ² I) - tr(K - Q) / 2σ²`, as GPflow's notes on SGPR give it.
    With at most m distinct points it is the exact GP.
    Otherwise Z is spread over the data, and `fit` learns it from there: it is the fitted prior's
    `inducing_points` (m, d). You may give those. Unless there is a `likelihood`, nothing of size
    n × m is held, and `update` costs O(m³) however many rows came before.

    >>> x = jnp.linspace(0, 10, 3000)
    >>> kernel = jbo.kernels.RBF(lengthscale=1.0, variance=1.0)
    >>> prior = jbo.models.SparseGP(kernel=kernel, noise_variance=0.01, num_inducing=32)
    >>> round(float(jbo.predict(jbo.condition(prior, jbo.Dataset(x, jnp.sin(x))), [1.0]).mean), 2)
    0.84
    """

    num_inducing: int = static(default=512)
    inducing_points: Any = None  # held as () until there are any

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(num_inducing=as_count(self.num_inducing, "num_inducing"))
        if self.inducing_points is None or (not self.has_points and not self.inducing_points):
            self._set(inducing_points=())
            return
        self._signed("inducing_points")
        if getattr(self.inducing_points, "ndim", None) == 1:
            self._set(inducing_points=self.inducing_points[:, None])
        shape = getattr(self.inducing_points, "initial", self.inducing_points).shape
        if len(shape) != 2 or not shape[0]:
            raise ValueError(f"inducing_points must have shape (m, d), not {shape}")
        self._set(num_inducing=shape[0])

    @property
    def uses_gradients(self) -> bool:  # type: ignore[override]
        return False

    @property
    def has_points(self) -> bool:
        """Internal: if not, they are chosen from the data that it is conditioned on."""
        return not isinstance(self.inducing_points, tuple)

    def inducing(self, data: Dataset, capacity: int | None = None) -> Inducing:
        self.check_rows(len(data.x))
        if not self.has_points:
            slots = min(self.num_inducing, max(len(data.x), capacity or 0))
            return Inducing.at(self.kernel, *spread_over(data.x, data.mask, slots))
        points = jnp.asarray(self.inducing_points)
        if points.shape[1] != data.x.shape[1]:
            shapes = f"{points.shape}, but x has {data.x.shape[1]} columns"
            raise ValueError(f"inducing_points has shape {shapes}")
        return Inducing.at(self.kernel, points, jnp.ones(len(points), bool))

    @unchecked
    def condition(self, data: Dataset) -> Any:
        return super().condition(data) if self.likelihood else self.condition_within(data, None)

    def condition_within(self, data: Dataset, capacity: int | None) -> Posterior:
        if self.likelihood:
            return super().condition_within(data, capacity)
        inducing = self.inducing(data, capacity)
        precision, shift, _ = Rows.of(self, data).summed(inducing)
        return CollapsedPosterior.of(self, inducing, precision, shift, grows=capacity is None)

    @unchecked
    def log_evidence(self, data: Dataset) -> Array:
        if self.likelihood:
            return super().log_evidence(data)
        return lower_bound(self.inducing(data), Rows.of(self, data))

    def leave_one_out(self, data: Dataset, rows: Array, noisy: bool) -> Prediction:
        if self.likelihood:
            return super().leave_one_out(data, rows, noisy)
        sites = Rows.of(self, data).sites
        latent = self.condition(data).without_sites(data.x, data.mask, sites, rows)
        return with_noise(latent, self.noise_variance + data.noise_variance[rows], noisy)

    def with_defaults(self, defaults: Defaults) -> Self:
        model, data = super().with_defaults(defaults), defaults.data
        if not (defaults.in_user_units and self._learns_points(len(data.x))):  # a loop does not
            return model
        points, _ = spread_over(data.x, data.mask, self.num_inducing)  # spare ones are repeats
        # A point bears on 1/m of the rows, so this unit curves the bound as the kernel's own do.
        unit = 0.4 * len(points) ** 0.5 * statistics.centre_and_scale(data.x, data.mask)[1]
        learned = Learned(points, positive=False).replace(_unit=unit)
        return model.replace(inducing_points=learned)

    def has_to_learn(self, count: int) -> bool:
        return super().has_to_learn(count) or self._learns_points(count)

    def _learns_points(self, count: int) -> bool:
        return not self.has_points and count > self.num_inducing

    def usual_steps(self, count: int) -> int:
        # Inducing points go on gaining for hundreds, but most of the gain is in the first.
        work = count * min(count, self.num_inducing) ** 2 * (10 if self.likelihood else 1)
        return int(np.clip(_FIT_WORK / max(work, 1), 20, super().usual_steps(count)))

    def check_rows(self, count: int) -> None:
        size = self.num_inducing if self.has_points else min(self.num_inducing, count)
        what = f"A SparseGP with {size} inducing points"
        check_size(16 * size**2, what, "use fewer")
        if self.likelihood:
            check_size(8 * size * count, f"{what} and a likelihood, on {count} rows,", "use fewer")
