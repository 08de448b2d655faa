"""A study's checkpoint, which other processes may be changing too. Call it under `on_host`."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jbo.host._archive import remove_leftovers, temporary_for
from jbo.host._database import Database, Tables
from jbo.host._lock import lock_path, locked
from jbo.host._record import StudyRecord
from jbo.host._study_archive import read_archive
from jbo.host._study_head import check_numbers
from jbo.host._study_tables import Saved, changes_to, updated


class StudyFile:
    """`new` is the script's study: the file must be of that one, and is made if there is none."""

    def __init__(self, path: Path, new: StudyRecord | None = None, seed: int | None = None) -> None:
        self.path, self._own = path, new
        self._database = Database.at(path, create=seed is not None)
        self._saved = Saved(new)
        if self._database is None:
            record, manifest, arrays = read_archive(path, new)
            self._saved = Saved(record, manifest={"seed": manifest["seed"]})
        else:
            if new and seed is not None and self._database.is_empty():
                with self._database.transaction(writing=True):
                    if self._database.is_empty():  # still
                        self._saved = Saved(new, manifest={"seed": seed})
                        self.save(new)
            self.current()
            manifest, arrays = self._saved.manifest, self._saved.arrays
        if new and seed is not None:
            check_numbers(path, manifest, arrays, new.like)

    def current(self) -> StudyRecord:
        """If the file has gone, what was last read of it."""
        with suppress(FileNotFoundError):
            if database := self._connected():
                with database.transaction(writing=False):
                    changes = database.changes(self._saved.revision)
                self._update(*changes)
        return self._saved.record

    @contextmanager
    def changing(self) -> Iterator[StudyRecord]:
        """The current record, which no other process changes until this ends, or is saved."""
        database = self._connected() or self._converted()
        with database.transaction(writing=True):
            self._update(*database.changes(self._saved.revision))
            yield self._saved.record

    def save(self, record: StudyRecord) -> None:
        """Once, within `changing`."""
        assert self._database
        saved, tables = changes_to(self._saved, record)
        if any(tables.values()):
            self._database.write(saved.revision, tables)
            self._saved = saved

    def _update(self, revision: int, tables: Tables) -> None:
        if revision != self._saved.revision:
            self._saved = updated(self.path, self._saved, revision, tables)

    def _connected(self) -> Database | None:
        """None while the file has an earlier format."""
        if self._database is None and (database := Database.at(self.path)):
            self._database, self._saved = database, Saved(self._own)
        return self._database

    def _converted(self) -> Database:
        """The old file stays whole until the new one is. Release 0.2.0 takes the same lock."""
        if not os.access(self.path, os.W_OK):
            raise PermissionError(f"{self.path} is read-only")
        with locked(self.path):
            if not self._connected():
                remove_leftovers(self.path)
                record, manifest, _ = read_archive(self.path, self._own)
                _, tables = changes_to(Saved(None, manifest={"seed": manifest["seed"]}), record)
                with temporary_for(self.path) as temporary:
                    Database.make(temporary, tables)
                    shutil.copymode(self.path, temporary)
        with suppress(OSError):
            os.unlink(lock_path(self.path))  # whoever still waits for it will find the new file
        database = self._connected()
        assert database
        return database
