"""The baselines as strategies. `python -m benchmarks baselines` compares them with others."""

import jax
import jax.numpy as jnp
import numpy as np
import optuna
import pytest

import jbo
from benchmarks.scoring import win_rate
from jbo import baselines, problems
from jbo.spaces import Box, Categorical, Fidelity, Integer, Real
from tests import modes

pytestmark = pytest.mark.slow
KEY, ALL = jax.random.key(0), {name: getattr(baselines, name)() for name in baselines.__all__}


@pytest.mark.parametrize("batch_size", [1, 20])
def test_cma_learns_a_rotated_valley_and_restarts_when_done(batch_size, precision):
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((4, 4)))[0]
    given = {
        "valley": problems.Problem(
            lambda x: np.logspace(0, 4, 4) @ (turn @ (x - 0.3)) ** 2, Box(np.zeros(4), 1), 0
        ),
        "corner": problems.Problem(jnp.sum, Box(np.zeros(4), 1), 0),
    }
    found = jbo.benchmark(given, {"": ALL["CMAES"]}, budget=3000, seeds=8, batch_size=batch_size)
    assert found.ok.all() and found.regret[..., 1500].max() < 1e-6


def test_tpe_ties_with_optunas_on_a_mixed_space():
    def f(x):
        return (x["a"] - 0.3) ** 2 + (x["n"] - 6) ** 2 / 50 + (x["c"] != 2) / 3 + (x["d"] != 0) / 9

    def theirs(seed):
        def objective(t):
            x = {"a": t.suggest_float("a", 0, 1), "n": t.suggest_int("n", 0, 20)}
            return f(x | {name: t.suggest_categorical(name, range(5)) for name in "cd"})

        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        study.optimize(objective, n_trials=40)
        return study.best_value

    space = {"a": Real(0, 1), "n": Integer(0, 20)} | {name: Categorical(range(5)) for name in "cd"}
    found = jbo.benchmark(
        {"": problems.Problem(f, space, 0)}, {"": ALL["TPE"]}, budget=40, seeds=256
    )
    assert 0.38 < win_rate(found.regret[0, 0, :, -1], [theirs(seed) for seed in range(64)]) < 0.62


def test_they_run_on_every_kind_of_problem():
    suite = problems.suite()
    suite = {
        name: suite[name] for name in ["Gramacy", "ZDT1", "pressure vessel", "augmented Branin"]
    }
    found = jbo.benchmark(suite, ALL, budget=120, seeds=16)
    cma, tpe, sobol = np.median(found.regret[..., -1], axis=-1).T
    assert found.ok.all() and (cma < sobol).all() and (tpe < sobol).all()
    assert (found.cost[3, ..., -1] == 120).all()


@pytest.mark.parametrize("name", ALL)
def test_they_trace_in_every_mode(name):
    modes.check_traces_in_every_mode(
        lambda key: (
            jbo.minimize(jnp.sum, Box([0, 0], 1), key=key, budget=12, strategy=ALL[name]).value
        )
    )


@pytest.mark.parametrize("name", ALL)
def test_a_study_that_is_reopened_goes_on_as_it_would_have(name, tmp_path):
    def f(x):
        return np.nan if x["a"] > 0.9 else (x["a"] - 0.3) ** 2 + (x["c"] == "p")

    space = {"a": Real(0, 1), "c": Categorical(["p", "q", "r"]), "epochs": Fidelity(1, 9)}
    whole = jbo.Study(space, strategy=ALL[name]).optimize(f, budget=80)
    jbo.Study(space, strategy=ALL[name], checkpoint=tmp_path / "a.db").optimize(f, budget=25)
    parts = jbo.Study.open(tmp_path / "a.db").optimize(f, budget=80)
    np.testing.assert_allclose(parts.history.x["a"], whole.history.x["a"], atol=1e-9)
    assert (
        whole.value < (1e-3 if name != "Sobol" else 1e-2)
        and (whole.history.x["epochs"][:80] == 9).all()
    )
