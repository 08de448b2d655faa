"""A study's trials: an immutable list that is cheap to change, to compare and to sum up."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

T = TypeVar("T")
S = TypeVar("S")
_SIZE = 64


class _Chunk(list[Any]):
    """Never changed once it is shared, so that what follows from it can be kept."""

    def __init__(self, trials: Iterable[Any]) -> None:
        super().__init__(trials)
        self.summaries: dict[Any, Any] = {}


class TrialList(Sequence[T]):
    """A changed list shares every chunk that it can with the one that it came from."""

    def __init__(self, trials: Iterable[T] = ()) -> None:
        whole = list(trials)
        self._chunks = [_Chunk(whole[i : i + _SIZE]) for i in range(0, len(whole), _SIZE)]

    def __reduce__(self) -> Any:
        return type(self), (list(self),)

    def __len__(self) -> int:
        return _SIZE * (len(self._chunks) - 1) + len(self._chunks[-1]) if self._chunks else 0

    def __iter__(self) -> Iterator[T]:
        return itertools.chain.from_iterable(self._chunks)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return list(self)[row]
        chunk, place = divmod(range(len(self))[row], _SIZE)
        return self._chunks[chunk][place]

    def written(self, trials: Mapping[int, T]) -> Self:
        """With these rows replaced or added. They leave no gap."""
        new = type(self)()
        chunks = new._chunks = list(self._chunks)
        for index, rows in itertools.groupby(sorted(trials), lambda row: row // _SIZE):
            chunk = _Chunk(chunks[index] if index < len(chunks) else ())
            chunks[index : index + 1] = [chunk]
            for row in rows:
                chunk[row % _SIZE : row % _SIZE + 1] = [trials[row]]
        return new

    def changed_since(self, old: Self) -> list[int]:
        """The rows that hold another object than in `old`, which is no longer than this."""
        pairs = itertools.zip_longest(self._chunks, old._chunks, fillvalue=())
        return [
            index * _SIZE + place
            for index, (ours, theirs) in enumerate(pairs)
            if ours is not theirs
            for place, (a, b) in enumerate(itertools.zip_longest(ours, theirs))
            if a is not b
        ]

    def summaries(self, summary: Callable[[range, Sequence[T]], S]) -> Iterator[S]:
        """`summary(rows, trials)` of each chunk, which is worked out once."""
        for index, chunk in enumerate(self._chunks):
            if summary not in chunk.summaries:
                rows = range(index * _SIZE, index * _SIZE + len(chunk))
                chunk.summaries[summary] = summary(rows, chunk)
            yield chunk.summaries[summary]
