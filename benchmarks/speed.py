"""What a run costs beside the peers, in one process."""

import math

import jax
import numpy as np

import jbo
from benchmarks.measuring import header, row, seconds
from benchmarks.peers import regret_of
from benchmarks.problems import SUITES
from benchmarks.runs import run_of


def compare(suite, peers, seeds, peer_seeds):
    """jbo's cost is a second sweep's, over its seeds. A peer's is that of its fastest run."""
    header("Problem", "Compile, s", "Run, ms", *(f"{p}: s, ratio, runs to overtake" for p in peers))
    ratios = []
    for peer in peers:  # so that no import is timed
        regret_of(peer, SUITES["yardstick"]["branin"], 0)
    for name, problem in SUITES[suite].items():
        run = run_of(problem)
        first, second = (seconds(jbo.sweep, run, k * seeds + np.arange(seeds)) for k in (0, 1))
        jax.clear_caches()
        start, ours = first - second, second / seeds
        theirs = [min(seconds(regret_of, p, problem, s) for s in range(peer_seeds)) for p in peers]
        ratios.append([cost / ours for cost in theirs])
        cells = (f"{t:.3g}, {t / ours:.0f}×, {math.ceil(start / (t - ours))}" for t in theirs)
        row(name, start, 1e3 * ours, *cells)
    row("geometric mean", "", "", *(f"{r:.0f}×" for r in np.exp(np.log(ratios).mean(axis=0))))


def yardstick_speed():
    compare("yardstick", ["optuna", "botorch"], seeds=32, peer_seeds=2)


def campaign_speed():
    compare("campaigns", ["botorch"], seeds=8, peer_seeds=1)
