"""Plan the sweeps, run them, and turn their losses into regrets."""

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jbo._core.checks import as_count, check_size, check_type, float_dtype
from jbo._core.modes import with_blanks
from jbo.benchmarking._found import Benchmark
from jbo.benchmarking._instances import (
    Instances,
    instances_of,
)
from jbo.benchmarking._plans import plans
from jbo.host._archive import resolved
from jbo.host._progress import progress_bar
from jbo.strategies import Strategy

_ROUNDING = 1e-5  # of a minimum, or of the usual distance from it
_PROGRAMS_KEPT = 16  # each takes a thousand or so of the 65,530 memory maps that Linux allows


@with_blanks
def benchmark(
    problems: Mapping[Any, Any],
    strategies: Mapping[Any, Strategy],
    *,
    budget: int,
    seeds: Any = 32,
    batch_size: int = 1,
    checkpoint: str | os.PathLike[str] | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool | None = None,
) -> Benchmark:
    """`minimize` each of the named `problems` by each of the named `strategies`, from each seed.

    A problem is a `problems.Problem`, or a traceable function from a key to one, which gives each
    seed its own instance. `seeds` is a count, or the seeds themselves. Strategies are paired: with
    one seed they meet the same instance and the same noise. Problems of one shape share a compiled
    program, and so do strategies that differ only in numbers.

    Regret is that of the best true value among the feasible trials at the upper level; or with
    several objectives, the gap in hypervolume. A run whose model or proposal was not finite gives a
    warning, and counts in no statistic. `checkpoint`, `devices` and `progress` are as for `sweep`,
    but a checkpoint may hold many experiments: only those that have changed are run again.

    >>> strategies = {"TPE": jbo.baselines.TPE(), "Sobol": jbo.baselines.Sobol()}
    >>> found = jbo.benchmark(jbo.problems.suite("shifted"), strategies, budget=20, seeds=8)
    >>> found.regret.shape
    (4, 2, 8, 20)
    """
    _check_names(problems, "problems")
    _check_names(strategies, "strategies")
    for name, strategy in strategies.items():
        check_type(strategy, Strategy, f"strategies[{name!r}]")
    budget, batch_size = as_count(budget, "budget"), as_count(batch_size, "batch_size")
    seeds = seeds if isinstance(seeds, range) or np.ndim(seeds) else range(as_count(seeds, "seeds"))
    shape = len(problems), len(strategies), len(seeds), budget
    check_size(8 * math.prod(shape), f"A benchmark of shape {shape}", "run it in parts")
    seeds, folder = _as_seeds(seeds), None if checkpoint is None else resolved(checkpoint)
    if folder and folder.is_file():
        raise ValueError(f"{folder} is a file: a benchmark's checkpoint is a directory")

    directory = None if folder is None else folder.joinpath
    loss, cost, ok = np.empty(shape), np.empty(shape), np.empty(shape[:3], bool)
    with progress_bar(progress, total=ok.size, initial=0, unit="run") as bar:
        instances = instances_of(problems, seeds, devices)
        # Everything is traced first, so that a pair which cannot run is refused at once.
        planned = list(plans(instances, strategies, seeds, budget, batch_size, devices))
        while planned:
            places, runs = planned.pop(0)
            loss[places], cost[places], ok[places] = runs.run(bar, directory)
            if planned and len(planned) % _PROGRAMS_KEPT == 0:
                jax.clear_caches()
    loss[~ok] = cost[~ok] = np.nan
    objectives = tuple(one.num_objectives for one in instances.values())
    found = Benchmark(
        problems=tuple(problems),
        strategies=tuple(strategies),
        seeds=tuple(seeds.tolist()),
        regret=np.stack(list(map(_regret, instances, instances.values(), loss))),
        value=np.where(np.reshape(objectives, (-1, 1, 1, 1)) > 1, np.abs(loss), loss),
        cost=cost,
        ok=ok,
        dims=tuple(one.stack.space.dim for one in instances.values()),
        num_objectives=objectives,
    )
    _report_broken(found)
    return found


def _check_names(given: Any, what: str) -> None:
    if not isinstance(given, Mapping):
        raise TypeError(f"{what} must be a dict that gives each a name, not {given!r:.80}")
    if not given:
        raise ValueError(f"{what} is empty")


def _as_seeds(seeds: Any) -> np.ndarray:
    numbers = np.asarray(seeds)
    if not (numbers.ndim == 1 and numbers.dtype.kind in "iu" and len(numbers)):
        raise ValueError(f"seeds must be a count, or a list of integers, not {seeds!r:.80}")
    if numbers.min() < 0 or numbers.max() >= 2**31 or len(np.unique(numbers)) < len(numbers):
        raise ValueError(f"seeds must all differ, and lie from 0 to 2**31 - 1: {seeds!r:.80}")
    return numbers.astype(np.int32)


def _regret(name: Any, instances: Instances, loss: np.ndarray) -> np.ndarray:
    """Of one problem's `loss` (strategies, seeds, budget)."""
    stack, finite = instances.stack, np.where(np.isfinite(loss), loss, np.nan)
    best = np.fmin.reduce(finite.swapaxes(0, 1).reshape(instances.count, -1), axis=1)
    if (stated := stack.minimum if stack.hypervolume is None else -stack.hypervolume) is not None:
        stated = np.asarray(stated, float_dtype()).astype(float)  # rounded as the values are
        size = np.fmax(np.abs(stated), np.fmin(np.fmax.reduce(np.abs(finite), axis=None), 1))
        if (is_beaten := best < stated - _ROUNDING * size).any():
            warnings.warn(
                f"runs on {name!r} beat its stated optimum, by up to "
                f"{np.nanmax(stated - best):.3g}: regret is measured from the best of them",
                RuntimeWarning,
                stacklevel=4,
            )
        best = np.where(is_beaten, best, stated)
    return np.maximum(loss - np.nan_to_num(best)[:, None], 0)


def _report_broken(found: Benchmark) -> None:
    counts = []
    for name, broken in zip(found.strategies, ~found.ok.swapaxes(0, 1), strict=True):
        if where := [found.problems[p] for p in np.flatnonzero(broken.any(axis=1))]:
            counts.append(f"{np.sum(broken)} of {name!r}, on {where!s:.200}")
    if counts:
        warnings.warn(
            f"some runs broke, and count in no statistic: {'; '.join(counts)}. "
            "The result's ok says which, and jbo.minimize with one's key names the cause",
            RuntimeWarning,
            stacklevel=4,
        )
