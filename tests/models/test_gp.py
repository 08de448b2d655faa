import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import jbo
from jbo import kernels as k
from jbo.models import GaussianProcess

RNG = np.random.default_rng(0)
X, TEST = RNG.random((20, 2)), RNG.random((5, 2))
Y = np.sin(5 * X[:, 0]) + X[:, 1]
PRIOR = GaussianProcess(
    kernel=k.Matern52(lengthscale=[0.4, 0.9], variance=2), mean=0.5, noise_variance=0.01
)


def test_matches_scikit_learn(float64):
    own = np.linspace(0, 0.1, 20)
    theirs = GaussianProcessRegressor(
        2 * sk.Matern([0.4, 0.9], nu=2.5), alpha=0.01 + own, optimizer=None
    )
    mean, covariance = theirs.fit(X, Y - 0.5).predict(TEST, return_cov=True)
    data = jbo.Dataset(X, Y, noise_variance=own)
    posterior = jbo.condition(PRIOR, data)
    joint, marginal = jbo.predict_joint(posterior, TEST), jbo.predict(posterior, TEST, noisy=True)
    np.testing.assert_allclose(joint.mean, mean + 0.5, atol=1e-10)
    np.testing.assert_allclose(joint.covariance, covariance, atol=1e-10)
    np.testing.assert_allclose(marginal.variance, np.diag(covariance) + 0.01, atol=1e-10)
    np.testing.assert_allclose(
        marginal.quantile([0.5, 0.975])[1], marginal.mean + 1.959964 * marginal.std
    )
    assert jbo.log_evidence(PRIOR, data) == pytest.approx(
        theirs.log_marginal_likelihood_value_, abs=1e-9
    )


@pytest.mark.slow
def test_co2_evidences(precision, reference_data):
    t, co2 = np.loadtxt(
        reference_data / "co2" / "mauna_loa_monthly.csv", delimiter=",", skiprows=1
    ).T
    data = jbo.Dataset(t, co2 - co2.mean())
    simple = GaussianProcess(kernel=k.Matern52(lengthscale=0.65, variance=180), noise_variance=0.1)
    kernel = (
        k.RBF(lengthscale=67, variance=66**2)
        + k.RBF(lengthscale=90, variance=2.4**2) * k.Periodic(lengthscale=1.3, variance=1, period=1)
        + k.RationalQuadratic(lengthscale=1.2, variance=0.66**2, alpha=0.78)
        + k.RBF(lengthscale=0.134, variance=0.18**2)
    )
    textbook = GaussianProcess(kernel=kernel, noise_variance=0.19**2)
    found = [jbo.log_evidence(prior, data) for prior in (simple, textbook)]
    if precision == "float64":
        np.testing.assert_allclose(found, [-690.0840914, -117.022637], atol=1e-5, rtol=0)
    else:  # the textbook's noise is 1e-5 of its signal: past float32, but still finite
        assert found[0] == pytest.approx(-690.084, abs=0.1)
        assert np.isfinite(found[1])
    assert jbo.log_evidence(jbo.fit(GaussianProcess(), data).prior, data) > -690.1


def test_clustered_conflicting_points_get_jitter(precision):
    x = 0.5 + 1e-9 * RNG.integers(0, 2, (60, 2))
    posterior = jbo.condition(PRIOR.replace(noise_variance=0.0), jbo.Dataset(x, np.arange(60) % 2))
    prediction = jbo.predict(posterior, TEST)
    assert 0 < posterior.jitter < 1e-3
    assert np.isfinite([prediction.mean, prediction.variance]).all()


def test_rounding_does_not_make_an_untried_point_certain():
    x = np.linspace(0, 1, 25)
    prior = GaussianProcess(kernel=k.Matern52(lengthscale=0.1, variance=3), noise_variance=0)
    variance = jbo.predict(jbo.condition(prior, jbo.Dataset(x, x)), x + 1e-5).variance
    assert ((variance > 0) & (variance < 1e-5)).all()


def test_noiseless_variance_is_never_negative(precision):
    x = np.linspace(0, 1, 25)
    prior = GaussianProcess(kernel=k.RBF(lengthscale=1, variance=1), noise_variance=0)
    posterior = jbo.condition(prior, jbo.Dataset(x, x))
    variance = jbo.predict(posterior, x).variance
    assert (variance >= 0).all()
    np.testing.assert_allclose(
        np.diag(jbo.predict_joint(posterior, x).covariance), variance, atol=1e-6
    )
    draws = jbo.sample(posterior, x, key=jax.random.key(0), num_samples=3)
    np.testing.assert_allclose(draws, np.tile(x, (3, 1)), atol=0.02)


def test_update_grows_without_a_capacity_and_refuses_past_one(float64):
    old, new = jbo.Dataset(X[:15], Y[:15]), jbo.Dataset(X[15:], Y[15:])
    grown, whole = (
        jbo.update(jbo.condition(PRIOR, old), new),
        jbo.condition(PRIOR, jbo.Dataset(X, Y)),
    )
    np.testing.assert_allclose(
        jbo.predict(grown, TEST).mean, jbo.predict(whole, TEST).mean, atol=1e-10
    )
    tight = jbo.condition(PRIOR, old, capacity=18)
    with pytest.raises(ValueError, match="capacity of 18"):
        jbo.update(tight, new)
    with pytest.raises(ValueError, match="capacity of 10"):
        jbo.condition(PRIOR, old, capacity=10)
    assert not jax.jit(jbo.update)(tight, new).ok


def test_prediction_memory_is_bounded():
    posterior, many = (
        jbo.condition(PRIOR, jbo.Dataset(X, Y), capacity=200),
        RNG.random((100_001, 2)),
    )
    compiled = jax.jit(jbo.predict).lower(posterior, many).compile()
    assert (
        compiled.memory_analysis().temp_size_in_bytes < 200 * many.size // 2
    )  # a quarter of k(X, x)
    np.testing.assert_allclose(
        compiled(posterior, many).mean[-5:], jbo.predict(posterior, many[-5:]).mean, atol=1e-4
    )


def test_input_as_users_bring_it():
    frame, test = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(TEST, columns=["a", "b"])
    expected = jbo.predict(jbo.condition(PRIOR, jbo.Dataset(X, Y)), TEST).mean
    listed = jbo.condition(PRIOR, jbo.Dataset(X.tolist(), Y[:, None]))
    framed = jbo.condition(PRIOR, jbo.Dataset(frame[:15], pd.Series(Y[:15])))
    framed = jbo.update(framed, jbo.Dataset(frame[["b", "a"]][15:], Y[15:]))
    np.testing.assert_array_equal(jbo.predict(listed, TEST.tolist()).mean, expected)
    np.testing.assert_allclose(jbo.predict(framed, test[["b", "a"]]).mean, expected, atol=1e-4)
    assert jbo.predict(listed, np.zeros((3, 4, 2), int)).mean.shape == (3, 4)
    assert jbo.predict_joint(listed, np.zeros((3, 4, 2))).covariance.shape == (3, 4, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jbo.Dataset(X, Y[:5]), r"y must have shape \(20,\)"),
        (lambda: jbo.Dataset(X, np.where(Y > 1, np.nan, Y)), "y has a NaN"),
        (lambda: jbo.Dataset(X, 1e50 * Y), "too large for float32"),
        (lambda: jbo.Dataset(X, Y, noise_variance=-1), "noise_variance is negative"),
        (lambda: jbo.Dataset(X, Y, mask=np.arange(20)), "mask must be true or false"),
        (lambda: jbo.Dataset([["a"]], [1]), "x must be real numbers"),
        (
            lambda: jbo.condition(GaussianProcess(), jbo.Dataset(X, Y)),
            r"kernel\.lengthscale.*jbo\.fit",
        ),
        (lambda: jbo.condition(PRIOR, (X, Y)), "data must be an instance of Dataset"),
        (lambda: jbo.condition(PRIOR, jbo.Dataset(X, Y), capacity=10**6), "over the limit"),
        (lambda: jbo.predict(PRIOR, TEST), "posterior must be"),
        (
            lambda: jbo.predict(jbo.condition(PRIOR, jbo.Dataset(X, Y)), np.ones(3)),
            r"\(\.\.\., 2\)",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_bad_traced_data_is_flagged():
    ok = jax.jit(lambda y, noise: jbo.condition(PRIOR, jbo.Dataset(X, y, noise_variance=noise)).ok)
    assert ok(Y, 0.0)
    assert not ok(Y, -1e-3)
    assert not ok(jnp.asarray(Y).at[3].set(jnp.nan), 0.0)
