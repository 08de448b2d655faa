"""Levels, curves and costs; and what is learned from."""

import jax
import jax.numpy as jnp
import numpy as np
import optuna
import pytest
from scipy.spatial.distance import pdist

import jbo
from jbo.host._on_host import on_host
from jbo.host._tasks import read_tasks
from jbo.integrations._conditions import conditions_of
from jbo.integrations._distributions import axes_of
from jbo.integrations.optuna import Sampler
from jbo.spaces import Box, Constrained, Fidelity, Real

RANDOM = jbo.RandomSearch()


def curves(upper, **settings):
    return jbo.Study({"a": Real(0, 1), "epoch": Fidelity(1, upper)}, strategy=RANDOM, **settings)


def test_a_run_that_ends_by_itself_may_be_the_best(tmp_path):
    runs = iter([np.full(9, 1.11), np.full(4, 0.01)])
    curves(9, checkpoint=tmp_path / "study").optimize(lambda x: (v for v in next(runs)), budget=2)
    found = curves(9, checkpoint=tmp_path / "study").result()
    assert (found.value, found.x["epoch"], found.history.x["epoch"].tolist()) == (0.01, 4, [9, 4])
    assert found.history.cost.tolist() == [9, 4]


def test_a_run_that_the_budget_cut_short_is_not():
    runs = iter([np.full(9, 1.11), np.full(9, 0.01)])
    assert curves(9).optimize(lambda x: (v for v in next(runs)), cost_budget=12).value == 1.11


def test_running_means_go_by_their_last_report():
    ends = [*((start, 0.9) for start in np.linspace(0.1, 0.3, 9)), (0.11, 0.29)]
    runs = (np.linspace(*pair, 20) for pair in ends)
    found = curves(20).optimize(lambda x: (v for v in next(runs)), budget=len(ends))
    assert found.value == 0.29


def test_telling_the_best_report_ends_a_run_where_it_was():
    study = curves(9)
    trial = study.ask()
    for epoch, loss in enumerate([0.5, 0.2, 0.3], start=1):
        study.report(trial, epoch, loss)
    study.tell(trial, 0.2)
    found = study.result()
    assert (found.value, found.x["epoch"], found.history.cost[0]) == (0.2, 3, 3)


def test_a_first_batch_may_run_to_the_end():
    study = curves(27)
    assert [trial.x["epoch"] for trial in study.ask_batch(8)] == [27] * 8
    study.tell(0, 1.0)  # so it is no curve, and levels are chosen
    assert min(trial.x["epoch"] for trial in study.ask_batch(8)) < 27


@pytest.mark.parametrize("failing", [0, 2])
@pytest.mark.parametrize("reports", [False, True])
def test_a_failure_costs_what_the_others_do(failing, reports):
    study = curves(2) if reports else jbo.Study(Box(0, 1), strategy=RANDOM)

    def fn(x):
        return jbo.Outcome(-len(study.trials) / (study.pending[0].id != failing), cost=0.01)

    def train(x):
        yield from (fn(x) for _ in range(2))

    study.optimize(train if reports else fn, cost_budget=0.2, catch=ZeroDivisionError)
    assert len(study.trials) - 20 / (1 + reports) in (0, 1, 2)
    assert (
        not curves(2)
        .optimize(lambda x: (1 / 0 for _ in "ab"), cost_budget=1, catch=Exception)
        .found
    )


def test_a_correction_is_not_undone():
    study = curves(9)
    first, second = study.ask_batch(2)
    study.report(first, 9, 0.25), study.report(second, 1, 9.0)
    study.correct(first, 5.0), study.correct(second, 6.0)
    for undo in (lambda: study.tell(first, 0.25), lambda: study.report(second, 2, 1.0)):
        with pytest.raises(ValueError, match="already done"):
            undo()
    assert [trial.value for trial in study.trials] == [5, 6]


def test_pretraining_leaves_out_the_withdrawn_and_shuns_the_infeasible():
    study = curves(2, num_constraints=1)
    for loss, limit in [(4, -1), (3, -1), (2, 1), (1, -1)]:
        trial = study.ask()
        for epoch in (1, 2):
            study.report(trial, epoch, jbo.Outcome(loss, constraints=[limit]))
    study.correct(3, None)
    a, found = [trial.x["a"] for trial in study.trials], study.result()
    with on_host():
        for past in (study, (table := found.history.to_pandas(), table.value)):
            (task,) = read_tasks(
                jbo.spaces._constructors.as_space(found.state.space), [past], False
            )
            best, worst = task.unit[[task.scores.argmax(), task.scores.argmin()], 0]
            assert (best, worst) == pytest.approx((a[1], a[2]))
            assert not np.isclose(task.unit[:, 0], a[3]).any()


@pytest.mark.slow
def test_calibration_holds_replicates_out_together():
    rng, study = np.random.default_rng(0), jbo.Study(Box([0, 0], [1, 1]))
    x, y = rng.random((30, 2)), rng.normal(size=30)
    study.observe(np.tile(x, (2, 1)), np.tile(y, 2))
    observed, predicted = jbo.plot.calibration(study.state).collections[1].get_offsets().T
    assert np.mean((observed - predicted) ** 2) > 0.8 * np.var(observed)


@pytest.mark.parametrize(
    "pruner", [None, optuna.pruners.HyperbandPruner(1, 1)], ids=["", "bracket"]
)
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_only_a_real_failure_teaches_the_sampler(error, pruner):
    class Counting(jbo.strategies.Strategy):
        def propose(self, context):
            return jbo.strategies.Proposal(jnp.full((1, 1), jnp.sum(context.failed) / 2))

    def fail(trial):
        trial.suggest_float("x", 0, 1)
        raise error

    study = optuna.create_study(sampler=Sampler(strategy=Counting()), pruner=pruner)
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=1)
    with pytest.raises(error):
        study.optimize(fail, n_trials=1)
    study.sampler = Sampler(strategy=Counting())
    assert study.ask().suggest_float("x", 0, 1) == (0.5 if error is MemoryError else 0)


@pytest.mark.slow
def test_conditions_are_found_in_any_order_of_parameters():
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))

    def objective(trial):
        if trial.suggest_categorical("kind", ["flat", "deep"]) == "deep":
            return trial.suggest_int("depth", 1, 2) > 1 and trial.suggest_float("a", 0, 1)
        return 0

    study.optimize(objective, n_trials=12)
    trials = study.trials
    for trial in trials:
        trial.params = dict(reversed(trial.params.items()))
    assert conditions_of(trials, axes_of(trials)) == {
        "depth": {"kind": [1]},
        "a": {"depth": [1]},
    }  # by index


def test_a_sweep_of_bare_curves_says_that_a_run_broke():
    def curve(limit):
        space = Constrained(Box(0, 1), lambda x: x[0] - limit)
        options = {"key": jax.random.key(0), "budget": 2, "strategy": RANDOM}
        return jbo.minimize(jnp.sum, space, **options).best_so_far

    with pytest.raises(ValueError, match=r"(?s)nothing is feasible.*That is run 1"):
        jbo.sweep(curve, [0.5, -1.0])


@pytest.mark.slow
def test_a_batch_does_not_pile_up_on_a_known_optimum():
    study = jbo.Study(Box([0, 0], [1, 1]))
    for _ in range(4):
        for trial in (batch := study.ask_batch(8)):
            study.tell(trial, np.sum((trial.x - 0.3) ** 2))
    assert np.median(pdist([trial.x for trial in batch])) > 0.05
    assert study.result().value < 1e-4


@pytest.mark.slow
def test_the_regret_bound_allows_for_a_basin_that_has_not_been_seen():
    problem = jbo.problems.hartmann6()

    def bound_and_regret(seed):
        state = jbo.minimize(problem, problem.space, key=jax.random.key(seed), budget=80).state
        return jbo.analysis.regret_bound(state), problem(jbo.recommend(state)) - problem.minimum

    bound, regret = jbo.sweep(bound_and_regret, range(100, 132))
    assert np.sum(regret > 0.1) > 3, "some runs are in the second basin"
    assert np.mean(bound >= regret) >= 0.9
