"""Many seeds on awkward objectives: does any run propose an invalid point?"""

import jax
import numpy as np

import jbo
from benchmarks.measuring import header, row
from benchmarks.problems.awkward import AWKWARD, awkward


def proposals(run):
    space, key = jbo.spaces.Box([0, 0], [1, 1]), jax.random.key(run["seed"])
    found = jbo.minimize(awkward, space, key=key, budget=30, args=(run["kind"],))
    return found.history.x, found.state  # the sweep raises if a state is flagged


def robustness():
    header("Objective", "Runs", "NaN proposals", "Out of bounds", "Repeats")
    for name in ("huge", "outlier", "nan", "constant", "corner"):
        inputs = jbo.grid(seed=range(1000), kind=[list(AWKWARD).index(name)])
        x = np.asarray(jbo.sweep(proposals, inputs)[0])
        repeats = sum(len(run) - len(np.unique(run, axis=0)) for run in x)
        row(name, len(x), np.isnan(x).sum(), ((x < 0) | (x > 1)).sum(), repeats)
