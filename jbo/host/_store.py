"""Where a study's record is kept: in memory, for its threads to share, and perhaps in a file."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import jax
import numpy as np

from jbo.host._archive import is_key
from jbo.host._on_host import on_host
from jbo.host._precompiler import Precompiler
from jbo.host._processes import Process
from jbo.host._record import StudyRecord
from jbo.host._study_file import StudyFile
from jbo.host._trials import Holder


class Copy(NamedTuple):
    """What a pickle holds."""

    record: StudyRecord
    user: Holder
    path: Path | None
    origin: Process


class Store:
    def __init__(self, record: StudyRecord, file: StudyFile | None = None) -> None:
        self._record, self._file = record, file
        self._original: Copy | None = None  # in another process, until it is known what that means
        self.mutex = threading.Condition()  # re-entrant
        self.compiler = Precompiler()
        self.user = Holder(uuid.uuid4().hex)  # of what is asked by hand
        self.met: set[int] = set()  # of the earlier trials, those that have been observed again
        self._num_earlier = len(record.trials) if file else 0

    def has_met(self, row: int) -> bool:
        """Whether a result like this trial's is a replicate, and not a script's second run."""
        return row >= self._num_earlier or row in self.met

    def copy(self) -> Copy:
        record, original = self.record, self._original
        # Outside `on_host`, JAX would narrow its arrays as it copies them.
        like = jax.tree.map(lambda leaf: leaf if is_key(leaf) else np.array(leaf), record.like)
        path = self._file.path if self._file else original and original.path
        return Copy(record.replace(like=like), self.user, path, Process.here())

    @classmethod
    def of(cls, copy: Copy) -> Self:
        """In the same process it goes its own way, where no worker has its trials."""
        record, is_here = copy.record, copy.origin == Process.here()
        for row in record.pending if is_here or not copy.path else ():
            if (holder := record.trials[row].holder) and holder.process:
                trials = record.trials.written({row: record.trials[row].replace(holder=None)})
                record = record.replace(trials=trials)
        store = cls(record)
        store._original = None if is_here else copy
        store.user = copy.user if is_here or not copy.path else store.user
        return store

    @property
    def record(self) -> StudyRecord:
        """With what other processes have done so far."""
        if not (self._file or self._original):
            return self._record
        with on_host(), self.mutex:
            if self._original and self._original.path and self._original.path.exists():
                self._join(self._original)
            if self._file:
                self._record = self._file.current()
            return self._record

    @contextmanager
    def changing(self) -> Iterator[StudyRecord]:
        """The record, which nobody else changes meanwhile. It may be committed once."""
        with on_host(), self.mutex:
            if self._original:
                self._join(self._original)
            check_whole(self._record)
            if self._file is None:
                yield self._record
                return
            with self._file.changing() as self._record:
                check_whole(self._record)
                yield self._record

    def commit(self, record: StudyRecord) -> None:
        """The file first, so that a call which raises has changed nothing."""
        if self._file:
            self._file.save(record)
        self._record = record
        self.mutex.notify_all()

    def _join(self, copy: Copy) -> None:
        """Share the original's file. Without one, go on only if the original is no more."""
        if copy.path is None:
            if not copy.origin.is_dead:
                raise RuntimeError(
                    "this Study is a copy of one in another process, and both would ask for the "
                    "same points. Give that one a checkpoint=, which its copies then share; or "
                    "use its optimize(executor=); or copy.copy this one, to go on apart"
                )
        else:
            own = StudyRecord(copy.record.tree, copy.record.like, None, lacking=copy.record.lacking)
            file = StudyFile(copy.path, own)
            if (record := file.current()).identity != copy.record.identity:
                raise RuntimeError(f"this Study is a copy, but {copy.path} now holds another")
            self._file, self._record = file, record
        self._original = None


def check_whole(record: StudyRecord, *, but: tuple[str, ...] = ()) -> None:
    if lacking := [path for path in record.lacking if not path.endswith(but)]:
        raise RuntimeError(
            f"this study can only be read, since a file holds no code, and so not its "
            f"{', '.join(lacking)}. To go on, pass its space and strategy, with its seed and "
            "outcomes, to jbo.Study(space, strategy=, checkpoint=)"
        )
