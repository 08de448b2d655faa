"""How a sweep's runs are cut into chunks, and spread over the devices or a CPU's cores."""

import hashlib
import math
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jbo._core.checks import as_count, float_dtype
from jbo._core.compilation import equations_in, numbers_written, program
from jbo._core.devices import cores, free_bytes, is_accelerator
from jbo._core.modes import in_modes, users_modes, with_blanks
from jbo._core.pytree import take
from jbo._core.threads import one_blas_thread
from jbo.host._archive import is_key, to_host

_MAX_LANES, _MAX_CPU_LANES = 16384, 1024  # runs given to one device at once
_MEMORY_SHARE = 0.8  # of what is free, since it may be in pieces
_CPU_CHUNK_BYTES = 2**23
_CPU_CHUNKS = 16  # or more, so that the bar moves and a crash loses little
_LAPACK = {"cholesky", "triangular_solve", "lu", "qr", "geqrf", "geqp3", "eig", "eigh", "svd"}


class ChunkRunner:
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
        self._fn, self._room, self._lanes, self._is_guess = fn, math.inf, 0, True
        self._compiled: Any = None
        self._mesh = Mesh(np.array(devices), ("runs",), axis_types=(AxisType.Auto,))
        self._batched = is_accelerator(devices[0])
        self._share = share = max(1, math.ceil(total / len(devices)))
        threaded = not self._batched and len(devices) == 1 and cores() > 1
        self._threads = cores() if threaded and not _must_run_alone(traced.jaxpr) else 1
        if chunk_size is not None:
            asked = math.ceil(as_count(chunk_size, "chunk_size") / len(devices))
            self._lanes = self._given = min(asked, 1 << (share - 1).bit_length())
        elif self._batched:
            free = np.array(min(map(free_bytes, self._mesh.local_devices)), np.float32)
            self._room = _MEMORY_SHARE * float(self._from_each_device(free).min())
            self._resize(self._room / _guessed_bytes(traced.jaxpr))
        else:
            self._lanes = min(max(_CPU_CHUNK_BYTES // run_bytes, 1), _MAX_CPU_LANES)
            wanted = max(math.ceil(share / _CPU_CHUNKS), 8 * self._threads)
            self._given = min(self._lanes * self._threads, wanted)

    @property
    def chunk_size(self) -> int:
        return self._given * self._mesh.size

    @property
    def is_shared(self) -> bool:
        """With other processes."""
        return self._mesh.is_multi_process

    def prepare(self, one: Any) -> None:
        """Compile for inputs like `one`, a batch of one. This settles `chunk_size`."""
        self._within_memory(lambda: self._compile(one))

    def run(self, inputs: Any) -> list[np.ndarray]:
        """The leaves of the results of the first `chunk_size` inputs, which may shrink."""

        def attempt() -> list[np.ndarray]:
            self._compile(take(inputs, slice(1)))
            return self._run(take(inputs, slice(self.chunk_size)))

        return self._within_memory(attempt)

    def _within_memory(self, attempt: Callable[[], Any]) -> Any:
        while True:
            try:
                return attempt()
            except (jax.errors.JaxRuntimeError, ValueError) as error:  # by the path of dispatch
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                message = f"memory ran out with {self.chunk_size} runs at once"
                if self._given == 1 or self.is_shared:  # the other processes would not know
                    error.add_note(f"In jbo.sweep, {message}: lower chunk_size, or the budget.")
                    raise
            self._is_guess = False
            self._resize(min(math.ceil(self._given / 2), self._lanes))
            warnings.warn(f"{message}: going on with {self.chunk_size}", stacklevel=7)

    def _resize(self, most: float) -> None:
        """Equal chunks, since a lane that is padding costs as much as any."""
        chunks = math.ceil(self._share / max(int(min(most, _MAX_LANES)), 1))
        if (lanes := math.ceil(self._share / chunks)) != self._lanes:
            self._lanes, self._compiled = lanes, None
        self._given = lanes

    def _compile(self, one: Any) -> None:
        while self._compiled is None:
            arguments = self._fn, *self._placed(one), self._mesh, self._batched
            self._compiled = _mapped.thorough(*arguments).lower(*arguments).compile()
            if self._room < math.inf and (needed := self._bytes_needed()):
                is_far_under = self._is_guess and needed < self._room / 4
                if is_far_under or needed > self._room:
                    self._resize(0.95 * self._lanes * self._room / needed)
            self._is_guess = False

    def _bytes_needed(self) -> int:
        """On each device, beyond what it holds already; 0 if the compiler does not say."""
        if (sizes := self._compiled.memory_analysis()) is None:
            return 0
        held = sum(leaf.nbytes for leaf in jax.tree.leaves(self._fn) if isinstance(leaf, Array))
        copies = 1 + self.is_shared * self._mesh.size  # as they are gathered
        inputs = max(sizes.argument_size_in_bytes - held, 0)
        return inputs + sizes.temp_size_in_bytes + copies * sizes.output_size_in_bytes

    def _from_each_device(self, own: np.ndarray) -> np.ndarray:
        """Each one's process's `own`, stacked."""
        if not self.is_shared:
            return own[None]
        rows = self._put(np.stack([own] * self._mesh.size))
        return multihost_utils.process_allgather(rows, tiled=True)

    def _require_same_everywhere(self, inputs: Any) -> None:
        content = b"".join(to_host(leaf).tobytes() for leaf in jax.tree.leaves(inputs))
        digests = self._from_each_device(np.frombuffer(hashlib.sha256(content).digest(), np.uint8))
        if (digests != digests[0]).any():
            raise ValueError("the sweep's inputs differ between processes: give each of them all")

    def _run(self, inputs: Any) -> list[np.ndarray]:
        count = len(jax.tree.leaves(inputs)[0])
        if self.is_shared:
            self._require_same_everywhere(inputs)
        # Taken in turn, since neighbours in a grid cost alike.
        shares = [np.arange(i, count, self._threads) for i in range(min(self._threads, count))]
        placed = [self._placed(take(inputs, share)) for share in shares]
        compiled, x64 = self._compiled, jax.enable_x64.value  # which is local to a thread

        @with_blanks
        def finished(arguments: Any) -> list[Array]:
            with jax.enable_x64(x64):
                return jax.block_until_ready(compiled(self._fn, *arguments))

        # Python refuses a pool any work once the main thread has ended.
        together = len(shares) > 1 and threading.main_thread().is_alive()
        with one_blas_thread(), ThreadPoolExecutor(len(shares)) as pool:
            outputs = list((pool.map if together else map)(finished, placed))
        parts = [
            self._gathered(part, len(share)) for part, share in zip(outputs, shares, strict=True)
        ]
        order = np.argsort(np.concatenate(shares))
        return [np.concatenate(leaves)[order] for leaves in zip(*parts, strict=True)]

    @property
    def _slots(self) -> np.ndarray:
        """The run in each lane of each device."""
        return np.arange(self._lanes * self._mesh.size).reshape(self._lanes, -1).T

    def _placed(self, inputs: Any) -> tuple[Any, Array]:
        count, slots = len(jax.tree.leaves(inputs)[0]), self._slots

        def padded(leaf: Any) -> Array:
            rows = self._put(to_host(leaf)[np.minimum(slots.ravel(), count - 1)])
            return jax.random.wrap_key_data(rows, dtype=leaf.dtype) if is_key(leaf) else rows

        return jax.tree.map(padded, inputs), self._put((slots < count).sum(axis=1, dtype=np.int32))

    def _put(self, rows: np.ndarray) -> Array:
        """Not by `device_put`, which compares the hosts' values and so refuses keys and NaN."""
        sharding = NamedSharding(self._mesh, PartitionSpec("runs"))
        return jax.make_array_from_callback(rows.shape, sharding, rows.__getitem__)

    def _gathered(self, outputs: list[Array], count: int) -> list[np.ndarray]:
        if self.is_shared:
            outputs = multihost_utils.process_allgather(outputs, tiled=True)
        return [to_host(leaf)[np.argsort(self._slots.ravel())[:count]] for leaf in outputs]


def _guessed_bytes(jaxpr: Any) -> int:
    """Of one run: eight of its largest array. Compiling far too many runs may itself run out."""
    sizes = [numbers_written(e) for e in equations_in(jaxpr) if len(e.outvars) == 1]
    return 8 * float_dtype().itemsize * max([1, *sizes])


def _must_run_alone(jaxpr: Any) -> bool:
    """Python that it calls may not be ready for threads. And a batch of factorisations waits in
    jaxlib's thread pool for the rest of that pool, so that one on each thread never ends."""

    def is_unsafe(equation: Any) -> bool:
        name = equation.primitive.name
        is_batch = name in _LAPACK and math.prod(equation.invars[0].aval.shape[:-2]) > 1
        return is_batch or "callback" in name

    return bool(jaxpr.effects) or any(map(is_unsafe, equations_in(jaxpr)))


def trace_one(fn: Any, one_input: Any) -> Any:
    with in_modes(users_modes()):
        return _call.trace(fn, one_input)


@jax.jit
def _call(fn: Any, one_input: Any) -> Any:  # its name is part of a checkpoint's fingerprint
    return fn(one_input)


def without_keys(tree: Any) -> list[Array]:
    return [jax.random.key_data(leaf) if is_key(leaf) else leaf for leaf in jax.tree.leaves(tree)]


@program(3, 4, own=False)
def _mapped(fn: Any, inputs: Any, counts: Array, mesh: Mesh, batched: bool) -> list[Array]:
    def on_device(fn: Any, inputs: Any, count: Array) -> list[Array]:
        def one(item: Any) -> list[Array]:
            return without_keys(_call(fn, item))

        if batched:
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
