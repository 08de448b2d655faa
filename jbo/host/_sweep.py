"""Many runs of one function, a chunk at a time, over every device or core."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import MAX_BYTES, check_size, is_concrete
from jbo._core.pytree import Pytree, as_pytree, take, with_float_settings
from jbo.host._archive import is_key
from jbo.host._dealer import Dealer, trace_one, without_keys
from jbo.host._progress import progress_bar
from jbo.host._sweep_file import SweepFile
from jbo.loop._state import State, reported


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

    `inputs` is any pytree whose leaves share a leading axis. On a CPU every core is used. Results
    gather in host memory. With `checkpoint`, a directory, finished chunks are not run again.

    >>> jbo.sweep(lambda run: run["a"] * run["b"], jbo.grid(a=[1, 2], b=[10, 100])).tolist()
    [10, 100, 20, 200]
    """
    if not is_concrete(inputs):
        raise TypeError("sweep runs on the host: under jit or vmap, use jax.vmap(fn)")
    fn, inputs = as_pytree(fn), _as_inputs(inputs)
    total = len(jax.tree.leaves(inputs)[0])
    one_input = jax.tree.map(lambda leaf: _spec(leaf.shape[1:], leaf.dtype), inputs)
    traced = trace_one(fn, one_input)
    one_output = traced.out_info
    blank = jax.eval_shape(without_keys, one_output)
    run_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(blank))
    if total * run_bytes > MAX_BYTES:
        raise ValueError(
            f"the results of {total} runs would take {total * run_bytes / 2**30:.3g} GiB, over the "
            f"limit of {MAX_BYTES // 2**30} GiB: return less from fn, or sweep in parts"
        )
    results = [np.empty((total, *leaf.shape), leaf.dtype) for leaf in jax.tree.leaves(blank)]

    devices = list(jax.devices() if devices is None else devices)
    if not devices:
        raise ValueError("devices is empty")
    input_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(one_input))
    dealer = Dealer(fn, traced, devices, total, chunk_size, max(run_bytes + input_bytes, 1))
    file = None if checkpoint is None else SweepFile(checkpoint, traced, (fn, inputs))
    start = file.resume(results) if file else 0
    with progress_bar(progress, total=total, initial=start, unit="run") as bar:
        while start < total:
            stop = min(start + dealer.chunk_size, total)
            chunk = dealer.run(take(inputs, slice(start, stop)))
            for whole, part in zip(results, chunk, strict=True):
                whole[start:stop] = part
            if file:
                file.save(start, stop, chunk)
            bar.update(stop - start)
            start = stop
    return _as_outputs(results, one_output)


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
    def restored(array: np.ndarray, like: Any) -> Array:
        if is_key(like):
            return jax.random.wrap_key_data(jax.device_put(array), dtype=like.dtype)
        return jax.device_put(array)

    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        leaves = map(restored, results, jax.tree.leaves(one_output))
        outputs = jax.tree.unflatten(jax.tree.structure(one_output), leaves)
    for node in jax.tree.leaves(outputs, is_leaf=lambda node: isinstance(node, State)):
        if isinstance(node, State):
            reported(node)
    return outputs
