import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo

SPACE, KEY = jbo.spaces.Box([0], [10]), jax.random.key(0)
X, TEST = np.linspace(0, 10, 25), np.array([[1.1], [1.4], [7.7]])
NOISE = np.random.default_rng(0).standard_normal(25)


def observed(outcome, **settings):
    return jbo.observe(jbo.init(SPACE, key=KEY, capacity=64, **settings), X, outcome)


def studied(outcome, **settings):
    study = jbo.Study(SPACE, **settings)
    study.observe(X, outcome)
    return study.state


each_entry_point = pytest.mark.parametrize("told", [observed, studied])


@each_entry_point
@pytest.mark.parametrize("maximize", [False, True])
def test_known_noise_gives_the_closed_form_in_the_users_units(float64, maximize, told):
    y = 3000 + 500 * np.sin(X) + 30 * NOISE

    def gp(lengthscale, variance, mean):
        kernel = jbo.kernels.RBF(lengthscale=lengthscale, variance=variance)
        return jbo.models.GaussianProcess(kernel=kernel, mean=mean, noise_variance=0)

    for warp, inner, outer in [
        (jbo.warps.Identity(), gp(0.1, 4e5, 2500), gp(1, 4e5, 2500)),
        (jbo.warps.Standardize(), gp(0.1, 1, 0), gp(1, y.var(), y.mean())),
    ]:
        strategy = jbo.BayesOpt(model=inner, warp=warp)
        state = told(jbo.Outcome(y, noise_variance=900), strategy=strategy, maximize=maximize)
        models = jbo.surrogate(state), jbo.condition(outer, jbo.Dataset(X, y, noise_variance=900))
        ours, truth = (jbo.predict(model, TEST) for model in models)
        np.testing.assert_allclose(ours.mean, truth.mean)
        np.testing.assert_allclose(ours.variance, truth.variance)
        np.testing.assert_allclose(ours.quantile(0.9), truth.quantile(0.9))


def test_moments_and_quantiles_come_back_through_the_warp():
    model = jbo.surrogate(observed(np.exp(2 * np.sin(X) + 0.3 * NOISE)))
    draws = np.asarray(jbo.sample(model, TEST, key=KEY, num_samples=100_000))
    marginal, joint = jbo.predict(model, TEST), jbo.predict_joint(model, TEST)
    np.testing.assert_allclose(marginal.mean, draws.mean(axis=0), rtol=0.01)
    np.testing.assert_allclose(
        marginal.quantile([0.05, 0.9]), np.quantile(draws, [0.05, 0.9], axis=0), rtol=0.01
    )
    np.testing.assert_allclose(
        joint.covariance, np.cov(draws.T), atol=0.03 * marginal.variance.max()
    )
    np.testing.assert_allclose(np.diag(joint.covariance), marginal.variance, rtol=1e-3)
    assert (
        np.abs(jbo.sample_function(model, key=KEY)(TEST) - marginal.mean).max()
        < 5 * marginal.std.max()
    )


@each_entry_point
def test_equal_values_predict_that_value(told):
    for others in (np.nan, 0.1):
        model = jbo.surrogate(told(np.r_[0.1, others, others, [np.nan] * 22]))
        np.testing.assert_allclose(jbo.predict(model, TEST).mean, 0.1, rtol=1e-4)


@each_entry_point
def test_recommend_is_not_fooled_by_a_lucky_reading(told):
    y = 0.1 * (X - 5) ** 2 + 0.3 * NOISE
    y[6] = y.min() - 0.1
    state = told(y)
    assert jbo.result(state).x == X[6]
    assert abs(jbo.recommend(state)[0] - 5) < 1.3


def test_each_objective_and_constraint_has_a_model():
    outcome = jbo.Outcome(np.c_[X, 100 - X**2], constraints=np.sin(X))
    state = observed(outcome, num_objectives=2, num_constraints=1, maximize=(True, False))
    prediction = jbo.predict(jbo.surrogate(state), TEST)
    np.testing.assert_allclose(prediction.mean, np.c_[TEST, 100 - TEST**2], atol=0.05)
    assert (prediction.quantile(0.9) > prediction.mean).all()
    np.testing.assert_allclose(
        jbo.predict(jbo.surrogate(state, constraints=True), TEST).mean, np.sin(TEST), atol=0.02
    )


def test_record_sees_the_model_behind_each_proposal():
    def record(step):
        return jbo.predict(step.posterior, step.proposal.x), step.acquisition_value

    strategy = jbo.BayesOpt(
        acquisition=jbo.acquisitions.UCB(beta=4), warp=jbo.warps.Identity(), num_initial=4
    )
    state = jbo.init(SPACE, key=KEY, capacity=8, strategy=strategy, maximize=True)
    _, (prediction, value) = jbo.run(lambda x: jnp.sin(x[0]), state, num_steps=8, record=record)
    assert np.isnan(value[:4]).all()
    np.testing.assert_allclose(value[4:], (prediction.mean + 2 * prediction.std)[4:], atol=0.01)
