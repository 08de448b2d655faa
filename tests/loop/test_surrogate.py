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


@pytest.mark.quick_for("False-observed")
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


@pytest.mark.slow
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


@pytest.mark.quick_for("0")
@pytest.mark.parametrize("seed", range(4))
def test_heavy_noise_is_not_taken_for_short_lengthscales(seed):
    random, centre = np.random.default_rng(seed), np.array([0.3, 0.6])
    x = np.vstack([random.random((59, 2)), [0.9, 0.1]])
    truth = np.sum((x - centre) ** 2, axis=1)
    y = truth + 0.1 * random.normal(size=60)
    y[-1] = y.min() - 0.02
    state = jbo.init(jbo.spaces.Box([0, 0], [1, 1]), key=jax.random.key(0), capacity=64)
    state = jbo.observe(state, x, y)
    assert np.linalg.norm(jbo.recommend(state) - centre) < 0.25
    # A model that passed through every reading would be off by the noise's 0.1.
    assert np.std(jbo.predict(jbo.surrogate(state), x).mean - truth) < 0.07


def test_exact_ripples_are_not_taken_for_noise():
    x, between = np.linspace(0, 1, 24)[:, None], np.linspace(0.1, 0.9, 50)[:, None]
    state = jbo.init(jbo.spaces.Box(0, 1), key=jax.random.key(0), capacity=24)
    model = jbo.surrogate(jbo.observe(state, x, np.sin(35 * x[:, 0])))
    np.testing.assert_allclose(
        jbo.predict(model, between).mean, np.sin(35 * between[:, 0]), atol=0.1
    )


@pytest.mark.slow
def test_each_objective_and_constraint_has_a_model():
    outcome = jbo.Outcome(np.c_[X, 100 - X**2], constraints=np.sin(X))
    state = observed(outcome, num_objectives=2, num_constraints=1, maximize=(True, False))
    prediction = jbo.predict(jbo.surrogate(state), TEST)
    np.testing.assert_allclose(prediction.mean, np.c_[TEST, 100 - TEST**2], atol=0.05)
    assert (prediction.quantile(0.9) > prediction.mean).all()
    np.testing.assert_allclose(
        jbo.predict(jbo.surrogate(state, constraints=True), TEST).mean, np.sin(TEST), atol=0.02
    )


@pytest.mark.slow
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


@pytest.mark.parametrize("scale", [1e30, 1e-30])
def test_the_deviation_is_finite_at_any_scale(scale):
    y = np.sin(X) + 0.3 * NOISE
    clean, scaled = (jbo.predict(jbo.surrogate(observed(s * y)), TEST).std for s in (1, scale))
    np.testing.assert_allclose(np.asarray(scaled, float) / scale, clean, rtol=0.02)


@pytest.mark.parametrize(("passed", "failed"), [(0, 1), (-1, 1), (-1, 1e6), (0, 0.1 + X)])
def test_recommend_takes_a_verdict_at_its_word(passed, failed):
    for passes in (X > 4, np.arange(25) % 5 == 3, NOISE > 1):
        outcome = jbo.Outcome(X, constraints=np.where(passes, passed, failed))
        assert jbo.recommend(observed(outcome, num_constraints=1)) == pytest.approx(X[passes][0])


@pytest.mark.parametrize("outlier", [1e12, -1e12])
def test_a_constraints_outlier_flattens_nothing(outlier):
    outcome = jbo.Outcome(X, constraints=np.where(X < 10, 4 - X, outlier))
    model = jbo.surrogate(observed(outcome, num_constraints=1), constraints=True)
    np.testing.assert_allclose(jbo.predict(model, TEST).quantile(0.5), 4 - TEST, atol=0.3)


@pytest.mark.slow
def test_a_choice_is_read_as_that_choice_or_refused():
    space = {
        "depth": jbo.spaces.Categorical([None, 4, 8]),
        "width": jbo.spaces.Discrete([64, 128]),
        "layers": jbo.spaces.Integer(1, 1),
    }
    x = {"depth": [None, 4, 8] * 2, "width": [64] * 3 + [128] * 3, "layers": [1] * 6}
    state = jbo.observe(jbo.init(space, key=KEY, capacity=6), x, [10, 20, 30] * 2)
    model, rest = jbo.surrogate(state), {"width": 64, "layers": 1}
    for depth, value in [(None, 10), (4, 20), (np.int64(8), 30), (jnp.array(1), 20)]:
        assert jbo.predict(model, rest | {"depth": depth}).mean == pytest.approx(value, abs=1)
    for wrong in ({"depth": 1}, {"depth": jnp.array(4)}, {"width": 256}, {"layers": 2**32 + 1}):
        with pytest.raises(ValueError, match=f"{next(iter(wrong))}.*which is"):
            jbo.predict(model, rest | {"depth": 4} | wrong)
    assert np.isnan(jax.jit(jbo.predict)(model, rest | {"depth": 1, "width": 256}).mean)


class Sloped(jbo.models.GaussianProcess):
    """A user's model, which expects values of 100 x."""

    def condition(self, data):
        rest = super().condition(data.replace(y=data.y - 100 * data.x[:, 0]))
        return SlopedPosterior(rest, dim=1, noise_variance=self.noise_variance)


class SlopedPosterior(jbo.models.Posterior):
    rest: jbo.models.Posterior

    def moments(self, x):
        mean, variance = self.rest.moments(x)
        return mean + 100 * x[:, 0], variance

    def covariance(self, a, b):
        return self.rest.covariance(a, b)


@pytest.mark.quick_for("False")
@pytest.mark.parametrize("maximize", [False, True])
def test_a_users_own_mean_is_in_their_own_sign(maximize):
    model = Sloped(kernel=jbo.kernels.RBF(lengthscale=0.01, variance=1), noise_variance=0.01)
    strategy = jbo.BayesOpt(model=model, warp=jbo.warps.Identity(), num_initial=0)
    state = jbo.init(SPACE, key=KEY, capacity=4, strategy=strategy, maximize=maximize)
    state = jbo.observe(state, [5], 50)
    np.testing.assert_allclose(jbo.predict(jbo.surrogate(state), TEST).mean, 10 * TEST[:, 0], 1e-4)
    assert jbo.ask(state)[1].x[0, 0] == pytest.approx(10 * maximize, abs=0.1)
