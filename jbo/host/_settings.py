"""A space and a strategy as a file holds them: by public names, and a few that the format fixes."""

from collections.abc import Iterator
from typing import Any

import jax

from jbo._core.pytree import Function, Pytree
from jbo.kernels._base import Product, Sum
from jbo.models._base import Predictor
from jbo.models._standardized import Standardizer
from jbo.spaces import Box, Pool, Table
from jbo.spaces._labels import describe
from jbo.spaces._space import Space

# The words on the right are the format's. To rename a class or field, give it its old word here,
# or as the class's own `saved_as`.
_CLASSES = {
    Sum: "+",
    Product: "*",
    Function: "function",
    Standardizer: "given",
}
_FIELDS = {"_standardizer": "standardization"}


def word_for(kind: Any) -> str:
    return _CLASSES.get(kind) or vars(kind).get("saved_as", kind.__name__)


def nodes(path: str, node: Any) -> Iterator[tuple[str, Any]]:
    """Every part that has a name."""
    yield path, node
    for name, child in () if is_opaque(node) else _children(node):
        if name is not None:
            yield from nodes(f"{path}/{name}", child)


def texts(path: str, node: Any) -> Iterator[tuple[str, str]]:
    """What the arrays do not say: classes, names, sizes and flags."""
    if is_opaque(node):
        return
    if isinstance(node, Space):
        is_plain = type(node) is Space
        yield (
            path,
            ("dict" if node.layout.is_dict else "pytree") if is_plain else type(node).__name__,
        )
        if isinstance(node, Pool):
            yield f"{path}/columns", describe(node.columns)
    elif isinstance(node, Pytree):
        yield path, word_for(type(node))
        for field in node.static_fields:
            if name := _field_name(node, field):
                value = getattr(node, field)
                if text := _function_name(value) if type(node) is Function else describe(value):
                    yield f"{path}/{name}", text
    elif isinstance(node, dict):
        yield path, str(sorted(node))
    else:
        yield path, "None" if node is None else "given"
    for name, child in _children(node):
        if name is not None:
            yield from texts(f"{path}/{name}", child)


def numbers(path: str | None, node: Any) -> Iterator[tuple[str | None, Any]]:
    """Every leaf, in JAX's order, with its name; `None` for one that the code supplies."""
    if jax.tree_util.all_leaves([node]):
        yield path, node
    if isinstance(node, Space):  # whose other leaves follow from these
        named = [
            pair for k, child in _children(node) for pair in numbers(path and f"{path}/{k}", child)
        ]
        for leaf in jax.tree.leaves(node):
            at = next((i for i, (_, own) in enumerate(named) if own is leaf), None)
            yield (None, leaf) if at is None else named.pop(at)
        return
    for name, child in _children(node):
        known = path is not None and name is not None and not is_opaque(node)
        yield from numbers(f"{path}/{name}" if known else None, child)


def _children(node: Any) -> Iterator[tuple[str | None, Any]]:
    if isinstance(node, Space):
        yield from (_parts_of(node) | {"constraints": node.constraints}).items()
        return
    for keys, child in jax.tree_util.tree_leaves_with_path(node, lambda x: x is not node):
        if keys:
            yield _field_name(node, jax.tree_util.keystr(keys, simple=True)), child


def _parts_of(space: Space) -> dict[str, Any]:
    if isinstance(space, Box):
        return {"lower": space.lower, "upper": space.upper}
    if isinstance(space, Pool):
        return {"candidates": space.candidates}
    return {"parameters": space.tree} | (
        {"rows": space.candidates} if isinstance(space, Table) else {}
    )


def _field_name(node: Any, name: str) -> str | None:
    """Our private fields follow from the public ones. A user's may not."""
    if not is_ours(type(node)):
        return name
    return _FIELDS.get(name, None if name.startswith("_") else name)


def _function_name(function: Any) -> str:
    """Not its `repr`, which for JAX's functions changes with the version."""
    if is_ours(function):
        return "default"
    return getattr(function, "__qualname__", getattr(function, "__name__", "")).split(".")[-1]


def is_ours(code: Any) -> bool:
    return (getattr(code, "__module__", None) or "").startswith("jbo.")


def is_opaque(node: Any) -> bool:
    """A posterior or a drawn function among the settings has no layout that is promised."""
    kind = type(node)
    return is_ours(kind) and (isinstance(node, Predictor) or kind.__name__.startswith("_"))
