"""Labels of any type, as text and as a static field."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np


def describe(label: Any) -> str:
    """Text that tells labels apart, by type too, and is the same in every process."""
    if type(label) in (float, int, str):
        return repr(label).split(" at 0x")[0]
    if isinstance(label, Mapping):
        return "{" + ", ".join(f"{describe(k)}: {describe(v)}" for k, v in label.items()) + "}"
    if isinstance(label, Set | list | tuple):
        parts = [describe(part) for part in label]
        parts = sorted(parts) if isinstance(label, Set) else parts
        return f"{type(label).__name__}({', '.join(parts)})"
    return repr(label.item() if isinstance(label, np.generic) else label).split(" at 0x")[0]


class Labels:
    """Any objects, hashable or not, as a static field."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = tuple(v.item() if isinstance(v, np.generic) else v for v in values)
        self.texts = tuple(map(repr, self.values))

    def __hash__(self) -> int:
        return hash(self.texts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels) and self.texts == other.texts

    def __repr__(self) -> str:
        return describe(list(self.values))
