"""Against conditioning on the other rows, which is done in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jbo
from jbo import features
from jbo import kernels as k
from jbo.likelihoods import Bernoulli
from jbo.models import BayesianLinear, FullyBayesian, GaussianProcess, SparseGP
from tests.components import Nearest

RNG = np.random.default_rng(0)
X = RNG.random((14, 2)).astype("float32")[[*range(14), 3, 3, 7, 0]]
Y = np.sin(4 * X[:, 0]) + X[:, 1] + 0.1 * RNG.standard_normal(18)
MASK, TOLD = ~np.isin(np.arange(18), [0, 9]), 0.05 * RNG.random(18)
KERNEL = k.Matern52(lengthscale=[0.4, 0.8], variance=1.5)
PRIORS = {
    "gp": GaussianProcess(kernel=KERNEL, mean=jnp.sum, noise_variance=0.02, jitter=1e-3),
    "linear": BayesianLinear(
        features=features.Polynomial(2), weight_mean=0.3, weight_covariance=2, noise_variance=0.02
    ),
    "flat": BayesianLinear(weight_covariance=np.inf, noise_variance=0.02),
    "sparse": SparseGP(kernel=KERNEL, mean=0.2, noise_variance=0.02, inducing_points=X[:5] + 0.1),
    "mixture": FullyBayesian(GaussianProcess(kernel=KERNEL, noise_variance=0.02)),
    "own": Nearest(),
}


def by_brute_force(prior, x, y, mask, **columns):
    means, variances = [], []
    with jax.enable_x64(True):
        for point in x[mask]:
            others = jbo.Dataset(x, y, mask=mask & (x != point).any(axis=1), **columns)
            found = jbo.predict(jbo.condition(prior, others), point)
            means.append(float(found.mean)), variances.append(float(found.variance))
    return np.array(means), np.array(variances)


@pytest.mark.quick_for("gp|linear")
@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
def test_replicates_leave_together_and_masked_rows_count_for_nothing(prior, precision):
    mean, variance = by_brute_force(prior, X, Y, MASK, noise_variance=TOLD)
    data = jbo.Dataset(np.where(MASK[:, None], X, np.nan), Y, mask=MASK, noise_variance=TOLD)
    rtol = 1e-3 if precision == "float32" else 1e-7
    found = jbo.leave_one_out(prior, data)
    variance = variance + jbo.condition(prior, data).noise_variance + TOLD[MASK]
    np.testing.assert_allclose(found.mean[MASK], mean, rtol=rtol, atol=rtol / 10)
    np.testing.assert_allclose(found.variance[MASK], variance, rtol=rtol)
    expected = stats.norm.logpdf(Y[MASK], mean, np.sqrt(variance))
    np.testing.assert_allclose(found.log_density(Y)[MASK], expected, rtol=10 * rtol, atol=rtol)
    assert np.isfinite(found.log_density(Y)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "prior",
    [
        GaussianProcess(kernel=KERNEL, noise_variance=0),
        BayesianLinear(
            features=lambda x: jnp.cos(x @ np.random.default_rng(1).normal(0, 9, (2, 40)) + x[0]),
            weight_covariance=0.1,
            noise_variance=1e-7,
        ),
    ],
    ids=["gp", "more features than rows"],
)
def test_rows_that_are_fitted_exactly_keep_their_digits(prior):
    x, y = X[:14], Y[:14]
    mean, variance = by_brute_force(prior, x, y, np.ones(14, bool))
    found = jbo.leave_one_out(prior, jbo.Dataset(x, y), noisy=False)
    np.testing.assert_allclose(found.mean, mean, atol=2e-3)
    np.testing.assert_allclose(found.variance, variance, rtol=5e-3)


@pytest.mark.slow
def test_a_gradient_leaves_with_its_value():
    prior, slopes = GaussianProcess(kernel=KERNEL, noise_variance=0.02), np.cos(4 * X)
    mean, _ = by_brute_force(prior, X, Y, MASK, gradient=slopes)
    found = jbo.leave_one_out(prior, jbo.Dataset(X, Y, mask=MASK, gradient=slopes))
    np.testing.assert_allclose(found.mean[MASK], mean, atol=1e-3)


@pytest.mark.slow
def test_with_a_likelihood_it_is_near():
    prior, y = GaussianProcess(kernel=KERNEL, likelihood=Bernoulli()), 1.0 * (np.median(Y) < Y)
    mean, variance = by_brute_force(prior, X, y, MASK)
    found = jbo.leave_one_out(prior, jbo.Dataset(X, y, mask=MASK))
    expected = stats.norm.cdf(mean / np.sqrt(1 + variance))
    np.testing.assert_allclose(found.mean[MASK], expected, atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gp", "linear", "sparse"])
def test_its_score_has_a_gradient_under_vmap(name, float64):
    def score(noise):
        data = jbo.Dataset(X, Y, mask=MASK, noise_variance=TOLD)
        found = jbo.leave_one_out(PRIORS[name].replace(noise_variance=noise), data)
        return jnp.sum(found.log_density(Y), where=MASK)

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(score)))(0.1 + 1e-5 * np.arange(3))
    assert float(slopes[1]) == pytest.approx(float(values[2] - values[0]) / 2e-5, rel=1e-5)


def test_values_are_matched_to_points_and_never_crossed():
    found = jbo.leave_one_out(PRIORS["gp"], jbo.Dataset(X, Y))
    np.testing.assert_array_equal(found.log_density(Y[:, None]), found.log_density(Y))
    assert found.log_density(np.zeros((3, 18))).shape == (3, 18)
    with pytest.raises(ValueError, match=r"the points' shape \(18,\), not \(17,\)"):
        found.log_density(Y[1:])
    with pytest.raises(ValueError, match="no value for kernel"):
        jbo.leave_one_out(GaussianProcess(), jbo.Dataset(X, Y))


@pytest.mark.slow
def test_large_counts_keep_their_digits():
    kernel = k.Matern52(lengthscale=0.2, variance=1.0)
    prior = GaussianProcess(kernel=kernel, mean=14.0, likelihood=jbo.likelihoods.Poisson())
    x, y = X[:14], np.round(np.exp(14 + Y[:14]))
    mean, variance = by_brute_force(prior, x, y, np.ones(14, bool))
    found = jbo.leave_one_out(prior, jbo.Dataset(x, y), noisy=False)
    np.testing.assert_allclose([found.mean, found.variance], [mean, variance], rtol=0.01)
