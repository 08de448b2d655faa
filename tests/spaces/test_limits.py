"""Mixtures, input constraints and fixed values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

import jbo
from jbo.spaces import Box, Categorical, Constrained, Integer, Pool, Real, mixture
from tests.modes import check_traces_in_every_mode

KEY, RANDOM = jax.random.key(0), jbo.RandomSearch()
RADIUS = 0.0671  # a ball of 0.01% of the box
BALL = Constrained(Box([0] * 4, [1] * 4), lambda x: jnp.sum((x - 0.3) ** 2) - RADIUS**2)


class Anywhere(jbo.strategies.Strategy):
    """It knows nothing of limits."""

    def propose(self, context):
        shape = context.count, context.x.shape[1]
        return jbo.strategies.Proposal(jax.random.uniform(context.key, shape))


def asked(space, count=64, strategy=RANDOM, **options):
    state = jbo.init(space, key=KEY, capacity=count, strategy=strategy)
    trials = jbo.ask(state, count, **options)[1]
    return jax.tree.map(lambda x: np.asarray(x, float)[np.asarray(trials.id) >= 0], trials.x)


@pytest.mark.slow
def test_an_optimum_on_the_boundary_of_a_tiny_set_is_reached():
    found = jbo.minimize(jnp.sum, BALL, key=KEY, budget=24, batch_size=2)
    radii = np.linalg.norm(np.asarray(found.history.x, float) - 0.3, axis=1)
    assert radii.max() <= RADIUS
    assert radii[:10].min() < 0.9 * RADIUS, "the design fills the set"
    assert found.value == pytest.approx(1.2 - 2 * RADIUS, abs=1e-4)


def test_no_strategy_can_break_a_limit(precision):
    def excess(x):  # NaN where it is not allowed, a step, and a product across kinds
        return [-jnp.log(x["far"] - 1000.5) - 9, jnp.floor(10 * x["a"]) - 3, x["n"] * x["b"] - 0.7]

    space = mixture(["a", "b", "c"], upper={"c": 0.6}) | {
        "far": Real(1e3, 1001),
        "n": Integer(1, 9),
    }
    x = asked(Constrained(space, excess), strategy=Anywhere())
    assert len(x["a"]) == 64
    assert (x["far"] > 1000.5).all()
    assert (x["a"] < 0.4).all()
    assert (x["n"] * x["b"] <= 0.7).all()
    assert (x["c"] <= 0.6).all()
    np.testing.assert_allclose(x["a"] + x["b"] + x["c"], 1, atol=8 * np.finfo(precision).eps)


def test_a_finite_space_gives_each_allowed_point_once():
    grid = Constrained({"a": Integer(0, 5), "b": Integer(0, 5)}, lambda x: x["a"] + x["b"] - 2)
    x = asked(grid, 10, fixed={"a": 1})
    assert sorted(zip(x["a"], x["b"], strict=True)) == [(1, 0), (1, 1)]
    pool = Constrained(Constrained(Pool(np.arange(9)), lambda x: x - 5), lambda x: 3 - x)
    assert sorted(asked(pool, 10)[:, 0]) == [3, 4, 5]


@pytest.mark.slow
def test_nothing_feasible_is_said_clearly():
    def space(limit):
        return Constrained(Box([0, 0], [1, 1]), jax.tree_util.Partial(_over, limit))

    with pytest.raises(ValueError, match="nothing is feasible"):
        jbo.minimize(jnp.sum, space(-1.0), key=KEY, budget=4, strategy=RANDOM)
    with pytest.raises(ValueError, match="nothing is feasible"):
        asked(space(0.5), 1, fixed={0: 0.75})
    with pytest.raises(ValueError, match="nothing is feasible"):
        asked(mixture(["a", "b", "c"]), 1, fixed={"a": 0.7, "b": 0.7})
    with pytest.raises(TypeError, match="not a boolean"):
        jbo.Study(Constrained(Box(0, 1), lambda x: x[0] < 0.5))

    def run(limit):
        found = jbo.minimize(jnp.sum, space(limit), key=KEY, budget=4, strategy=RANDOM)
        return found.ok, found.state.num_trials

    np.testing.assert_array_equal(jax.vmap(run)(jnp.array([-1.0, 0.5])), [[False, True], [0, 4]])


@pytest.mark.slow
def _over(limit, x):
    return x.sum() - limit


def test_an_observed_point_must_keep_the_rules():
    space = Constrained(mixture(["a", "b", "c"]), lambda x: [x["c"] - 1, x["a"] + x["b"] - 0.7])
    study = jbo.Study(space, strategy=RANDOM)
    study.observe(
        [{"a": 0.333, "b": 0.333, "c": 0.333}, {"a": 0.1 + 0.2, "b": 0.4, "c": 0.3}], [1, 2]
    )
    with pytest.raises(ValueError, match=r"\['a', 'b', 'c'\] that do not sum to 1 but to 0.3\. "):
        study.observe({"a": 0.1, "b": 0.1, "c": 0.1}, 0.0)
    with pytest.raises(ValueError, match=r"constraint: its entry 1 is 0.3, over 0, in row 1"):
        study.observe({"a": [0.2, 0.5], "b": [0.3, 0.5], "c": [0.5, 0.0]}, [0.0, 0.0])
    with pytest.raises(ValueError, match=r"is 0.1, over 0\. .*never be the best"):
        study.tell(study.ask(), 0.0, x={"a": 0.4, "b": 0.4, "c": 0.2})
    with pytest.raises(TypeError, match="one trial at a time"):
        study.tell([2, 3], [0.0, 0.0])
    study.observe({"a": 0.5, "b": 0.5, "c": 0.0}, 0.0, allow_outside=True)
    assert study.result().value == 1


def test_random_mixtures_are_uniform():
    x = asked(mixture(["a", "b", "c", "d"], total=100, lower=5), 256)
    assert stats.kstest((x["a"] - 5) / 80, stats.beta(1, 3).cdf).pvalue > 0.01


@pytest.mark.slow
def test_a_mixture_reaches_its_bounds_exactly():
    goal, names = np.array([0.7, 0.3, -0.4, 0.2]), ["a", "b", "c", "d"]

    def loss(x):
        return sum((x[name] - at) ** 2 for name, at in zip(names, goal, strict=True))

    found = jbo.minimize(loss, mixture(names, upper={"a": 0.4}), key=KEY, budget=30)
    truth = optimize.minimize(
        lambda x: np.sum((x - goal) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 0.4)] + [(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda x: x.sum() - 1},
    )
    assert found.x["c"] == 0
    np.testing.assert_allclose([found.x[name] for name in names], truth.x, atol=0.02)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: mixture(["a", "b"], lower=0.6), "no mixtures"),
        (lambda: mixture(["a", "b"], upper=0.4), "no mixtures"),
        (lambda: mixture(["a", "b"], lower={"b": 0.5}, upper={"b": 0.2}), "'b' needs"),
        (lambda: mixture(["a", "b"], upper={"z": 1}), "'z'"),
        (lambda: mixture(["a", "a"]), "different names"),
        (lambda: jbo.Study(mixture(["a", "b"]) | {"b": Real(0, 1)}), "lacks its part 'b'"),
    ],
)
def test_a_wrong_mixture_is_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.slow
def test_each_context_gets_its_own_optimum():
    """The wet context is worse everywhere, and must still be exploited."""

    def loss(x):
        return (x[1] - x[0]) ** 2 + 2 * x[0]

    def step(state, humidity):
        state, trial = jbo.ask(state, fixed={0: humidity})
        return jbo.tell(state, trial.id, loss(trial.x[0])), trial.x[0]

    given = jnp.tile(jnp.array([0.1, 0.45, 0.8]), 10)
    state, x = jax.lax.scan(step, jbo.init(Box([0, 0], [0.9, 1]), key=KEY, capacity=30), given)
    np.testing.assert_array_equal(x[:, 0], given)
    assert np.median(np.abs(x[-12:, 1] - x[-12:, 0]).reshape(4, 3), axis=0).max() < 0.05
    np.testing.assert_allclose(jbo.recommend(state, fixed={"x0": 0.6}), [0.6, 0.6], atol=0.05)


@pytest.mark.parametrize(
    ("fixed", "cause"),
    [
        ({"heat": 1}, "fixed has 'heat'"),
        ({"t": 2}, r"fixed\['t'\] is 2, which is outside"),
        ({"t": [0.1, 0.2]}, r"fixed\['t'\] must be one value"),
        ({"base": "KOH"}, r"fixed\['base'\] is 'KOH'"),
    ],
)
def test_a_wrong_fixed_value_is_named(fixed, cause):
    space = {"t": Real(0, 1), "base": Categorical(["NaOH", "LiOH"])}
    with pytest.raises(ValueError, match=cause):
        asked(space, 1, fixed=fixed)
    with pytest.raises(ValueError, match=cause):
        jbo.Study(space).ask(fixed=fixed)


@pytest.mark.slow
def test_limits_trace_in_every_mode():
    space = mixture(["a", "b", "c"]) | {"n": Integer(1, 2), "t": Real(0, 1, when={"n": 2})}
    space = Constrained(space, lambda x: x["a"] - x["t"])

    def first_part(key):
        return jbo.ask(jbo.init(space, key=key, capacity=16), fixed={"b": 0.25})[1].x["a"]

    check_traces_in_every_mode(first_part)
