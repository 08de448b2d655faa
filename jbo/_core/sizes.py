"""The padded sizes that a step is compiled for, and how one is picked at run time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import control
from jbo._core.pytree import Pytree, static

T = TypeVar("T")

_MAX_PENDING = 64  # that a traced step allows for


def padded_size(count: int, least: int = 64, growth: int = 2) -> int:
    """Geometric, so that n rows cost O(log n) compilations; finer once spare rows are dear."""
    size = least
    while size < count:
        size *= growth
    return 3 * size // 4 if 256 < count <= 3 * size // 4 else size


class Sizes(Pytree):
    """The variants of a step that are compiled. The smallest that fits the state is run."""

    rows: tuple[int, ...] = static()  # of the table that are read
    pending: tuple[int, ...] = static()  # points in flight that are allowed for
    designing: int | None = static(default=None)  # a design of this size is known to be unfinished
    records: bool = static(default=False)  # the step's models are wanted, at one size
    whole_run: bool = static(default=False)  # from an empty table to a full one

    @classmethod
    def up_to(cls, capacity: int, *, pending: bool | None = None) -> Self:
        """Doubling stages, so that an early step does not pay for every row.

        `pending` says whether any point is in flight, if that is known.
        """
        stages = {padded_size(2**k) for k in range(capacity.bit_length())}
        rows = sorted(size for size in stages if 1.5 * size < capacity)
        most = min(capacity, _MAX_PENDING)
        return cls((*rows, capacity), (0, most) if pending is None else (most * pending,))

    @classmethod
    def exactly(cls, capacity: int, num_pending: int) -> Self:
        """For a state on the host, whose counts are known."""
        return cls((capacity,), (num_pending and padded_size(num_pending, 8, 4),))

    @property
    def step_rows(self) -> tuple[int, ...]:
        """Most of a whole run's work is in its last two stages, so the others are not compiled."""
        return self.rows[-2:] if self.whole_run else self.rows

    @property
    def rare_rows(self) -> tuple[int, ...]:
        """For work that is seldom done and dear to compile: three sizes, eightfold apart."""
        return self.rows[::-3][:3][::-1]


@jax.custom_batching.custom_vmap
def batch_max(value: Array) -> Array:
    """`value`; under `vmap`, the batch's greatest, so that a branch on it stays a branch."""
    return value


@batch_max.def_vmap
def _batch_max(size: int, batched: Any, value: Array) -> tuple[Array, bool]:
    return batch_max(jnp.max(value, axis=0) if batched[0] else value), False


def smallest_fit(sizes: Sequence[int], need: Array, function: Callable[[int], T]) -> T:
    """`function(size)` for the first of the rising `sizes` that fits `need`, in a whole batch."""
    if len(sizes) == 1:
        return function(sizes[0])
    index = jnp.sum(batch_max(need) > np.array(sizes[:-1]))
    return control.switch(index, [partial(function, size) for size in sizes])
