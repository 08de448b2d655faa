"""A space and a strategy from a file's settings: the inverse of `_settings`, for jbo's own parts.

A file holds no code. What is the user's gets a stand-in, and is listed as lacking.
"""

import ast
import contextlib
import inspect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jbo._core.pytree import Function, Pytree
from jbo.host import _settings
from jbo.plugins._guess import Label
from jbo.plugins._past import Past
from jbo.spaces import Box, Pool, Table
from jbo.spaces._choices import Choice
from jbo.spaces._constraints import as_it_stands
from jbo.spaces._labels import Labels, describe
from jbo.spaces._mixture import Part
from jbo.spaces._parameters import Parameter
from jbo.spaces._space import Space
from jbo.strategies._base import RandomSearch

_CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_LEFT_OUT = object()


class _CodeError(Exception):
    """At the path that is its argument."""


class Named:
    """Stands in for a label of which the file has only the text."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"{self._text} at {id(self):#x}"  # two functions may have one name


def hints_for(space: Space, tree: Any, strategy: Any) -> dict[str, Any]:
    """What the settings do not say, and a reader without the script must know."""
    nodes = [*_settings.nodes("space", space), *_settings.nodes("strategy", strategy)]
    labels = [label for _, node in nodes if isinstance(node, Choice) for label in node.choices]
    written = _settings.nodes("space/parameters", tree)
    return {
        "code": [path for path, node in nodes if _is_code(node)],
        "rules": space.version,
        "lists": [path for path, node in nodes if isinstance(node, list)],
        "objects": sorted({describe(label) for label in labels if not _is_plain(label)}),
        "order": {path: list(map(str, node)) for path, node in written if isinstance(node, dict)},
    }


def _is_code(node: Any) -> bool:
    if type(node) is Function:
        return not (_settings.is_ours(node.function) and node.function.__name__.startswith("_"))
    is_data = np.isscalar(node) or hasattr(node, "dtype") or type(node) in (dict, list, tuple)
    is_own = _settings.is_ours(type(node)) and not _settings.is_opaque(node)
    return not (is_data or is_own or node is None)


def _is_plain(label: Any) -> bool:
    if type(label) is dict:
        return _is_plain(list(label.items()))
    if type(label) in _CONTAINERS.values():
        return all(map(_is_plain, label))
    return isinstance(label, np.number) or type(label) in (str, int, float, bool, type(None))


class Rebuilder:
    """An `earlier` space supplies the labels and constraints that the file still names."""

    def __init__(
        self, manifest: dict[str, Any], arrays: dict[str, np.ndarray], earlier: Space | None
    ) -> None:
        self._earlier = earlier
        self._texts, self._arrays = manifest["settings"], arrays
        self._code, self._order = manifest.get("code", ()), manifest.get("order", {})
        self._objects = sorted(manifest.get("objects", ()), key=len, reverse=True)
        self._lists, self._rules = manifest.get("lists", ()), manifest.get("rules")
        self.lacking: list[str] = []

    def space(self) -> Space:
        known = self._earlier.constraints if self._earlier else None
        texts = {k: text for k, text in self._texts.items() if k.startswith("space/constraints")}
        if texts.get("space/constraints", "None") == "None":
            return self._unconstrained()
        space = self._unconstrained()
        if texts == dict(_settings.texts("space/constraints", known)):
            with contextlib.suppress(Exception):  # it may not even suit the new parameters
                if (own := as_it_stands(space.replace(constraints=known))).version == self._rules:
                    return own
        self.lacking.append("space/constraints")
        return space

    def _unconstrained(self) -> Space:
        kind, arrays = self._texts["space"], self._arrays
        if kind == "Box":
            return Box(arrays["space/lower"], arrays["space/upper"])
        space = object.__new__({"Pool": Pool, "Table": Table}.get(kind, Space))
        try:
            if kind == "Pool":
                pool = Pool(arrays["space/candidates"])
                parts = pool.tree, pool.candidates, self._value("space/columns")
            else:
                rows = self._node("space/rows") if kind == "Table" else None
                parts = self._node("space/parameters"), rows, None
        except _CodeError as error:
            raise ValueError(f"its {error} is code, so it opens only with its space") from None
        if isinstance(space, Table):
            space.take(*parts[:2])
        else:
            Space.__init__(space, *parts)
        return space

    def strategy(self) -> Any:
        try:
            return self._node("strategy")
        except _CodeError as error:
            self.lacking.append(str(error))
            return RandomSearch()

    def problem(self) -> dict[str, Any]:
        """`init`'s other arguments."""
        maximize = tuple(ast.literal_eval(self._texts["maximize"]))
        kinds = self._texts.keys() & {"objectives", "constraints"}
        return {kind: ast.literal_eval(self._texts[kind]) for kind in kinds} | {
            "maximize": maximize,
            "num_objectives": len(maximize),
            "num_constraints": self._arrays["table/constraints"].shape[-1],
        }

    def _node(self, path: str) -> Any:
        text = self._texts[path]
        if text == "given":
            return self._given(path)
        if text == "None" or text == _settings.word_for(Past):  # which `restore` supplies
            return None
        if text.startswith("["):
            keys = {str(key): key for key in ast.literal_eval(text)}
            return {keys[k]: self._node(f"{path}/{k}") for k in self._order.get(path, keys)}
        kind = next((c for c in _subclasses(Pytree) if _settings.word_for(c) == text), None)
        if kind is None or path in self._code:
            raise _CodeError(path)
        if kind is Function:
            if self._texts.get(f"{path}/function") != "default":
                raise _CodeError(path)
            return _LEFT_OUT
        try:
            return self._made(kind, path)
        except (TypeError, ValueError, KeyError) as error:
            raise _CodeError(path) from error

    def _given(self, path: str) -> Any:
        if path in self._arrays:
            return self._arrays[path][()]
        names = [k.rpartition("/")[2] for k in self._texts if k.rpartition("/")[0] == path]
        parts = {name: self._node(f"{path}/{name}") for name in names}
        is_sequence = all(map(str.isdigit, names))
        if path in self._code or not is_sequence:
            if not path.startswith("space"):
                raise _CodeError(path)
            self.lacking.append(path)
        if not is_sequence:
            return parts
        return (list if path in self._lists else tuple)(parts.values())

    def _made(self, kind: type[Pytree], path: str) -> Any:
        def field(name: str) -> Any:
            read = self._value if name in kind.static_fields else self._node
            return read(f"{path}/{name}") if f"{path}/{name}" in self._texts else None

        if issubclass(kind, Label):
            return Label(Labels(field("label")))
        if issubclass(kind, Part):
            rules = field("max_parts"), field("step")
            return Part(field("lower"), field("upper"), field("mixture"), rules)
        names = list(inspect.signature(kind.__init__).parameters)
        given = {name: field(name) for name in names if f"{path}/{name}" in self._texts}
        if issubclass(kind, Choice):
            given["choices"] = field("labels")
        if issubclass(kind, Parameter) and given.get("when"):
            given["when"] = {parent: wanted for parent, (wanted,) in given["when"]}
        return kind(**{name: part for name, part in given.items() if part is not _LEFT_OUT})

    def _value(self, path: str) -> Any:
        """The inverse of `describe`. Nothing is run."""
        text = self._texts[path]
        for number, label in enumerate(self._objects):  # which need not even parse
            text = text.replace(label, f"_{number}")
        texts = {f"_{number}": label for number, label in enumerate(self._objects)}

        choices = (self._earlier.labelled if self._earlier else {}).values()
        known = {id(c): c for one in choices for c in one.choices if type(c) is not Named}.values()

        def value(node: Any) -> Any:
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in _CONTAINERS:
                return _CONTAINERS[node.func.id](map(value, node.args))  # type: ignore[attr-defined]
            if isinstance(node, ast.Dict):
                return dict(zip(map(value, node.keys), map(value, node.values), strict=True))
            if (source := ast.unparse(node)) in ("inf", "-inf"):
                return math.inf if source == "inf" else -math.inf
            try:
                return ast.literal_eval(node)
            except ValueError:
                if len(own := [c for c in known if describe(c) == texts.get(source)]) == 1:
                    return own[0]
                self.lacking.append(path)
                return Named(texts.get(source, source))

        try:
            return value(ast.parse(text, mode="eval").body)
        except SyntaxError:
            raise _CodeError(path) from None


def _subclasses(kind: Any) -> Iterator[Any]:
    """Those that are jbo's."""
    for child in filter(_settings.is_ours, kind.__subclasses__()):
        yield child
        yield from _subclasses(child)
