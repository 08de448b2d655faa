"""What a run costs beside the peers, in one process."""

import math
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import jax
import numpy as np

import jbo
from benchmarks.measuring import header, in_new_process, row, seconds
from benchmarks.peers import regret_of
from benchmarks.problems import SUITES
from benchmarks.problems.problem import Problem
from benchmarks.runs import run_of

MANUAL = Path(__file__).parents[1] / "docs" / "index.md"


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


def botorch_seconds(functions):
    """Of one run on each of BBOB's `functions`, after one that imports."""

    def run(function):
        f = jax.jit(jbo.problems.bbob(function, dim=5, key=jax.random.key(0)).__call__)
        f(np.zeros(5))
        problem = Problem(lambda u, _: float(f(10 * u - 5)), dim=5, budget=60)
        return seconds(regret_of, "botorch", problem, 0)

    regret_of("botorch", SUITES["yardstick"]["branin"], 0)
    return list(map(run, functions))


def comparison():
    """The manual's first example, from a cold start, and what one BoTorch strategy would take."""
    script = re.search(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.S)[1]
    with tempfile.TemporaryDirectory() as folder:
        ours = seconds(
            partial(subprocess.run, [sys.executable, "-c", script], cwd=folder, check=True)
        )
    theirs = in_new_process(botorch_seconds, list(range(2, 25, 3)), cores=1)
    header("jbo: 3,840 runs, s", "BoTorch: a run on one core, s", "Range", "768 on two, minutes")
    row(
        ours,
        np.mean(theirs),
        f"{min(theirs):.3g} to {max(theirs):.3g}",
        np.mean(theirs) * 768 / 120,
    )
