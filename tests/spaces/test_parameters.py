import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jbo
from jbo.spaces import Box, Categorical, Discrete, Integer, Pool, Real
from jbo.spaces._constructors import as_space

KEY = jax.random.key(0)
MIXED = {
    "rate": Real(1e-5, 0.1, log=True),
    "fixed": Real(3, 3),
    "depth": Integer(1, 3),
    "units": Integer(1, 1000, log=True),
    "width": Discrete([512, 64, 128]),
    "activation": Categorical(["relu", "gelu", "tanh"]),
    "bias": Categorical([True, False]),
    "only": Categorical([None]),
}


def test_random_points_are_fair_and_in_range(precision):
    state = jbo.init(MIXED, key=KEY, capacity=3000, strategy=jbo.RandomSearch())
    x = jbo.labels(MIXED, jbo.ask(state, 3000)[1].x)
    for name, values in {
        "depth": [1, 2, 3],
        "width": [64, 128, 512],
        "bias": [True, False],
    }.items():
        counts = [x[name].count(value) for value in values]
        assert sum(counts) == 3000
        assert stats.chisquare(counts).pvalue > 1e-3
    assert stats.kstest(np.log10(x["rate"]), "uniform", (-5, 4)).pvalue > 1e-3
    assert np.mean(np.array(x["units"]) <= 22) == pytest.approx(0.5, abs=0.04)
    assert (set(x["fixed"]), set(x["only"]), min(x["units"])) == ({3}, {None}, 1)


def random_space(rng):
    low, size = rng.choice([-1, 1]) * 10 ** rng.uniform(-6, 6), 10 ** rng.uniform(-1, 2)
    first, count = rng.integers(1, 1000, size=2).tolist()
    return {
        "real": Real(low, low + abs(low) * size),
        "log": Real(abs(low), abs(low) * 10 ** (1 + size / 10), log=True),
        "integer": Integer(-first, count),
        "log integer": Integer(first, first * count, log=True),
        "number": Discrete(rng.normal(size=count % 7 + 1)),
        "label": Categorical(list("abcdefg")[: first % 7 + 1]),
    }


@pytest.mark.parametrize("seed", range(5))
def test_points_stay_in_bounds_and_round_trip(precision, seed):
    rng = np.random.default_rng(seed)
    space, unit = random_space(rng), rng.random((500, 6))
    unit[:250] = rng.choice([0, 1e-12, 1e-7, 0.5, 1 - 1e-7, 1 - 1e-12, 1], (250, 6))

    @jax.jit
    def there_and_back(space, unit):
        x = space.decode(unit, None)
        return x, space.decode(space.encode(x), None)

    x, again = (jbo.labels(space, points) for points in there_and_back(as_space(space), unit))
    for name, parameter in space.items():
        if hasattr(parameter, "choices"):
            assert set(x[name]) == set(parameter.choices)
        else:
            assert parameter.lower <= min(x[name]) <= max(x[name]) <= parameter.upper
        slack = 300 * float(np.finfo(precision).eps) * isinstance(parameter, Real)
        size = float(abs(parameter.lower)) if name == "real" else 0
        assert again[name] == (pytest.approx(x[name], slack, slack * size) if slack else x[name])


def test_the_rounded_point_is_what_is_scored():
    space = {name: Integer(1, 3) for name in "abcde"} | {"real": Real(0, 1)}
    kernel = jbo.kernels.RBF(lengthscale=0.5, variance=9)
    strategy = jbo.BayesOpt(
        model=jbo.models.GaussianProcess(kernel=kernel, noise_variance=0.01),
        acquisition=jbo.acquisitions.UCB(beta=4),
        warp=jbo.warps.Identity(),
    )

    def gap(step):
        there = jbo.predict(step.posterior, step.proposal.x)
        return step.acquisition_value - (there.mean + 2 * there.std)

    state = jbo.init(space, key=KEY, capacity=20, strategy=strategy, maximize=True)
    _, gaps = jbo.run(lambda x: sum(x.values()), state, num_steps=20, record=gap)
    np.testing.assert_allclose(gaps[10:], 0, atol=1e-3)


@pytest.mark.slow
def test_finds_a_mixed_optimum_at_either_end_of_a_log_range():
    def loss(x, sign):
        categories = jnp.array([1.0, 0.0, 2.0])[x["activation"]] + x["bias"]
        sizes = (x["depth"] - 2) ** 2 + jnp.log(x["units"] / 30) ** 2 / 5 + (x["width"] != 128)
        return sign * jnp.log10(x["rate"]) + categories + sizes

    for sign, end in [(1.0, 1e-5), (-1.0, 0.1)]:
        found = jbo.minimize(loss, MIXED, key=KEY, budget=50, args=(sign,))
        rates = np.asarray(found.history.x["rate"], float)
        assert ((rates >= 1e-5) & (rates <= 0.1)).all()
        best = jbo.labels(MIXED, found.x)
        assert best["rate"] == pytest.approx(end)
        assert [best[name] for name in ("depth", "width", "activation", "bias")] == [
            2,
            128,
            "gelu",
            False,
        ]
        assert 20 < best["units"] < 45
    assert set(found.history.to_pandas().activation) == {"relu", "gelu", "tanh"}


def test_a_small_grid_is_tried_once_each():
    space = {"a": Categorical(["x", "y"]), "b": Integer(1, 3)}
    strategy = jbo.BayesOpt(num_initial=3)
    history = jbo.minimize(
        lambda x: x["a"] + x["b"], space, key=KEY, budget=10, strategy=strategy
    ).history
    table = history.to_pandas()
    assert len(table) == len(table[["a", "b"]].drop_duplicates()) == 6


@pytest.mark.slow
def test_a_grid_too_large_to_list_has_no_repeats():
    space = {name: Integer(0, 9) for name in "abcde"}
    found = jbo.minimize(
        lambda x: sum((v - 3) ** 2 for v in x.values()), space, key=KEY, budget=60, batch_size=2
    )
    assert found.value == 0
    assert not found.history.to_pandas().duplicated(list(space)).any()


def test_a_pool_proposes_each_row_once():
    rows = np.c_[np.r_[np.arange(14), 0], np.full(15, 7)]  # a repeated row, and a constant column
    found = jbo.minimize(lambda x: (x[0] - 9) ** 2, Pool(rows), key=KEY, budget=18)
    assert sorted(found.history.index[:15].tolist()) == list(range(15))
    assert (found.history.status[15:] == jbo.Status.EMPTY).all()
    np.testing.assert_array_equal(found.history.x[:15], rows[found.history.index[:15]])
    assert (found.index, found.value) == (9, 0)


def test_observed_rows_of_a_pool_are_matched_by_name():
    table = pd.DataFrame({"a": [0.1, 0.2, 0.3], "b": [5, 6, 7]})
    state = jbo.init(Pool(table), key=KEY, capacity=5, strategy=jbo.RandomSearch())
    _, trials = jbo.ask(jbo.observe(state, table[["b", "a"]].iloc[[2, 0]], [1, 2]), 2)
    assert (trials.id.tolist(), trials.index.tolist()) == ([2, -1], [1, -1])
    with pytest.raises(ValueError, match="no row of the Pool"):
        jbo.observe(state, [0.15, 5], 1.0)


@pytest.mark.slow
def test_finds_good_crossed_barrels(reference_data):
    table = pd.read_csv(reference_data / "materials" / "crossed_barrel.csv")
    table = table.groupby(["n", "theta", "r", "t"], as_index=False).mean()
    pool, toughness = Pool(table.drop(columns="toughness")), jnp.asarray(table.toughness)

    def best(seed):
        def look_up(x):
            return toughness[jnp.argmin(jnp.abs(pool.candidates - x).sum(axis=1))]

        return jbo.maximize(look_up, pool, key=jax.random.key(seed), budget=50).value

    assert jbo.sweep(best, np.arange(16)).mean() > 42  # random search gets 39.1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Box([5], [2]), "exceeds its upper"),
        (lambda: Box([0, np.nan], [1, 1]), "finite"),
        (lambda: Box([0, 0], [1, 1, 1]), r"shape \(2,\)"),
        (lambda: Box([], []), r"shape \(d,\)"),
        (lambda: Pool(np.zeros((0, 2))), "at least one"),
        (lambda: Real(0, 1, log=True), "log range"),
        (lambda: Integer(0, 5, log=True), "log range"),
        (lambda: Integer(5, 2), "exceeds its upper"),
        (lambda: Integer(0.5, 2), "whole numbers"),
        (lambda: Categorical([]), "no choices"),
        (lambda: Categorical("abc"), "list of choices"),
        (lambda: Categorical(["a", "b", "a"]), "repeated choice 'a'"),
        (lambda: Discrete([1, 1.0]), "repeated choice"),
        (lambda: Discrete(["a"]), "use Categorical"),
        (lambda: jbo.init({"a": (0, 1)}, key=KEY, capacity=1), "not 'a' to"),
        (lambda: jbo.init(Box(1e9, 1e9 + 1), key=KEY, capacity=1), "float32 precision"),
        (lambda: jbo.init({"a": Integer(0, 2**40)}, key=KEY, capacity=1), "int32 precision"),
        (lambda: jbo.init({"a": Discrete([1, 1 + 1e-10])}, key=KEY, capacity=1), "precision"),
    ],
)
def test_refusals(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
