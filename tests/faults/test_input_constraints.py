"""An input constraint means what it says."""

import enum

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jbo
from jbo.spaces import Box, Categorical, Constrained, Fidelity, Real, mixture

KEY, RANDOM, UNIT = jax.random.key(0), jbo.RandomSearch(), Real(0, 1)


def drawn(space, count=64, strategy=RANDOM, **options):
    trials = jbo.Study(space, strategy=strategy).ask_batch(count, **options)
    return pd.DataFrame(trial.x for trial in trials)


@pytest.mark.slow
@pytest.mark.parametrize("is_known", [True, False], ids=["a generator", "gives a generator"])
def test_a_first_run_is_allowed_at_the_level_that_it_reaches(is_known):
    space = {"width": UNIT, "epoch": Fidelity(1, 10)}
    space, seen = Constrained(space, lambda x: x["width"] * x["epoch"] - 5), []

    def train(x):
        seen.append(x)
        yield from np.full(x["epoch"], 1 - x["width"])

    for seed in range(12):
        study = jbo.Study(space, seed=seed, strategy=RANDOM)
        study.optimize(train if is_known else lambda x: train(x), budget=2)
    assert all(x["epoch"] == 10 and x["width"] <= 0.5 for x in seen)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [float, np.atleast_1d])
def test_a_constraint_is_read_afresh_for_a_new_study(kind):
    def excess(x):
        return x["a"] - limit

    for limit in map(kind, (0.9, 0.2)):
        assert 0.8 * limit < drawn(Constrained({"a": UNIT}, excess)).a.max() <= limit


@pytest.mark.quick_for("IntEnum")
@pytest.mark.parametrize("kind", [enum.Enum, enum.IntEnum, str])
def test_a_constraint_may_compare_labels(kind):
    labels = ["mild", "harsh"] if kind is str else list(kind("Base", ["MILD", "HARSH"]))
    space = {"base": Categorical(labels), "a": UNIT}
    points = drawn(Constrained(space, lambda x: (x["base"] != labels[0]) * (x["a"] - 0.3)))
    is_harsh = np.array([base == labels[1] for base in points.base])
    assert points.a[is_harsh].max() <= 0.3 < 0.8 < points.a[~is_harsh].max()
    with pytest.raises(ValueError, match="compared with 'hrash', which is not one of"):
        jbo.Study(Constrained(space, lambda x: 1.0 * (x["base"] == "hrash")))


CONDITIONAL = {"a": UNIT, "kind": Categorical(["with", "without"])}
CONDITIONAL["b"] = Real(0, 1, when={"kind": "with"})


def test_an_inactive_parameter_is_absent_to_a_constraint():
    points = drawn(Constrained(CONDITIONAL, lambda x: x["a"] + x.get("b", 0) - 0.8))
    assert 0.7 < points.a[points.b.isna()].max() <= (points.a + points.b.fillna(0)).max() <= 0.8
    with pytest.raises(TypeError, match="'b' is there even where it is inactive"):
        jbo.Study(Constrained(CONDITIONAL, lambda x: x["b"] if "b" in x else 0.0))  # noqa: SIM401


def test_a_compiled_objective_reads_a_point_as_a_plain_one_does():
    def fn(x, name, function):
        return function(x[name]) + x.get("b", 7) + 10 * (x["kind"] == "with")

    options = {"key": KEY, "budget": 8, "strategy": RANDOM, "args": ("a", jnp.sqrt)}
    for row in jbo.minimize(fn, CONDITIONAL, **options).history.to_pandas().to_dict("records"):
        x = {name: cell for name, cell in row.items() if cell == cell}
        assert row["value"] == pytest.approx(fn(x, "a", np.sqrt))


@pytest.mark.quick_for("product")
@pytest.mark.parametrize(
    ("lower", "excess"),
    [(0, lambda x: x[0] * x[1]), (-1, lambda x: jnp.sum(x[:2] != 0) - 1.0)],
    ids=["product", "count"],
)
def test_a_set_with_no_volume_is_searched_on_every_face(lower, excess):
    x = drawn(Constrained(Box([lower] * 3, [1] * 3), excess)).to_numpy()
    assert (x[:, 0] * x[:, 1] == 0).all()
    assert min(np.sum(x[:, 0] != 0), np.sum(x[:, 1] != 0)) > 10
    assert len(np.unique(x, axis=0)) == len(x)


@pytest.mark.slow
def test_the_optimum_on_a_face_is_found():
    space = Constrained(Box([0] * 4, [1] * 4), lambda x: jnp.sum(x > 0) - 2.0)
    best = np.array([0, 0.7, 0, 0.4])
    found = jbo.Study(space).optimize(lambda x: np.sum((x - best) ** 2), budget=30)
    assert found.value < 2e-3
    assert (np.sum(found.history.x > 0, axis=1) <= 2).all()


def test_a_fixed_value_may_leave_one_point():
    study = jbo.Study(
        Constrained({"a": UNIT, "b": UNIT}, lambda x: x["a"] + x["b"] - 1), strategy=RANDOM
    )
    assert study.ask(fixed={"a": 1.0}).x == {"a": 1, "b": 0}


@pytest.mark.slow
def test_a_constraint_that_repeats_a_mixtures_total_changes_nothing():
    best = dict(zip("abcde", [10, 15, 20, 25, 30], strict=True))
    space = Constrained(mixture(best, 100), lambda x: sum(x.values()) - 100)
    found = jbo.Study(space).optimize(lambda x: sum((x[k] - best[k]) ** 2 for k in x) / 1e4, 22)
    assert found.value < 1e-3


@pytest.mark.parametrize("upper", [[0.4] * 4, [0.02, 0.3, 0.9, 1], [0.3] * 4])
def test_capped_mixtures_are_uniform(upper):
    ours = drawn(mixture(list("abcd"), upper=upper), 128).to_numpy()
    truth = np.random.default_rng(0).dirichlet(np.ones(4), 200_000)
    truth = truth[(truth <= upper).all(axis=1)]
    np.testing.assert_allclose(ours.sum(axis=1), 1)
    assert ((ours > 0) & (ours < upper)).all(axis=1).mean() > 0.97
    assert stats.ks_2samp(ours, truth).pvalue.min() > 0.005
