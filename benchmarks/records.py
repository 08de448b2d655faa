"""The peers' finished runs, kept because they take hours: one JSON line a run, a file a suite."""

import json
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("recorded")


def read(suite, peer, problem):
    """The runs by seed: each one's best so far after every evaluation."""
    path = FOLDER / f"{suite}.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    runs = (
        run for run in map(json.loads, lines) if [run["peer"], run["problem"]] == [peer, problem]
    )
    return {run["seed"]: np.repeat(np.array(run["best"], float), run["held"]) for run in runs}


def rounded(value):
    """As it would be recorded, so that equal results tie."""
    return float(f"{value:.7g}")


def append(suite, peer, problem, seed, curve):
    """A curve is kept as its levels, and for how many evaluations each held."""
    best, held = np.unique(curve, return_counts=True)
    best = [rounded(level) for level in best[::-1]]
    run = {
        "peer": peer,
        "problem": problem,
        "seed": seed,
        "best": best,
        "held": held[::-1].tolist(),
    }
    FOLDER.mkdir(exist_ok=True)
    with open(FOLDER / f"{suite}.jsonl", "a") as file:
        print(json.dumps(run, separators=(",", ":")), file=file)


def curves(suite, peer, problem, seeds, run):
    """The curves (seeds, evaluations), from `run(seed)` for those not yet recorded."""
    for seed in sorted(set(range(seeds)) - read(suite, peer, problem).keys()):
        append(suite, peer, problem, seed, run(seed))
    recorded = read(suite, peer, problem)
    return np.array([recorded[seed] for seed in range(seeds)])
