"""`Study` beside Optuna's samplers."""

import warnings
from functools import partial

import numpy as np
import optuna

import jbo
from benchmarks import records
from benchmarks.measuring import header, peak_megabytes, row, timed
from benchmarks.peers import optuna_study
from benchmarks.problems.estimators import ESTIMATORS
from benchmarks.problems.yardstick import YARDSTICK, hartmann6
from benchmarks.runs import box_of
from benchmarks.scoring import win_rate

BUDGET, SEEDS = 40, 16
SAMPLERS = {"gp": optuna.samplers.GPSampler, "tpe": optuna.samplers.TPESampler}


def parameter_of(spec, when=None):
    if isinstance(spec, list):
        return jbo.spaces.Categorical(spec, when=when)
    kind = jbo.spaces.Integer if isinstance(spec[0], int) else jbo.spaces.Real
    return kind(*spec[:2], log=spec[2], when=when)


def jbo_space(ranges):
    return {name: parameter_of(spec) for name, spec in ranges.items()}


def suggested(trial, ranges):
    def value(name, spec):
        if isinstance(spec, list):
            return trial.suggest_categorical(name, spec)
        suggest = trial.suggest_int if isinstance(spec[0], int) else trial.suggest_float
        return suggest(name, *spec[:2], log=spec[2])

    return {name: value(name, spec) for name, spec in ranges.items()}


def peer_curve(peer, loss, seed):
    study = optuna_study(sampler=SAMPLERS[peer](seed=seed))
    study.optimize(lambda trial: loss(suggested(trial, ESTIMATORS[loss])), n_trials=BUDGET)
    return np.minimum.accumulate([trial.value for trial in study.trials])


def tuning():
    warnings.simplefilter("ignore")
    header("Task", "jbo", *SAMPLERS)
    wins = []
    for loss, ranges in ESTIMATORS.items():
        studies = (jbo.Study(jbo_space(ranges), seed=seed) for seed in range(SEEDS))
        found = (study.optimize(loss, budget=BUDGET, progress=False) for study in studies)
        ours = [records.rounded(result.value) for result in found]
        theirs = [
            records.curves("tuning", p, loss.__name__, SEEDS, partial(peer_curve, p, loss))[:, -1]
            for p in SAMPLERS
        ]
        wins.append([win_rate(ours, values) for values in theirs])
        cells = (f"{np.median(t):.4g} ({w:.2f})" for t, w in zip(theirs, wins[-1], strict=True))
        row(loss.__name__, f"{np.median(ours):.4g}", *cells)
    row("mean win", "", *(f"{win:.2f}" for win in np.mean(wins, axis=0)))


def study_speed():
    """Both run Hartmann-6 for 310 trials. An ask's cost is the mean of the next ten."""
    ranges = {f"x{i}": (0.0, 1.0, False) for i in range(6)}
    jbo.Study(jbo_space(ranges)).optimize(lambda x: sum(x.values()), budget=130)  # to compile
    ours = jbo.Study(jbo_space(ranges))
    theirs = optuna_study(sampler=SAMPLERS["gp"](seed=0))

    header("", "ask at 50, ms", "ask at 300, ms")
    for name, study, ask in [
        ("jbo", ours, lambda: (trial := ours.ask(), trial.x)),
        ("GPSampler", theirs, lambda: (trial := theirs.ask(), suggested(trial, ranges))),
    ]:
        asks = []
        for _ in range(310):
            (trial, x), cost = timed(ask)
            asks.append(1e3 * cost)
            study.tell(trial, hartmann6(np.array([x[key] for key in ranges]), np))
        row(name, np.mean(asks[50:60]), np.mean(asks[300:]))


def large_study():
    """Hartmann-6, after 5,000 random results."""
    problem = YARDSTICK["hartmann6"]
    x, study = np.random.default_rng(0).uniform(size=(5000, 6)), jbo.Study(box_of(problem))
    values = np.array([hartmann6(u, np) for u in x])
    study.observe(x, values)
    asks = []
    for _ in range(120):
        trial, cost = timed(study.ask)
        study.tell(trial, hartmann6(trial.x, np))
        asks.append(cost)
    header("First ask, s", "Later: mean", "Slowest", "Peak MB", "Regret before", "After 120")
    regrets = values.min() - problem.minimum, study.result().value - problem.minimum
    row(asks[0], np.mean(asks[1:]), max(asks[1:]), round(peak_megabytes()), *regrets)
