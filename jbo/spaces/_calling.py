"""A user's function of one point, under a trace, where labels are indices and nothing is absent.

A function that compares a label, or asks for a parameter that may be inactive, would be misled by
that. So it is first watched at work, and is then given stand-ins for just those.
"""

import contextlib
import enum
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbo.spaces._labels import describe
from jbo.spaces._space import Space


def called(space: Space, fn: Callable[[Any], Any], x: Any) -> Any:
    """`fn(x)`, where `x["act"] == "relu"` and `x.get("beta", 0)` act as on the host."""
    if not (space.labelled or space.conditions):
        return fn(x)
    compared: set[str] = set()
    sought: set[str] = set()

    def watch(x: Any) -> None:
        parts = space.layout.split(x) | {k: _watched(k, compared) for k in space.labelled}
        fn(_with_absences(space, space.layout.joined(parts), x, sought.add))

    with contextlib.suppress(Exception):  # an integer is no array; a real fault shows below
        jax.eval_shape(watch, x)
    parts = space.layout.split(x)
    parts |= {name: _Label(name, space.labelled[name].choices, parts[name]) for name in compared}
    given = space.layout.joined(parts)
    return fn(_with_absences(space, given, x, sought.add) if sought else given)


def _watched(name: str, compared: set[str]) -> int:
    class Index(int):
        __hash__ = int.__hash__

        def __eq__(self, other: object) -> Any:
            is_index = isinstance(other, numbers.Number | jax.Array | np.ndarray)
            if isinstance(other, enum.Enum) or not is_index:
                compared.add(name)
                return np.False_
            return other == int(self)

        def __ne__(self, other: object) -> Any:
            return jnp.logical_not(self == other)

    return Index()


class _Label:
    def __init__(self, name: str, choices: tuple[Any, ...], index: Any) -> None:
        self._name, self._choices, self._index = name, choices, index

    def __repr__(self) -> str:
        return f"x[{self._name!r}], which this function compares as a label"

    def __eq__(self, other: object) -> Any:
        same = [choice is other for choice in self._choices]
        same = same if any(same) else [describe(c) == describe(other) for c in self._choices]
        if not any(same):
            raise ValueError(
                f"x[{self._name!r}] is compared with {other!r}, "
                f"which is not one of {list(self._choices)}"
            )
        return jnp.asarray(same)[self._index]

    def __ne__(self, other: object) -> Any:
        return ~(self == other)


def _with_absences(space: Space, given: Any, x: Any, note: Callable[[str], Any]) -> Any:
    """`given`, with dicts that know which of their parameters are inactive at `x`."""
    optional = {name for name, parameter in space.parameters.items() if parameter.when}

    def rebuilt(prefix: str, node: Any) -> Any:
        class Point(dict[Any, Any]):
            def get(self, key: Any, default: Any = None) -> Any:
                if (name := f"{prefix}{key}") not in optional:
                    return super().get(key, default)
                note(name)
                is_active, value = space.active(x)[space.layout.spans[name][0]], self[key]
                if default is None or isinstance(value, _Label) or name in space.labelled:
                    self._refuse(name)
                return jnp.where(is_active, value, default)

            def __contains__(self, key: Any) -> bool:
                if (name := f"{prefix}{key}") in optional:
                    note(name)
                    self._refuse(name)
                return super().__contains__(key)

            def _refuse(self, name: str) -> None:
                raise TypeError(
                    f"under a trace, {name!r} is there even where it is inactive: "
                    "give get a number for that case, or use jbo.active(space, x)"
                )

        if type(node) in (list, tuple):
            return type(node)(rebuilt(f"{prefix}{i}.", part) for i, part in enumerate(node))
        if type(node) is not dict:
            return node
        return Point({key: rebuilt(f"{prefix}{key}.", part) for key, part in node.items()})

    return rebuilt("", given) if optional else given
