"""Fit a warp and a model to each output: the objectives, then the constraints, all as gains."""

from functools import partial
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jbo._core import statistics
from jbo._core.dataset import Dataset
from jbo._core.learned import Coordinates
from jbo._core.pytree import Pytree, each, take
from jbo._core.solver import bfgs
from jbo.models import BayesianLinear, GaussianProcess, Model, Posterior
from jbo.models._reflected import Reflected
from jbo.strategies._base import Context
from jbo.strategies._defaults import Layout, loop_defaults
from jbo.warps import Bijection, Identity, Warp


class Output(Pytree):
    """One output's column of the trials. Here and below, a stack has a leading axis of outputs."""

    gains: Array
    noise_variance: Array
    done: Array
    imputed: Array  # failed rows, which count as the worst result so that the search keeps away
    sign: Array
    is_constraint: Array

    def data(self, x: Array, worst: Array) -> Dataset:
        gains = jnp.where(self.done, self.gains, worst)
        return Dataset(x, gains, mask=self.done | self.imputed, noise_variance=self.noise_variance)


def outputs_of(context: Context) -> Output:
    m, c = context.gains.shape[1], context.constraints.shape[1]
    return Output(
        gains=jnp.hstack([context.gains, -context.constraints]).T,
        noise_variance=jnp.pad(context.noise_variance, ((0, 0), (0, c))).T,
        done=jnp.tile(context.done, (m + c, 1)),
        imputed=context.failed & (jnp.arange(m + c) < m)[:, None],
        sign=jnp.append(context._signs, -jnp.ones(c)),
        is_constraint=jnp.arange(m + c) >= m,
    )


def warped(data: Dataset, bijection: Bijection, *, seen: bool = True) -> tuple[Dataset, Array]:
    """The data as the model sees them, and the log of the warp's Jacobian."""
    y, log_slope = bijection.forward(data.y, seen)
    # To first order, noise is stretched by the warp's slope.
    own = data.noise_variance > 0
    log_noise = jnp.log(jnp.where(own, data.noise_variance, 1)) + 2 * jnp.where(own, log_slope, 0)
    data = data.replace(y=jnp.where(data.mask, y, 0), noise_variance=own * jnp.exp(log_noise))
    return data, jnp.sum(jnp.where(data.mask, log_slope, 0))


class Hyperparameters(Pytree):
    """Where the last fit ended, and so where the next starts."""

    vector: Array
    inverse_hessian: Array


class Fitted(Pytree):
    model: Model
    bijection: Bijection
    posterior: Posterior
    worst: Array  # the gain, before the warp, that a failure is given
    spread: Array  # of the warped gains
    fit_failed: Array  # the evidence or its gradient was never finite

    @property
    def broken(self) -> Array:
        return jnp.any(self.fit_failed | ~jnp.asarray(self.posterior.ok))

    def updated(self, x: Array, output: Output) -> Self:
        data, _ = warped(output.data(x, self.worst), self.bijection, seen=False)
        return self.replace(posterior=self.posterior.update(data))


class Modeller(Pytree):
    model: Model
    warp: Warp
    layout: Layout

    def start(self, context: Context) -> Hyperparameters:
        outputs = outputs_of(context._first(1))
        first = take(outputs, 0)
        data = first.data(context._embed(context.x[:1]), jnp.zeros(()))
        count, size = len(outputs.sign), self._coordinates(data, first).size
        return Hyperparameters(jnp.zeros((count, size)), jnp.zeros((count, size, size)))

    def fit(
        self, context: Context, start: Hyperparameters, steps: Any
    ) -> tuple[Hyperparameters, Fitted]:
        fit_one = partial(self._fit, context._embed(context.x), steps=steps)
        return each(fit_one, outputs_of(context), start, in_turn=True)

    def _coordinates(self, data: Dataset, output: Output) -> Coordinates[tuple[Model, Warp]]:
        centre, deviation, sign = jnp.zeros(()), jnp.ones(()), output.sign
        if isinstance(self.warp, Identity):
            centre, deviation = statistics.centre_and_scale(sign * data.y, data.mask)
        scaled = data.replace(
            y=(sign * data.y) if isinstance(self.warp, Identity) else _standard(data)
        )
        model = self.model.with_defaults(loop_defaults(scaled, self.layout, centre, deviation))
        return Coordinates((model, self.warp._locate(data.y, output.done, output.is_constraint)))

    def _of_gains(self, model: Model, sign: Array) -> Model:
        """With no warp, a model's mean is in the user's sign. Only our own can be negated."""
        is_ours = type(model).condition in (GaussianProcess.condition, BayesianLinear.condition)
        if isinstance(self.warp, Identity) and not is_ours:
            return Reflected(model, sign)
        return model._times(sign)

    def _fit(
        self, x: Array, output: Output, start: Hyperparameters, steps: Any
    ) -> tuple[Hyperparameters, Fitted]:
        worst, best = statistics.extremes(output.gains, output.done)
        data = output.data(x, worst)
        coordinates = self._coordinates(data, output)

        def parts(vector: Array) -> tuple[Model, Bijection]:
            model, warp = coordinates.tree(vector)
            return self._of_gains(model, output.sign), warp._bijection(data.y, data.mask)

        def loss(vector: Array) -> Array:
            model, bijection = parts(vector)
            seen, log_jacobian = warped(data, bijection)
            return -model.log_evidence(seen) - log_jacobian - coordinates.log_prior(vector)

        failed = jnp.asarray(False)
        if coordinates.size:
            steps = jnp.where(best > worst, steps, 0)  # equal values teach nothing
            found = bfgs(
                loss,
                start.vector,
                coordinates.bounds(),
                steps=steps,
                first_step=0.5,
                tolerance=0.01,
                inverse_hessian=start.inverse_hessian,
            )
            start = Hyperparameters(found.x, found.inverse_hessian)
            failed = (steps > 0) & ~jnp.isfinite(found.value)
        model, bijection = parts(start.vector)
        seen, _ = warped(data, bijection)
        _, spread = statistics.centre_and_scale(seen.y, seen.mask)
        return start, Fitted(model, bijection, model.condition(seen), worst, spread, failed)


def _standard(data: Dataset) -> Array:
    centre, scale = statistics.centre_and_scale(data.y, data.mask)
    return (data.y - centre) / scale
