"""The models of every column, and what they say together."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from jbo._core.checks import as_count
from jbo._core.pytree import Pytree, static, take
from jbo._core.sobol import sobol
from jbo._core.special import log_cdf, log_mean_exp, standard_score
from jbo._core.statistics import is_feasible
from jbo.learning._fitted import FittedModel, per_column
from jbo.learning._observations import CONSTRAINT, OBJECTIVE, Observations
from jbo.models._bayesian import Mixture


class Evaluated(Pytree):
    """Observed points that an acquisition may have to beat."""

    x: Array  # (r, d), in the unit cube
    gains: Array  # (r, objectives): posterior means, so that a lucky reading sets no record
    done: Array
    feasible: Array
    incumbent: Array  # (d,)
    noise_variance: Array  # told with the incumbent's first objective, and warped


class Models(Pytree):
    """What a `Learner` gives: `models[role]` is the `FittedModel` of the columns with that role."""

    observations: Observations
    """What they were fitted to."""
    by_role: dict[str, FittedModel]
    learner: Any  # that fitted them
    most_rows: int | None = static(default=None)  # that their learner reads

    @classmethod
    def of(cls, learner: Any, observations: Observations, columns: FittedModel) -> Self:
        by_role = {role: columns.column(observations.index_of(role)) for role in observations.roles}
        return cls(observations, by_role, learner)

    def __getitem__(self, role: str) -> FittedModel:
        if role not in self.by_role:
            raise KeyError(f"no column has the role {role!r}: there are {list(self.by_role)}")
        return self.by_role[role]

    @property
    def ok(self) -> Array:
        """Whether every fit and posterior was finite."""
        return jnp.hstack([model.ok for model in self.by_role.values()]).all()

    def incumbent(self, key: Array | None = None) -> Array:
        """The feasible unit point (d,) with the best posterior mean, or else the least violating.

        Several objectives are summed, with random weights if there is a `key`.
        """
        return self.evaluated(key).incumbent

    def log_feasible(self, x: Array) -> Array:
        """`Σₖ log P(cₖ(x) <= 0)`, (fantasies, n), at the model's inputs `x` (n, D)."""
        if CONSTRAINT not in self.by_role:
            return jnp.zeros((1, len(x)))
        mean, std = self[CONSTRAINT].predict(x)
        return jnp.sum(log_cdf(standard_score(mean - self._thresholds(), std)), axis=-1)

    def is_likely(self, x: Array) -> Array:
        """Which of the inputs `x` (n, D) are more likely feasible than not."""
        return log_mean_exp(self.log_feasible(x)) > -math.log(2)

    def fantasize(
        self, x: Array, *, key: Array, count: int = 128, mask: Array | None = None
    ) -> Self:
        """Given `count` joint draws of the values at inputs `x` (a, D), or those in `mask` (a,).

        A second call continues the same draws.
        """
        earlier = self[OBJECTIVE].column(0).fantasies
        skip, drawn = (0, count) if earlier is None else earlier.normals.shape
        if as_count(count, "count") != drawn:
            raise ValueError(f"count must stay {drawn}, as in the earlier fantasies, not {count}")
        normals = self.normals(key, count, skip + len(x))[:, skip:]
        return self.given(x, jnp.ones(len(x), bool) if mask is None else mask, normals)

    def normals(self, key: Array, count: int, points: int) -> Array:
        """Internal: quasi-random, (columns, points, count)."""
        uniform = sobol(key, jnp.arange(count), points * len(self.observations.roles))
        return ndtri(uniform).reshape(count, points, -1).T

    def given(self, x: Array, mask: Array, normals: Array) -> Self:
        span, models = self.observations.span, self.by_role.items()
        return self.replace(by_role={r: m.given(x, mask, normals[span(r)]) for r, m in models})

    @property
    def num_samples(self) -> int:
        """Internal: of the hyperparameters; 0 if they were not sampled."""
        posterior = self[OBJECTIVE].column(0).posterior
        return posterior.count if isinstance(posterior, Mixture) else 0

    def under_sample(self, index: Array) -> Self:
        """Internal: the models under one of those samples."""

        def chosen(one: Any) -> FittedModel:
            priors = {k: getattr(one, k).under_sample(index) for k in ("prior", "of_gains")}
            return one.replace(posterior=take(one.posterior.parts, index), **priors)

        return self.replace(by_role={r: per_column(chosen, m) for r, m in self.by_role.items()})

    def inverted(self) -> Self:
        inverted = {r: per_column(FittedModel.inverted, m) for r, m in self.by_role.items()}
        return self.replace(by_role=inverted)

    def _thresholds(self) -> Array:
        return self[CONSTRAINT].warp(0.0)

    def fantasy_gains(self) -> Array:
        """Internal: the objectives' (fantasies, a, objectives); -inf where masked or infeasible."""
        gains = self[OBJECTIVE].over_columns(FittedModel.fantasy_values)
        feasible = self[OBJECTIVE].column(0).fantasies.mask  # type: ignore[union-attr]
        if CONSTRAINT in self.by_role:
            drawn = self[CONSTRAINT].over_columns(FittedModel.fantasy_values)
            feasible = is_feasible(self._thresholds() - drawn, feasible)
        return jnp.where(feasible[..., None], gains, -jnp.inf)

    def gains_at(self, x: Array) -> Array:
        """Internal: the objectives' posterior means (n, objectives) at the model's inputs."""
        return self[OBJECTIVE].over_columns(lambda one: one.posterior.moments(x)[0])

    def gains_at_data(self) -> Array:
        """Internal: the same (rows, objectives) at the observed points, and at the space's goal."""
        space = self.observations.space
        inputs = space.embed(space.at_goal(self.observations.x))
        if space.level is not None:
            return self.gains_at(inputs)
        return self[OBJECTIVE].over_columns(lambda one: one.posterior.mean_at_data(inputs))

    def evaluated(self, key: Array | None) -> Evaluated:
        seen, model = self.observations, self[OBJECTIVE]
        x, done = seen.space.at_goal(seen.x), seen.done
        feasible = eligible = done
        rows: Any = slice(None)
        if is_quick := model.prior.streams and not model.sign.ndim:
            merit = seen.gains[:, 0]  # so that a step's cost does not grow with the rows
        else:
            gains = self.gains_at_data()
            count = gains.shape[1]
            weights = 1 if key is None or count == 1 else jax.random.exponential(key, (count,))
            merit = jnp.sum(weights / model.spread * gains, axis=1)
        if CONSTRAINT in self.by_role:
            constraints = -seen.gains[:, seen.span(CONSTRAINT)]
            feasible, tiny = is_feasible(constraints, done), jnp.finfo(merit.dtype).tiny
            violation = jnp.maximum(constraints, 0) / jnp.max(jnp.abs(constraints), 0, initial=tiny)
            merit = jnp.where(feasible.any(), merit, -jnp.sum(violation, axis=1))
            eligible = jnp.where(feasible.any(), feasible, done)
        best = jnp.argmax(jnp.where(eligible, merit, -jnp.inf))
        incumbent, first = take(x, best), model.column(0)
        if is_quick:
            rows, inputs = best[None], seen.space.embed(incumbent[None])
            gains = model.posterior.moments(inputs)[0][:, None]
        if first.told_noise is not None:
            noise = take(first.told_noise, best)
        else:
            reading = seen.with_rows(lambda rows: rows[best][None]).outputs(0)
            noise = first.as_seen(reading, incumbent[None]).noise_variance[0]
        return Evaluated(x[rows], gains, done[rows], feasible[rows], incumbent, noise)

    def believing(self) -> Self:
        """Internal: with each objective that was not measured taken to be as predicted.

        Otherwise its doubt would draw the search back to that very point, again and again.
        """
        seen, model = self.observations, self[OBJECTIVE]
        if not model.sign.ndim or model.prior.streams:
            return self
        inputs = seen.space.embed(seen.x)

        def believed(one: FittedModel, column: Any) -> FittedModel:
            data, is_missing = one.as_seen(column, inputs), seen.done & ~column.told
            y = jnp.where(is_missing, one.posterior.moments(inputs)[0], data.y)
            posterior = one.of_gains.condition(data.replace(y=y, mask=data.mask | is_missing))
            return one.replace(posterior=posterior)

        columns = per_column(believed, model, seen.outputs(seen.index_of(OBJECTIVE)))
        return self.replace(by_role=self.by_role | {OBJECTIVE: columns})

    def padded(self, rows: int) -> Self:
        """Internal: over more rows, so that every stage of a loop gives one shape."""
        spare = min(rows, self.most_rows or rows) - len(self.observations.x)
        widths = [(0, spare), (0, 0), (0, 0)]
        return self.over(self.observations.with_rows(lambda a: jnp.pad(a, widths[: a.ndim])))

    def over(self, seen: Observations) -> Self:
        """Internal: with the same hyperparameters, over `seen`, which has these rows and more."""
        if len(seen.x) == len(self.observations.x):
            return self

        def conditioned(one: FittedModel, column: Any) -> FittedModel:
            data = one.as_seen(column, seen.space.embed(seen.x))
            posterior = one.of_gains.condition(data)
            return one.replace(posterior=posterior, told_noise=data.noise_variance)

        pairs = {role: (m, seen.outputs(seen.index_of(role))) for role, m in self.by_role.items()}
        by_role = {role: per_column(conditioned, *pair) for role, pair in pairs.items()}
        return self.replace(observations=seen, by_role=by_role)
