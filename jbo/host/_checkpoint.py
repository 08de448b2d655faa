"""Save a state, and load it into the structure of another."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbo._core.checks import check_type
from jbo._core.pytree import Pytree
from jbo.host import _archive
from jbo.host._lock import Lock, lock_path
from jbo.loop._state import State, first_memory, raise_on_faults
from jbo.spaces._parameters import describe

_KIND = "jbo state"


def save(path: str | os.PathLike[str], state: State) -> None:
    """Write `state`, or a stack of states, to one file, atomically and without pickle.

    >>> import tempfile
    >>> path = tempfile.mkdtemp() + "/state.npz"
    >>> state = jbo.init(jbo.spaces.Box([0], [1]), key=jax.random.key(0), capacity=10)
    >>> jbo.save(path, jbo.observe(state, [0.5], 2.0))
    >>> jbo.load(path, like=state)
    State(1 of 10 trials, BayesOpt)
    """
    check_type(state, State, "state")
    raise_on_faults(state)
    path = resolved(path)
    lock = Lock.on(path) if lock_path(path).exists() else None  # a Study may be writing there
    manifest = {"precision": state.table.value.dtype.name, "settings": dict(_settings(state))}
    arrays = {name: _archive.to_host(leaf) for name, leaf in named_leaves(state).items()}
    _archive.write(path, _KIND, manifest, arrays)
    del lock


def load(path: str | os.PathLike[str], *, like: State) -> State:
    """The state saved at `path`. Make `like` by `init`, with any key and capacity.

    `like` supplies the code that a file cannot hold. A file that is damaged, or from another
    space, strategy, problem or precision, is refused.
    """
    check_type(like, State, "like")
    path = resolved(path)
    return restore(path, *read_state(path), like)


def read_state(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    required = ("precision", "settings", "num_trials", "keys", "faults")
    return _archive.read(path, _KIND, required=required)


def resolved(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def restore(
    path: Path, manifest: dict[str, Any], arrays: dict[str, np.ndarray], like: State
) -> State:
    def refuse(what: str, saved: Any, wanted: Any) -> ValueError:
        return ValueError(f"{path} does not match: its {what} is {saved}, not {wanted}")

    if manifest["precision"] != like.table.value.dtype.name:
        hint = " (a Study saves in float64: open its file with a Study, or under x64)"
        raise refuse("precision", manifest["precision"], f"{like.table.value.dtype}{hint}")
    # A setting that only one side knows is one that another release added.
    for name, text in _settings(like):
        if manifest["settings"].get(name, text) != text:
            raise refuse(name, manifest["settings"][name], text)

    stack, stacked_like = arrays["num_trials"].shape, like.num_trials.ndim
    wanted = named_leaves(like)
    for name, leaf in wanted.items():
        if name.startswith("space/") and "/_" not in name and name in arrays:
            saved, own = (np.asarray(a, manifest["precision"]) for a in (arrays[name], leaf))
            if saved.shape[len(stack) :] != own.shape[stacked_like:] or not np.all(saved == own):
                raise refuse(
                    name, np.array2string(saved, threshold=12), np.array2string(own, threshold=12)
                )

    def layout(leaves: dict[str, Any], prefix: str, skip: int) -> dict[str, Any]:
        return {
            k: _archive.to_host(v).shape[skip:] for k, v in leaves.items() if k.startswith(prefix)
        }

    theirs = layout(arrays, "table/", len(stack) + 1)
    ours = layout(wanted, "table/", stacked_like + 1)
    for name in sorted(theirs.keys() | ours.keys()):
        if theirs.get(name) != ours.get(name):
            column = name.removeprefix("table/")
            raise refuse(f"shape of {column}", theirs.get(name), ours.get(name))

    state = _filled(like.replace(memory=None), arrays)
    state = state if stack or stacked_like else state.replace(space=like.space)
    start: Any = first_memory
    for _ in stack:
        start = jax.vmap(start)
    state = state.replace(memory=jax.jit(start)(state))
    # The memory only saves work, so one that another release laid out differently is dropped.
    if layout(arrays, "memory", 0) == layout(named_leaves(state), "memory", 0):
        return _filled(state, arrays).replace(space=state.space)
    return state


def named_leaves(tree: Any) -> dict[str, Any]:
    leaves = jax.tree_util.tree_leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def _filled(state: State, arrays: dict[str, np.ndarray]) -> State:
    def restored(name: str, leaf: Any) -> Any:
        if name not in arrays:
            return leaf
        if _archive.is_key(leaf):
            return jax.random.wrap_key_data(
                jnp.asarray(arrays[name]), impl=jax.random.key_impl(leaf)
            )
        return jnp.asarray(arrays[name])

    leaves = [restored(*item) for item in named_leaves(state).items()]
    return jax.tree.unflatten(jax.tree.structure(state), leaves)


def _settings(state: State) -> Iterator[tuple[str, str]]:
    yield "maximize", str(list(state.maximize))
    yield from _structure("space", state.space)
    yield from _structure("strategy", state.strategy)


def _structure(path: str, node: Any) -> Iterator[tuple[str, str]]:
    """What the arrays do not say: classes, names, sizes and flags."""
    if isinstance(node, Pytree):
        yield path, type(node).__name__
        for field in dataclasses.fields(node):  # type: ignore[arg-type]
            value, name = getattr(node, field.name), f"{path}/{field.name.lstrip('_')}"
            if field.metadata.get("static"):
                yield name, describe(value)
            elif not field.name.startswith("_"):
                yield from _structure(name, value)
    elif isinstance(node, dict):
        yield path, str(sorted(node))
        for key, value in node.items():
            yield from _structure(f"{path}/{key}", value)
    else:
        yield path, "None" if node is None else "given"
