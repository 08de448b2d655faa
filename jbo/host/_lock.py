"""One writer for each checkpoint."""

import errno
import os
import threading
import weakref
from pathlib import Path

import filelock

from jbo.host._archive import remove_leftovers

_HELD: "weakref.WeakValueDictionary[tuple[int, Path], Lock]" = weakref.WeakValueDictionary()
TAKING = threading.RLock()  # or two threads would each find the other's lock in the way


class Lock:
    """Held for as long as it is referenced, or the process lives. Use `Lock.on`.

    Where nothing may be written there is nothing to hold, and the checkpoint can still be read.
    """

    owner: object = None  # the study in this process that writes here

    def __init__(self, path: Path) -> None:
        self._path, self._refusal = path, ""
        file = filelock.FileLock(lock_path(path), thread_local=False)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file.acquire(blocking=False)
        except filelock.Timeout:
            raise RuntimeError(f"{path} is in use by another process") from None
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
            self._refusal = str(error)
            return
        weakref.finalize(self, file.release).atexit = False
        remove_leftovers(path)

    @classmethod
    def on(cls, path: Path) -> "Lock":
        key = os.getpid(), path
        with TAKING:
            held = _HELD.get(key)
            lock = _HELD[key] = cls(path) if held is None or held._refusal else held
        return lock

    def check_writable(self) -> None:
        if self._refusal:
            raise PermissionError(f"{self._path} is read-only: {self._refusal}")


def lock_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")
