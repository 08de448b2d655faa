"""Learning curves, and which of them are worth going on with. A study and Optuna share this."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

_SHARE = 0.2  # of the trials at a rung, which go on
_GROWTH, _NUM_RUNGS = 3, 4
_SPARED = 4, 16  # one trial in so many passes the first rung, and the second: curves may cross
_WORSENING = 1 / 3  # of the curves
_LATEST = 2 / 3  # of a run, after which stopping saves too little


@dataclasses.dataclass(frozen=True, eq=False)
class Curves:
    """Every report (n,), in the order of its `trial` and then of its `level`.

    With several objectives, `value` is (n, m).
    """

    trial: np.ndarray
    level: np.ndarray
    value: np.ndarray
    cost: np.ndarray

    @classmethod
    def of(cls, curves: Sequence[Sequence[tuple[float, Any, float]]]) -> Self:
        """From each trial's reports, by level. A trial is numbered by its place."""
        trial = np.repeat(np.arange(len(curves)), np.fromiter(map(len, curves), int))
        cells = [*itertools.chain.from_iterable(itertools.chain(*curves))]
        return cls(trial, *(np.array(cells[column::3], float) for column in range(3)))

    def __len__(self) -> int:
        return len(self.trial)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @property
    def last(self) -> Self:
        """Each trial's report at its highest level."""
        return self[np.diff(self.trial, append=-1) != 0]

    def best(self, signs: Any) -> np.ndarray:
        """Each trial's least `signs * value` (k, m), in the order of `last`; inf if it diverged."""
        losses = signs * self.value.reshape(len(self), np.size(signs))
        is_known, starts = np.isfinite(losses), np.flatnonzero(np.diff(self.trial, prepend=-1))
        least = np.minimum.reduceat(np.where(is_known, losses, np.inf), starts)
        return np.where(np.minimum.reduceat(is_known.any(axis=1), starts)[:, None], least, np.inf)

    def worsen(self, signs: Any) -> bool:
        """Whether many end worse than they began, as running means do. Their best says little."""
        losses = signs * self.value.reshape(len(self), np.size(signs))
        starts, ends = (np.diff(self.trial, **{end: -1}) != 0 for end in ("prepend", "append"))
        is_long = ~ends[starts]
        return bool(
            np.sum(losses[ends] > losses[starts]) > _WORSENING * is_long.sum() * len(losses.T)
        )

    def standing(self, signs: Any, by_last: bool) -> np.ndarray:
        """`best`; or `by_last`, each trial's last losses."""
        best = self.best(signs)
        return np.where(best < np.inf, self.last.best(signs), best) if by_last else best

    def until(self, rung: float) -> Self:
        """Each trial's reports, up to its first at `rung` or beyond."""
        is_first = np.diff(self.trial, prepend=-1) != 0
        return self[is_first | (np.roll(self.level, 1) < rung)]


class Rung(NamedTuple):
    number: int  # from 0
    level: float


def rung_passed(before: float, level: float, lower: float, upper: float) -> Rung | None:
    """The highest rung in `(before, level]`. They are at 1, 3, 9 and 27 of the levels 1 to 50."""
    rungs = max(lower, upper / _GROWTH**_NUM_RUNGS) * _GROWTH ** np.arange(_NUM_RUNGS)
    passed = np.flatnonzero((before < rungs) & (rungs <= level) & (level <= _LATEST * upper))
    return Rung(int(passed[-1]), float(rungs[passed[-1]])) if passed.size else None


def goes_on(trial: int, own: Curves, rivals: Curves, rung: Rung, signs: Any) -> bool:
    """Whether its best loss so far is in the best fifth of those that `rivals` had at `rung`.

    That is the stopping form of asynchronous successive halving. Equal losses count once, and a
    fifth of them go on: neither a plateau nor a setting that keeps coming up may block the rest.
    Curves that tend to worsen go by their last loss instead.
    Several objectives rank a trial by how many of those dominate it.
    """
    there = rivals.until(rung.level)
    levels, by_last = there.last.level, rivals.worsen(signs)
    losses, loss = (some.standing(signs, by_last) for some in (there, own.until(rung.level)))
    reached, went_on = levels >= rung.level, rivals.last.level > levels
    distinct, tied = np.unique(losses[reached], axis=0), reached & (losses == loss).all(axis=1)
    ranks = _ranks(np.vstack([loss, distinct]), distinct)
    is_ahead = np.sum(ranks[1:] < ranks[0]) < _SHARE * max(len(distinct), 1)
    is_spared = any(trial % every == 0 for every in _SPARED[rung.number : rung.number + 1])
    return bool((is_ahead or is_spared) and np.sum(tied & went_on) <= _SHARE * np.sum(tied))


def _ranks(losses: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """How many of the sorted `rivals` (k, m) dominate each of `losses` (n, m)."""
    if losses.shape[1] == 1:
        return np.searchsorted(rivals[:, 0], losses[:, 0])
    return np.array(
        [np.sum((rivals <= at).all(axis=1) & (rivals < at).any(axis=1)) for at in losses]
    )
