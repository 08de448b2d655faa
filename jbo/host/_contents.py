"""A state's trials and memory as a file holds them. docs/checkpoints.md has the names.

The record is promised to every later release. The cache holds what follows from the record: it
makes a resumed run exact to the last bit, and is rebuilt if the code has changed its layout.
"""

import hashlib
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbo._core.checks import key_from
from jbo.algorithms._trust import Progress
from jbo.host._archive import is_key, to_host
from jbo.learning._learner import Memory, is_memory, memories_in
from jbo.loop._state import State

_CACHE_REVISION = 2  # raise it if a cached number changes its meaning but not its name or shape
_CACHED_COLUMNS = ("unit", "code")
REGION_FIELDS = ("first_trial", "side", "best", "judged", "successes", "failures")

Visit = Callable[[str, Any], Any]  # from an array's name and the array, to the one to put there


def record_of(state: State) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    _over_record(state, arrays.setdefault)
    return arrays


def with_record(state: State, arrays: dict[str, np.ndarray]) -> State:
    """`state`, with each array of the record that `arrays` has."""
    return _over_record(state, lambda name, leaf: restored(arrays.get(name), leaf))


def _over_record(state: State, visit: Visit) -> State:
    def over(prefix: str, tree: Any) -> Any:
        def one(path: Any, node: Any) -> Any:
            if isinstance(node, Memory):
                return node
            if isinstance(node, Progress):
                place = f"trust_region/{next(regions)}"
                fields = {f: visit(f"{place}/{f}", getattr(node, f)) for f in REGION_FIELDS}
                return node.replace(**fields)
            name = jax.tree_util.keystr(path, simple=True, separator="/")
            return visit(f"{prefix}/{name}" if path else prefix, node)

        return jax.tree.map_with_path(one, tree, is_leaf=lambda n: isinstance(n, Memory | Progress))

    regions = itertools.count()
    rows = state.rows.with_columns(over("table", state.rows.columns))
    if state.space.has_rows:
        rows = rows.replace(code=visit("table/index", rows.code))
    return state.replace(
        rows=rows,
        memory=over("memory", state.memory),
        **{name: visit(name, getattr(state, name)) for name in ("num_trials", "keys", "faults")},
    )


def cache_of(state: State) -> tuple[str, dict[str, Any]]:
    """A digest of the cache's layout, and its arrays."""
    leaves = jax.tree.leaves_with_path(_cached(state))
    layout = [(jax.tree_util.keystr(p), to_host(v).shape, to_host(v).dtype.name) for p, v in leaves]
    digest = hashlib.sha256(repr((_CACHE_REVISION, layout)).encode()).hexdigest()
    return digest, {f"cache/{i}": leaf for i, (_, leaf) in enumerate(leaves)}


def with_cache(state: State, arrays: dict[str, np.ndarray]) -> State:
    leaves, structure = jax.tree.flatten(_cached(state))
    leaves = [restored(arrays[f"cache/{i}"], leaf) for i, leaf in enumerate(leaves)]
    columns, fits = jax.tree.unflatten(structure, leaves)
    memory = jax.tree.map(
        lambda node: fits.pop(0) if is_memory(node) else node, state.memory, is_leaf=is_memory
    )
    return state.replace(rows=state.rows.replace(**columns), memory=memory)


def _cached(state: State) -> tuple[dict[str, Any], list[Memory]]:
    return {name: getattr(state.rows, name) for name in _CACHED_COLUMNS}, memories_in(state.memory)


def restored(array: np.ndarray | None, like: Any) -> Any:
    """A file's array as a leaf; `like` itself, if the file has none."""
    if array is None:
        return like
    if is_key(like):
        if array.shape[-1] != to_host(like).shape[-1]:  # release 0.1.0 kept `rbg` keys
            return key_from(array)
        return jax.random.wrap_key_data(jnp.asarray(array), impl=jax.random.key_impl(like))
    return jnp.asarray(array)
