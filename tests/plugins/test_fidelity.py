"""Levels and costs in the compiled loop."""

import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo
from jbo.loop._context import context_of
from jbo.plugins._costs import CostModel
from jbo.spaces import Categorical, Fidelity, Integer, Real

KEY = jax.random.key(0)
SPACE = {"a": Real(0, 1), "b": Real(0, 1), "level": Fidelity(1, 20)}


def bowl(x, misleads):
    """The lowest level reads better than any true value, and may put the optimum elsewhere."""
    true, drop = (x["a"] - 0.3) ** 2 + (x["b"] - 0.6) ** 2, (20 - x["level"]) / 19
    return true - drop * (1 + 2 * misleads * true)


def search(key, misleads):
    return jbo.minimize(bowl, SPACE, key=key, budget=64, cost_budget=400, args=(misleads,))


@pytest.mark.slow
@pytest.mark.parametrize("x64", [False, True])
def test_a_vmapped_sweep_uses_helpful_levels_and_drops_misleading_ones(x64):
    with jax.enable_x64(x64):
        found = jax.jit(jax.vmap(search))(jax.random.split(KEY, 4), jnp.array([0.0, 0, 1, 1]))
    found = jax.device_get(found.replace(state=None))
    history = found.history
    level, done = history.x["level"], history.status == jbo.Status.DONE
    assert np.all(found.ok)
    assert np.all(found.x["level"] == 20)
    np.testing.assert_allclose(found.value, 0, atol=1e-3)
    np.testing.assert_array_equal(history.cost, level * done)
    assert (history.status[~done] == jbo.Status.EMPTY).all()
    spent = history.cost.sum(axis=1)
    assert (((spent >= 400) | done.all(axis=1)) & (spent < 420)).all()
    cheap = done & (level < 20)
    assert ((history.cost * cheap).sum(axis=1) <= 100).all()
    assert cheap.sum(axis=1)[:2].min() > cheap.sum(axis=1)[2:].max()


def test_the_best_is_at_the_highest_level_reached_and_a_recommendation_at_the_upper_one():
    state = jbo.init(SPACE, key=KEY, capacity=8)
    x = {"a": [0.1, 0.5, 0.9, 0.7], "b": [0.5] * 4, "level": [1, 5, 5, 20]}
    state = jbo.observe(state, x, jbo.Outcome([-9, 2, 1, np.nan], cost=[np.nan, 7, np.nan, 3]))
    found = jbo.result(state)
    assert (found.value, found.x["level"]) == (1, 5)
    assert found.history.cost.tolist() == pytest.approx(
        [0.4, 7, 2, 3, 0, 0, 0, 0]
    )  # 10 for 25 levels
    assert found.history.to_pandas().cost.tolist() == pytest.approx([0.4, 7, 2, 3])
    assert jbo.recommend(state)["level"] == 20


@pytest.mark.slow
@pytest.mark.slow
@pytest.mark.parametrize(
    "strategy",
    [
        jbo.TrustRegion(num_initial=4),
        jbo.BayesOpt(model=jbo.models.BayesianLinear(), num_initial=4),
        jbo.BayesOpt(acquisition=jbo.acquisitions.Thompson(), num_initial=4),
    ],
    ids=["trust", "linear", "thompson"],
)
def test_other_strategies_take_levels_costs_and_constraints_in_batches(strategy):
    def fn(x):
        return jbo.Outcome(bowl(x, 0), constraints=0.1 - x["a"], cost=x["level"] + 2.0)

    found = jbo.minimize(fn, SPACE, key=KEY, budget=24, batch_size=2, strategy=strategy)
    assert found.ok
    assert found.x["level"] == 20
    assert found.history.x["level"][4:].min() < 20


def test_a_finite_space_with_two_objectives_repeats_nothing():
    space = {"kind": Categorical([0, 1, 2]), "n": Integer(1, 3), "level": Fidelity(1, 4)}

    def fn(x):
        return jnp.stack([x["kind"] + x["n"], -x["n"]]) + x["level"]

    history = jbo.minimize(fn, space, key=KEY, budget=24).history
    assert len(set(zip(*(column.tolist() for column in history.x.values()), strict=True))) == 24
    assert set(history.x["level"][history.pareto].tolist()) == {4}


@pytest.mark.slow
def test_a_power_law_of_costs_is_learned():
    rng = np.random.default_rng(0)
    x = {"a": rng.random(30), "b": rng.random(30), "level": rng.integers(1, 21, 30)}
    log_cost = 5 + 2 * x["a"] + 1.5 * np.log(x["level"])
    told = np.where(np.arange(30) < 20, np.exp(log_cost), np.nan)
    state = jbo.init(SPACE, key=KEY, capacity=32)
    context = context_of(jbo.observe(state, x, jbo.Outcome(x["b"], cost=told)))
    learned = CostModel.of(context).log(context.region.encode(context.x))[:30]
    assert np.ptp(learned - log_cost) < 0.03


@pytest.mark.parametrize("side", [-1, 1])
def test_of_two_equal_prospects_the_cheaper_is_chosen(side):
    strategy, x = jbo.BayesOpt(num_initial=0), np.array([-1, -0.3, 0, 0.3, 1])
    state = jbo.init(jbo.spaces.Box(-1, 1), key=KEY, capacity=8, strategy=strategy)
    state = jbo.observe(state, x, jbo.Outcome([1, 0, 1, 0, 1], cost=np.exp(-3 * side * x)))
    assert side * jbo.ask(state)[1].x[0, 0] > 0


def test_costs_are_checked_and_saved(tmp_path):
    blank = jbo.init(jbo.spaces.Box(0, 1), key=KEY, capacity=4)
    for bad in (-1, np.inf):
        with pytest.raises(ValueError, match="cost must be finite and at least 0"):
            jbo.observe(blank, [0.5], jbo.Outcome(1.0, cost=bad))
    state = jbo.observe(jbo.observe(blank, [0.2], 1.0), [0.5], jbo.Outcome(1.0, cost=2.5))
    jbo.save(tmp_path / "state", state)
    loaded = jbo.load(tmp_path / "state", like=blank)
    assert jbo.result(loaded).history.cost.tolist() == [2.5, 2.5, 0, 0]


def test_a_fidelity_is_checked_and_can_be_copied():
    for bounds in [(5, 5), (-1, 3), (0.1, np.inf)]:
        with pytest.raises(ValueError, match="0 <= lower < upper"):
            Fidelity(*bounds)
    for space, message in [
        (SPACE | {"more": Fidelity(1, 2)}, "may have one Fidelity"),
        ({"level": Fidelity(1, 2)}, "nothing to choose"),
        (SPACE | {"c": Real(0, 1, when={"level": [1]})}, "no condition may"),
    ]:
        with pytest.raises(ValueError, match=message):
            jbo.Study(space)
    for levels in (Fidelity(1, 5), Fidelity(0.5, 1)):
        for same in (copy.deepcopy(levels), pickle.loads(pickle.dumps(levels))):
            assert (type(same), repr(same)) == (type(levels), repr(levels))
