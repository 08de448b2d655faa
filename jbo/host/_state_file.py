"""A state's file: what it holds, and how it is matched with a state of the same problem."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbo._core.compilation import program
from jbo._core.pytree import take
from jbo.algorithms._bayes import BayesOpt
from jbo.host import _archive, _contents, _settings
from jbo.host._migration import migrated
from jbo.loop._init import empty_rows, first_memory, optional_among
from jbo.loop._observe import unit_of
from jbo.loop._state import State
from jbo.plugins._past import Past
from jbo.rows._rows import Status
from jbo.spaces import Region

_ALWAYS = ("precision", "settings", "num_trials", "keys", "faults", "table/status", "table/value")
_FORMAT = _archive.Format("jbo state", {1: _ALWAYS, 2: (*_ALWAYS, "cache", "study")})
CHANGING = (
    ". Open it with the space and strategy that it last had; study.change gives it others, "
    "and from then on it opens with those"
)


def write_state(path: Path, state: State) -> None:
    digest, cache = _contents.cache_of(state)
    manifest = {"precision": state.rows.unit.dtype.name, "settings": texts_of(state)}
    arrays = numbers_of(state) | _contents.record_of(state) | cache
    arrays = {name: _archive.to_host(leaf) for name, leaf in arrays.items()}
    _archive.write(path, _FORMAT, manifest | {"cache": digest, "study": None}, arrays)


def read_state(path: Path, like: State | None) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    return migrated(*_archive.read(path, _FORMAT), texts_of(like) if like else {})


def restore(
    path: Path, manifest: dict[str, Any], arrays: dict[str, np.ndarray], like: State
) -> State:
    state = blank_for(path, manifest, arrays, like, arrays["table/status"].shape[-1])
    space, state = state.space, _contents.with_record(state, without_memory(arrays))
    state = state.replace(memory=_per_state(first_memory, state))
    is_cached = manifest["cache"] == _contents.cache_of(state)[0]
    state = _contents.with_cache(state, arrays) if is_cached else _per_state(_located, state)
    return with_memory(path, state, arrays).replace(space=space)


def blank_for(
    path: Path, manifest: dict[str, Any], arrays: dict[str, np.ndarray], like: State, capacity: int
) -> State:
    """`like`, if the file is of its problem, with the file's settings and empty columns."""
    like = _with_saved_past(_stacked_as(like, arrays["num_trials"].shape), arrays)
    _check_match(path, manifest, arrays, like)
    like = like.replace(strategy=_with_numbers("strategy", like.strategy, arrays))
    columns = {name.split("/")[1] for name in arrays if name.startswith("table/")} - {"index"}
    state = _per_state(_blank, like, (capacity, optional_among(columns)))
    for name in columns - state.rows.columns.keys():
        raise ValueError(f"{path} has the column {name!r}: define its jbo.plugins.Column first")
    return state.replace(space=like.space)


def with_memory(path: Path, state: State, arrays: dict[str, np.ndarray]) -> State:
    if _layout(arrays, "memory") != _layout(_contents.record_of(state), "memory"):
        name = type(state.strategy).__name__
        message = f"the memory of {name} has other names or shapes than in {path}: it starts afresh"
        warnings.warn(message, stacklevel=4)
        arrays = without_memory(arrays)
    return _contents.with_record(state, arrays)


def _blank(like: State, form: tuple[int, frozenset[str]]) -> State:
    """With a file's capacity and columns, whichever `like` has."""
    return like.replace(rows=empty_rows(like.schema, *form), memory=None)


def _located(state: State) -> State:
    """With its rows' coordinates and codes worked out from their points."""
    rows, space, used = state.rows, state.space, state.rows.status != Status.EMPTY
    unit = jnp.where(used[:, None], unit_of(space, rows.x, rows.outside), rows.unit)
    if not space.has_rows:
        region = Region.whole(space, rows.code, rows.tried)
        rows = rows.replace(code=region.identify(unit, rows.inside(used)))
    return state.replace(rows=rows.replace(unit=unit))


def _with_saved_past(like: State, arrays: dict[str, np.ndarray]) -> State:
    """A past is all numbers, so the file can supply it, and nobody need pretrain twice."""
    strategy = like.strategy
    if "strategy/past/top" not in arrays or not isinstance(strategy, BayesOpt) or strategy.past:
        return like
    blank = Past.blank(take(like.space, (0,) * like.num_trials.ndim))
    return like.replace(
        strategy=strategy.replace(past=_with_numbers("strategy/past", blank, arrays))
    )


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

    if manifest["precision"] != like.rows.unit.dtype.name:
        hint = " (a Study saves in float64: open its file with a Study, or under x64)"
        raise refuse("precision", manifest["precision"], f"{like.rows.unit.dtype}{hint}")
    # A setting that only one side knows is one that another release added.
    for name, text in texts_of(like).items():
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


def texts_of(state: State) -> dict[str, str]:
    return {
        "maximize": str(list(state.maximize)),
        **{kind: str(list(getattr(state.names, kind))) for kind in sorted(state.names.declared)},
        **dict(_settings.texts("space", state.space)),
        **dict(_settings.texts("strategy", state.strategy)),
    }


def numbers_of(state: State) -> dict[str, Any]:
    named = *_settings.numbers("space", state.space), *_settings.numbers("strategy", state.strategy)
    return {name: leaf for name, leaf in named if name}


def _layout(arrays: dict[str, Any], prefix: str | tuple[str, ...], skip: int = 0) -> dict[str, Any]:
    return {k: _archive.to_host(v).shape[skip:] for k, v in arrays.items() if k.startswith(prefix)}


def without_memory(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: array for name, array in arrays.items() if not name.startswith("memory")}


def _stacked_as(state: State, stack: tuple[int, ...]) -> State:
    if state.num_trials.shape == stack:
        return state
    one = take(state, (0,) * state.num_trials.ndim)
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, stack + leaf.shape), one)


@program(0, 2)
def _per_state(function: Callable[..., Any], states: State, form: Any = None) -> Any:
    """`function` of a state, or of each in a stack."""
    if states.num_trials.ndim:
        return jax.vmap(lambda state: _per_state(function, state, form))(states)
    return function(states) if form is None else function(states, form)
