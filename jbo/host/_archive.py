"""Every saved file is an .npz with a JSON manifest. docs/checkpoints.md has the format."""

import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

VERSION = 1


def is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def to_host(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def write(path: Path, kind: str, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Replace the file at once, so that a crash at any moment leaves the old one or the new."""
    listing = [{"name": name, "dtype": array.dtype.name} for name, array in arrays.items()]
    text = json.dumps({"format": kind, "version": VERSION, **manifest, "arrays": listing})
    members: dict[str, Any] = {str(i): array for i, array in enumerate(arrays.values())}
    temporary = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, manifest=np.array(text), **members)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def read(
    path: Path, kind: str, *, required: tuple[str, ...]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The manifest and the arrays, which between them have the `required` names."""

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
            if found == kind and version <= VERSION:
                listing = enumerate(manifest["arrays"])
                # An .npy file keeps bfloat16 and its like as plain bytes.
                arrays = {a["name"]: member(str(i)).view(a["dtype"]) for i, a in listing}
                if missing := [name for name in required if name not in manifest | arrays]:
                    raise KeyError(*missing)
                return manifest, arrays
        except Exception as error:
            raise ValueError(f"{path} is damaged, or is no jbo checkpoint: {error!r}") from error
    if found != kind:
        raise ValueError(f"{path} holds a {found}, not a {kind}")
    raise ValueError(f"{path} has format version {version}, from a newer jbo: upgrade to open it")
