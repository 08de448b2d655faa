"""Trials from best to worst."""

import jax.numpy as jnp
from jax import Array

from jbo._core.pareto import times_beaten
from jbo.strategies import Context


def ranks(context: Context, among: Array) -> Array:
    """(rows,), from 0 for the best. The rows that are not `among` those to be ranked come last."""
    gains = jnp.where(context.measured, context.gains, -jnp.inf)
    loss = -gains[:, 0] if gains.shape[1] == 1 else times_beaten(gains, context.feasible)
    violation = jnp.sum(jnp.maximum(context.constraints, 0), axis=1)
    tier = 4 * ~among + 2 * ~context.done + ~context.at_upper_level
    order = jnp.lexsort((loss.astype(float), violation, tier))
    return jnp.zeros_like(order).at[order].set(jnp.arange(len(order)), unique_indices=True)
