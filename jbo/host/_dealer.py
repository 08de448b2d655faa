"""How a sweep's runs are cut into chunks, and dealt round the devices or a CPU's cores."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jbo._core.checks import as_count
from jbo._core.compilation import program, programs_in
from jbo._core.pytree import take
from jbo._core.threads import one_blas_thread
from jbo.host._archive import is_key, to_host

_MAX_LANES = 1024  # runs on one device at once
_CPU_CHUNK_BYTES = 2**23
_CPU_CHUNKS = 16  # or more, so that the bar moves and a crash loses little
_LAPACK = {"cholesky", "triangular_solve", "lu", "qr", "geqrf", "geqp3", "eig", "eigh", "svd"}


class Dealer:
    """Runs `fn`, of which `traced` is one call, on up to `chunk_size` inputs at a time."""

    def __init__(
        self,
        fn: Any,
        traced: Any,
        devices: list[Any],
        total: int,
        chunk_size: int | None,
        run_bytes: int,
    ) -> None:
        self._fn, self._compiled = fn, None
        self._mesh = Mesh(np.array(devices), ("runs",), axis_types=(AxisType.Auto,))
        on_cpu, share = devices[0].platform == "cpu", max(1, math.ceil(total / len(devices)))
        threaded = on_cpu and len(devices) == 1 and not _must_run_alone(traced.jaxpr)
        self._threads = _cores() if threaded else 1
        if chunk_size is not None:
            asked = math.ceil(as_count(chunk_size, "chunk_size") / len(devices))
            self._lanes = given = min(asked, 1 << (share - 1).bit_length())
        elif on_cpu:
            self._lanes = min(max(_CPU_CHUNK_BYTES // run_bytes, 1), _MAX_LANES)
            least = 8 * self._threads
            given = min(self._lanes * self._threads, max(math.ceil(share / _CPU_CHUNKS), least))
        else:
            self._lanes = given = math.ceil(share / math.ceil(share / _MAX_LANES))
        self.chunk_size = given * len(devices)

    def run(self, inputs: Any) -> list[np.ndarray]:
        """The results' leaves."""
        count = len(jax.tree.leaves(inputs)[0])
        # Dealt in turn, since neighbours in a grid cost alike.
        hands = [np.arange(i, count, self._threads) for i in range(min(self._threads, count))]
        placed = [self._placed(take(inputs, hand)) for hand in hands]
        if self._compiled is None:  # here, because JAX's settings are local to a thread
            self._compiled = _mapped.thorough.lower(self._fn, *placed[0], self._mesh).compile()
        compiled, x64 = self._compiled, jax.enable_x64.value

        def finished(arguments: Any) -> list[Array]:
            with jax.enable_x64(x64):
                return jax.block_until_ready(compiled(self._fn, *arguments))

        # Python refuses a pool any work once the main thread has ended.
        together = len(hands) > 1 and threading.main_thread().is_alive()
        with one_blas_thread(), ThreadPoolExecutor(len(hands)) as pool:
            outputs = list((pool.map if together else map)(finished, placed))
        parts = [self._gathered(part, len(hand)) for part, hand in zip(outputs, hands, strict=True)]
        order = np.argsort(np.concatenate(hands))
        return [np.concatenate(leaves)[order] for leaves in zip(*parts, strict=True)]

    @property
    def _slots(self) -> np.ndarray:
        """The run in each lane of each device."""
        return np.arange(self._lanes * self._mesh.size).reshape(self._lanes, -1).T

    def _placed(self, inputs: Any) -> tuple[Any, Array]:
        count, slots = len(jax.tree.leaves(inputs)[0]), self._slots
        padded = take(inputs, np.minimum(slots.ravel(), count - 1))
        counts = (slots < count).sum(axis=1, dtype=np.int32)
        return jax.device_put((padded, counts), NamedSharding(self._mesh, PartitionSpec("runs")))

    def _gathered(self, outputs: list[Array], count: int) -> list[np.ndarray]:
        if self._mesh.is_multi_process:
            outputs = multihost_utils.process_allgather(outputs, tiled=True)
        return [to_host(leaf)[np.argsort(self._slots.ravel())[:count]] for leaf in outputs]


def _cores() -> int:
    """Those that this process may use, where the system can say."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _must_run_alone(jaxpr: Any) -> bool:
    """Python that it calls may not be ready for threads. And a batch of factorisations waits in
    jaxlib's thread pool for the rest of that pool, so that one on each thread never ends."""

    def is_unsafe(equation: Any) -> bool:
        name = equation.primitive.name
        if name in _LAPACK:
            return math.prod(equation.invars[0].aval.shape[:-2]) > 1
        return "callback" in name or any(map(_must_run_alone, programs_in(equation)))

    return bool(jaxpr.effects) or any(map(is_unsafe, jaxpr.eqns))


def trace_one(fn: Any, one_input: Any) -> Any:
    return _call.trace(fn, one_input)


@jax.jit
def _call(fn: Any, one_input: Any) -> Any:  # its name is part of a checkpoint's fingerprint
    return fn(one_input)


def without_keys(tree: Any) -> list[Array]:
    return [jax.random.key_data(leaf) if is_key(leaf) else leaf for leaf in jax.tree.leaves(tree)]


@program(3, own=False)
def _mapped(fn: Any, inputs: Any, counts: Array, mesh: Mesh) -> list[Array]:
    def on_device(fn: Any, inputs: Any, count: Array) -> list[Array]:
        def one(item: Any) -> list[Array]:
            return without_keys(_call(fn, item))

        if mesh.devices[0].platform != "cpu":
            return jax.vmap(one)(inputs)

        # On a CPU, runs are faster in turn: each stays in cache and stops its solvers early.
        def step(i: Array, outputs: list[Array]) -> list[Array]:
            return [
                out.at[i].set(new) for out, new in zip(outputs, one(take(inputs, i)), strict=True)
            ]

        lanes = len(jax.tree.leaves(inputs)[0])
        blank = [
            jnp.zeros((lanes, *s.shape), s.dtype) for s in jax.eval_shape(one, take(inputs, 0))
        ]
        return lax.fori_loop(0, count[0], step, blank)

    runs = PartitionSpec("runs")
    specs = (PartitionSpec(), runs, runs)
    return jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=runs, check_vma=False)(
        fn, inputs, counts
    )
