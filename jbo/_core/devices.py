"""What this process knows of its devices."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax


def cpu() -> Any:
    """This process's first CPU; `None` if `JAX_PLATFORMS` leaves it out."""
    jax.default_backend()  # which raises if a plugin has failed to start
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


def is_accelerator(device: Any) -> bool:
    return device.platform != "cpu"


def free_bytes(device: Any) -> float:
    """What JAX may still allocate there; unlimited on a device that keeps no account."""
    account = device.memory_stats() or {}
    return account.get("bytes_limit", float("inf")) - account.get("bytes_in_use", 0)


def cores() -> int:
    """Those that this process may use, where the system can say."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def off_the_users_mesh() -> AbstractContextManager[Any]:
    return nullcontext() if jax.sharding.get_abstract_mesh().empty else jax.set_mesh(None)
