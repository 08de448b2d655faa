"""Each stated optimum, against a search by SciPy or a dense grid."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import jbo
from benchmarks.scoring import hypervolume
from jbo import problems
from jbo._core.pareto import hypervolume_so_far

KEY = jax.random.key(0)
SHIFTED = ["ackley", "levy", "rastrigin", "rosenbrock"]
ON_A_BOX = {
    **{
        name: getattr(problems, name)
        for name in ["branin", "goldstein_price", "hartmann6", *SHIFTED]
    },
    **{f"shifted {name}": lambda name=name: getattr(problems, name)(key=KEY) for name in SHIFTED},
    "gp_draw": lambda: problems.gp_draw(2, key=KEY),
    "embedded": lambda: problems.embedded(problems.branin(), 4, key=KEY),
}


def unclipped(problem):
    """Since a test function is cut off at its stated minimum."""
    function = problem.function
    return problem.replace(function=function.function) if hasattr(function, "minimum") else problem


@pytest.mark.quick_for("^(branin|hartmann6|shifted levy)")
@pytest.mark.parametrize("name", ON_A_BOX)
def test_stated_minima(float64, name):
    problem = unclipped(ON_A_BOX[name]())
    f, bounds = jax.jit(problem.__call__), np.c_[problem.space.lower, problem.space.upper]
    assert f(problem.minimizer) == pytest.approx(float(problem.minimum), abs=1e-9)
    found = optimize.differential_evolution(
        lambda x: f(x.T), bounds, seed=0, vectorized=True, updating="deferred"
    )
    assert found.fun > problem.minimum - 1e-7


def test_a_problem_keeps_its_digits_after_it_was_traced_in_float32():
    narrow = problems.hartmann6()
    traced = jax.make_jaxpr(narrow)(narrow.minimizer)
    assert traced.out_avals[0].dtype == np.float32
    with jax.enable_x64(True):
        wide = problems.hartmann6()
        value = jax.jit(wide.__call__)(wide.minimizer)
    assert float(value) == pytest.approx(-3.322368011415515, abs=1e-9)


@pytest.mark.slow
def test_shifted_optima_are_spread_over_the_box():
    places = jax.vmap(lambda key: problems.rastrigin(3, key=key).minimizer)(
        jax.random.split(KEY, 200)
    )
    assert np.abs(places).max() < 5.12 * 0.8
    np.testing.assert_allclose(np.std(places, axis=0), 5.12 * 0.8 / 3**0.5, rtol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gramacy", "constrained_hartmann6"])
def test_constrained_minima(float64, name):
    problem = getattr(problems, name)()
    f, dim = jax.jit(problem.__call__), problem.space.dim
    assert f(problem.minimizer).value == pytest.approx(float(problem.minimum), abs=1e-7)
    assert f(problem.minimizer).constraints.max() < 1e-7
    limits = {"type": "ineq", "fun": lambda x: -np.asarray(f(x).constraints)}
    ends = [
        optimize.minimize(
            lambda x: float(f(x).value), x, bounds=[(0, 1)] * dim, constraints=limits, tol=1e-12
        )
        for x in np.random.default_rng(0).uniform(size=(30, dim))
    ]
    assert min(end.fun for end in ends if end.success) == pytest.approx(
        float(problem.minimum), abs=1e-7
    )


@pytest.mark.slow
def test_the_pressure_vessel(float64):
    """For each radius, the cheapest has the thinnest plates and the least length allowed."""
    problem, r = problems.pressure_vessel(), np.linspace(10, 50, 2_000_001)
    length = np.clip(1296000.001 / (np.pi * r**2) - 4 * r / 3, 150, 200)
    x = {
        "shell": np.ceil(16 * 0.0193 * r),
        "head": np.ceil(16 * 0.00954 * r),
        "radius": r,
        "length": length,
    }
    outcome = jax.vmap(problem)(x)
    least = outcome.value[(outcome.constraints <= 0).all(axis=1)].min()
    assert 0 < least - problem.minimum < 0.01
    assert problem(problem.minimizer).value == pytest.approx(float(problem.minimum), abs=1e-4)


@pytest.mark.slow
def test_mixed_and_levelled_problems_reach_their_minima(float64):
    levelled = {
        problems.augmented_branin: problems.branin,
        problems.augmented_hartmann6: problems.hartmann6,
    }
    for problem in [problems.ackley_mixed(key=KEY), *(make() for make in levelled)]:
        assert problem(problem.minimizer) == pytest.approx(float(problem.minimum), abs=1e-9)
    for make, whole in levelled.items():
        x = np.full(whole().space.dim, 0.3)
        assert make()({"x": x, "level": 1.0}) == pytest.approx(float(whole()(x)))
        assert make()({"x": x, "level": 0.1}) != pytest.approx(float(whole()(x)))


def on_front(problem, angles, rest):
    grid = np.stack(
        np.meshgrid(*[np.linspace(0, 1, [1500, 50][angles - 1])] * angles), axis=-1
    ).reshape(-1, angles)
    return problem, np.hstack([grid, np.tile(rest, (len(grid), 1))])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("front", "slack"),
    [
        (lambda: on_front(problems.zdt1(), 1, [0, 0, 0]), 1e-3),
        (lambda: on_front(problems.zdt2(), 1, [0, 0, 0]), 1e-3),
        (lambda: on_front(p := problems.dtlz2(4, key=KEY), 1, p.function.centre), 1e-3),
        (lambda: on_front(problems.dtlz2(4, 3), 2, [0.5, 0.5]), 0.02),
        (
            lambda: (
                problems.branin_currin(),
                np.mgrid[0:0.21:3000j, 0.62:1:1000j].reshape(2, -1).T,
            ),
            0.02,
        ),
    ],
)
def test_hypervolumes(float64, front, slack):
    problem, x = front()
    anywhere = np.random.default_rng(0).uniform(size=(500, x.shape[1]))
    values = np.asarray(problem(np.vstack([x, anywhere])))
    values = values[np.argsort(values[:, 0])]
    if values.shape[1] == 2:
        values = values[values[:, 1] == np.minimum.accumulate(values[:, 1])]
        volume = hypervolume(values, problem.reference)
    else:
        volume = jbo._core.pareto.hypervolume(-values, -problem.reference)
    assert 0 < problem.hypervolume - volume < slack


@pytest.mark.quick_for("2")
@pytest.mark.parametrize("count", [2, 3, 4])
def test_the_hypervolume_so_far(count):
    values, reference = (
        np.random.default_rng(0).uniform(size=(9, count)).round(1),
        np.full(count, 0.9),
    )
    values[2] = np.inf
    expected = [hypervolume(values[: i + 1], reference) for i in range(9)]
    np.testing.assert_allclose(
        jax.jit(hypervolume_so_far)(-values, -reference), expected, atol=1e-6
    )


@pytest.mark.slow
def test_noise_is_independent_between_objectives_and_spares_constraints():
    def f(x):
        return jbo.Outcome({"a": x[0], "b": -x[0]}, constraints=x)

    problem = problems.Problem(f, jbo.spaces.Box([0], [1]), noise=0.5)
    drawn = jax.vmap(lambda key: problem([0.25], key))(jax.random.split(KEY, 4000))
    np.testing.assert_allclose(
        np.cov([drawn.value["a"], drawn.value["b"]]), np.eye(2) / 4, atol=0.02
    )
    assert (drawn.constraints == 0.25).all()
    assert problem([0.25]).value == {"a": 0.25, "b": -0.25}


SHEET = {
    "base": ["b", "a", "b", "a", "b"],
    "hours": [2, 2, 6, 6, 2],
    " Yield": [40, 55, 71, "12", 60],
}


@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_a_table_averages_its_replicates(kind):
    problem = problems.table(kind(SHEET), "yield", maximize=True)
    rows = [("b", 2), ("a", 2), ("b", 6), ("a", 6)]
    assert [problem({"base": b, "hours": h}) for b, h in rows] == [-50, -55, -71, -12]
    assert (problem.minimum, problem.minimizer) == (-71, {"base": "b", "hours": 6})
    assert len(problem.space.candidates["hours"]) == 4


def test_bad_problems_name_the_cause():
    for call, cause in [
        (lambda: problems.table(SHEET, "purity"), "purity"),
        (lambda: problems.table(SHEET | {" Yield": [1, 2, None, 4, 5]}, "yield"), "row 2"),
        (lambda: problems.table(SHEET | {" Yield": [1, 2]}, "yield"), "length"),
        (lambda: problems.suite("bbob"), "kinds"),
        (lambda: problems.Problem(jnp.sum, jbo.spaces.Box([0], [1]), [0, 1]), "reference"),
        (lambda: problems.embedded(problems.branin(), 1), "at least 2"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_a_tables_empty_rows_and_columns_are_left_out():
    sheet = {"base": ["a", None, "b", " "], "": [None] * 4, "loss": [2, None, 1, None]}
    problem = problems.table(sheet, "loss")
    assert (problem.minimum, problem.minimizer) == (1, {"base": "b"})
