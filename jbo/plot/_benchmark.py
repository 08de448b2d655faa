"""Pictures of a benchmark, as papers have them. A strategy has one colour in all of them."""

import math
from typing import Any, Literal

import numpy as np

from jbo import analysis
from jbo._core.checks import check_type
from jbo.benchmarking._found import Benchmark
from jbo.plot._axes import or_new, readable
from jbo.plot._results import band, legend, scale_of_regret

_MAX_PANELS = 120
_COSTS_SHOWN = 100

Statistic = Literal["median", "mean"]
Axis = Literal["evaluations", "cost"]


def benchmark(
    found: Benchmark, *, statistic: Statistic = "median", by: Axis = "evaluations"
) -> Any:
    """A new figure, with the regret on each problem in a panel, in 95% bootstrap bands.

    With a `Fidelity` or costs, draw it `by="cost"`. A run's curve ends where its budget did.

    >>> strategies = {"TPE": jbo.baselines.TPE(), "Sobol": jbo.baselines.Sobol()}
    >>> found = jbo.benchmark(jbo.problems.suite("shifted"), strategies, budget=20, seeds=8)
    >>> len(jbo.plot.benchmark(found).axes)
    4
    """
    from matplotlib.ticker import LogFormatter  # an extra, so not at import

    check_type(found, Benchmark, "found")
    figure = _panels(found, found.regret, list(range(len(found.problems))), statistic, by)
    for ax in figure.axes:
        ax.set_yscale(scale := scale_of_regret(ax))
        if scale == "log":
            ax.yaxis.set_minor_formatter(LogFormatter())  # 60, which is shorter than 6 × 10¹
    figure.supylabel(f"{statistic} regret")
    return figure


def hypervolume(
    found: Benchmark, *, statistic: Statistic = "median", by: Axis = "evaluations"
) -> Any:
    """As `benchmark`, for the hypervolume on each problem that has several objectives."""
    check_type(found, Benchmark, "found")
    if not (shown := [i for i, count in enumerate(found.num_objectives) if count > 1]):
        raise ValueError("no problem has several objectives")
    figure = _panels(found, found.value, shown, statistic, by)
    figure.supylabel(f"{statistic} hypervolume")
    return figure


def rank(found: Benchmark, *, ax: Any = None) -> Any:
    """`analysis.rank` by evaluation, with its intervals."""
    ranks, ax = analysis.rank(found), or_new(ax)
    _lines(ax, found, _evaluations(found), ranks)
    ax.set(xlabel="evaluations", ylabel="mean rank (1 is best)")
    return ax


def targets_reached(found: Benchmark, targets: Any = None, *, ax: Any = None) -> Any:
    """`analysis.targets_reached`, as COCO draws it: by the logarithm of evaluations per input.

    If the problems' dimensions differ, it is by evaluations.
    """
    shares, ax = analysis.targets_reached(found, targets), or_new(ax)
    dim = found.dims[0] if len(set(found.dims)) == 1 else 1
    _lines(ax, found, _evaluations(found) / dim, shares)
    name = "evaluations" + " / dimension" * (dim > 1)
    ax.set(xlabel=name, xscale="log", ylabel="share of targets reached")
    ax.set_ylim(bottom=0)
    return ax


def _evaluations(found: Benchmark) -> np.ndarray:
    return np.arange(found.regret.shape[-1]) + 1


def _style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": ["-", "--", ":", "-."][index // 10 % 4]}


def _lines(ax: Any, found: Benchmark, steps: np.ndarray, summary: analysis.Summary) -> None:
    rows = zip(found.strategies, summary.estimate, summary.lower, summary.upper, strict=True)
    for i, (name, *curves) in enumerate(rows):
        band(ax, steps, analysis.Summary(*curves), str(name), **_style(i))
    legend(ax, ax)


def _panels(found: Benchmark, curves: np.ndarray, shown: list[int], statistic: Any, by: str) -> Any:
    import matplotlib.pyplot as plt  # an extra, so not at import

    if by not in ("evaluations", "cost"):
        raise ValueError(f"by must be 'evaluations' or 'cost', not {by!r}")
    if len(shown) > _MAX_PANELS:
        raise ValueError(f"{len(shown)} panels are over the limit of {_MAX_PANELS}: use plot.rank")
    columns = len(shown) if len(shown) < 4 else math.ceil(math.sqrt(len(shown)))
    columns += columns > 2 and len(shown) % columns > 0 and len(shown) % (columns + 1) == 0
    rows = math.ceil(len(shown) / columns)
    figure = plt.figure(
        figsize=(max(2.6 * columns, 6), max(2.1 * rows + 0.8, 3.6)), layout="constrained"
    )
    titles = readable(str(found.problems[p]) for p in shown)
    for place, (p, title) in enumerate(zip(shown, titles, strict=True), start=1):
        ax = figure.add_subplot(rows, columns, place)
        for s, (name, ok) in enumerate(zip(found.strategies, found.ok[p], strict=True)):
            steps, runs = _evaluations(found), curves[p, s, ok]
            if by == "cost" and ok.any():
                steps, runs = _by_cost(found.cost[p, s, ok], runs)
            blank = analysis.Summary(*np.full((3, len(steps)), np.nan))
            band(
                ax,
                steps,
                analysis.summarize(runs, statistic=statistic) if ok.any() else blank,
                str(name),
                **_style(s),
            )
        broken = np.sum(~found.ok[p])
        ax.set_title(
            f"{title} ({broken} broke)" if broken else title, fontsize=10, parse_math=False
        )
    figure.supxlabel(by)
    legend(
        figure,
        figure.axes[0],
        loc="outside upper center",
        ncols=min(len(found.strategies), max(columns, 3)),
    )
    return figure


def _by_cost(costs: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At common costs, over the range that every run has covered."""
    steps = np.linspace(costs[:, 0].max(), costs[:, -1].min(), _COSTS_SHOWN)
    counts = np.array([np.searchsorted(spent, steps, side="right") for spent in costs])
    return steps, np.take_along_axis(runs, np.maximum(counts - 1, 0), axis=1)
