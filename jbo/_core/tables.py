"""Tables as users bring them: by column name, with blanks, and perhaps by way of a CSV file."""

import collections
import math
import sys
import unicodedata
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

# What pandas reads as a blank.
_BLANKS = {"", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "None", "NaN", "nan"}


def is_blank(cell: Any) -> bool:
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    return cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None)


def as_text(cell: Any) -> str:
    """Without an address, which would differ in another process."""
    return str(cell).split(" at 0x")[0]


def through_csv(cell: Any) -> Hashable:
    """What is left of a cell that is written as text, and read back with its type guessed."""
    text = "" if is_blank(cell) else as_text(cell)
    if text in _BLANKS:
        return None
    try:
        return f"{float(text):.14g}"
    except ValueError:
        return text.lower() if text.lower() in ("true", "false") else text


def numbers_in(cells: np.ndarray, name: str) -> np.ndarray:
    """An array of objects or text as floats, with NaN for a blank."""
    values = np.empty(cells.shape)
    for at, cell in np.ndenumerate(cells):
        try:
            number = cell.replace("\N{MINUS SIGN}", "-") if isinstance(cell, str) else cell
            values[at] = math.nan if is_empty(cell) else float(number)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(f"{name} has {cell!r:.80}{place(at)}") from None
    return values


def place(at: tuple[Any, ...]) -> str:
    """Where a cell is, as a phrase to end a message with."""
    if not at:
        return ""
    parts = [f"{axis} {i}" for axis, i in zip(["row", "column"], at, strict=False)]
    return f", in {', '.join(parts) if len(at) < 3 else tuple(map(int, at))} (counting from 0)"


class _Frame(Mapping):
    """A polars or Arrow table, which answers by column as pandas does."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.columns = frame, list(frame.columns)

    def __getitem__(self, name: Any) -> Any:
        if name not in self.columns:
            raise KeyError(name)
        return self._frame[name]

    def __iter__(self) -> Any:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self._frame.to_numpy(), dtype)


def as_table(x: Any) -> Any:
    """Any library's frame, or a list of dicts, as something with `keys`; the rest as it is."""
    if isinstance(x, list | tuple) and x and all(isinstance(row, Mapping) for row in x):
        return {name: [row[name] for row in x] for name in x[0] if all(name in row for row in x)}
    if hasattr(type(x), "columns") and not hasattr(x, "keys"):
        import narwhals  # only for those who have such a frame

        frame = narwhals.from_native(x, eager_only=True, pass_through=True)
        return _Frame(frame) if isinstance(frame, narwhals.DataFrame) else x
    return x


def has_index(x: Any) -> bool:
    """Whether its rows have labels, as in pandas."""
    return hasattr(x, "reindex") and hasattr(x, "index")


def is_series(x: Any) -> bool:
    return has_index(x) and x.ndim == 1


def aligned(x: Any, index: Any, name: str) -> Any:
    """With its rows in the order of `index`, if both have labels."""
    if index is None or not has_index(x) or x.index.equals(index):
        return x
    if not (x.index.is_unique and index.is_unique and set(x.index) == set(index)):
        raise ValueError(
            f"{name} has another index than the points: take both from one table, "
            "or use .to_numpy() to pair them by position"
        )
    return x.reindex(index)


def plain_text(cell: Any) -> str:
    """Without what a spreadsheet or its user adds unawares: capitals and padding."""
    return " ".join(unicodedata.normalize("NFC", str(cell)).strip("\ufeff").split()).casefold()


def renamed(table: Any, names: Collection[Hashable]) -> Any:
    """With `names` for the headings that differ from them only as `plain_text` allows."""
    headings = list(table.keys())
    if len(known := set(headings)) < len(headings) or hasattr(table, "columns"):
        for name in (n for n in names if headings.count(n) > 1 or f"{n}.1" in known - set(names)):
            raise ValueError(f"there are two columns called {name!r}")
    if not (lacking := [name for name in names if name not in known]):
        return table
    alike = collections.defaultdict(list)
    found: dict[Any, Any] = {}
    for heading in (heading for heading in headings if heading not in names):
        alike[plain_text(heading)].append(heading)
    for name in lacking:
        if len(matches := alike[plain_text(name)]) > 1:
            raise ValueError(f"any of the columns {matches} could be {name!r}")
        if matches and found.setdefault(matches[0], name) != name:
            raise ValueError(
                f"the column {matches[0]!r} could be {found[matches[0]]!r} or {name!r}"
            )
    return {found.get(heading, heading): table[heading] for heading in headings} if found else table


def is_empty(cell: Any) -> bool:
    return is_blank(cell) or (isinstance(cell, str) and not cell.strip())


def prefixed(name: Hashable) -> str:
    """A parameter's column in an exported history, if a field such as `value` has its name."""
    return f"x.{name}"


def columns_of(table: Any, names: Collection[Hashable]) -> dict[Any, Any]:
    """The parameters' columns, by name."""
    table = renamed(table, names)

    def heading(name: Hashable) -> Hashable:
        return prefixed(name) if prefixed(name) in table and prefixed(name) not in names else name

    if missing := [name for name in names if heading(name) not in table]:
        raise ValueError(f"x lacks the columns {missing}")
    return {name: table[heading(name)] for name in names}
