"""Branches that stay branches under `vmap`, which would otherwise run them all."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")


@jax.custom_batching.custom_vmap
def most(value: Array) -> Array:
    """`value`; under `vmap`, its greatest in any lane, which is then the same in all."""
    return value


@most.def_vmap
def _most_of_lanes(size: int, batched: Any, value: Array) -> tuple[Array, bool]:
    return most(jnp.max(value, axis=0) if batched[0] else value), False


def smallest_fit(sizes: Sequence[int], need: Array, function: Callable[[int], T]) -> T:
    """`function(size)` for the first of the rising `sizes` that every lane's `need` fits."""
    if len(sizes) == 1:
        return function(sizes[0])
    index = jnp.sum(most(need) > jnp.array(sizes[:-1]))
    return lax.switch(index, [lambda size=size: function(size) for size in sizes])
