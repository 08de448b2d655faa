"""A state's file of an earlier format, as today's format would have it."""

import re
from typing import Any

import numpy as np

from jbo.host._contents import REGION_FIELDS

_CLASSES_OF_1 = {"Named": "dict", "Sum": "+", "Product": "*", "Function": "function"}


def migrated(
    manifest: dict[str, Any], arrays: dict[str, np.ndarray], expected: dict[str, str]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """`expected` holds the reader's settings, in which a user's class may be named like ours."""
    if manifest["version"] == 1:
        settings = _settings_of_1(manifest["settings"], expected)
        arrays = _arrays_of_1(arrays, settings)
        manifest = manifest | {"version": 2, "settings": settings, "cache": None, "study": None}
    return manifest, arrays


def _settings_of_1(old: dict[str, str], expected: dict[str, str]) -> dict[str, str]:
    """Format 1 named our private classes, and gave a function's `repr`."""
    settings = {}
    for path, text in old.items():
        if old.get(path.rpartition("/")[0]) != "Function":
            settings[path] = text if expected.get(path) == text else _CLASSES_OF_1.get(text, text)
        elif found := re.search(r"<function (?:\S+\.)?([^\s.]+)|ufunc '(\w+)'", text):
            name = found[1] or found[2]
            settings[path] = "default" if name == "_identity" != expected.get(path) else name
    return settings


def _arrays_of_1(old: dict[str, np.ndarray], settings: dict[str, str]) -> dict[str, np.ndarray]:
    """Format 1 held every leaf by its path. Its fits follow from the trials, and go."""

    def parents(ending: str) -> list[str]:
        return [
            k.removesuffix(ending) for k in old if k.startswith("memory") and k.endswith(ending)
        ]

    fits = tuple(f"{parent}/" for parent in parents("/hyperparameters/inverse_hessian"))
    arrays = {name: array for name, array in old.items() if not name.startswith(fits)}
    regions = [p for p in parents("/judged") if all(f"{p}/{f}" in old for f in REGION_FIELDS)]
    for i, region in enumerate(regions):
        arrays |= {f"trust_region/{i}/{f}": arrays.pop(f"{region}/{f}") for f in REGION_FIELDS}
    code, _ = arrays.pop("table/code"), arrays.pop("table/unit")
    return arrays | ({"table/index": code} if settings["space"] == "Pool" else {})
