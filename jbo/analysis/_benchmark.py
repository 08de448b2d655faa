"""Statistics across a benchmark's problems. A run that broke counts in none of them."""

import itertools
from typing import Any

import numpy as np

from jbo._core.checks import as_count, as_setting, check_type
from jbo.analysis._runs import Summary, bootstrap
from jbo.benchmarking._found import Benchmark

_COCO_TARGETS = 10 ** np.linspace(2, -8, 51)
_OVERALL = "all problems"


def rank(found: Benchmark, *, confidence: float = 0.95) -> Summary:
    """Each strategy's mean rank (strategies, budget) over the problems and seeds; 1 is the best.

    A rank is 1 plus the number of rivals with a lower regret, and a tie counts half. Two strategies
    are compared on the runs in which neither broke. The interval is a bootstrap over the seeds.

    >>> strategies = {"TPE": jbo.baselines.TPE(), "Sobol": jbo.baselines.Sobol()}
    >>> found = jbo.benchmark(jbo.problems.suite("shifted"), strategies, budget=20, seeds=8)
    >>> jbo.analysis.rank(found).estimate.shape
    (2, 20)
    """
    check_type(found, Benchmark, "found")
    return _rank(found.regret, found.ok, confidence)


def _rank(regret: np.ndarray, ok: np.ndarray, confidence: float) -> Summary:
    count, seeds = ok.shape[1:]
    ranks = np.ones((seeds, count, regret.shape[-1]))
    for own, rival in itertools.permutations(range(count), 2):
        both = ok[:, own] & ok[:, rival]
        lost = _share_lost(regret[:, own], regret[:, rival])
        ranks[:, own] += _by_seed(lost, both) if both.any() else 0
    ranks[:, ~ok.any(axis=(0, 2))] = np.nan
    return _mean_over_seeds(ranks, confidence)


def _share_lost(own: np.ndarray, rival: np.ndarray) -> np.ndarray:
    return (own > rival) + (own == rival) / 2


def _by_seed(values: np.ndarray, ok: np.ndarray) -> np.ndarray:
    """From (problems, seeds, budget) to (seeds, budget). A gap is filled by its problem's mean."""
    values, ok = values[ok.any(axis=1)], ok[ok.any(axis=1), :, None]
    return np.where(ok, values, values.mean(axis=1, where=ok, keepdims=True)).mean(axis=0)


def _mean_over_seeds(values: np.ndarray, confidence: float) -> Summary:
    count = len(values)
    return bootstrap(
        lambda rows: np.tensordot(np.bincount(rows, minlength=count), values, 1) / count,
        count,
        confidence,
    )


def targets_reached(found: Benchmark, targets: Any = None, *, confidence: float = 0.95) -> Summary:
    """The share (strategies, budget) of the `targets` that a run's regret has come down to.

    It is averaged over problems and seeds. By default they are COCO's 51, from 100 down to 1e-8,
    which suit BBOB. The interval is a bootstrap over the seeds.
    """
    check_type(found, Benchmark, "found")
    targets = np.sort(
        as_setting(_COCO_TARGETS if targets is None else targets, "targets"), axis=None
    )
    if not len(targets):
        raise ValueError("targets is empty")
    shares = np.full((len(found.seeds), len(found.strategies), found.regret.shape[-1]), np.nan)
    for i in np.flatnonzero(found.ok.any(axis=(0, 2))):
        reached = 1 - np.searchsorted(targets, found.regret[:, i]) / len(targets)
        shares[:, i] = _by_seed(reached, found.ok[:, i])
    return _mean_over_seeds(shares, confidence)


def _after(found: Benchmark, evaluations: int | None) -> np.ndarray:
    check_type(found, Benchmark, "found")
    budget = found.regret.shape[-1]
    if evaluations is not None and as_count(evaluations, "evaluations") > budget:
        raise ValueError(f"evaluations must be at most the budget of {budget}, not {evaluations}")
    return found.regret[..., (evaluations or budget) - 1]


def medians(found: Benchmark, *, evaluations: int | None = None) -> Any:
    """A DataFrame of the median regret after `evaluations`, or all: problems by strategies.

    Its last rows are the mean rank, and the number of runs that broke, if any did. For a paper,
    call its `to_latex(float_format="%.3g", escape=True)`.
    """
    import pandas as pd

    regret = _after(found, evaluations)
    rows = [
        [np.median(runs[ok]) if ok.any() else np.nan for runs, ok in zip(*problem, strict=True)]
        for problem in zip(regret, found.ok, strict=True)
    ]
    last = {"mean rank": _rank(regret[..., None], found.ok, 0.95).estimate[:, 0]}
    if not found.ok.all():
        last["runs that broke"] = np.sum(~found.ok, axis=(0, 2))
    index, columns = (
        pd.Index(names, tupleize_cols=False)
        for names in ([*found.problems, *last], found.strategies)
    )
    return pd.DataFrame([*rows, *last.values()], index, columns)


def paired_tests(found: Benchmark, *, against: Any = None, evaluations: int | None = None) -> Any:
    """A DataFrame that compares each two strategies, or each `against` one, after `evaluations`.

    A row has the `problem`, the `first` and `second` strategy, the number of `pairs` of runs, and
    the share of them that the first won, `win`. `p_value` is SciPy's two-sided Wilcoxon signed-rank
    test of the differences in regret, and `corrected` allows for the number of tests by Holm's
    method. With several problems, the last rows are of "all problems": those test the problems'
    wins against a half, and are corrected among themselves.
    """
    import pandas as pd

    regret, names = _after(found, evaluations), found.strategies
    if against is not None and against not in names:
        raise ValueError(f"against must be one of {list(names)}, not {against!r}")
    if len(names) < 2:
        raise ValueError("a paired test needs two strategies")
    pairs = list(itertools.combinations(range(len(names)), 2))
    if against is not None:
        pairs = [(i, names.index(against)) for i, name in enumerate(names) if name != against]
    each, overall = [], []
    for i, j in pairs:
        wins = []
        for problem, runs, ok in zip(found.problems, regret, found.ok, strict=True):
            first, second = runs[[i, j]][:, ok[i] & ok[j]]
            gaps = np.subtract(first, second, where=first != second, out=np.zeros_like(first))
            wins.append(_mean(_share_lost(second, first)))
            each.append((problem, names[i], names[j], len(gaps), wins[-1], _signed_rank(gaps)))
        known = np.array(wins)[~np.isnan(wins)]
        overall.append(
            (
                _OVERALL,
                names[i],
                names[j],
                len(known),
                _mean(known),
                _signed_rank((known - 0.5).round(12)),
            )
        )
    columns = ["problem", "first", "second", "pairs", "win", "p_value"]
    tables = [
        pd.DataFrame(rows, columns=columns) for rows in [each, overall][: len(found.problems)]
    ]
    return pd.concat(
        [t.assign(corrected=_holm(t.p_value.to_numpy())) for t in tables], ignore_index=True
    )


def _mean(values: np.ndarray) -> float:
    return values.mean() if len(values) else np.nan


def _signed_rank(differences: np.ndarray) -> float:
    from scipy.stats import wilcoxon  # slow to import

    if not differences.any():
        return 1.0 if len(differences) else np.nan
    return wilcoxon(differences.clip(-1e300, 1e300)).pvalue


def _holm(p: np.ndarray) -> np.ndarray:
    order, count = np.argsort(p), np.sum(~np.isnan(p))
    stepped = np.maximum.accumulate((count - np.arange(len(p))) * p[order])
    return np.minimum(stepped, 1)[np.argsort(order)]
