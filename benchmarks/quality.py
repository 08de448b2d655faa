"""How good the optima are. A cell is a median final regret, with jbo's win on it in brackets."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import jbo
from benchmarks import records
from benchmarks.measuring import header, row
from benchmarks.peers import regret_of
from benchmarks.problems import SUITES
from benchmarks.runs import regret_curves
from benchmarks.scoring import win_rate
from jbo.acquisitions import Thompson

FIGURE = Path(__file__).parents[1] / "docs" / "images" / "yardstick.png"


def compare(suite, seeds, peers, strategy=None):
    """Print the table, and return every curve. `peers` maps each to its number of seeds."""
    header("Problem", "jbo", *peers)
    curves, wins = {}, []
    for name, problem in SUITES[suite].items():
        ours = regret_curves(problem, seeds, strategy)
        theirs = {
            peer: records.curves(suite, peer, name, count, partial(regret_of, peer, problem))
            for peer, count in peers.items()
        }
        wins.append([win_rate(ours[:, -1], runs[:, -1]) for runs in theirs.values()])
        medians = (np.median(runs[:, -1]) for runs in theirs.values())
        cells = (f"{m:.3g} ({win:.2f})" for m, win in zip(medians, wins[-1], strict=True))
        row(name, np.median(ours[:, -1]), *cells)
        curves[name] = {"jbo": ours, **theirs}
    row("mean win", "", *(f"{win:.2f}" for win in np.mean(wins, axis=0)))
    return curves


def yardstick():
    curves = compare("yardstick", 64, {"optuna": 16, "botorch": 16, "random": 16})
    figure = Figure(figsize=(9, 7), layout="constrained")
    for ax, (name, by_method) in zip(figure.subplots(3, 3).flat, curves.items(), strict=True):
        for method, regret in by_method.items():
            jbo.plot.regret(regret, label=method, ax=ax)
        ax.set(title=name, xlabel="", ylabel="")
        ax.get_legend().set_visible(ax is figure.axes[0])
    figure.supxlabel("evaluations")
    figure.supylabel("median regret, with its 95% interval")
    figure.savefig(FIGURE, dpi=90)


def wide():
    compare("wide", 32, {"optuna": 8})


def campaigns():
    compare("campaigns", 16, {"botorch": 8})


def high_dimensions():
    linear = jbo.models.BayesianLinear(features=jbo.features.Spherical())
    for label, strategy in {
        "Gaussian process": jbo.BayesOpt(),
        "Gaussian process, trust region": jbo.TrustRegion(),
        "Gaussian process, trust region, Thompson": jbo.TrustRegion(acquisition=Thompson()),
        "Linear model": jbo.BayesOpt(model=linear),
        "Linear model, trust region": jbo.TrustRegion(model=linear),
    }.items():
        print(f"\n{label}\n")
        curves = compare("high_dimensions", 32, {"botorch": 5, "cma": 16, "random": 16}, strategy)
        print()
        header("Problem", "jbo after 100", "After 250")
        for name, by_method in curves.items():
            row(name, *np.median(by_method["jbo"][:, [99, 249]], axis=0))
