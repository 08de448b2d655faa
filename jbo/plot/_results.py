"""Pictures of what runs found."""

from typing import Any, Literal

import numpy as np

from jbo._core.checks import as_float, check_type
from jbo.analysis import Summary, summarize
from jbo.loop._result import Result
from jbo.loop._state import objective_of
from jbo.plot._axes import coordinates, or_new, title_of
from jbo.rows._rows import Status

_STYLES: dict[str, dict[str, Any]] = {
    "done": {"color": "C0", "zorder": 3},
    "stopped": {"color": "0.6", "marker": ".", "linewidth": 0.7},
    "failed": {"color": "C3", "marker": "x", "linewidth": 0.7},
    "pending": {"color": "C1", "linestyle": "--"},
    "cancelled": {"color": "0.8", "linestyle": ":"},
}


def regret(
    curves: Any,
    *,
    label: str | None = None,
    statistic: Literal["median", "mean"] = "median",
    color: Any = None,
    ax: Any = None,
) -> Any:
    """The `statistic` of regret `curves` (runs, evaluations), in its 95% bootstrap band.

    The scale is logarithmic, unless a curve on the axes falls below zero. The `label` is shown as
    it is: for mathematics, call `ax.legend()` afterwards.

    >>> ax = jbo.plot.regret([[3.0, 2.0, 0.1], [4.0, 1.0, 1.0]], label="UCB")
    """
    curves = np.atleast_2d(as_float(curves, "curves"))
    if curves.ndim != 2:
        raise ValueError(f"curves must have shape (runs, evaluations), not {curves.shape}")
    ax = or_new(ax)
    band(ax, np.arange(curves.shape[1]) + 1, summarize(curves, statistic=statistic), label, color)
    ax.set(xlabel="evaluations", ylabel=f"{statistic} regret", yscale=scale_of_regret(ax))
    if label is not None:
        legend(ax, ax)
    return ax


def band(
    ax: Any, steps: Any, summary: Summary, label: str | None, color: Any, **style: Any
) -> None:
    (line,) = ax.plot(
        steps, summary.estimate, color=color, label=label, gid=label and "labelled", **style
    )
    ax.fill_between(steps, summary.lower, summary.upper, color=line.get_color(), alpha=0.2, lw=0)


def scale_of_regret(ax: Any) -> str:
    """A regret may dip under zero by rounding, or because the minimum is an estimate."""
    low, high = np.nan_to_num(ax.dataLim.intervaly)
    return "log" if high > 0 and low > -1e-3 * high else "linear"


def legend(owner: Any, ax: Any, **place: Any) -> None:
    """Of the lines on `ax`, whose labels are plain text, even if they begin with an underscore."""
    lines = [one for one in ax.lines if one.get_gid() or one.get_label()[:1] != "_"]
    for text in owner.legend(lines, [one.get_label() for one in lines], **place).get_texts():
        text.set_parse_math(False)


def curves(result: Result, *, objective: int | str = 0, ax: Any = None) -> Any:
    """Each trial's reports to a `Study`, against their level. A cross marks where one diverged.

    >>> study = jbo.Study({"rate": jbo.spaces.Real(0, 1), "epoch": jbo.spaces.Fidelity(1, 9)})
    >>> found = study.optimize(lambda x: (x["rate"] + 1 / n for n in range(1, 10)), budget=5)
    >>> ax = jbo.plot.curves(found)
    """
    check_type(result, Result, "result")
    if (reports := result.history.curves) is None:
        raise ValueError("there are no curves: those come from study.report, or from a generator")
    space, ax, named = result.state.space, or_new(ax), set()
    top, history = reports["level"].max(), result.history
    objective = objective_of(result.state, objective)
    values = reports["value"].reshape(len(reports["trial"]), -1)
    is_shown = ~np.isnan(values[:, objective]) | ~np.isfinite(values).any(axis=1)  # or unmeasured
    reports = {k: v[is_shown] for k, v in (reports | {"value": values[:, objective]}).items()}
    for trial in np.unique(reports["trial"]):
        level, value = (reports[name][reports["trial"] == trial] for name in ("level", "value"))
        kind = Status(int(history.status[trial])).name.lower()
        kind = "stopped" if kind == "done" and level[-1] < top else kind
        is_sound = np.logical_and.accumulate(np.isfinite(value))
        label = None if kind in named else kind
        ax.plot(
            level[is_sound],
            value[is_sound],
            markevery=[-1] * bool(is_sound[0]),
            label=label,
            **_STYLES[kind],
        )
        named.add(kind)
    ax.set_xlabel("level")
    ax.set_ylabel(title_of(result.state, objective), parse_math=False)
    if space.level is not None:
        coordinates(space)[space.level].label(ax, "x")
    ax.legend()
    return ax


def pareto(result: Result, *, objectives: tuple[Any, Any] = (0, 1), ax: Any = None) -> Any:
    """One run's trials in the plane of two `objectives`, with the feasible front marked.

    >>> state = jbo.init(jbo.spaces.Box(0, 1), key=jax.random.key(0), capacity=3, num_objectives=2)
    >>> state = jbo.observe(state, [0.1, 0.5, 0.9], [[1, 3], [2, 2], [3, 3]])
    >>> ax = jbo.plot.pareto(jbo.result(state))
    """
    check_type(result, Result, "result")
    history = result.history
    if history.pareto is None or history.pareto.ndim != 1:
        raise ValueError("a Pareto front needs one run with several objectives")
    objectives = (
        objective_of(result.state, objectives[0]),
        objective_of(result.state, objectives[1]),
    )
    values, front = np.asarray(history.value)[:, objectives], np.asarray(history.pareto)
    done, ax = np.asarray(history.status) == Status.DONE, or_new(ax)
    feasible = np.asarray(result.state.rows.feasible)[: len(done)]
    for name, rows, style in [
        ("infeasible", done & ~feasible, {"marker": "x", "color": "0.6"}),
        ("dominated", feasible & ~front, {"color": "0.6"}),
        ("Pareto front", front, {"color": "C0"}),
    ]:
        if rows.any():
            ax.scatter(*values[rows].T, s=20, label=name, **style)
    for axis, i in zip((ax.xaxis, ax.yaxis), objectives, strict=True):
        axis.set_label_text(title_of(result.state, i, f"objective {i}"), parse_math=False)
    if done.any():
        ax.legend()
    return ax
