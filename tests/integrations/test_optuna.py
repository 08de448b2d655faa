import math
import pickle
import subprocess
import sys

import numpy as np
import optuna
import pytest
from scipy.spatial.distance import pdist

import jbo
from jbo.integrations.optuna import Sampler

optuna.logging.set_verbosity(optuna.logging.ERROR)


def test_maximises_over_every_kind_of_range():
    def score(trial):
        rate = trial.suggest_float("rate", 1e-5, 0.1, log=True)
        dropout = trial.suggest_float("dropout", 0, 0.6, step=0.1)
        width = trial.suggest_int("width", 16, 128, step=16)
        units = trial.suggest_int("units", 1, 100, log=True)
        kind = trial.suggest_categorical("kind", [None, "b", 3])
        trial.suggest_float("fixed", 2, 2)
        misses = [
            math.log10(rate) + 3,
            5 * (dropout - 0.3),
            (width - 48) / 40,
            math.log(units / 10) / 2,
        ]
        return -sum(miss**2 for miss in misses) - (kind is not None)

    study = optuna.create_study(direction="maximize", sampler=Sampler(seed=0))
    study.optimize(score, n_trials=50)
    assert study.best_value > -0.02
    assert (study.best_params["width"], study.best_params["kind"]) == (48, None)


def bowl(trial):
    return (trial.suggest_float("x", 0, 1) - 0.7) ** 2 + (trial.suggest_float("y", 0, 1) - 0.4) ** 2


@pytest.mark.parametrize("error", [ValueError, optuna.TrialPruned])
def test_failed_and_pruned_trials_are_avoided(error):
    def fn(trial):
        value = bowl(trial)
        if trial.params["x"] < 0.4:
            raise error
        return value

    study = optuna.create_study(sampler=Sampler(seed=0))
    study.optimize(fn, n_trials=30, catch=ValueError)
    assert study.best_value < 1e-3
    assert sum(trial.value is None for trial in study.trials[10:]) <= 3


def test_running_trials_are_kept_apart_and_a_pickled_sampler_repeats():
    sampler, histories = Sampler(seed=1), []
    for own in (sampler, pickle.loads(pickle.dumps(sampler))):
        study = optuna.create_study(sampler=own)
        study.optimize(bowl, n_trials=10)
        for trial in reversed([study.ask() for _ in range(4)]):
            bowl(trial)
        histories.append([list(trial.params.values()) for trial in study.trials])
    assert histories[0] == histories[1]
    assert pdist(histories[0]).min() > 0.01


def test_ranges_that_change_and_parameters_that_come_and_go():
    def fn(trial):
        x = trial.suggest_float("x", 0, 1 if trial.number < 12 else 2)
        return (x - 1.5) ** 2 + (trial.suggest_float("y", 0, 1) if x > 0.5 else 1)

    study = optuna.create_study(sampler=Sampler(seed=0))
    study.optimize(fn, n_trials=30)
    assert study.best_value < 0.01


def test_constraints_and_two_objectives():
    def fn(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        trial.set_constraint("limit", x - 0.5)
        return x, x + y

    study = optuna.create_study(directions=["maximize", "minimize"], sampler=Sampler(seed=0))
    study.optimize(fn, n_trials=20)
    x, y = np.array([list(trial.params.values()) for trial in study.trials[12:]]).T
    assert x.max() < 0.51
    assert np.median(y) < 0.01


def test_two_workers_share_one_storage(tmp_path):
    storage = f"sqlite:///{tmp_path}/study.db"
    study = optuna.create_study(study_name="shared", storage=storage)
    script = f"""
import optuna
from jbo.integrations.optuna import Sampler
study = optuna.load_study(study_name="shared", storage={storage!r}, sampler=Sampler(seed=0))
study.optimize(lambda trial: (trial.suggest_float("x", 0, 1) - 0.7) ** 2, n_trials=10)
"""
    workers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert len({trial.params["x"] for trial in study.trials[:10]}) == 10
    assert len(study.trials) == 20
    assert study.best_value < 1e-4


def test_a_strategy_must_be_one():
    with pytest.raises(TypeError, match="strategy must be"):
        Sampler(strategy=jbo.BayesOpt)
