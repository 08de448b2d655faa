"""One writer for each checkpoint."""

import glob
import os
import weakref
from pathlib import Path

import filelock

_HELD: "weakref.WeakValueDictionary[tuple[int, Path], Lock]" = weakref.WeakValueDictionary()


class Lock:
    """Held for as long as it is referenced, or the process lives. Use `Lock.on`."""

    owner: object = None  # whoever in this process wrote last

    def __init__(self, path: Path) -> None:
        self._file = filelock.FileLock(lock_path(path), thread_local=False)
        try:
            self._file.acquire(blocking=False)
        except filelock.Timeout:
            raise RuntimeError(f"{path} is in use by another process") from None
        for leftover in path.parent.glob(f"{glob.escape(path.name)}.[0-9]*.tmp"):
            leftover.unlink()

    @classmethod
    def on(cls, path: Path) -> "Lock":
        key = os.getpid(), path
        lock = _HELD[key] = _HELD.get(key) or cls(path)
        return lock


def lock_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")
