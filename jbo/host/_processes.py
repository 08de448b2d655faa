"""Which process this is, in a form that others can check after it has gone."""

import functools
import os
import socket
from typing import NamedTuple, Self

import psutil

_NAMESPACE = "/proc/self/ns/pid"  # on Linux, a container numbers its processes apart
_SLACK = 2.0  # seconds


class Process(NamedTuple):
    """Its start tells it from a later one with its number."""

    host: str
    pid: int
    started: float
    uptime: float  # at its start: setting the clock moves one of these two, by the platform

    @classmethod
    def here(cls) -> "Process":
        return _own(os.getpid())

    @classmethod
    def numbered(cls, pid: int) -> Self:
        namespace = f"/{os.stat(_NAMESPACE).st_ino}" if os.path.exists(_NAMESPACE) else ""
        boot, started = psutil.boot_time(), psutil.Process(pid).create_time()
        return cls(socket.gethostname() + namespace, pid, started, started - boot)

    @property
    def is_local(self) -> bool:
        return self.host == self.here().host

    @property
    def is_dead(self) -> bool:
        """For certain. Of another machine's, nothing is known."""
        if not self.is_local:
            return False
        try:
            now, status = self.numbered(self.pid), psutil.Process(self.pid).status()
        except psutil.Error as error:
            return isinstance(error, psutil.NoSuchProcess)
        is_later = min(abs(now.started - self.started), abs(now.uptime - self.uptime)) > _SLACK
        return is_later or status == psutil.STATUS_ZOMBIE


@functools.cache
def _own(pid: int) -> Process:
    return Process.numbered(pid)
