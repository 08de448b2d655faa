"""Turn what users pass into arrays, and refuse by name what cannot be one."""

import contextlib
import functools
import numbers
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.tables import as_table, columns_of, numbers_in, place

Columns = tuple[Hashable, ...] | None
MAX_BYTES = 2**34  # of one array or table that jbo would have to allocate
_THREEFRY = "threefry2x32"


def is_concrete(*trees: Any) -> bool:
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def require(holds: Callable[..., Any], *values: Any, otherwise: str) -> None:
    """Raise unless `holds(*values)` everywhere. Traced values pass: callers flag those."""
    if is_concrete(values) and not np.all(holds(*map(np.asarray, values))):
        raise ValueError(otherwise)


def float_dtype() -> np.dtype:
    """JAX's current precision, in which all of jbo computes."""
    return jax.dtypes.canonicalize_dtype(float)


def precision_remedy() -> str:
    return "rescale it" if float_dtype() == np.float64 else "rescale it, enable x64, or use Study"


def is_blurred(least: np.ndarray, greatest: np.ndarray) -> np.ndarray:
    """Whether JAX's precision has under a hundred numbers between these, for their offset."""
    step = np.finfo(float_dtype()).eps * np.maximum(np.abs(least), np.abs(greatest))
    return (step > 1e-5) & (least < greatest) & (greatest - least < 50 * step)


def require_finite(values: Any, name: str, mask: Any = True) -> None:
    """Refuse a blank or an infinity in the unmasked rows of `values`, and say where it is."""
    if is_concrete(values, mask):
        values = np.asarray(values)
        for at in np.argwhere((~np.isfinite(values).T & np.asarray(mask)).T)[:1]:
            cause = "a NaN or a blank" if np.isnan(values[*at]) else "an infinity"
            raise ValueError(f"{name} has {cause}{place(tuple(at))}")


def as_float(value: Any, name: str) -> Any:
    """A float array. Host values stay in float64 on the host, so no back end starts."""
    try:
        if isinstance(value, Array) or not is_concrete(value):
            value = jnp.asarray(value)
            if not jnp.iscomplexobj(value):
                return value.astype(float_dtype())
        elif value is not None and (cells := np.asarray(value)).dtype.kind not in "cSUMm":
            return numbers_in(cells, "it") if cells.dtype == object else cells.astype(np.float64)
        elif np.ndim(value) and cells.dtype.kind == "U":  # one cell of text turns a list to text
            cells = np.asarray(value, object)
            text = np.vectorize(lambda cell: isinstance(cell, str) and cell.strip() != "")(cells)
            values = numbers_in(cells, "it")
            if not text.any():
                return values
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be real numbers: {error}") from None
    raise TypeError(f"{name} must be real numbers, not {value!r:.80}")


def as_numbers(cells: Any, name: str) -> Any:
    """`as_float`, for a table's cells, in which a number may be text, and `None` is a blank."""
    if not isinstance(cells, Array) and is_concrete(cells):
        with contextlib.suppress(ValueError):  # a ragged list, which `as_float` names
            cells = np.asarray(cells, object) if np.asarray(cells).dtype.kind in "UO" else cells
    return as_float(cells, name)


def as_array(value: Any, name: str) -> Any:
    """A float array in JAX's precision."""
    value = as_float(value, name)
    if not isinstance(value, np.ndarray):
        return value
    if (np.isfinite(value) & (np.abs(value) > np.finfo(float_dtype()).max)).any():
        raise ValueError(f"{name} is too large for float32 precision: rescale it, or enable x64")
    return value.astype(float_dtype())


def as_setting(value: Any, name: str, *, signed: bool = False, zero: bool = True) -> Any:
    """A real-valued setting, of one type however it was written, so that none recompiles."""
    value = as_float(value, name)
    holds, least = (np.greater_equal, "at least") if zero else (np.greater, "over")
    message = f"{name} must be finite" + ("" if signed else f" and {least} 0")
    require(lambda v: np.isfinite(v) & (signed | holds(v, 0)), value, otherwise=message)
    return value


def as_count(value: Any, name: str, *, minimum: int = 1) -> int:
    if isinstance(value, np.ndarray | Array) and is_concrete(value) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} sets a shape, so it must be a plain integer, not {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def as_key(key: Any) -> Array:
    """A typed Threefry key, from any kind. Under `vmap`, `rbg` uses only a batch's first key."""
    dtype = getattr(key, "dtype", None)
    if dtype == np.uint32 and key.shape in [(2,), (4,)]:
        return key_from(key)
    if dtype is None or not jnp.issubdtype(dtype, jax.dtypes.prng_key) or key.shape:
        raise TypeError(f"key must be one JAX random key, such as jax.random.key(0), not {key!r}")
    return key if jax.random.key_impl(key) == _THREEFRY else key_from(jax.random.key_data(key))


def key_from(words: Any) -> Array:
    """Threefry keys (...) from the data (..., k) of any kind."""
    if words.ndim > 1:
        return jax.vmap(key_from)(words)
    first = jax.random.wrap_key_data(jnp.resize(words, (2,)), impl=_THREEFRY)
    return functools.reduce(jax.random.fold_in, words[2:], first)


def check_type(value: Any, kind: type, name: str, *, optional: bool = False) -> None:
    if not isinstance(value, kind) and not (optional and value is None):
        raise TypeError(f"{name} must be an instance of {kind.__name__}, not {value!r:.80}")


def check_size(num_floats: int, what: str, remedy: str) -> None:
    size = num_floats * float_dtype().itemsize
    if size > MAX_BYTES:
        limit = f"{size / 2**30:.3g} GiB, over the limit of {MAX_BYTES // 2**30} GiB"
        raise ValueError(f"{what} would take {limit}: {remedy}")


def column_names(table: Any) -> Columns:
    return tuple(table.columns) if hasattr(table := as_table(table), "columns") else None


def as_points(x: Any, dim: int, columns: Columns = None) -> Any:
    """`x` as (..., dim). A table is matched by name; in one dimension the last axis is optional."""
    if columns is not None and hasattr(x := as_table(x), "keys"):
        named = columns_of(x, columns).items()
        x = jnp.stack(
            [as_array(as_numbers(c, f"x[{k!r}]"), f"x[{k!r}]") for k, c in named], axis=-1
        )
    x = as_array(x, "x")
    if dim == 1 and x.ndim < 2 and x.shape != (1,):
        x = x[..., None]
    if x.shape[-1:] != (dim,):
        raise ValueError(f"x must have shape (..., {dim}), not {x.shape}")
    return x


def numpy_for(values: Any) -> Any:
    """NumPy for constants, on which JAX's functions would add steps to the program."""
    return jnp if any(isinstance(leaf, Array) for leaf in jax.tree.leaves(values)) else np
