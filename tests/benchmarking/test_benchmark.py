"""`benchmark`, against runs of `minimize` that are scored by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo
from benchmarks.scoring import hypervolume
from jbo import baselines, problems
from jbo.problems import Problem
from jbo.spaces import Box, Categorical, Real

SQUARE, SOBOL = Box([0, 0], [1, 1]), {"Sobol": baselines.Sobol()}


class Towards(jbo.strategies.Strategy):
    place: float

    def propose(self, context):
        return jbo.strategies.Proposal(
            self.place * jax.random.uniform(context.key, (context.count, 2))
        )


def bowl(x):
    return jnp.sum((x - 0.3) ** 2)


def moved(key):
    centre = jax.random.uniform(key, (2,))
    return Problem(lambda x: jnp.abs(x - centre).sum() + centre[0], SQUARE, centre[0])


def instance(problem, seed):
    key = jax.random.fold_in(jax.random.key(seed), 1000)
    return problem if isinstance(problem, Problem) else problem(key=key)


def history(problem, strategy, seed, budget, **options):
    key = jax.random.key(seed)
    found = jbo.minimize(
        problem, problem.space, key=key, budget=budget, strategy=strategy, has_key=True, **options
    )
    return found.history


def test_one_program_runs_every_pair_as_minimize_would(compilations):
    given = {"bowl": Problem(bowl, SQUARE, 0), "branin": problems.branin(), "moved": moved}
    strategies = {"half": Towards(0.5), "whole": Towards(1)}
    found = jbo.benchmark(given, strategies, budget=6, seeds=[3, 8])
    assert compilations.count("jit(_mapped)") == 2  # the instances, and the runs
    assert (found.problems, found.strategies, found.seeds) == (
        tuple(given),
        tuple(strategies),
        (3, 8),
    )
    for p, s, r in [(0, 0, 0), (1, 1, 0), (1, 0, 1), (2, 1, 1)]:
        problem = instance(given[found.problems[p]], found.seeds[r])
        values = history(problem, strategies[found.strategies[s]], found.seeds[r], 6).value
        expected = np.minimum.accumulate(values) - problem.minimum
        np.testing.assert_allclose(found.regret[p, s, r], expected, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["noisy", "constrained", "objectives", "mixed", "fidelity", "embedded"]
)
def test_the_regret_of_each_kind(kind, precision):
    suite, strategy = (
        problems.suite(kind),
        jbo.RandomSearch() if kind != "fidelity" else jbo.BayesOpt(),
    )
    found = jbo.benchmark(suite, {"": strategy}, budget=30 if kind == "fidelity" else 12, seeds=2)
    assert found.ok.all() and (found.regret >= 0).all()
    assert (found.regret[..., 1:] <= found.regret[..., :-1]).all()
    if kind == "fidelity":  # whose runs drift apart between two programs
        assert np.isfinite(found.regret[..., -1]).all() and (found.cost[..., -1] < 30).all()
        return
    for regret, given in zip(found.regret[:, 0, 1], suite.values(), strict=True):
        problem = instance(given, 1)
        true = jax.vmap(problem)(history(problem, strategy, 1, 12).x)
        if kind == "objectives":
            volumes = [hypervolume(np.asarray(true)[: i + 1], problem.reference) for i in range(12)]
            expected = problem.hypervolume - np.array(volumes)
        else:
            if isinstance(true, jbo.Outcome):
                true = np.where((true.constraints <= 0).all(axis=1), true.value, np.inf)
            expected = np.minimum.accumulate(true) - problem.minimum
        np.testing.assert_allclose(regret, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_only_the_upper_level_counts():
    space = {"x": Real(0, 1), "level": jbo.spaces.Fidelity(1, 3)}
    problem = Problem(lambda x: x["x"] + x["level"], space, 3)
    found = jbo.benchmark({"": problem}, {"": jbo.RandomSearch()}, budget=10, seeds=1)
    x = history(problem, jbo.RandomSearch(), 0, 10).x
    expected = np.minimum.accumulate(np.where(x["level"] == 3, x["x"], np.inf))
    np.testing.assert_allclose(found.regret.ravel(), expected, atol=1e-6)
    np.testing.assert_allclose(found.cost.ravel(), np.cumsum(x["level"]))


@pytest.mark.slow
def test_tables_labels_and_conditions():
    def sheet(shift):
        return {
            "base": list("aabb"),
            "hours": [1, 2, 1, 2],
            "loss": np.roll([0.1, 0.7, 0.3, 0.4], shift),
        }

    space = {"kind": Categorical(["a", "b"]), "r": Real(0, 1, when={"kind": "b"})}

    def drawn(key):
        weight = 1 + jax.random.uniform(key)
        return Problem(lambda x: weight * (x["kind"] == "a") + x.get("r", 0), space, 0)

    given = {shift: problems.table(sheet(shift), "loss") for shift in range(3)}
    given |= {
        "drawn": drawn,
        "plain": Problem(lambda x: x.get("r", 2.0) + 0.0 * x["kind"], space, 0),
    }
    given["disc"] = Problem(
        lambda x: -x.sum(), jbo.spaces.Constrained(SQUARE, lambda x: x @ x - 1), -(2**0.5)
    )
    regret = jbo.benchmark(given, SOBOL, budget=32, seeds=4).regret[:, 0]
    assert (regret[:3, :, 3:] == 0).all() and (regret[:3, :, 0] != regret[0, :, 0]).any()
    np.testing.assert_allclose(regret[3, :, -1], regret[4, :, -1])
    assert regret[3:, :, -1].max() < 0.2


@pytest.mark.slow
def test_a_problem_may_hold_no_array():
    problem = Problem(lambda x: 1.0 * (x["kind"] == "a"), {"kind": Categorical(["a", "b"])})
    assert not jbo.benchmark({"p": problem}, SOBOL, budget=2, seeds=2).regret[..., -1].any()


@pytest.mark.slow
def test_an_unknown_or_beaten_minimum_gives_way_to_the_best_run():
    given = {"unknown": Problem(bowl, SQUARE), "wrong": Problem(bowl, SQUARE, 0.2)}
    with pytest.warns(RuntimeWarning, match="'wrong' beat its stated optimum"):
        found = jbo.benchmark(given, SOBOL, budget=16, seeds=4)
    np.testing.assert_array_equal(found.regret, found.value - found.value.min())
    assert 0 < found.value.min() < 0.02


@pytest.mark.slow
def test_a_run_that_broke_is_reported_and_a_failed_trial_is_not():
    class Broken(jbo.acquisitions.Marginal):
        def value(self, mean, std, best):
            return jnp.nan * mean

    given = {"holes": Problem(lambda x: jnp.where(x[0] > 0.5, jnp.nan, bowl(x)), SQUARE, 0)}
    strategies = {"outside": Towards(1.05), "NaN": jbo.BayesOpt(acquisition=Broken())} | SOBOL
    with pytest.warns(RuntimeWarning, match=r"\d of 'outside', on \['holes'\]; 8 of 'NaN'"):
        found = jbo.benchmark(given, strategies, budget=12, seeds=8)
    assert 0 < found.ok[0, 0].sum() < 8 and found.ok[0, 2].all()
    assert (np.isnan(found.regret) == ~found.ok[..., None]).all()
    assert np.isfinite(found.regret[found.ok][:, -1]).all()


@pytest.mark.slow
def test_strategies_share_their_first_points():
    strategies = SOBOL | {"TPE": baselines.TPE(), "default": jbo.BayesOpt()}
    found = jbo.benchmark(problems.bbob_suite(2, [1, 8]), strategies, budget=12, seeds=8)
    first = found.value[..., :10]  # which two compiled programs may round differently
    np.testing.assert_allclose(first[:, :2], first[:, 1:], rtol=1e-4)


@pytest.mark.slow
def test_a_checkpoint_runs_only_what_is_new(tmp_path, monkeypatch):
    def run(strategies, given=moved):
        ran.clear()
        return jbo.benchmark(
            {"": given}, strategies, budget=5, seeds=40, checkpoint=tmp_path
        ).regret

    def counted(runner, inputs):
        ran.extend(inputs["seed"] if isinstance(inputs, dict) else ())
        return plain(runner, inputs)

    ran, plain = [], jbo.host._chunks.ChunkRunner.run
    monkeypatch.setattr(jbo.host._chunks.ChunkRunner, "run", counted)
    first = run(SOBOL)
    last = max(tmp_path.glob("*/runs.*.npz"), key=lambda path: int(path.name.split(".")[1]))
    last.unlink()
    np.testing.assert_array_equal(run(SOBOL), first)
    assert 0 < len(ran) < 40
    np.testing.assert_array_equal(run({"new": Towards(0.5)} | SOBOL)[:, 1:], first)
    assert len(ran) == 40
    assert (run({"new": Towards(0.1)}) != run({"new": Towards(0.5)})).any() and not ran
    assert (run(SOBOL, Problem(bowl, SQUARE, 0)) != first).any()


@pytest.mark.slow
def test_there_is_one_bar(capsys):
    jbo.benchmark({"a": moved}, SOBOL | {"": Towards(1)}, budget=3, seeds=5, progress=True)
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1 and "10/10" in shown


@pytest.mark.slow
def test_a_pair_that_cannot_run_is_named_before_any_does(compilations):
    strategies = SOBOL | {"UCB": jbo.BayesOpt(acquisition=jbo.acquisitions.UCB())}
    with pytest.raises(ValueError, match=r"(?s)num_objectives=2.*'UCB', on \['ZDT'\]"):
        jbo.benchmark(
            {"bowl": Problem(bowl, SQUARE), "ZDT": problems.zdt1()}, strategies, budget=12
        )
    assert "jit(_mapped)" not in compilations


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"problems": [problems.branin()]}, "dict"),
        ({"problems": {}}, "empty"),
        ({"problems": {"a": "branin"}}, r"problems\['a'\]"),
        ({"problems": {"a": problems.branin}}, "from a key to a Problem"),
        ({"problems": {"a": Problem(lambda x: x, SQUARE)}}, "reference"),
        ({"strategies": {"a": baselines.Sobol}}, r"strategies\['a'\]"),
        ({"seeds": [1, 1]}, "differ"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": 10**9}, "limit"),
        ({"batch_size": 3}, "multiple"),
    ],
)
def test_bad_input_names_the_cause(change, cause):
    given = {"problems": {"a": problems.branin()}, "strategies": SOBOL, "budget": 4} | change
    with pytest.raises((TypeError, ValueError), match=cause):
        jbo.benchmark(**given)
