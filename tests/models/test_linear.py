import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import BayesianRidge

import jbo
from jbo.models import BayesianLinear, GaussianProcess

pytestmark = pytest.mark.usefixtures("float64")
P = 12
RNG = np.random.default_rng(0)
X, Y, TEST = RNG.standard_normal((30, P)), RNG.standard_normal(30), RNG.standard_normal((5, P))
HALF, MEAN = RNG.standard_normal((P, 2 * P)), RNG.standard_normal(P)
COVARIANCES = {"scalar": 2.0, "diagonal": np.linspace(0.5, 3, P), "full": HALF @ HALF.T / P}


@pytest.mark.parametrize("n", [0, 4, 30])
@pytest.mark.parametrize("covariance", COVARIANCES.values(), ids=COVARIANCES)
def test_closed_form(covariance, n):
    x, y, own = X[:n], Y[:n], np.linspace(0, 1, n)
    prior = BayesianLinear(weight_covariance=covariance, weight_mean=MEAN, noise_variance=0.3)
    data = jbo.Dataset(x, y, noise_variance=own)
    sigma = covariance if np.ndim(covariance) == 2 else covariance * np.eye(P)
    spread = np.linalg.inv(x.T / (0.3 + own) @ x + np.linalg.inv(sigma))
    centre = spread @ (x.T / (0.3 + own) @ y + np.linalg.solve(sigma, MEAN))

    posterior = jbo.condition(prior, data)
    np.testing.assert_allclose(posterior.weight_mean, centre, atol=1e-10)
    np.testing.assert_allclose(posterior.weight_covariance, spread, atol=1e-10)
    joint = jbo.predict_joint(posterior, TEST, noisy=True)
    np.testing.assert_allclose(joint.mean, TEST @ centre, atol=1e-10)
    np.testing.assert_allclose(
        joint.covariance, TEST @ spread @ TEST.T + 0.3 * np.eye(5), atol=1e-10
    )
    marginal = x @ sigma @ x.T + np.diag(0.3 + own)
    expected = stats.multivariate_normal(x @ MEAN, marginal).logpdf(y) if n else 0
    assert jbo.log_evidence(prior, data) == pytest.approx(expected, abs=1e-9)


def test_equals_a_gp_with_the_linear_kernel():
    data = jbo.Dataset(X, Y)
    priors = (
        BayesianLinear(weight_covariance=2, noise_variance=0.3),
        GaussianProcess(kernel=jbo.kernels.Linear(variance=2), noise_variance=0.3),
    )
    linear, gp = (jbo.predict_joint(jbo.condition(prior, data), TEST) for prior in priors)
    np.testing.assert_allclose(linear.mean, gp.mean, atol=1e-10)
    np.testing.assert_allclose(linear.covariance, gp.covariance, atol=1e-10)
    assert jbo.log_evidence(priors[0], data) == pytest.approx(
        float(jbo.log_evidence(priors[1], data)), abs=1e-9
    )


@pytest.mark.slow
def test_random_fourier_features_converge_to_the_gp():
    kernel, data = jbo.kernels.Matern52(lengthscale=2, variance=1), jbo.Dataset(X[:, :2], Y)

    @jax.jit
    def moments(prior):
        prediction = jbo.predict(jbo.condition(prior, data), TEST[:, :2])
        return jnp.stack([prediction.mean, prediction.std])

    def error(count, seed):
        key = jax.random.key(seed)
        waves = jbo.features.RandomFourier(kernel=kernel, num_features=count, key=key)
        prior = BayesianLinear(features=waves, weight_covariance=1, noise_variance=0.3)
        return moments(prior) - moments(GaussianProcess(kernel=kernel, noise_variance=0.3))

    few, many = (np.array([error(count, seed) for seed in range(8)]) for count in (16, 1024))
    assert np.abs(many).mean() < np.abs(few).mean() / 4  # 1/√p would give an eighth
    assert np.abs(many.mean(axis=0)).mean() < 0.02  # what is left is chance, not bias


def test_row_by_row_updates_equal_one_factorisation():
    prior = BayesianLinear(weight_covariance=COVARIANCES["full"], noise_variance=0.3)
    empty, whole = (jbo.condition(prior, jbo.Dataset(X[:n], Y[:n])) for n in (0, 30))

    def step(posterior, row):
        return jbo.update(posterior, jbo.Dataset(*row)), None

    streamed, _ = jax.lax.scan(step, empty, (X[:, None], Y[:, None]))
    np.testing.assert_allclose(streamed.weight_mean, whole.weight_mean, atol=1e-10)
    np.testing.assert_allclose(streamed.weight_covariance, whole.weight_covariance, atol=1e-10)


NIST = {
    "norris": (1, 5), "pontius": (2, 5), "noint1": (None, 5), "noint2": (None, 5),
    "filip": (10, 7), "longley": (1, 10), **{f"wampler{i}": (5, 5) for i in range(1, 6)},
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(reference_data, name):
    (degree, digits), folder = NIST[name], reference_data / "nist"
    certified = json.loads((folder / "certified.json").read_text())[name]
    table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    prior = BayesianLinear(
        weight_covariance=np.inf,
        noise_variance=certified["residual_sd"] ** 2 or 1.0,
        features=degree and jbo.features.Polynomial(degree),
    )
    posterior = jbo.condition(prior, jbo.Dataset(table[:, 1:], table[:, 0]))
    np.testing.assert_allclose(posterior.weight_mean, certified["coef"], rtol=10.0**-digits)
    if certified["residual_sd"]:
        deviations = np.sqrt(np.diag(posterior.weight_covariance))
        np.testing.assert_allclose(deviations, certified["coef_sd"], rtol=1e-6)


def test_fitted_variances_match_scikit_learn():
    y = 1e3 * (X @ MEAN + Y)
    theirs = BayesianRidge(fit_intercept=False, tol=1e-9, alpha_2=0, lambda_2=0).fit(X, y)
    fitted = jbo.fit(BayesianLinear(), jbo.Dataset(X, y))
    assert fitted.converged
    assert fitted.prior.noise_variance == pytest.approx(1 / theirs.alpha_, rel=0.02)
    assert fitted.prior.weight_covariance == pytest.approx(1 / theirs.lambda_, rel=0.02)


def test_flat_prior_fits_the_unbiased_noise():
    fitted = jbo.fit(BayesianLinear(weight_covariance=np.inf), jbo.Dataset(X, Y)).prior
    assert fitted.noise_variance == pytest.approx(np.linalg.lstsq(X, Y)[1][0] / (30 - P), rel=0.01)


def test_fit_learns_a_feature_maps_parameters():
    class Wave(jbo.features.Features):
        frequency: jax.Array

        def __call__(self, x):
            return jnp.sin(self.frequency * x)

    x = np.linspace(0, 3, 30)
    data = jbo.Dataset(x, 2 * np.sin(-1.5 * x) + 0.01 * Y)
    prior = BayesianLinear(features=Wave(jbo.Learned(-1.0, positive=False)))
    assert jbo.fit(prior, data).prior.features.frequency == pytest.approx(-1.5, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fourier", "spherical"])
def test_fit_learns_which_input_the_built_in_features_need(kind):
    waves = jbo.features.RandomFourier(num_features=64, key=jax.random.key(0))
    prior = BayesianLinear(features=waves if kind == "fourier" else jbo.features.Spherical())
    features = jbo.fit(
        prior, jbo.Dataset(X[:, :2], 1 / (1 + X[:, 0] ** 2) + 0.01 * Y)
    ).prior.features
    used, ignored = getattr(features, "kernel", features).lengthscale
    assert ignored > 5 * used


def test_masked_rows_stay_out_of_the_features_domain():
    prior = BayesianLinear(weight_covariance=1, noise_variance=1, features=jnp.log)
    slope = jax.grad(lambda x: jbo.log_evidence(prior, jbo.Dataset(x, Y[:2], mask=[False, True])))
    assert np.isfinite(slope(jnp.array([np.nan, 2.0]))).all()


@pytest.mark.parametrize(
    "x", [X[:4], np.c_[X[:, 1:], X[:, 1] - X[:, 2]]], ids=["short", "collinear"]
)
def test_improper_posterior_is_refused_or_flagged(x):
    prior, data = (
        BayesianLinear(weight_covariance=np.inf, noise_variance=1),
        jbo.Dataset(x, Y[: len(x)]),
    )
    with pytest.raises(ValueError, match="flat prior gives an improper"):
        jbo.condition(prior, data)
    assert not jax.jit(jbo.condition)(prior, data).ok


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weight_covariance": [[1, 2], [2, 1]]}, "positive definite"),
        ({"weight_covariance": -1}, "weight_covariance"),
        ({"weight_covariance": [1, 2]}, r"shape \(2,\), but there are 12 features"),
        ({"noise_variance": 0}, "noise_variance must be positive"),
        ({"features": lambda x: jnp.outer(x, x)}, r"features must map one point to shape \(p,\)"),
        ({"features": jbo.features.Polynomial(9)}, "over the limit"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        jbo.condition(
            BayesianLinear(**{"weight_covariance": 1, "noise_variance": 1} | settings),
            jbo.Dataset(X, Y),
        )
