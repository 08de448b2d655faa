"""The handle that a study gives for each of its trials. Call these under `on_host`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jbo._core.checks import as_count
from jbo.host._cells import as_point, cells_in
from jbo.host._ledger import Ledger
from jbo.loop._records import Status
from jbo.loop._state import State
from jbo.spaces._space import Space


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """A point to evaluate: `x` is a dict of plain values, or an array. `index` is a pool's row.

    A parameter that is inactive is left out.
    """

    id: int
    x: Any
    index: int | None = None
    # The study's identity, and the point as it was asked, which the user may have changed in `x`.
    _origin: tuple[str | None, str] | None = dataclasses.field(default=None, repr=False)


def trials_in(
    space: Space, state: State, ledger: Ledger, identity: str | None, ids: Sequence[int]
) -> list[Trial]:
    points, codes = cells_in(space, state.table.x, ids, ledger.former), np.asarray(state.table.code)
    return [
        Trial(
            row,
            as_point(space, cells),
            int(codes[row]) if space.has_rows else None,
            (identity, _fingerprint(state, row)),
        )
        for row, cells in zip(ids, points, strict=True)
    ]


def row_of(trial: Trial | int, state: State, ledger: Ledger, identity: str | None) -> int:
    number = trial.id if isinstance(trial, Trial) else trial
    if np.ndim(number) or np.asarray(number).dtype.kind not in "iu":
        raise TypeError(f"give one trial at a time, or its id as an integer, not {trial!r:.80}")
    row = as_count(number, "a trial's id", minimum=0)
    if row >= int(state.num_trials):
        raise ValueError(f"trial {row} is unknown: no such trial was asked for")
    if isinstance(trial, Trial) and trial._origin:
        study, point = trial._origin
        is_elsewhere = point != _fingerprint(state, row) and row >= ledger.num_moved
        if is_elsewhere or identity not in (study, None):  # format 1 kept no identity
            raise ValueError(f"trial {row} was asked of another study")
    return row


def check_status(state: State, row: int, expected: str, *statuses: Status) -> None:
    if (status := Status(np.asarray(state.table.status)[row])) not in statuses:
        cause = f"{'still' if status == Status.PENDING else 'already'} {status.name.lower()}"
        hint = ". To mend its result, use correct" * (status in (Status.DONE, Status.FAILED))
        raise ValueError(f"trial {row} is not {expected}: it is {cause}{hint}")


def _fingerprint(state: State, row: int) -> str:
    cells = (np.asarray(column)[row] for column in jax.tree.leaves(state.table.x))
    return b"".join(cell.tobytes() for cell in cells).hex()
