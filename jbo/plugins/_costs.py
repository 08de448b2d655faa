"""What trials have cost, and what a point is expected to."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import numpy_for
from jbo._core.lapack import inverse_of
from jbo._core.linalg import dot, root_of
from jbo._core.pytree import Pytree
from jbo.rows._columns import Column, Held, Schema
from jbo.rows._rows import Rows, Status
from jbo.spaces._space import Space
from jbo.strategies import Context
from jbo.strategies._plugin import Plugin, Weight

_CHEAPEST = 1e-3  # of the dearest: nothing is free, or it would be worth anything
_RIDGE = 0.01  # a cost's scatter of 0.1, squared, over weights of variance 1


class PerCost(Plugin):
    """A point's worth is divided by its expected cost."""

    def weight(self, context: Context) -> Weight:
        model = CostModel.of(context)
        return lambda x, num_trials: -model.log(x)


class Cost(Column):
    name = "cost"
    untold = -1.0
    refusal = "a cost must be finite and at least 0"
    plugin = PerCost()

    def read(self, given: Any, schema: Schema, shape: tuple[int, ...]) -> Held:
        return super().read(numpy_for(given).where(given < 0, np.inf, given), schema, shape)

    def is_refused(self, held: Held, done: Array) -> Any:
        return held["cost"] == np.inf

    def shown(self, rows: Rows, space: Space) -> Any:
        return None if "cost" not in rows.told and space.level is None else costs_of(rows, space)

    def unshown(self, history: Any) -> Any:
        finished = (history.status == Status.DONE) | (history.status == Status.FAILED)
        return finished.astype(history.value.dtype)


def charged(told: Any, level: Any) -> Any:
    """Finished trials cost what was `told`, or else their `level` or 1, at the others' rate."""
    usual = 1.0 if level is None else level
    if told is None:
        return usual
    xp, is_told = numpy_for((told, usual)), told >= 0
    amount = xp.sum(is_told * usual)
    rate = xp.sum(is_told * told) / xp.where(amount > 0, amount, 1)
    return xp.where(is_told, told, usual * xp.where(amount > 0, rate, 1))


def costs_of(rows: Rows, space: Space) -> Array:
    level = None if space.level is None else space.entry(rows.x, space.level).astype(float)
    return jnp.where(rows.finished, charged(rows.told.get("cost"), level), jnp.zeros(()))


class CostBudget(Pytree):
    """Whether a run may go on."""

    amount: Array

    def __call__(self, rows: Rows, space: Space) -> Array:
        return jnp.sum(costs_of(rows, space)) < self.amount


class CostModel(Pytree):
    """`log cost = log level + w · features`: a ridge regression, as costs are mostly power laws."""

    space: Space
    weights: Array | None  # once a cost has been told

    @classmethod
    def of(cls, context: Context) -> Self:
        space = context.region.space
        if (cost := context.told.get("cost")) is None:
            return cls(space, None)
        told, inputs = cost >= 0, context.region.encode(context.x)
        dearest = jnp.max(cost, initial=jnp.finfo(inputs.dtype).tiny / _CHEAPEST**2)
        excess = jnp.log(jnp.maximum(cost, _CHEAPEST**2 * dearest)) - _log_level(space, inputs)
        excess -= jnp.sum(told * excess) / jnp.maximum(jnp.sum(told), 1)  # only ratios count
        features = told[:, None] * _features(space, inputs)
        gram = dot(features.T, features) + _RIDGE * jnp.eye(features.shape[1])
        inverse = inverse_of(root_of(gram))
        return cls(space, dot(inverse.T, dot(inverse, dot(features.T, excess))))

    def log(self, inputs: Array) -> Array:
        """The log costs (n,) at the model's inputs (n, D), up to a constant."""
        learned = 0 if self.weights is None else dot(_features(self.space, inputs), self.weights)
        return _log_level(self.space, inputs) + learned


def _log_level(space: Space, inputs: Array) -> Array:
    if (i := space.level) is None:
        return jnp.zeros(len(inputs))
    levels = space.parameter(i)
    level = levels.value_at(inputs[:, sum(space.widths[:i])])
    return jnp.log(jnp.maximum(level / levels.value_at(jnp.ones(())), _CHEAPEST))


def _features(space: Space, inputs: Array) -> Array:
    offsets, level = 2 * inputs - 1, [_log_level(space, inputs)] * (space.level is not None)
    return jnp.column_stack([jnp.full(len(inputs), 3.0), offsets, offsets**2 / 2, *level])
