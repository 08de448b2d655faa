"""How good the optima are."""

from functools import partial
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

import jbo
from benchmarks import records
from benchmarks.comparison import report
from benchmarks.measuring import header, row
from benchmarks.peers import regret_of
from benchmarks.problems import SUITES
from benchmarks.runs import regret_curves
from jbo.acquisitions import Thompson
from jbo.baselines import CMAES, TPE, Sobol

FIGURE = Path(__file__).parents[1] / "docs" / "images" / "yardstick.png"


def compare(suite, seeds, peers, strategy=None):
    """Print the tables, and return every curve. `peers` maps each to its number of seeds."""
    curves = {}
    for name, problem in SUITES[suite].items():
        curves[name] = {"jbo": regret_curves(problem, seeds, strategy)} | {
            peer: records.curves(suite, peer, name, count, partial(regret_of, peer, problem))
            for peer, count in peers.items()
        }
        jax.clear_caches()  # a process may map only so many compiled programs
    report(curves)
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


def kinds():
    compare("kinds", 32, {"optuna": 12})


def unseen():
    compare("unseen", 32, {"optuna": 12})


def harder_peers():
    """Their runs are recorded from their own environments: see docs/development.md."""
    compare("yardstick", 64, {"ax": 2, "hebo": 1, "vizier": 1})


def baselines():
    """Each is jbo here, and the peer is its reference."""
    for peer, strategy in {"sobol": Sobol(), "cma": CMAES(), "tpe": TPE()}.items():
        compare("yardstick", 128, {peer: 32}, strategy)
        print()


def rover():
    compare("rover", 8, {"botorch": 2, "cma": 16, "random": 16})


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
