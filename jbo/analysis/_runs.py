"""Statistics and tables of a sweep's runs."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np

from jbo._core.checks import as_float
from jbo.host._archive import is_key

_RESAMPLES = 2000


@dataclasses.dataclass(frozen=True)
class Summary:
    """An `estimate`, between the `lower` and `upper` ends of its bootstrap interval."""

    estimate: Any
    lower: Any
    upper: Any


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The first strategy's share of pairs, `win`, and the median `difference`, first minus second.

    Each is a `Summary`, and a tie counts half. `p_value` is the two-sided sign test's, that neither
    wins more often.
    """

    win: Summary
    difference: Summary
    p_value: Any


def summarize(
    regret: Any, *, statistic: Literal["median", "mean"] = "median", confidence: float = 0.95
) -> Summary:
    """The `statistic` of `regret` (runs, ...) over runs, with its percentile bootstrap interval.

    NaN, as in `best_so_far` before anything is found, counts as an infinite regret.

    >>> float(jbo.analysis.summarize([0.1, 0.2, 0.4, 0.8, float("nan")]).estimate)
    0.4
    """
    if statistic not in ("median", "mean"):
        raise ValueError(f"statistic must be 'median' or 'mean', not {statistic!r}")
    ranked = np.sort(_runs(regret, "regret"), axis=0)
    count = len(ranked)

    def of(rows: np.ndarray) -> np.ndarray:
        # Every column is sorted, so its middle values are at the middle row numbers.
        middle = np.sort(rows)[[(count - 1) // 2, count // 2]]
        with np.errstate(invalid="ignore"):  # between -inf and inf, NaN is the answer
            return ranked[middle if statistic == "median" else rows].mean(axis=0)

    return bootstrap(of, count, confidence)


def bootstrap(statistic: Callable[[np.ndarray], Any], count: int, confidence: float) -> Summary:
    """Of a `statistic` of some row numbers, under `count`."""
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, not {confidence!r}")
    rng, tails = np.random.default_rng(0), ((1 - confidence) / 2, (1 + confidence) / 2)
    resampled = [statistic(rng.integers(count, size=count)) for _ in range(_RESAMPLES)]
    return Summary(
        statistic(np.arange(count)), *np.quantile(resampled, tails, axis=0, method="nearest")
    )


def compare(first: Any, second: Any, *, confidence: float = 0.95) -> Comparison:
    """Two strategies' regrets (runs, ...), paired: run i of each had the same key.

    >>> float(jbo.analysis.compare([1, 2, 3, 4], [2, 3, 3, 1]).win.estimate)
    0.625
    """
    from scipy.stats import binom  # slow to import

    first, second = _runs(first, "first"), _runs(second, "second")
    if first.shape != second.shape:
        raise ValueError(f"paired runs must have one shape, not {first.shape} and {second.shape}")
    difference = np.subtract(first, second, where=first != second, out=np.zeros_like(first))
    wins, losses = np.sum(difference < 0, axis=0), np.sum(difference > 0, axis=0)
    return Comparison(
        win=summarize((1 - np.sign(difference)) / 2, statistic="mean", confidence=confidence),
        difference=summarize(difference, confidence=confidence),
        p_value=np.minimum(2 * binom.cdf(np.minimum(wins, losses), wins + losses, 0.5), 1),
    )


def table(inputs: Any = None, /, **outputs: Any) -> Any:
    """A tidy DataFrame of a sweep: a column for each leaf of `inputs`, and for each output.

    With outputs (runs,) a row is a run. With any (runs, steps), a row is a `step`, counted from 1.

    >>> inputs = jbo.grid(seed=range(2), beta=[1.0, 4.0])
    >>> list(jbo.analysis.table(inputs, regret=jnp.ones((4, 10))))
    ['run', 'step', 'beta', 'seed', 'regret']
    """
    import pandas as pd

    def is_column(node: Any) -> bool:
        return isinstance(node, list)

    named = inputs if inputs is None or isinstance(inputs, dict) else {"input": inputs}
    settings, results = (
        {
            jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
            for path, leaf in jax.tree_util.tree_leaves_with_path(tree, is_leaf=is_column)
            if not is_key(leaf)
        }
        for tree in (named, outputs)
    )
    shapes = {name: column.shape for name, column in results.items()}
    shape = max(shapes.values(), key=len, default=())
    if len(shape) not in (1, 2) or not set(shapes.values()) <= {shape, shape[:1]}:
        raise ValueError(f"outputs must be named arrays (runs,) or (runs, steps), not {shapes}")
    if wrong := [name for name, column in settings.items() if column.shape[:1] != shape[:1]]:
        raise ValueError(f"the input {wrong[0]} must have one entry for each of {shape[0]} runs")
    run, *step = np.indices(shape).reshape(len(shape), -1)
    columns: list[tuple[str, Any]] = [("run", run), *(("step", index + 1) for index in step)]
    columns += [(name, list(c[run]) if c.ndim > 1 else c[run]) for name, c in settings.items()]
    columns += [(name, c.ravel() if c.ndim > 1 else c[run]) for name, c in results.items()]
    if len(dict(columns)) < len(columns):
        raise ValueError(f"two columns share a name: {[name for name, _ in columns]}")
    return pd.DataFrame(dict(columns))


def _runs(values: Any, name: str) -> np.ndarray:
    values = np.asarray(as_float(values, name), float)
    if not values.ndim or not len(values):
        raise ValueError(f"{name} must have shape (runs, ...), not {values.shape}")
    return np.where(np.isnan(values), np.inf, values)
