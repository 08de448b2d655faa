"""A state on the host: in float64 whatever JAX's setting, and at one of a few capacities."""

from typing import Any

import jax
import numpy as np

from jbo._core.checks import as_count
from jbo._core.sizes import padded_size
from jbo.loop._state import State, init


def in_float64() -> Any:
    """A context, local to this thread."""
    return jax.enable_x64(True)


def capacity_for(num_trials: int) -> int:
    """128, 384, 512, 768, …: while a step takes milliseconds, compiling one is the dearer."""
    return 128 if num_trials <= 128 else max(padded_size(num_trials), 384)


def first_state(space: Any, seed: int, strategy: Any, num_trials: int = 0, **problem: Any) -> State:
    def widened(leaf: Any) -> Any:
        return np.asarray(leaf, np.float64) if getattr(leaf, "dtype", None) == np.float32 else leaf

    key, capacity = jax.random.key(as_count(seed, "seed", minimum=0)), capacity_for(num_trials)
    wide_space, strategy = jax.tree.map(widened, (space, strategy))
    return init(wide_space, key=key, capacity=capacity, strategy=strategy, **problem)
