"""Many runs of one function, a chunk at a time, over every device or core."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbo._core.checks import MAX_BYTES, check_size, is_concrete
from jbo._core.devices import cpu, off_the_users_mesh
from jbo._core.modes import in_modes, is_debugging_nans, users_modes, with_blanks
from jbo._core.pytree import Pytree, as_pytree, take, with_float_settings
from jbo.host._archive import is_key
from jbo.host._chunks import ChunkRunner, trace_one, without_keys
from jbo.host._progress import progress_bar
from jbo.host._sweep_file import SweepFile
from jbo.loop._faults import reported
from jbo.loop._state import State


@with_blanks
def sweep(
    fn: Callable[[Any], Any],
    inputs: Any,
    *,
    devices: Sequence[Any] | None = None,
    chunk_size: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Any:
    """`jax.vmap(fn)(inputs)`, compiled once and run over `devices`, `chunk_size` runs at a time.

    `inputs` is any pytree whose leaves share a leading axis. By default a chunk fits an
    accelerator's memory, and a CPU's cores share it unless `fn` calls back to Python or factorises
    a batch of matrices. Results gather in host memory. With `checkpoint`, a directory, finished
    chunks are not run again.

    >>> jbo.sweep(lambda run: run["a"] * run["b"], jbo.grid(a=[1, 2], b=[10, 100])).tolist()
    [10, 100, 20, 200]
    """
    if not is_concrete(inputs):
        raise TypeError("sweep runs on the host: under jit or vmap, use jax.vmap(fn)")
    runs = Sweep(fn, inputs, devices, chunk_size)
    with progress_bar(progress, total=runs.total, initial=0, unit="run") as bar:
        return runs.run(bar, None if checkpoint is None else lambda _: checkpoint)


class Sweep:
    """Traced and checked, but not yet compiled."""

    def __init__(self, fn: Any, inputs: Any, devices: Any, chunk_size: int | None) -> None:
        with off_the_users_mesh():
            self._fn, self._inputs = fn, inputs = as_pytree(fn), _as_inputs(inputs)
            one_input = jax.tree.map(lambda leaf: _spec(leaf.shape[1:], leaf.dtype), inputs)
            self._traced = traced = trace_one(fn, one_input)
            self.total = len(jax.tree.leaves(inputs)[0])
            self._results = _room_for(self.total, traced.out_info)
            if not (devices := list(jax.devices() if devices is None else devices)):
                raise ValueError("devices is empty")
            run_bytes = max(_bytes_in((one_input, traced.out_info)), 1)
            self._runner = ChunkRunner(fn, traced, devices, self.total, chunk_size, run_bytes)

    def run(self, bar: Any, directory: Callable[[str], Any] | None) -> Any:
        """`directory` says where to keep the runs of the experiment with a given fingerprint."""
        fn, inputs, results, one_output = (
            self._fn,
            self._inputs,
            self._results,
            self._traced.out_info,
        )
        with off_the_users_mesh():
            file = None
            if directory is not None:
                file = SweepFile(directory, self._traced, (fn, inputs), self._runner.is_shared)
            _fill(results, inputs, self._runner, file, bar)
            if is_debugging_nans():
                _repeat_first_nan(fn, inputs, results)
            outputs = _as_outputs(results, one_output)
            _explain_a_blank(fn, inputs, results, one_output)
            return outputs


def _bytes_in(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _room_for(total: int, one_output: Any) -> list[np.ndarray]:
    blank = jax.eval_shape(without_keys, one_output)
    if (size := total * _bytes_in(blank)) > MAX_BYTES:
        raise ValueError(
            f"the results of {total} runs would take {size / 2**30:.3g} GiB, over the "
            f"limit of {MAX_BYTES // 2**30} GiB: return less from fn, or sweep in parts"
        )
    return [np.empty((total, *leaf.shape), leaf.dtype) for leaf in blank]


def _fill(
    results: list[np.ndarray], inputs: Any, runner: ChunkRunner, file: SweepFile | None, bar: Any
) -> None:
    start, total = file.resume(results) if file else 0, len(jax.tree.leaves(inputs)[0])
    bar.update(start)
    while start < total:
        runner.prepare(take(inputs, slice(1)))
        chunk = runner.run(take(inputs, slice(start, start + runner.chunk_size)))
        stop = min(start + runner.chunk_size, total)  # which may have shrunk to fit
        for whole, part in zip(results, chunk, strict=True):
            whole[start:stop] = part
        if file:
            file.save(start, stop, chunk)
        bar.update(stop - start)
        start = stop


def _explain_a_blank(fn: Any, inputs: Any, results: list[np.ndarray], one_output: Any) -> None:
    """A run that broke leaves only NaN in a bare curve. Run by itself, it raises the cause."""
    nodes = jax.tree.leaves(one_output, is_leaf=lambda node: isinstance(node, Pytree))
    if any(isinstance(node, Pytree) or node.dtype == bool for node in nodes):
        return  # they have flags of their own
    for leaf in (leaf for leaf in results if leaf.size):
        for run in np.flatnonzero((leaf != leaf).reshape(len(leaf), -1).all(axis=1))[:1]:
            try:
                with in_modes(users_modes()):
                    fn(jax.tree.map(jnp.asarray, take(inputs, run)))
            except ValueError as error:
                error.add_note(
                    f"That is run {run}. To keep the others, have fn return result.ok too."
                )
                raise
            return


def _repeat_first_nan(fn: Any, inputs: Any, results: list[np.ndarray]) -> None:
    """Alone and uncompiled, where `jax_debug_nans` can say where it arose."""
    runs = [run for leaf in results for run in np.argwhere(leaf != leaf)[:1, 0]]
    if runs:
        one_input = jax.tree.map(jnp.asarray, take(inputs, min(runs)))
        with in_modes(users_modes()):
            fn(one_input)


@with_blanks
def grid(**axes: Any) -> dict[str, Any]:
    """Every combination of the axes' values, as flat arrays. The last keyword varies fastest.

    A value may be a number, an array, a key, or a pytree such as a strategy.

    >>> inputs = jbo.grid(seed=range(2), beta=[1.0, 4.0])
    >>> inputs["seed"].tolist(), inputs["beta"].tolist()
    ([0, 0, 1, 1], [1.0, 4.0, 1.0, 4.0])
    """
    if not axes:
        raise TypeError("grid needs at least one axis, such as seed=range(64)")
    if unsized := [name for name, values in axes.items() if not hasattr(values, "__len__")]:
        raise TypeError(f"the axis {unsized[0]} must be a list, a range or an array of values")
    sizes = [len(values) for values in axes.values()]
    check_size(math.prod(sizes) * len(sizes), f"A grid of shape {sizes}", "use fewer values")
    indices = np.indices(sizes).reshape(len(sizes), -1)
    return {
        name: take(jax.tree.map(jnp.asarray, _stacked(values, name)), index)
        for (name, values), index in zip(axes.items(), indices, strict=True)
    }


def _stacked(values: Any, name: str) -> Any:
    """An array from a sequence of numbers or arrays; a stacked pytree from one of pytrees."""
    if (
        isinstance(values, list | tuple)
        and values
        and (isinstance(values[0], Pytree | Mapping) or is_key(values[0]))
    ):
        if len({jax.tree.structure(value) for value in values}) > 1:
            raise ValueError(
                f"the values of {name} differ in class or size, and cannot be stacked: sweep each"
            )
        values = with_float_settings(values) if isinstance(values[0], Pytree) else values
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *values)
    if is_key(values):
        return values
    array = np.asarray(values)
    if array.dtype.kind in "OSU" or not array.ndim:
        raise TypeError(f"{name} must hold a number or an array for each run, not {values!r:.80}")
    return array


def _as_inputs(inputs: Any) -> Any:
    def is_column(node: Any) -> bool:  # a list of arrays is a pytree, as it is for vmap
        return isinstance(node, list) and not any(getattr(item, "ndim", 0) for item in node)

    inputs = jax.tree.map(lambda leaf: _stacked(leaf, "inputs"), inputs, is_leaf=is_column)
    if len(lengths := {len(leaf) for leaf in jax.tree.leaves(inputs)}) != 1:
        raise ValueError(f"inputs must share one leading axis, but have lengths {sorted(lengths)}")
    return inputs


def _spec(shape: tuple[int, ...], dtype: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(
        shape, jax.dtypes.canonicalize_dtype(dtype, allow_extended_dtype=True)
    )


def _as_outputs(results: list[np.ndarray], one_output: Any) -> Any:
    """JAX's arrays on the CPU; or NumPy's, if JAX was started without that back end."""

    def restored(array: np.ndarray, like: Any) -> Any:
        if is_key(like):
            return jax.random.wrap_key_data(jax.device_put(array), dtype=like.dtype)
        return jax.device_put(array) if host else array

    with jax.default_device(host := cpu()):
        leaves = map(restored, results, jax.tree.leaves(one_output))
        outputs = jax.tree.unflatten(jax.tree.structure(one_output), leaves)
    for node in jax.tree.leaves(outputs, is_leaf=lambda node: isinstance(node, State)):
        if isinstance(node, State):
            reported(node)
    return outputs
