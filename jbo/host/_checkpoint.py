"""Save a state, and load it into the structure of another."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbo._core.checks import check_type
from jbo._core.compilation import program
from jbo._core.modes import with_blanks
from jbo._core.pytree import take
from jbo.host import _archive, _contents, _settings
from jbo.host._lock import TAKING, Lock, lock_path
from jbo.host._migration import migrated
from jbo.learning._past import Past
from jbo.loop._state import (
    State,
    emptied,
    first_memory,
    located,
    raise_on_faults,
    with_costs,
    with_gradients,
    with_outside,
)
from jbo.strategies._bayes import BayesOpt, with_past

_ALWAYS = ("precision", "settings", "num_trials", "keys", "faults", "table/status", "table/value")
_FORMAT = _archive.Format("jbo state", {1: _ALWAYS, 2: (*_ALWAYS, "cache", "study")})
CHANGING = (
    ". Open it with the space and strategy that it last had; study.change gives it others, "
    "and from then on it opens with those"
)


@with_blanks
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
    path = resolved(path)
    with TAKING:
        lock = Lock.on(path) if lock_path(path).exists() else None  # a Study may be writing there
        try:
            if lock and lock.owner:
                raise ValueError(f"{path} is the checkpoint of an open Study, which saves itself")
            write_state(path, raise_on_faults(state))
        finally:
            del lock


@with_blanks
def load(path: str | os.PathLike[str], *, like: State) -> State:
    """The state saved at `path`. Make `like` by `init`, with any key and capacity.

    `like` supplies the code that a file cannot hold; what `pretrain` learned is in the file.
    One that is damaged, or from another space, strategy, problem or precision, is refused.
    """
    check_type(like, State, "like")
    path = resolved(path)
    return restore(path, *read_state(path, like), like)


def resolved(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def write_state(
    path: Path,
    state: State,
    study: str | None = None,
    seed: int | None = None,
    ledger: Any = None,
    more: Any = (),
) -> None:
    digest, cache = _contents.cache_of(state)
    manifest: dict[str, Any] = {
        "precision": state.table.value.dtype.name,
        "settings": _texts(state) | ({} if seed is None else {"seed": str(seed)}),
    }
    arrays = _numbers(state) | _contents.record_of(state) | cache | dict(more)
    arrays = {name: _archive.to_host(leaf) for name, leaf in arrays.items()}
    manifest |= {"cache": digest, "study": study} | ({"ledger": ledger} if ledger else {})
    _archive.write(path, _FORMAT, manifest, arrays)


def read_state(path: Path, like: State) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    return migrated(*_archive.read(path, _FORMAT), _texts(like))


def restore(
    path: Path, manifest: dict[str, Any], arrays: dict[str, np.ndarray], like: State
) -> State:
    stack = arrays["num_trials"].shape
    like = _with_saved_past(_stacked_as(like, stack), arrays)
    _check_match(path, manifest, arrays, like)
    like = like.replace(
        table=like.table.replace(gradient=None, gradient_mask=None, outside=None, cost=None)
    )
    like = _per_state(with_outside, like) if "table/outside" in arrays else like
    like = _per_state(with_gradients, like) if "table/gradient" in arrays else like
    like = with_costs(like) if "table/cost" in arrays else like
    like = like.replace(strategy=_with_numbers("strategy", like.strategy, arrays))

    # A column that the file lacks is newer than it, and stays blank.
    capacity = arrays["table/status"].shape[-1]
    state = _contents.with_record(_per_state(emptied, like, capacity), _without_memory(arrays))
    state = state.replace(memory=_per_state(first_memory, state))
    is_cached = manifest["cache"] == _contents.cache_of(state)[0]
    state = _contents.with_cache(state, arrays) if is_cached else _per_state(located, state)

    if _layout(arrays, "memory") != _layout(_contents.record_of(state), "memory"):
        name = type(like.strategy).__name__
        message = f"the memory of {name} has other names or shapes than in {path}: it starts afresh"
        warnings.warn(message, stacklevel=3)
        arrays = _without_memory(arrays)
    return _contents.with_record(state, arrays).replace(space=like.space)


def _with_saved_past(like: State, arrays: dict[str, np.ndarray]) -> State:
    """A past is all numbers, so the file can supply it, and nobody need pretrain twice."""
    strategy = like.strategy
    if "strategy/past/top" not in arrays or not isinstance(strategy, BayesOpt) or strategy._past:
        return like
    blank = Past.blank(take(like.space, (0,) * like.num_trials.ndim))
    return like.replace(strategy=with_past(strategy, _with_numbers("strategy/past", blank, arrays)))


def _with_numbers(path: str, tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    named = _settings.numbers(path, tree)
    leaves = [_contents.restored(arrays.get(name or ""), leaf) for name, leaf in named]
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)


def _check_match(
    path: Path, manifest: dict[str, Any], arrays: dict[str, np.ndarray], like: State
) -> None:
    def refuse(what: str, saved: Any, wanted: Any) -> ValueError:
        hint = CHANGING if manifest["study"] and what.startswith(("space", "strategy")) else ""
        return ValueError(f"{path} does not match: its {what} is {saved}, not {wanted}{hint}")

    if manifest["precision"] != like.table.value.dtype.name:
        hint = " (a Study saves in float64: open its file with a Study, or under x64)"
        raise refuse("precision", manifest["precision"], f"{like.table.value.dtype}{hint}")
    # A setting that only one side knows is one that another release added.
    for name, text in _texts(like).items():
        if manifest["settings"].get(name, text) != text:
            raise refuse(name, manifest["settings"][name], text)

    stack = arrays["num_trials"].shape
    for key, leaf in _settings.numbers("space", like.space):
        if key in arrays:
            saved, own = (np.asarray(a, manifest["precision"]) for a in (arrays[key], leaf))
            if not np.array_equal(saved, own):
                raise refuse(key, *(np.array2string(a, threshold=12) for a in (saved, own)))

    told = ("table/x", "table/value", "table/constraints", "table/aux")
    theirs, ours = (_layout(a, told, len(stack) + 1) for a in (arrays, _contents.record_of(like)))
    for name in sorted(theirs.keys() | ours.keys()):
        if theirs.get(name) != ours.get(name):
            column = name.removeprefix("table/")
            raise refuse(f"shape of {column}", theirs.get(name), ours.get(name))


def _texts(state: State) -> dict[str, str]:
    return {
        "maximize": str(list(state.maximize)),
        **dict(_settings.texts("space", state.space)),
        **dict(_settings.texts("strategy", state.strategy)),
    }


def _numbers(state: State) -> dict[str, Any]:
    named = *_settings.numbers("space", state.space), *_settings.numbers("strategy", state.strategy)
    return {name: leaf for name, leaf in named if name}


def _layout(arrays: dict[str, Any], prefix: str | tuple[str, ...], skip: int = 0) -> dict[str, Any]:
    return {k: _archive.to_host(v).shape[skip:] for k, v in arrays.items() if k.startswith(prefix)}


def _without_memory(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: array for name, array in arrays.items() if not name.startswith("memory")}


def _stacked_as(state: State, stack: tuple[int, ...]) -> State:
    if state.num_trials.shape == stack:
        return state
    one = take(state, (0,) * state.num_trials.ndim)
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, stack + leaf.shape), one)


@program(0, 2)
def _per_state(function: Callable[..., Any], states: State, capacity: int | None = None) -> Any:
    """`function` of a state, or of each in a stack."""
    if states.num_trials.ndim:
        return jax.vmap(lambda state: _per_state(function, state, capacity))(states)
    return function(states) if capacity is None else function(states, capacity)
