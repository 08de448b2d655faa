"""A sweep's checkpoint: a directory with a file for each finished chunk."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all

from jbo._core.compilation import constants_in, fingerprint
from jbo.host import _archive
from jbo.host._archive import resolved
from jbo.host._lock import Lock

_FORMAT = _archive.Format("jbo sweep", {1: ("experiment", "start", "stop")})
_PIECE_BYTES = 2**26  # sent at once, since they pass through every device


class SweepFile:
    """Of several processes that have `shared` a sweep, only the first touches the disk."""

    def __init__(
        self, directory: Callable[[str], Any], traced: Any, inputs: Any, shared: bool
    ) -> None:
        self._experiment = fingerprint(traced.jaxpr, *jax.tree.leaves(inputs))
        self._directory = resolved(directory(self._experiment))
        self._as_released = functools.cache(lambda: _fingerprint_of_lowered(traced, inputs))
        if self._directory.is_file():
            raise ValueError(f"{self._directory} is a file: a sweep's checkpoint is a directory")
        self._shared, writes = shared, not shared or jax.process_index() == 0
        self._lock = Lock.on(self._directory / "runs") if writes else None

    def resume(self, results: list[np.ndarray]) -> int:
        """Fill in the runs that have finished, and return how many they are."""
        start = self._read(results) if self._lock else 0
        if self._shared:
            start = int(broadcast_one_to_all(np.int32(start)))
            for whole in results if start else ():
                content = whole[:start].view(np.uint8).reshape(-1)
                for piece in np.split(content, range(_PIECE_BYTES, len(content), _PIECE_BYTES)):
                    piece[...] = broadcast_one_to_all(piece)
        return start

    def _read(self, results: list[np.ndarray]) -> int:
        start = 0
        while (path := self._directory / f"runs.{start}.npz").exists():
            manifest, arrays = _archive.read(path, _FORMAT)
            if (
                saved := manifest["experiment"]
            ) != self._experiment and saved != self._as_released():
                raise ValueError(
                    f"{self._directory} belongs to another experiment: the inputs, the function "
                    "or the version of jbo or JAX differ. Use another path"
                )
            if manifest["start"] != start:
                raise ValueError(f"{path} is damaged: its runs start at {manifest['start']}")
            for whole, part in zip(results, arrays.values(), strict=True):
                whole[start : manifest["stop"]] = part
            start = manifest["stop"]
        _archive.remove_leftovers(path)
        return start

    def save(self, start: int, stop: int, chunk: list[np.ndarray]) -> None:
        if not self._lock:
            return
        self._lock.check_writable()
        manifest = {"experiment": self._experiment, "start": start, "stop": stop}
        arrays = {str(i): array for i, array in enumerate(chunk)}
        _archive.write(self._directory / f"runs.{start}.npz", _FORMAT, manifest, arrays)


def _fingerprint_of_lowered(traced: Any, inputs: Any) -> str:
    """As releases 0.1.0 and 0.2.0 saved it."""
    digest = hashlib.sha256(traced.lower().as_text().encode())
    for array in map(_archive.to_host, [*jax.tree.leaves(inputs), *constants_in(traced.jaxpr)]):
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
