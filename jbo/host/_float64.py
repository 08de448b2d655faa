"""Ask on the host: in float64 whatever JAX's setting, and compiling only what this step needs."""

from typing import Any

import jax
import numpy as np

from jbo._core.checks import as_count
from jbo.loop._ask_tell import propose, settled
from jbo.loop._records import Status, Trials
from jbo.loop._state import State, init
from jbo.strategies._base import Plan

_FIRST_CAPACITY = 64


def in_float64() -> Any:
    """A context, local to this thread."""
    return jax.enable_x64(True)


def capacity_for(num_trials: int) -> int:
    """Geometric, so that n trials cost O(log n) compilations; finer once spare rows are dear."""
    doubled = max(_FIRST_CAPACITY, 1 << (num_trials - 1).bit_length())
    return 3 * doubled // 4 if 256 < num_trials <= 3 * doubled // 4 else doubled


def first_state(
    space: Any, seed: int, strategy: Any, capacity: int = _FIRST_CAPACITY, **problem: Any
) -> State:
    def widened(leaf: Any) -> Any:
        return np.asarray(leaf, np.float64) if getattr(leaf, "dtype", None) == np.float32 else leaf

    key = jax.random.key(as_count(seed, "seed", minimum=0))
    wide_space, strategy = jax.tree.map(widened, (space, strategy))
    return init(wide_space, key=key, capacity=capacity, strategy=strategy, **problem)


def ask_lazily(state: State, count: int, index: int | None = None) -> tuple[State, Trials]:
    status = np.asarray(state.table.status)
    done, failed, pending = (
        int(np.sum(status == s)) for s in (Status.DONE, Status.FAILED, Status.PENDING)
    )
    slots = 0
    while slots < pending:
        slots = max(8, 4 * slots)
    plan = Plan((state.capacity,), (slots,))
    if state.strategy._skips_model(done + failed + pending, done):
        plan = Plan((0,), (0,))
    without_aux = state.replace(table=state.table.replace(aux=None))  # its arrival compiles nothing
    after, trials, _ = propose(without_aux, count, plan, index)
    return settled(after.replace(table=after.table.replace(aux=state.table.aux)), state), trials
