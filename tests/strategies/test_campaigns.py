"""Batches, constraints, several objectives and long runs, end to end."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import jbo
from jbo import acquisitions as a

SQUARE, KEY = jbo.spaces.Box([0, 0], [1, 1]), jax.random.key(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "acquisition", [None, a.UCB(), a.MaxValueEntropy()], ids=["default", "signed", "entropy"]
)
def test_a_small_feasible_disc_is_found_then_searched_in_batches(acquisition):
    def fn(x):
        return jbo.Outcome(jnp.sum(x), constraints=jnp.sum((x - 0.8) ** 2) - 0.05**2)

    strategy = jbo.BayesOpt(acquisition=acquisition, num_initial=6)
    found = jbo.minimize(fn, SQUARE, key=KEY, budget=36, batch_size=2, strategy=strategy)
    assert np.isnan(found.best_so_far[5])
    assert found.value == pytest.approx(1.6 - 0.05 * np.sqrt(2), abs=0.01)


@pytest.mark.slow
def test_a_noisy_constrained_front_in_batches(precision):
    def fn(x, key):
        values = jnp.array([x[0], 1 - x[0] + x[1]]) + 0.01 * jax.random.normal(key, (2,))
        return jbo.Outcome(values, constraints=[0.2 - x[0]], noise_variance=1e-4)

    found = jbo.minimize(fn, SQUARE, key=KEY, budget=30, batch_size=3, has_key=True)
    assert found.hypervolume([1, 1]) > 0.42  # the whole front has 0.48
    assert (found.history.x[found.history.pareto, 0] >= 0.2).all()
    assert pdist(found.history.x[-3:]).min() > 0.01


@pytest.mark.slow
def test_four_objectives_are_scalarised():
    corners = np.array([[0.4, 0.4], [0.4, 0.6], [0.6, 0.4], [0.6, 0.6]])
    found = jbo.minimize(lambda x: jnp.sum((x - corners) ** 2, axis=1), SQUARE, key=KEY, budget=30)
    assert (
        np.median(np.abs(found.history.x[10:] - 0.5).max(axis=1)) < 0.12
    )  # the front is their square


def test_a_trust_region_shrinks_and_restarts():
    strategy = jbo.TrustRegion(
        patience=1, num_initial=4, maximizer=jbo.maximizers.MultiStart(steps=0)
    )
    x = np.asarray(
        jbo.minimize(lambda x: 0 * x[0], SQUARE, key=KEY, budget=15, strategy=strategy).history.x
    )
    distances = np.abs(x - x[0]).max(axis=1)
    assert (distances[4:11] <= 0.4 / 2.0 ** np.arange(7) + 1e-6).all()
    assert pdist(x[11:]).min() > 0.05


@pytest.mark.slow
def test_a_trust_region_over_a_linear_model_restarts_in_batches():
    model = jbo.models.BayesianLinear(features=jbo.features.Spherical())
    strategy = jbo.TrustRegion(model=model, patience=2, num_initial=8)

    def bowl(x):
        return jnp.sum((x - 0.3) ** 2)

    def finds_it_twice(key):
        state = jbo.init(jbo.spaces.Box([0] * 5, [1] * 5), key=key, capacity=96, strategy=strategy)
        state, _ = jbo.run(bowl, state, num_steps=48, batch_size=2)
        values = np.asarray(jbo.result(state).history.value)
        converged = np.argmax(values < 0.01)
        restarted = converged + np.argmax(values[converged:] > 0.5)
        return 8 < converged < restarted and values[restarted:].min() < 0.02

    assert sum(map(finds_it_twice, jax.random.split(KEY, 5))) >= 3  # as 19 runs in 20 do


def test_a_streamed_linear_posterior_equals_one_conditioned_afresh(float64):
    model = jbo.models.BayesianLinear(
        features=jbo.features.Polynomial(4), weight_covariance=1, noise_variance=0.1
    )
    strategy = jbo.BayesOpt(model=model, acquisition=a.UCB(beta=4), warp=jbo.warps.Identity())

    def record(step):
        fresh = jbo.predict(step.posterior, step.proposal.x)
        return step.acquisition_value - (fresh.mean + 2 * fresh.std)

    state = jbo.init(SQUARE, key=KEY, capacity=40, strategy=strategy, maximize=True)
    _, gaps = jbo.run(lambda x: jnp.sin(6 * x).sum(), state, num_steps=40, record=record)
    np.testing.assert_allclose(gaps[10:], 0, atol=1e-8)


def two_bowls(x, outlier):
    values = jnp.sum((x - jnp.array([[0.3, 0.25], [0.7, 0.65]])) ** 2, axis=1)
    return values + outlier * (x[1] > 0.85)


@pytest.mark.slow
def test_outliers_do_not_ruin_a_front(precision):
    for seed, outlier in enumerate([[1e4, 0], [0, 1e30], [20, 1e8]]):
        args, key = (np.array(outlier, float),), jax.random.key(seed)
        found = jbo.minimize(two_bowls, SQUARE, key=key, budget=40, args=args)
        assert found.hypervolume([0.5, 0.5]) > 0.225  # with no outlier, 0.227 to 0.230


def bowl_past_a_line(x, outlier):
    return jbo.Outcome(jnp.sum((x - 0.2) ** 2), constraints=0.8 - x.sum() + outlier * (x[1] > 0.85))


@pytest.mark.slow
def test_outliers_do_not_hide_a_constraints_boundary():
    for seed, outlier in enumerate([1e4, -1e4, 1e30, -1e30]):
        key = jax.random.key(seed)
        found = jbo.minimize(bowl_past_a_line, SQUARE, key=key, budget=40, args=(outlier,))
        assert found.value == pytest.approx(0.08, abs=1e-3)
