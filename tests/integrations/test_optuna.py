import math
import pickle
import subprocess
import sys
from functools import partial

import jax.numpy as jnp
import numpy as np
import optuna
import pytest
from scipy.spatial.distance import pdist

import jbo
from jbo.integrations._conditions import conditions_of
from jbo.integrations._distributions import axes_of
from jbo.integrations.optuna import Pruner, Sampler

optuna.logging.set_verbosity(optuna.logging.ERROR)


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_ranges_that_change_and_parameters_that_come_and_go():
    def fn(trial):
        x = trial.suggest_float("x", 0, 1 if trial.number < 12 else 2)
        return (x - 1.5) ** 2 + (trial.suggest_float("y", 0, 1) if x > 0.5 else 1)

    study = optuna.create_study(sampler=Sampler(seed=0))
    study.optimize(fn, n_trials=30)
    assert study.best_value < 0.01


@pytest.mark.slow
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


@pytest.mark.slow
def test_two_workers_share_one_storage(tmp_path):
    storage = f"sqlite:///{tmp_path}/study.db"
    study = optuna.create_study(study_name="shared", storage=storage)
    script = f"""
import optuna
from jbo.integrations._conditions import conditions_of
from jbo.integrations._distributions import axes_of
from jbo.integrations.optuna import Sampler
study = optuna.load_study(study_name="shared", storage={storage!r}, sampler=Sampler(seed=0))
study.optimize(lambda trial: (trial.suggest_float("x", 0, 1) - 0.7) ** 2, n_trials=10)
"""
    workers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert len({trial.params["x"] for trial in study.trials[:10]}) == 10
    assert len(study.trials) == 20
    assert study.best_value < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_pruned_trials_count_with_the_value_that_they_were_heading_for(direction):
    sign = 1 if direction == "minimize" else -1

    def fn(trial):
        loss = sum((trial.suggest_float(name, 0, 1) - 0.3) ** 2 for name in "abcd")
        for step in range(1, 10):
            trial.report(sign * (loss + 1 / step - 1 / 9), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return sign * loss

    regrets = []
    for seed in range(3):
        pruner = optuna.pruners.SuccessiveHalvingPruner()
        study = optuna.create_study(sampler=Sampler(seed=seed), pruner=pruner, direction=direction)
        study.optimize(fn, n_trials=45)
        assert len(study.get_trials(states=[optuna.trial.TrialState.PRUNED])) > 10
        regrets.append(sign * study.best_value)
    assert max(regrets) < 2e-5


class Counter(jbo.strategies.Strategy):
    """Proposes a hundredth of the number of steps that its memory has seen."""

    def init(self, context):
        return 0.0

    def propose(self, context):
        steps = context.memory + 1
        return jbo.strategies.Proposal(jnp.full((1, 1), steps / 100), memory=steps)


def test_a_memory_outlives_the_first_capacity():
    study = optuna.create_study(sampler=Sampler(seed=0, strategy=Counter()))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 100), n_trials=70)
    np.testing.assert_allclose([trial.value for trial in study.trials[1:]], range(1, 70))


def test_each_of_hyperbands_brackets_has_its_own_memory():
    def fn(trial):
        trial.report(x := trial.suggest_float("x", 0, 100), 0)
        trial.should_prune()  # which sets up the brackets
        return x

    pruner = optuna.pruners.HyperbandPruner(min_resource=1, max_resource=9)
    sampler = Sampler(seed=0, strategy=Counter())
    study = optuna.create_study(study_name="brackets", sampler=sampler, pruner=pruner)
    study.optimize(fn, n_trials=40)
    counts = np.round([trial.value for trial in study.trials], 6).tolist()
    assert [counts.count(steps) for steps in (1, 2, 3)] == [3, 3, 3]


class Spy(jbo.strategies.Strategy):
    """Proposes the share of the trials that are feasible, and where the best of them lies."""

    def propose(self, context):
        feasible = context.done & (context.constraints <= 0).all(axis=1)
        best = jnp.argmax(jnp.where(feasible, context.gains[:, 0], -jnp.inf))
        share = feasible.sum() / context.num_trials
        return jbo.strategies.Proposal(jnp.array([[share, context.x[best, 1]]]))


@pytest.mark.parametrize("last", [0.0, -math.inf])
def test_missing_constraints_and_infinities_count_as_optuna_counts_them(last):
    study = optuna.create_study(sampler=Sampler(seed=0, strategy=Spy()))
    results = [(-5, 1.0), (math.inf, -math.inf), (2, math.inf), (3, -1.0), (last, None)]
    for i, (value, limit) in enumerate(results):
        study.enqueue_trial({"x": 0.5, "y": i / 10})
        bowl(trial := study.ask())
        if limit is not None:
            trial.set_constraint("limit", limit)
        study.tell(trial, value)
    bowl(trial := study.ask())
    assert trial.params == pytest.approx({"x": 3 / 5, "y": study.best_params["y"]})
    assert study.best_trial.number == 4


def test_integers_of_any_size():
    def fn(trial):
        sizes = [
            trial.suggest_int("x", 0, 2**63 - 1) / 2**63,
            math.log10(trial.suggest_int("y", 1, 10**30, log=True)) / 30,
        ]
        return (sizes[0] - 0.7) ** 2 + (sizes[1] - 0.4) ** 2

    study = optuna.create_study(sampler=Sampler(seed=0))
    study.optimize(fn, n_trials=25)
    assert study.best_value < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["float", "int"])
def test_a_range_that_depends_on_another_parameter(kind):
    def fn(trial):
        x = trial.suggest_float("x", 0, 1)
        if kind == "float":
            y = trial.suggest_float("y", x, x + 0.1)
        else:
            y = trial.suggest_int("y", int(200 * x), int(200 * x) + 20) / 200
        return (x - 0.7) ** 2 + 100 * (y - x - 0.04) ** 2

    studies = [optuna.create_study(sampler=Sampler(seed=seed)) for seed in range(9)]
    for study in studies:
        study.optimize(fn, n_trials=35)
    assert np.median([study.best_value for study in studies]) < 1e-4


def test_a_strategy_must_be_one():
    with pytest.raises(TypeError, match="strategy must be"):
        Sampler(strategy=jbo.BayesOpt)


def test_a_parameter_that_some_trials_skip_is_conditional():
    def objective(trial):
        loss = trial.suggest_float("shared", 0, 1)
        if trial.suggest_categorical("model", ["tree", "net", "mean"]) == "net":
            for layer in range(trial.suggest_int("layers", 1, 3)):
                loss += trial.suggest_float(f"width{layer}", 0, 1)
        return loss + (trial.suggest_float("late", 0, 1) if trial.number > 20 else 0)

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    study.optimize(objective, n_trials=40)
    assert conditions_of(study.trials, axes_of(study.trials)) == {  # by index
        "layers": {"model": [1]},
        "width0": {"model": [1]},
        "width1": {"layers": [1, 2]},
        "width2": {"layers": [2]},
    }


def test_a_branch_without_parameters_is_tried_once():
    def objective(trial):
        is_tuned = trial.suggest_categorical("model", ["plain", "tuned"]) == "tuned"
        return trial.suggest_float("c", 0, 1) if is_tuned else -1

    study = optuna.create_study(sampler=Sampler(seed=0, strategy=jbo.RandomSearch()))
    for model in ("plain", "tuned"):
        study.enqueue_trial({"model": model})
    study.optimize(objective, n_trials=12)
    assert [trial.value for trial in study.trials].count(-1) == 1


@pytest.mark.slow
def test_a_condition_may_come_to_light_late():
    def objective(trial):
        is_tuned = trial.suggest_categorical("model", ["plain", "tuned"]) == "tuned"
        return trial.suggest_float("c", 0, 1) if is_tuned else 2

    study = optuna.create_study(sampler=Sampler(seed=0))
    for model in ("tuned", "tuned", "plain"):
        study.enqueue_trial({"model": model})
    study.optimize(objective, n_trials=2)
    study.optimize(lambda trial: objective(trial) + trial.relative_params["c"], n_trials=1)
    study.optimize(objective, n_trials=3)
    assert [trial.params["model"] for trial in study.trials[3:]] == ["tuned"] * 3


@pytest.mark.quick_for("^1$")
@pytest.mark.parametrize("sign", [1, -1])
def test_the_pruner_stops_the_trials_that_a_study_stops(sign):
    rng = np.random.default_rng(1)
    curves = sign * (rng.normal(size=(40, 1)) + rng.normal(size=(40, 30)))
    curves[0, 5:] = np.nan
    space = {"x": jbo.spaces.Real(0, 1), "epoch": jbo.spaces.Fidelity(1, 30)}
    ours = jbo.Study(space, strategy=jbo.RandomSearch(), maximize=sign < 0)
    rows = iter(curves)
    ours.optimize(lambda _: (loss for loss in next(rows)), budget=40)

    def fn(trial):
        for step, loss in enumerate(curves[trial.number], start=1):
            trial.report(loss, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    direction = "minimize" if sign > 0 else "maximize"
    study = optuna.create_study(pruner=Pruner(max_step=30), direction=direction)
    study.optimize(fn, n_trials=40)
    reached = [trial.last_step for trial in study.trials]
    assert reached == ours.result().history.x["epoch"].tolist()
    assert {1, 3, 6, 30} <= set(reached)


def test_a_rung_is_judged_even_if_the_pruner_is_asked_only_later():
    study = optuna.create_study(pruner=Pruner(max_step=50))
    for loss in (1.0, 2.0):
        trial = study.ask()
        for step in range(6):
            trial.report(loss, step)
        assert trial.should_prune() == trial.should_prune() == (loss == 2)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 100])
def test_the_sampler_and_the_pruner_find_an_optimum_whatever_the_reports_scale(scale):
    def fn(trial):
        loss = bowl(trial)
        for step in range(1, 10):
            trial.report(scale * (loss + (9 - step) / 9), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    pruner = partial(Pruner, max_step=9)
    studies = [optuna.create_study(sampler=Sampler(seed=s), pruner=pruner()) for s in range(9)]
    for study in studies:
        study.optimize(fn, n_trials=60)
        assert sum(trial.last_step for trial in study.trials) < 300
    assert np.median([study.best_value for study in studies]) < 2e-3
