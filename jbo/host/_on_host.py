"""The edge of a study: on the CPU, in float64, and at one of a few capacities."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import numpy as np

from jbo._core.checks import as_count
from jbo._core.devices import cpu, off_the_users_mesh
from jbo._core.modes import own_modes
from jbo._core.sizes import padded_size
from jbo.host._archive import is_key, to_host
from jbo.loop._init import init
from jbo.loop._state import State

T = TypeVar("T")
_FIRST: dict[str, int] = {}


@contextmanager
def on_host() -> Iterator[None]:
    """Local to this thread. An accelerator is left to the model being tuned."""
    if _FIRST.setdefault("pid", os.getpid()) != os.getpid():
        raise RuntimeError(
            "this process is a fork of one that has used a Study, and JAX would hang in it: start "
            'it by multiprocessing.get_context("spawn"), or use study.optimize(executor=)'
        )
    if (device := cpu()) is None:
        message = "JAX_PLATFORMS leaves out cpu, so jbo's float64 algebra is on the accelerator"
        warnings.warn(f'{message}: add ",cpu" to it', stacklevel=1)
    with (
        jax.enable_x64(True),
        jax.default_device(device),
        off_the_users_mesh(),
        own_modes(blanks=True),
    ):
        yield


def fetched(tree: T) -> T:
    """Off any device, where an array would draw the whole state after it."""

    def fetch(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array):
            return leaf
        array: Any = to_host(leaf)
        if is_key(leaf):
            return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf))
        return array

    return jax.tree.map(fetch, tree)


def capacity_for(num_trials: int) -> int:
    """128, 384, 512, 768, …: while a step takes milliseconds, compiling one is the dearer."""
    return 128 if num_trials <= 128 else max(padded_size(num_trials), 384)


def first_state(space: Any, seed: int, strategy: Any, **problem: Any) -> State:
    def widened(leaf: Any) -> Any:
        return np.asarray(leaf, np.float64) if getattr(leaf, "dtype", None) == np.float32 else leaf

    key, capacity = jax.random.key(as_count(seed, "seed", minimum=0)), capacity_for(0)
    wide_space, strategy = jax.tree.map(widened, fetched((space, strategy)))
    return init(wide_space, key=key, capacity=capacity, strategy=strategy, **problem)
