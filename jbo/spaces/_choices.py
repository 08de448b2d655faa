"""Parameters that are one of a list, and how their labels are recognised."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import is_concrete, precision_remedy
from jbo._core.pytree import static
from jbo._core.tables import as_text, is_blank, is_empty, place, plain_text, through_csv
from jbo.spaces._labels import Labels, describe
from jbo.spaces._parameters import Parameter, When

_BLANK, _UNKNOWN = -1, -2  # in place of an index
_TRUTHS = {"true": True, "false": False}


class Choice(Parameter):
    """One of a list. Inside a trace it is itself if all are numbers, and otherwise its index."""

    labels: Labels = static()

    def __init__(self, choices: Iterable[Any], when: When) -> None:
        name = type(self).__name__
        self._set_when(when)
        if isinstance(choices, str | bytes | Set):
            raise TypeError(f"{name} takes a list of choices, not {choices!r}")
        if isinstance(choices, Mapping):
            raise TypeError(
                f"{name} takes a list of choices, and would drop this dict's values. Give it the "
                "keys; or if the values are descriptors, use a Table with a column for each"
            )
        self._set(labels=Labels(choices))
        if not self.choices:
            raise ValueError(f"{name} has no choices")
        if any(isinstance(choice, float) and math.isnan(choice) for choice in self.choices):
            raise ValueError(f"{name} cannot have NaN as a choice")
        if self.numeric and any(type(c) is int and c.bit_length() > 1023 for c in self.choices):
            raise ValueError(f"{name} has a number over the limit of 2**1023")
        keys = self.choices if self.numeric else self.labels.texts
        if len(set(keys)) < len(keys):
            repeated = next(
                c for c, key in zip(self.choices, keys, strict=True) if keys.count(key) > 1
            )
            raise ValueError(f"{name} has the repeated choice {repeated!r}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.choices)}{self._shown_when()})"

    @property
    def choices(self) -> tuple[Any, ...]:
        return self.labels.values

    @property
    def count(self) -> int:
        return len(self.choices)

    @property
    def numeric(self) -> bool:
        kinds = {type(choice) for choice in self.choices}
        return kinds <= {int, float} or kinds == {bool}

    @property
    def table(self) -> np.ndarray:
        """Each choice as a trace holds it."""
        if not self.numeric:
            return np.arange(self.count)
        beyond_integers = max(map(abs, self.choices)) >= 2**63
        return np.array(self.choices, float if beyond_integers else None)

    @property
    def dtype(self) -> Any:
        return self.table.dtype

    @property
    def is_labelled(self) -> bool:
        return not self.numeric

    def index_at(self, unit: Array) -> Array:
        return jnp.clip((unit * self.count).astype(int), 0, self.count - 1)

    def _index_of(self, x: Array) -> Array:
        return jnp.argmax(self._matches(x), axis=-1)

    def value_of(self, index: Array) -> Array:
        return jnp.asarray(self.table)[index]

    def value_at(self, unit: Array) -> Array:
        return self.value_of(self.index_at(unit))

    def unit_of(self, x: Array) -> Array:
        return (self._index_of(x).astype(float) + 0.5) / self.count

    def _matches(self, x: Array) -> Array:
        return jnp.asarray(x)[..., None] == jnp.asarray(self.table)

    def contains(self, x: Array) -> Array:
        return self._matches(x).any(axis=-1)

    def conform(self, x: Array) -> Array:
        table = self.table
        if table.dtype.kind != "f":
            return x
        # 0.3 is not 3 * 0.1, nor is the middle of every `linspace` 0.
        gaps = np.r_[np.inf, np.diff(np.sort(table)), np.inf]
        to_neighbour = np.minimum(gaps[:-1], gaps[1:])[np.argsort(np.argsort(table))]
        room = np.minimum(to_neighbour, np.abs(table).max())
        slack = np.minimum(1e-6 * np.abs(table) + 1e-12 * room, 1e-3 * room)
        close = jnp.abs(jnp.asarray(x)[..., None] - table) <= np.nan_to_num(slack)
        return jnp.where(close.any(axis=-1), self.value_of(jnp.argmax(close, axis=-1)), x)

    def is_blank(self, value: Any) -> bool:
        return super().is_blank(value) or bool(self.when and not self.numeric and value == _BLANK)

    def refusal(self) -> str:
        return f"not {'one' if self.numeric else 'the index of one'} of {list(self.choices)}"

    @property
    def blank(self) -> Any:
        return np.nan if self.numeric else _BLANK

    def read(self, x: Any, name: str) -> Array:
        """A JAX array holds indices. So do other integers, unless some labels are numbers."""
        if (
            type(self.choices[0]) is bool
            and self.numeric
            and is_concrete(x)
            and np.asarray(x).dtype.kind in "UO"
        ):
            x = np.vectorize(lambda cell: _TRUTHS.get(plain_text(cell), cell), [object])(x)
        if self.numeric or isinstance(x, Array) or not is_concrete(x):
            return super().read(x, name)
        cells = self._cells(x)
        if hasattr(x, "to_numpy") or not all(type(cell) is int for cell in cells.flat):
            return self.indices(cells, name)
        given = np.asarray(x)
        if not any(type(choice) in (int, float) for choice in self.choices):
            return super().read(given, name)
        is_index = (given >= 0) & (given < self.count)
        if not isinstance(x, np.ndarray | np.generic) or x.dtype == object or not is_index.all():
            return self.indices(cells, name)
        # A trace's points, copied to the host, are NumPy integers too.
        found = [self.finder()(cell) for cell in cells.flat]
        if all(found) and found != [[cell] for cell in cells.flat]:
            raise ValueError(
                f"{name} could hold labels of {self} or their indices: "
                "give a list for labels, or a JAX array for indices"
            )
        return super().read(given, name)

    def _cells(self, x: Any) -> np.ndarray:
        """`x` as an array of labels, which may themselves be sequences."""
        if isinstance(x, list | tuple):
            texts = set(map(describe, self.choices))
            if describe(x) in texts:
                return np.fromiter([x], object).reshape(())
            if any(describe(item) in texts for item in x):
                return np.fromiter(x, object)
        return np.asarray(x, object)

    def indices(self, labels: np.ndarray, name: str, is_open: bool = False) -> Any:
        """The index of each of an array of labels. It may be blank if it has a `when`.

        If it `is_open`, it may be a label that is no choice.
        """
        find, indices = self.finder(), np.zeros(labels.shape, int)
        own = {id(choice): [i] for i, choice in enumerate(self.choices)}  # as a study's are
        for at, label in np.ndenumerate(labels):
            found = (
                own.get(id(label)) or find(label) or [_BLANK] * bool(self.when and is_empty(label))
            )
            if not found and is_open and (label is None or not is_empty(label)):
                found = [_UNKNOWN]
            if not found:
                cause = f"{label!r}, which is not one of {list(self.choices)}"
                raise ValueError(f"{name} is {'blank' if is_empty(label) else cause}{place(at)}")
            if len(found) > 1:
                either = [self.choices[i] for i in found]
                raise ValueError(f"{name} is {label!r}, which could be any of {either}{place(at)}")
            indices[at] = found[0]
        return indices

    def finder(self) -> Callable[[Any], list[int]]:
        """From a label to the choices that it may be, by the strictest test that finds any."""
        texts, cells = list(map(describe, self.choices)), list(map(through_csv, self.choices))

        words = [plain_text(as_text(choice)) for choice in self.choices]

        def find(label: Any) -> list[int]:
            label = None if is_blank(label) else label
            label = label.item() if getattr(label, "shape", None) == () else label
            text, cell, is_number = describe(label), through_csv(label), _is_number(label)
            for same in (
                lambda i: self.choices[i] is label,
                lambda i: self.labels.texts[i] == repr(label),
                lambda i: texts[i] == text,
                lambda i: is_number and _is_number(self.choices[i]) and self.choices[i] == label,
                lambda i: cells[i] == cell,
                lambda i: isinstance(label, str) and words[i] == plain_text(label),
            ):
                if found := list(filter(same, range(self.count))):
                    return found
            return []

        return find

    @property
    def blurred_by_csv(self) -> bool:
        """Whether two labels, such as 1 and "1", would come back from a CSV file the same."""
        return len(set(map(through_csv, self.choices))) < self.count

    def settled_by(self, labels: Any, indices: Any) -> np.ndarray:
        """`labels` (n,), with the choice at each of `indices` (n,) for one that looks like it."""

        def settled(label: Any, index: Any) -> Any:
            known = not is_blank(index) and index in range(self.count)
            alike = known and through_csv(self.choices[int(index)]) == through_csv(label)
            return self.choices[int(index)] if alike else label

        return np.fromiter(map(settled, labels, indices), object)

    def label(self, x: np.ndarray) -> Any:
        if x != x:  # the point of a result that has found nothing
            return math.nan
        table = self.table.astype(x.dtype) if x.dtype.kind == "f" else self.table
        if x not in table:
            raise ValueError(f"{x} is {self.refusal()}")
        return self.choices[np.argmax(table == x)]

    def plain(self, column: np.ndarray) -> list[Any]:
        known = dict(zip(self.table.tolist(), self.choices, strict=True))
        return [known.get(x, x if self.numeric else None) for x in column.tolist()]

    def check_precision(self) -> None:
        with np.errstate(over="ignore"):
            narrow = self.table.astype(jax.dtypes.canonicalize_dtype(self.table.dtype))
        if len(set(narrow)) < self.count or not np.allclose(narrow, self.table, atol=0):
            raise ValueError(f"{self} is beyond {narrow.dtype} precision: {precision_remedy()}")


class Discrete(Choice):
    """One of some numbers, which the model sees in order and evenly spaced.

    >>> jbo.spaces.Discrete([512, 64, 128])
    Discrete([64, 128, 512])
    """

    def __init__(self, choices: Iterable[float], *, when: When = None) -> None:
        super().__init__(list(choices) if isinstance(choices, Set) else _plain(choices), when)
        if not self.numeric:
            raise TypeError(f"Discrete takes numbers, not {list(self.choices)}: use Categorical")
        self._set(labels=Labels(sorted(self.choices)))

    def locate(self, x: Array) -> Array:
        # In straight lines between the choices, and beyond them.
        if self.count == 1:
            return 0.5 + (x - (only := float(self.table[0]))) / (abs(only) or 1)
        table, x = jnp.asarray(self.table.astype(float)), jnp.asarray(x, float)
        left = jnp.clip(jnp.sum(x[..., None] >= table, axis=-1) - 1, 0, self.count - 2)
        return (left + 0.5 + (x - table[left]) / (table[left + 1] - table[left])) / self.count


class Categorical(Choice):
    """One of some labels, of any type and in no order.

    Unless all are numbers or all booleans, a trace holds the index; `jbo.labels` maps it back.

    >>> jbo.spaces.Categorical(["relu", "gelu"])
    Categorical(['relu', 'gelu'])
    """

    def __init__(self, choices: Iterable[Any], *, when: When = None) -> None:
        super().__init__(_plain(choices), when)

    @property
    def centre(self) -> float:
        return 0.5 if self.count <= 2 else 1 / (self.count * math.sqrt(2))

    def locate(self, x: Array) -> Array:
        blank = jnp.isnan(x) if self.numeric else x == _BLANK
        return jnp.where(self.contains(x), self.unit_of(x), jnp.where(blank, jnp.nan, -1))

    def embed_located(self, unit: Array) -> Array:
        # A label that is no choice is equally far from them all.
        return jnp.where(unit[..., None] < 0, self.centre, self.embed(unit))

    @property
    def width(self) -> int:
        return 1 if self.count <= 2 else self.count

    def embed(self, unit: Array) -> Array:
        # One-hot, scaled so that any two choices are 1 apart, as a range's ends are.
        if self.count <= 2:
            return self.index_at(unit).astype(unit.dtype)[..., None]
        return jax.nn.one_hot(self.index_at(unit), self.count, dtype=unit.dtype) / math.sqrt(2)


def _is_number(label: Any) -> bool:
    return isinstance(label, numbers.Real)


def _plain(choices: Any) -> Any:
    return choices.tolist() if hasattr(choices, "tolist") else choices
