"""All of a study but its trials, as a manifest and named arrays, which every format has."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jbo._core.pytree import take
from jbo._core.tables import as_text
from jbo.host import _contents, _settings, _state_file
from jbo.host._archive import is_key, to_host
from jbo.host._aux import Shapes, aux_columns, shapes_of
from jbo.host._on_host import first_state
from jbo.host._rebuilding import Rebuilder, hints_for
from jbo.host._record import StudyRecord
from jbo.loop._init import first_memory
from jbo.loop._state import State
from jbo.rows._columns import COLUMNS
from jbo.strategies._base import RandomSearch

Manifest = dict[str, Any]
Arrays = dict[str, np.ndarray]
PARTS = "space", "strategy"


def settings_of(record: StudyRecord) -> tuple[Manifest, Arrays]:
    """What changes only by `Study.change`."""
    like = record.like
    manifest: Manifest = {
        "precision": like.rows.unit.dtype.name,
        "settings": _state_file.texts_of(like),
    }
    manifest |= {"study": record.identity} | hints_for(like.space, record.tree, like.strategy)
    return manifest, {name: to_host(leaf) for name, leaf in _state_file.numbers_of(like).items()}


def progress_of(record: StudyRecord) -> tuple[Manifest, Arrays]:
    """The keys and the memory; and the columns in use, with no rows."""
    like = with_aux(record.like, record.aux_shapes)
    bare = _without_rows(like).replace(num_trials=np.int32(0))
    digest, cache = _contents.cache_of(bare)
    labels = {
        kind: [k if isinstance(k, int) else as_text(k) for k in labels]
        for kind in ("objectives", "constraints")
        if (labels := getattr(like.names, kind))
    }
    arrays = {name: to_host(leaf) for name, leaf in (_contents.record_of(bare) | cache).items()}
    return {"cache": digest, "capacity": like.capacity, "labels": labels}, arrays


def has_progressed(record: StudyRecord, old: StudyRecord) -> bool:
    """Whether `progress_of` may differ."""
    new, before = record.like, old.like
    return (
        new.keys is not before.keys
        or new.memory is not before.memory
        or (new.names, record.aux_shapes) != (before.names, old.aux_shapes)
        or (new.capacity, new.rows.columns.keys()) != (before.capacity, before.rows.columns.keys())
        or int(new.faults) != int(before.faults)
    )


def _without_rows(state: State) -> State:
    return state.replace(rows=jax.tree.map(lambda column: np.asarray(column)[:0], state.rows))


def with_aux(state: State, shapes: Shapes) -> State:
    told = state.rows.told | {"aux": aux_columns([], shapes, state.capacity)}
    return state.replace(rows=state.rows.replace(told=told))


def resumed(path: Path, manifest: Manifest, arrays: Arrays, own: StudyRecord) -> StudyRecord:
    """`own`, where the file has got to, if the file is of its problem. Its trials are left alone.

    A file of an earlier format has its rows too, and those are in the result's `like`.
    """
    declared = shapes_of(own.like.rows.told["aux"])
    names = (name for name in arrays if f"{name}/".startswith("table/aux/"))
    shapes = {name[len("table/aux/") :]: arrays[name].shape[1:] for name in names} | declared
    like = with_aux(own.like, shapes)
    if own.lacking:
        manifest, arrays = _as_far_as_known(manifest, arrays, like)
    if "capacity" in manifest:
        state = _state_file.blank_for(path, manifest, arrays, like, manifest["capacity"])
        bare = _without_rows(state).replace(memory=first_memory(state))
        bare = _contents.with_record(bare, _state_file.without_memory(arrays))
        if manifest["cache"] == _contents.cache_of(bare)[0]:
            bare = _contents.with_cache(bare, arrays)
        state = _state_file.with_memory(path, bare, arrays).replace(rows=state.rows)
    else:
        state = _state_file.restore(path, manifest, arrays, like)
    labels: Any = {kind: tuple(names) for kind, names in manifest.get("labels", {}).items()}
    state = state.replace(space=like.space, names=dataclasses.replace(state.names, **labels))
    return own.replace(
        like=with_aux(state, declared), identity=manifest["study"], aux_shapes=shapes
    )


def _as_far_as_known(manifest: Manifest, arrays: Arrays, like: State) -> tuple[Manifest, Arrays]:
    """Less what only the script could make sense of."""
    unknown = [f"table/{name}" for name in _unknown_columns(arrays)]
    if isinstance(like.strategy, RandomSearch):
        unknown += ["strategy", "memory"]
    known = {name: array for name, array in arrays.items() if not name.startswith(tuple(unknown))}
    return manifest | {"settings": {}}, known


def _unknown_columns(arrays: Arrays) -> set[str]:
    names = {name.split("/")[1] for name in arrays if name.startswith("table/")}
    own = {"x", "status", "index", "outside"}
    return {name for name in names - own if not name.startswith(tuple(COLUMNS))}


def rebuilt(
    path: Path, manifest: Manifest, arrays: Arrays, own: StudyRecord | None, parts: Collection[str]
) -> StudyRecord:
    """`own`, with the file's space, or its strategy, or both, as `parts` says."""
    known = own.like if own else None
    builder = Rebuilder(manifest, arrays, known.space if known else None)
    try:
        space = builder.space() if "space" in parts or not known else known.space
    except ValueError as error:
        raise ValueError(f"{path} cannot be opened by itself: {error}") from error
    strategy = builder.strategy() if "strategy" in parts or not known else known.strategy
    aux_like = take(known.rows.told["aux"], 0) if known else None
    like = first_state(space, 0, strategy, aux_like=aux_like, **builder.problem())
    lacking = [k for k in (own.lacking if own else ()) if k.startswith(PARTS)]
    lacking = [name for name in lacking if not name.startswith(tuple(parts))] + builder.lacking
    lacking += [f"column {name!r}" for name in sorted(_unknown_columns(arrays))]
    record = own or StudyRecord(space.tree, like, None)
    tree = space.tree if "space" in parts else record.tree
    return record.replace(tree=tree, like=like, lacking=tuple(dict.fromkeys(lacking)))


def check_numbers(path: Path, manifest: Manifest, arrays: Arrays, fresh: State) -> None:
    """That a script has the file's seed and its strategy's numbers, which `load` would replace."""
    saved = arrays | {"seed": arrays["keys"][0]}
    for name, leaf in [("seed", fresh.keys[0]), *_settings.numbers("strategy", fresh.strategy)]:
        own = to_host(leaf)
        if name not in saved or (is_key(leaf) and saved[name].shape != own.shape):
            continue  # a newer setting; or an `rbg` key, which release 0.1.0 kept as it was
        if not np.array_equal(saved[name], own):
            cause = _difference(name, manifest.get("seed"))
            raise ValueError(f"{path} does not match: it was made with {cause}")


def _difference(name: str, seed: Any) -> str:
    if name == "seed":
        return "another seed" + f", {seed}" * (seed is not None)
    if name.startswith("strategy/past"):
        return f"another {name}. To go on with the file's own past, do not pretrain"
    return f"another {name}{_state_file.CHANGING}"
