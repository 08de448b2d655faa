"""Ask on the host: in float64 whatever JAX's setting, and compiling only what this step needs."""

from typing import Any

import jax
import numpy as np

from jbo._core.checks import as_count
from jbo._core.sizes import Sizes, padded_size
from jbo._core.threads import one_blas_thread
from jbo.loop._ask_tell import propose, settled
from jbo.loop._records import Status, Trials
from jbo.loop._state import State, init
from jbo.strategies._design import NUM_INITIAL, is_designing


def in_float64() -> Any:
    """A context, local to this thread."""
    return jax.enable_x64(True)


def first_state(space: Any, seed: int, strategy: Any, num_trials: int = 0, **problem: Any) -> State:
    def widened(leaf: Any) -> Any:
        return np.asarray(leaf, np.float64) if getattr(leaf, "dtype", None) == np.float32 else leaf

    key = jax.random.key(as_count(seed, "seed", minimum=0))
    wide_space, strategy = jax.tree.map(widened, (space, strategy))
    return init(wide_space, key=key, capacity=padded_size(num_trials), strategy=strategy, **problem)


def ask_lazily(
    state: State, count: int, index: int | None = None, *, aux: bool = False
) -> tuple[State, Trials]:
    counts = np.bincount(state.table.status, minlength=len(Status)).tolist()
    sizes = Sizes.exactly(state.capacity, counts[Status.PENDING])
    live = sum(counts[s] for s in (Status.DONE, Status.FAILED, Status.PENDING))
    design = getattr(state.strategy, "num_initial", ())
    design = NUM_INITIAL if design is None else design
    if isinstance(design, int) and is_designing(design, live, counts[Status.DONE]):
        sizes = sizes.replace(designing=design)
    # Unless `aux` was declared, the strategy is not given it, so that its arrival compiles nothing.
    given = state if aux else state.replace(table=state.table.replace(aux=None))
    with one_blas_thread():
        after, trials, _ = propose(given, count, sizes, index)
        after = after.replace(table=after.table.replace(aux=state.table.aux))
        return settled(after, state), trials
