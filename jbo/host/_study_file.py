"""A study's checkpoint."""

import os
from typing import Any

import numpy as np

from jbo.host import _archive, _settings
from jbo.host._checkpoint import CHANGING, read_state, resolved, restore, write_state
from jbo.host._curves import Curves
from jbo.host._ledger import Ledger
from jbo.host._lock import Lock
from jbo.host._outcomes import with_aux
from jbo.loop._state import State

_CURVES = "curves/"


class StudyFile:
    """A process's newest study on a path takes it over, as re-running a notebook cell needs."""

    def __init__(self, path: str | os.PathLike[str], seed: int) -> None:
        self._path, self._seed, self._token = resolved(path), seed, object()
        self._lock = Lock.on(self._path)

    def resume(self, fresh: State, identity: str | None) -> tuple[State, str | None, Ledger]:
        """The saved state, identity and ledger if there are any, and otherwise these."""
        ledger = Ledger()
        try:
            if self._path.exists():
                fresh, identity, ledger = self._load(fresh)
            else:
                self.save(fresh, identity, ledger)  # so that an unwritable path fails now
        except BaseException:
            del self._lock  # a traceback must not keep the file locked
            raise
        self._lock.owner = self._token
        return fresh, identity, ledger

    def _load(self, fresh: State) -> tuple[State, str | None, Ledger]:
        manifest, arrays = read_state(self._path, fresh)
        prefix = "table/aux/"
        shapes: Any = {
            k.removeprefix(prefix): v.shape[1:] for k, v in arrays.items() if k.startswith(prefix)
        }
        shapes = arrays["table/aux"].shape[1:] if "table/aux" in arrays else shapes or None
        state = restore(
            self._path, manifest, arrays, fresh if shapes is None else with_aux(fresh, shapes)
        )
        saved = arrays | {"seed": arrays["keys"][0]}
        for name, leaf in [("seed", fresh.keys[0]), *_settings.numbers("strategy", fresh.strategy)]:
            own = _archive.to_host(leaf)
            if name not in saved or (_archive.is_key(leaf) and saved[name].shape != own.shape):
                continue  # a newer setting; or an `rbg` key, which release 0.1.0 kept as it was
            if not np.array_equal(saved[name], own):
                cause = f"it was made with {_difference(name, manifest['settings'])}"
                raise ValueError(f"{self._path} does not match: {cause}")
        curves = {k.removeprefix(_CURVES): v for k, v in arrays.items() if k.startswith(_CURVES)}
        ledger = Ledger.from_json(manifest.get("ledger")).replace(curves=Curves(**curves))
        return state, manifest["study"], ledger

    def check_owned(self) -> None:
        if self._lock.owner is not self._token:
            raise RuntimeError(f"a newer Study has taken over {self._path}: use that one")

    def save(self, state: State, identity: str | None, ledger: Ledger) -> None:
        self._lock.check_writable()
        curves = {_CURVES + name: column for name, column in vars(ledger.curves).items()}
        more = curves if ledger.curves else {}
        write_state(self._path, state, identity, self._seed, ledger.to_json(), more)


def _difference(name: str, settings: dict[str, str]) -> str:
    if name == "seed":
        return "another seed" + f", {settings.get('seed')}" * ("seed" in settings)
    if name.startswith("strategy/past"):
        return f"another {name}. To go on with the file's own past, do not pretrain"
    return f"another {name}{CHANGING}"
