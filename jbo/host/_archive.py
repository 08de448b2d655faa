"""A state or a sweep's chunk as an .npz with a JSON manifest: see docs/checkpoints.md."""

import dataclasses
import glob
import io
import json
import os
import time
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np

_RENAME_WAITS = (0.01, 0.03, 0.1, 0.3, 1.0)  # seconds


@dataclasses.dataclass(frozen=True)
class Format:
    """A kind of file, and for each version, the names that its manifest or arrays must have."""

    kind: str
    required: dict[int, tuple[str, ...]]

    @property
    def version(self) -> int:
        return max(self.required)


def resolved(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def to_host(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def write(
    path: Path, form: Format, manifest: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    """Replace the file at once, so that a crash at any moment leaves the old one or the new."""
    listing = [{"name": name, "dtype": array.dtype.name} for name, array in arrays.items()]
    text = json.dumps({"format": form.kind, "version": form.version, **manifest, "arrays": listing})
    members: dict[str, Any] = {str(i): array for i, array in enumerate(arrays.values())}
    path.parent.mkdir(parents=True, exist_ok=True)
    with temporary_for(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, manifest=np.array(text), **members)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def temporary_for(path: Path) -> Iterator[Path]:
    """Where to write what is then to take its place."""
    temporary = path.with_name(f"{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        _rename(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _rename(temporary: Path, path: Path) -> None:
    for wait in _RENAME_WAITS:
        try:
            return os.replace(temporary, path)
        except PermissionError:  # as on Windows, while a reader has the file open
            time.sleep(wait)
    return os.replace(temporary, path)


def remove_leftovers(path: Path) -> None:
    """Of writes to `path` that were killed. Only the holder of its lock may do this."""
    for leftover in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 32}.tmp"):
        with suppress(OSError):  # the folder may be read-only
            leftover.unlink()


def read(path: Path, form: Format) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The manifest and the arrays."""

    def member(name: str) -> np.ndarray:
        entry = archive.getinfo(f"{name}.npy")
        if entry.compress_type != zipfile.ZIP_STORED or entry.compress_size > path.stat().st_size:
            raise ValueError("a member is compressed, or larger than the file")
        # Reading it whole checks its CRC before NumPy believes the shape in its header.
        return np.load(io.BytesIO(archive.read(entry)), allow_pickle=False)

    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            manifest = json.loads(member("manifest").item())
            found, version = manifest["format"], manifest["version"]
            if found == form.kind and version <= form.version:
                listing = enumerate(manifest["arrays"])
                # An .npy file keeps bfloat16 and its like as plain bytes.
                arrays = {a["name"]: member(str(i)).view(a["dtype"]) for i, a in listing}
                if missing := set(form.required[version]) - {*manifest, *arrays}:
                    raise KeyError(*missing)
                return manifest, arrays
        except Exception as error:
            raise ValueError(f"{path} is damaged, or is no jbo checkpoint: {error!r}") from error
    if found != form.kind:
        raise ValueError(f"{path} holds a {found}, not a {form.kind}")
    raise ValueError(f"{path} has format version {version}, from a newer jbo: upgrade to open it")
