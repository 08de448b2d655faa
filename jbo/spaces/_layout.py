"""Where a pytree's parameters lie among the coordinates, and what each is called.

A parameter is named by its path, as in `layer.w`, and an array's entries as in `layer.w_0_1`.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any, Self

import jax
import numpy as np

from jbo.spaces._parameters import Parameter

_ABSENT = object()


def children_of(node: Any) -> list[tuple[str, Any]]:
    """By name, in the order that they were written. A leaf has none."""
    if hasattr(node, "keys"):
        return [(str(key), node[key]) for key in node.keys()]  # noqa: SIM118 (a Series too)
    found = jax.tree.leaves_with_path(node, is_leaf=lambda part: part is not node)
    return [(jax.tree_util.keystr(path, simple=True), child) for path, child in found if path]


def is_parameter(node: Any) -> bool:
    return isinstance(node, Parameter)


@dataclasses.dataclass(frozen=True)
class Layout:
    """Parameters are in JAX's order, in which a dict's keys are sorted."""

    structure: Any  # of a point
    leaves: tuple[str, ...]  # the parameters' names
    prefixes: tuple[str, ...]  # what each name begins with: that of its container
    shapes: tuple[tuple[int, ...], ...]
    names: tuple[Any, ...]  # of the coordinates
    headed: bool  # whether those are the user's own headings, for the entries of one array

    @classmethod
    def of(cls, tree: Any, headings: tuple[Any, ...] | None = None) -> Self:
        found, structure = jax.tree.flatten_with_path(tree, is_leaf=is_parameter)
        keys = [[jax.tree_util.keystr((key,), simple=True) for key in path] for path, _ in found]
        leaves = tuple(".".join(path) if path else "x" for path in keys)
        prefixes = tuple("".join(f"{key}." for key in path[:-1]) for path in keys)
        shapes = tuple(getattr(parameter, "shape", ()) for _, parameter in found)
        names = headings or tuple(
            leaf + "_" * bool(path and shape) + "_".join(map(str, index))
            for leaf, path, shape in zip(leaves, keys, shapes, strict=True)
            for index in np.ndindex(shape)
        )
        for group in (leaves, () if headings else names):
            for name in (a for a, b in itertools.pairwise(sorted(group)) if a == b):
                raise ValueError(f"the space has two parameters that are both called {name!r}")
        return cls(structure, leaves, prefixes, shapes, names, headings is not None)

    @property
    def is_array(self) -> bool:
        """Whether a point is one array, as in a `Box`."""
        return self._is_bare and bool(self.shapes[0])

    @property
    def _is_bare(self) -> bool:
        return jax.tree_util.treedef_is_leaf(self.structure)

    @property
    def is_dict(self) -> bool:
        return not self._is_bare and issubclass(self.structure.node_data()[0], Mapping)

    @functools.cached_property
    def sizes(self) -> list[int]:
        return list(map(math.prod, self.shapes))

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """The parameter that each coordinate (d,) belongs to."""
        return np.repeat(np.arange(len(self.leaves)), self.sizes)

    @functools.cached_property
    def spans(self) -> dict[str, range]:
        """Each parameter's coordinates."""
        ends = itertools.pairwise(itertools.accumulate(self.sizes, initial=0))
        return {leaf: range(*pair) for leaf, pair in zip(self.leaves, ends, strict=True)}

    @property
    def groups(self) -> dict[Any, range]:
        """The same, except that each entry of a lone array stands for a parameter."""
        if not self.is_array:
            return self.spans
        return {name: range(i, i + 1) for i, name in enumerate(self.names)}

    def place(self, coordinate: int) -> tuple[str, tuple[int, ...]]:
        """The parameter that it belongs to, and its index there."""
        owner = self.owners[coordinate]
        index = np.unravel_index(coordinate - sum(self.sizes[:owner]), self.shapes[owner])
        return self.leaves[owner], tuple(map(int, index))

    def split(self, x: Any) -> dict[str, Any]:
        """Points, by parameter."""
        return dict(zip(self.leaves, self.structure.flatten_up_to(x), strict=True))

    def joined(self, parts: Mapping[str, Any]) -> Any:
        return self.structure.unflatten([parts[leaf] for leaf in self.leaves])

    def batch_of(self, x: Any) -> tuple[int, ...]:
        """The leading axes of some points."""
        shape = np.shape(self.structure.flatten_up_to(x)[0])
        return shape[: len(shape) - len(self.shapes[0])]

    def by_name(self, x: Any) -> Any:
        """What a user gave, with its nesting undone as far as the parameters. A table stays one."""
        if self._is_bare:
            return x if hasattr(x, "keys") else {self.leaves[0]: x}
        is_flat = hasattr(x, "keys") and not any(self.prefixes)
        if hasattr(x, "columns") or (is_flat and all(isinstance(key, str) for key in x.keys())):  # noqa: SIM118
            return x
        flat: dict[str, Any] = {}

        def walk(prefix: str, node: Any) -> None:
            for key, child in children_of(node):
                inner = f"{prefix}{key}."
                if any(known.startswith(inner) for known in self.prefixes) and children_of(child):
                    walk(inner, child)
                elif child is not None or prefix + key in self.leaves:  # or it is an empty node
                    flat[prefix + key] = child

        walk("", x)
        return flat

    def by_coordinate(self, x: Any) -> dict[Any, Any]:
        """The same, with a column for each entry of an array."""
        spans, shapes = self.spans, dict(zip(self.leaves, self.shapes, strict=True))
        return {
            self.names[i]: part[..., *index] if index else part
            for leaf, part in self.by_name(x).items()
            if part is not None
            for i, index in zip(spans[leaf], np.ndindex(shapes[leaf]), strict=True)
        }

    def arranged(self, tree: Any, parts: Mapping[str, Any]) -> Any:
        """`parts`, in the order in which `tree` was written. A dict leaves out what they lack."""

        def built(name: str, node: Any) -> Any:
            if is_parameter(node):
                return parts.get(name[:-1] if name else self.leaves[0], _ABSENT)
            children = [built(f"{name}{key}.", child) for key, child in children_of(node)]
            if type(node) is dict:
                return {k: v for k, v in zip(node, children, strict=True) if v is not _ABSENT}
            structure: Any = jax.tree.structure(node, is_leaf=lambda part: part is not node)
            if isinstance(node, Mapping):  # whose own order may not be JAX's
                keys = jax.tree.leaves_with_path(node, is_leaf=lambda part: part is not node)
                children = [built(f"{name}{path[0].key}.", child) for path, child in keys]
            return structure.unflatten([None if c is _ABSENT else c for c in children])

        return built("", tree)
