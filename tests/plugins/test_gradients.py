"""Gradients that are told to the loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo
from jbo.models import BayesianLinear, GaussianProcess
from jbo.spaces import Box, Categorical, Integer, Real
from tests import modes
from tests.components import Nearest

KEY, SQUARE = jax.random.key(0), Box([0, 0], [1, 1])
SPACE = {
    "rate": Real(1e-3, 10, log=True),
    "depth": Integer(1, 9),
    "kind": Categorical(["a", "b", "c"]),
    "width": Real(-50, 150),
}


def told(f):
    def fn(x):
        value, gradient = jax.value_and_grad(f, allow_int=True)(x)
        return jbo.Outcome(value, gradient=gradient)

    return fn


def skewed(x):
    return 1e3 * jnp.exp(jnp.log(x["rate"]) ** 2 / 20 + (x["width"] / 100) ** 2 + x["depth"] / 9)


def bowl(x):
    return jnp.sum((x - jnp.array([0.7, 0.2])) ** 2)


@pytest.mark.slow
@pytest.mark.parametrize("maximize", [False, True])
def test_they_pass_through_the_scaling_the_sign_and_the_warp(float64, maximize):
    kernel = jbo.kernels.Matern52(lengthscale=0.5, variance=1.0)
    model = GaussianProcess(kernel=kernel, noise_variance=1e-12)
    strategy = jbo.BayesOpt(model=model, warp=jbo.warps.Power(power=0.2), num_initial=6)
    state = jbo.init(SPACE, key=KEY, capacity=6, strategy=strategy, maximize=maximize)
    state, trials = jbo.ask(state, 6)
    outcome = jax.vmap(told(skewed))(trials.x)
    found = jbo.result(state := jbo.tell(state, trials.id, outcome))
    surrogate, value = jbo.surrogate(state), outcome.value
    inner = (value > value.min()) & (value < value.max())  # at the ends, the warp has a corner
    assert set(found.history.gradient) == {"rate", "width"}
    for name in ("rate", "width"):
        step = 1e-6 * trials.x[name]
        moved = (trials.x | {name: trials.x[name] + s} for s in (step, -step))
        ahead, behind = (jbo.predict(surrogate, x).quantile(0.5) for x in moved)
        slope = (ahead - behind) / (2 * step)
        np.testing.assert_allclose(slope[inner], outcome.gradient[name][inner], rtol=1e-4)
        np.testing.assert_array_equal(found.history.gradient[name], outcome.gradient[name])


@pytest.mark.slow
def test_twenty_with_them_beat_forty_without():
    problem = jbo.problems.hartmann6()

    def values(fn, budget):
        def search(key):
            return jbo.minimize(fn, problem.space, key=key, budget=budget).value

        return jbo.sweep(search, jax.random.split(KEY, 32))

    # The win is 0.77, and a deviation of this estimate is 0.06.
    assert np.mean(values(told(problem), 20)[:, None] < values(problem, 40)) > 0.55


@pytest.mark.slow
def test_a_scan_of_ask_and_tell_with_a_streaming_model(precision):
    strategy = jbo.BayesOpt(model=BayesianLinear(features=jbo.features.Polynomial(2)))

    def step(state, _):
        state, trials = jbo.ask(state)
        return jbo.tell(state, trials.id, jax.vmap(told(bowl))(trials.x)), None

    def search(key):
        state = jbo.init(SQUARE, key=key, capacity=14, strategy=strategy, has_gradient=True)
        return jbo.result(jax.lax.scan(step, state, length=14)[0]).best_so_far[5]

    assert (jax.jit(jax.vmap(search))(jax.random.split(KEY, 4)) < 0.02).all()


@pytest.mark.slow
def test_with_batches_failures_constraints_and_two_objectives():
    def both(x):
        return jnp.stack([bowl(x), bowl(1 - x)]) + jnp.where(x[1] > 0.9, jnp.nan, 0)

    def fn(x):
        return jbo.Outcome(both(x), gradient=jax.jacobian(both)(x), constraints=[x[0] - 0.6])

    found = jbo.minimize(fn, SQUARE, key=KEY, budget=12, batch_size=2)
    late = found.history.x[6:]
    assert found.ok
    assert found.history.gradient.shape == (12, 2, 2)
    assert np.median(np.abs(1.5 * late[:, 0] + late[:, 1] - 1.25)) < 0.1  # between the centres
    assert np.isfinite(found.state.rows.told["gradient"]).all()


@pytest.mark.slow
def test_a_study_keeps_them_through_a_checkpoint(tmp_path):
    def study(name):
        space = {"x": Real(0, 1), "kind": Categorical(["a", "b"])}
        return jbo.Study(space, checkpoint=tmp_path / name)

    def fn(point):
        value, slope = (point["x"] - 0.3) ** 2 + (point["kind"] == "a"), 2 * (point["x"] - 0.3)
        return jbo.Outcome(value, gradient={"x": slope})

    for name, budget in [("whole", 7), ("broken", 4)]:
        (first := study(name)).observe({"x": 0.9, "kind": "a"}, 1.36)
        first.optimize(fn, budget=budget)
    whole, resumed = study("whole").result(), study("broken").optimize(fn, budget=7)
    table = resumed.history.to_pandas()
    assert table.equals(whole.history.to_pandas())
    np.testing.assert_allclose(table["gradient.x"], [np.nan, *(2 * (table["x"][1:] - 0.3))])
    assert resumed.value < 1e-4


@pytest.mark.parametrize(
    ("space", "gradient", "message"),
    [
        (SQUARE, [1.0, 2.0, 3.0], r"gradient must have shape \(2,\)"),
        (SQUARE, {"a": 1.0}, "gradient has 'a', which is none of"),
        (SPACE, [1.0] * 4, "gradient must be a dict"),
        (SPACE, {"rate": [1.0, 2.0]}, r"gradient\['rate'\] must have shape \(\)"),
        (SPACE, {"rate": "steep"}, r"gradient\['rate'\] must be real numbers"),
    ],
)
def test_a_bad_one_is_named_and_loses_nothing(space, gradient, message):
    trial = (study := jbo.Study(space, strategy=jbo.RandomSearch())).ask()
    with pytest.raises((TypeError, ValueError), match=message):
        study.tell(trial, jbo.Outcome(1.0, gradient=gradient))
    assert len(study.pending) == 1


@pytest.mark.parametrize("model", [Nearest(), GaussianProcess(kernel=jbo.kernels.Matern12())])
def test_a_model_that_cannot_use_them_is_refused_as_they_are_told(model):
    state = jbo.init(SQUARE, key=KEY, capacity=5, strategy=jbo.BayesOpt(model=model))
    with pytest.raises(ValueError, match="cannot use observed gradients"):
        jbo.observe(state, [0.5, 0.5], jbo.Outcome(1.0, gradient=[1.0, 2.0]))


def test_a_file_says_whether_there_are_any_and_a_blank_one_is_none(tmp_path):
    plain, ready = (jbo.init(SQUARE, key=KEY, capacity=5, has_gradient=b) for b in (False, True))
    for gradient, like in [([np.nan, np.inf], ready), ([1.0, np.nan], plain)]:
        state = jbo.observe(plain, [0.5, 0.5], jbo.Outcome(1.0, gradient=gradient))
        jbo.save(tmp_path / "state", state)
        kept = jbo.result(jbo.load(tmp_path / "state", like=like)).history.gradient
        assert kept is None if like is ready else np.array_equal(kept[0], gradient, equal_nan=True)


@pytest.mark.slow
def test_in_every_mode():
    modes.check_traces_in_every_mode(
        lambda key: jbo.minimize(told(bowl), SQUARE, key=key, budget=5).value
    )


def test_a_list_of_them_under_vmap_is_one_for_each_objective():
    state = jbo.init(SQUARE, key=KEY, capacity=2, strategy=jbo.RandomSearch(), num_objectives=2)
    state, trials = jbo.ask(state, 2)
    outcome = jax.vmap(lambda x: jbo.Outcome(x, gradient=[x, -x]))(trials.x)
    kept = jbo.result(jbo.tell(state, trials.id, outcome)).history.gradient
    np.testing.assert_array_equal(kept, np.stack([trials.x, -trials.x], axis=1))
