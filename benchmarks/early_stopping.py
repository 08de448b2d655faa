"""Early stopping on recorded training runs, and what a report costs."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import optuna

import jbo
from benchmarks import records
from benchmarks.measuring import header, row, seconds
from benchmarks.peers import optuna_study
from benchmarks.problems import data
from benchmarks.problems.curves import (
    BUDGET,
    EPOCHS,
    best_so_far,
    classifiers,
    held_out,
    translation,
)
from benchmarks.scoring import win_rate
from jbo.integrations.optuna import Pruner, Sampler

SEEDS = 12
PEERS = {
    "classifiers": {"tpe+hyperband": 12, "tpe+median": 12, "gp+hyperband": 8, "asha+cqr": 1},
    "translation": {"tpe+hyperband": 12, "tpe+median": 12},
    "held_out": {"tpe+hyperband": 12, "tpe+median": 12},
}  # with their seeds


def through_a_study(table, seed):
    space, seen = {name: jbo.spaces.Real(0, 1) for name in table.names}, []
    study = jbo.Study(space | {"epoch": jbo.spaces.Fidelity(1, EPOCHS)}, seed=seed)
    study.optimize(lambda x: table.train(x, seen), cost_budget=BUDGET, progress=False)
    return seen


def through_optuna(table, seed, method="jbo+jbo"):
    samplers = {"tpe": optuna.samplers.TPESampler, "gp": optuna.samplers.GPSampler, "jbo": Sampler}
    pruners = {
        "hyperband": partial(optuna.pruners.HyperbandPruner, 1, EPOCHS),
        "median": optuna.pruners.MedianPruner,
        "jbo": partial(Pruner, EPOCHS),
    }
    (sampler, pruner), seen = method.split("+"), []

    def objective(trial):
        point = {name: trial.suggest_float(name, 0, 1) for name in table.names}
        for epoch, loss in enumerate(table.train(point, seen), start=1):
            trial.report(loss, epoch)
            if np.isnan(loss) or (epoch < EPOCHS and trial.should_prune()):
                raise optuna.TrialPruned
        return loss

    parts = {"sampler": samplers[sampler](seed=seed), "pruner": pruners[pruner]()}
    study = optuna_study(study_name=str(seed), **parts)
    while len(seen) < BUDGET:
        study.optimize(objective, n_trials=1)
    return seen


def of_peer(peer, name, table, seeds):
    def run(seed):
        if peer != "asha+cqr":
            return best_so_far(through_optuna(table, seed, peer))
        from benchmarks.peers import with_syne_tune

        return best_so_far(with_syne_tune.run(table, seed))

    return records.curves("curves", peer, name, seeds, run)


def speed_up(ours, theirs):
    """Their epochs over ours, until the median run reaches the worse of the two final losses."""
    ours, theirs = np.median(ours, axis=0), np.median(theirs, axis=0)
    level = max(ours[-1], theirs[-1])
    return (1 + np.argmax(theirs <= level)) / (1 + np.argmax(ours <= level))


def compare(suite, through):
    tables = suite(data.folder())
    ours = {
        name: np.array([best_so_far(through(table, seed)) for seed in range(SEEDS)])
        for name, table in tables.items()
    }
    for peer, seeds in PEERS[suite.__name__].items():
        pairs = [(ours[name], of_peer(peer, name, table, seeds)) for name, table in tables.items()]
        wins = [win_rate(own[:, -1], theirs[:, -1]) for own, theirs in pairs]
        gain = np.exp(np.mean([np.log(speed_up(*pair)) for pair in pairs]))
        row(suite.__name__, through.__name__, peer, np.mean(wins), min(wins), gain)


def early_stopping():
    header("Tables", "jbo", "Peer", "Mean win", "Worst table", "Speed-up")
    compare(classifiers, through_a_study)
    compare(classifiers, through_optuna)
    compare(translation, through_a_study)
    compare(held_out, through_a_study)


def report_speed():
    """200 trials have reported all 50 epochs. Each of five more is better than all before it."""
    space = {"x": jbo.spaces.Real(0, 1), "epoch": jbo.spaces.Fidelity(1, EPOCHS)}

    def through_study(checkpoint):
        study = jbo.Study(space, strategy=jbo.RandomSearch(), checkpoint=checkpoint)
        for number in range(205):
            trial = study.ask(fixed={"epoch": EPOCHS})
            yield [seconds(study.report, trial, n, 1 / n - number) for n in range(1, EPOCHS + 1)]

    def through_pruner():
        study = optuna_study(pruner=Pruner(EPOCHS))
        for number in range(205):
            trial, times = study.ask(), []
            for n in range(1, EPOCHS + 1):
                times.append(seconds(trial.report, 1 / n - number, n) + seconds(trial.should_prune))
            study.tell(trial, 1 / EPOCHS - number)
            yield times

    header("Through", "Mean ms a report", "At the slowest level")
    with tempfile.TemporaryDirectory() as folder:
        for name, runs in [
            ("`Study`", through_study(None)),
            ("`Study`, with a checkpoint", through_study(Path(folder) / "study.npz")),
            ("`Pruner`", through_pruner()),
        ]:
            times = 1000 * np.array(list(runs)[200:])
            row(name, times.mean(), np.median(times, axis=0).max())
