"""Where a study's record is kept: in memory, for its threads to share, and perhaps in a file."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from jbo.host._on_host import on_host
from jbo.host._record import StudyRecord
from jbo.host._study_file import StudyFile


class Store:
    def __init__(self, record: StudyRecord, file: StudyFile | None = None) -> None:
        self.record, self._file = record, file
        self.mutex = threading.Condition()  # re-entrant
        self.running: set[int] = set()  # the trials that `optimize` has in hand, on any thread

    @contextmanager
    def changing(self) -> Iterator[StudyRecord]:
        """The record, which nobody else changes meanwhile."""
        with self.mutex, on_host():
            if self._file:
                self._file.check_owned()
            yield self.record

    def commit(self, record: StudyRecord) -> None:
        """The file first, so that a call which raises has changed nothing."""
        if self._file:
            self._file.save(record)
        self.record = record
        self.mutex.notify_all()
