"""One writer for a sweep's directory, or for a study's file while it is converted."""

import errno
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from jbo.host._archive import remove_leftovers

_READ_ONLY = errno.EACCES, errno.EPERM, errno.EROFS
_NO_LOCKS = errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP
_PATIENCE = 30  # seconds
_HELD: "weakref.WeakValueDictionary[tuple[int, Path], Lock]" = weakref.WeakValueDictionary()
_TAKING = threading.RLock()  # or two threads would each find the other's lock in the way


class Lock:
    """Held for as long as it is referenced, or the process lives. Use `Lock.on`.

    Where nothing may be written there is nothing to hold, and the checkpoint can still be read.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._refusal = path, ""
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = _acquired(path, 0, "another process")
        except OSError as error:
            if error.errno not in _READ_ONLY:
                raise
            self._refusal = str(error)
            return
        weakref.finalize(self, file.release).atexit = False
        remove_leftovers(path)

    @classmethod
    def on(cls, path: Path) -> "Lock":
        key = os.getpid(), path
        with _TAKING:
            held = _HELD.get(key)
            lock = _HELD[key] = cls(path) if held is None or held._refusal else held
        return lock

    def check_writable(self) -> None:
        if self._refusal:
            raise PermissionError(f"{self._path} is read-only: {self._refusal}")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """For a moment. It waits for another that is doing the same."""
    try:
        file = _acquired(path, _PATIENCE, "another process, of an earlier jbo")
    except OSError as error:
        if error.errno not in _READ_ONLY:
            raise
        raise PermissionError(f"{path} is read-only: {error}") from error
    try:
        yield
    finally:
        file.release()


def _acquired(path: Path, seconds: float, rival: str) -> filelock.BaseFileLock:
    file = filelock.FileLock(lock_path(path), thread_local=False)
    try:
        try:
            file.acquire(timeout=seconds)
            return file
        except filelock.Timeout:  # which some versions say of any failure: try one that is free
            spare = tempfile.TemporaryDirectory(dir=path.parent)
            with spare as folder, filelock.FileLock(Path(folder) / "lock", timeout=0):
                raise RuntimeError(f"{path} is in use by {rival}") from None
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in (None, *_NO_LOCKS):
            raise
        cause = f"the file system of {path} has no locks: keep it on a local disk"
        raise OSError(errno.ENOLCK, cause) from error


def lock_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")
