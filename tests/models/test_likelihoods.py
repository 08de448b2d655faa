import jax
import numpy as np
import pytest
from scipy import integrate, optimize, stats

import jbo
from jbo import kernels as k
from jbo.likelihoods import Bernoulli, Likelihood, Poisson, StudentT
from jbo.models import FullyBayesian, GaussianProcess, SparseGP

RNG = np.random.default_rng(0)
X, GRID = RNG.random((8, 1)), np.linspace(0, 1, 50)
KERNEL = k.Matern32(lengthscale=0.3, variance=2.0)
CASES = {
    "Bernoulli": (Bernoulli(), lambda f: stats.bernoulli(stats.norm.cdf(f))),
    "Poisson": (Poisson(), lambda f: stats.poisson(np.exp(f))),
    "StudentT": (StudentT(df=3, scale=0.4), lambda f: stats.t(3, f, 0.4)),
}


class Normal(Likelihood):
    noise_variance: float | None = None

    def log_density(self, y, f):
        return jax.scipy.stats.norm.logpdf(y, f, self.noise_variance**0.5)


def log_p(distribution, y):
    return (distribution.logpmf if hasattr(distribution, "logpmf") else distribution.logpdf)(y)


def values_of(name):
    y = CASES[name][1](np.sin(6 * X[:, 0])).rvs(random_state=0).astype(float)
    return y + 6 * (name == "StudentT") * (np.arange(8) == 2)


def test_a_gaussian_density_gives_the_exact_posterior(precision):
    data = jbo.Dataset(X, np.sin(6 * X[:, 0]))
    own = GaussianProcess(kernel=KERNEL, mean=0.3, likelihood=Normal(0.05))
    exact = GaussianProcess(kernel=KERNEL, mean=0.3, noise_variance=0.05)
    tolerance = 3e-4 if precision == "float32" else 1e-9
    found, expected = (jbo.predict(jbo.condition(p, data), GRID) for p in (own, exact))
    np.testing.assert_allclose(found.mean, expected.mean, atol=tolerance)
    np.testing.assert_allclose(found.variance, expected.variance, atol=tolerance)
    np.testing.assert_allclose(*(jbo.log_evidence(p, data) for p in (own, exact)), rtol=tolerance)


@pytest.mark.slow
def test_a_users_density_is_fitted_on_the_datas_scale_and_scores_values():
    x = np.linspace(0, 1, 40)
    y = 5000 + 300 * np.sin(6 * x) + 20 * np.random.default_rng(0).standard_normal(40)
    data = jbo.Dataset(x, y)
    own, exact = (
        jbo.predict(jbo.condition(jbo.fit(prior, data).prior, data), x, noisy=True)
        for prior in (GaussianProcess(mean=None, likelihood=Normal()), GaussianProcess(mean=None))
    )
    np.testing.assert_allclose(own.log_density(y), exact.log_density(y), atol=0.1)
    with pytest.raises(NotImplementedError, match="Normal has no moments"):
        _ = own.mean


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_it_is_the_best_gaussian_that_scipy_finds(name, float64):
    (likelihood, distribution), y = CASES[name], values_of(name)
    root, lower = np.linalg.cholesky(KERNEL.matrix(X, X)), np.tril_indices(8)
    nodes, weights = np.polynomial.hermite_e.hermegauss(32)

    def marginals(vector):
        spread = np.zeros((8, 8))
        spread[lower] = vector[8:]
        return root @ vector[:8], np.sum((root @ spread) ** 2, axis=1), np.diag(spread)

    def loss(vector):
        mean, variance, diagonal = marginals(vector)
        f = mean + np.sqrt(variance) * nodes[:, None]
        fit = (
            stats.norm.logcdf((2 * y - 1) * f) if name == "Bernoulli" else log_p(distribution(f), y)
        )
        divergence = (vector @ vector - 8) / 2 - np.log(np.abs(diagonal)).sum()
        return divergence - np.sum(weights @ fit) / weights.sum()

    best = optimize.minimize(loss, np.r_[np.zeros(8), 0.3 * np.eye(8)[lower]])
    prior, data = GaussianProcess(kernel=KERNEL, likelihood=likelihood), jbo.Dataset(X, y)
    found = jbo.predict(jbo.condition(prior, data), X)
    assert float(jbo.log_evidence(prior, data)) == pytest.approx(-best.fun, abs=1e-6)
    np.testing.assert_allclose([found.mean, found.variance], marginals(best.x)[:2], atol=1e-4)


@pytest.mark.quick_for("Bernoulli")
@pytest.mark.parametrize("name", CASES)
def test_an_observation_is_the_likelihood_averaged_over_f(name):
    (likelihood, distribution), y = CASES[name], values_of(name)
    posterior = jbo.condition(
        GaussianProcess(kernel=KERNEL, likelihood=likelihood), jbo.Dataset(X, y)
    )
    latent, seen = (jbo.predict(posterior, [[0.4], [1.5]], noisy=noisy) for noisy in (False, True))
    z = np.linspace(-12, 12, 4001)[:, None]
    given = distribution(np.asarray(latent.mean) + np.asarray(latent.std) * z)

    def average(values):
        return integrate.trapezoid(values * stats.norm.pdf(z), z, axis=0)

    mean = average(given.mean())
    np.testing.assert_allclose(seen.mean, mean, rtol=1e-4)
    np.testing.assert_allclose(
        seen.variance, average(given.var() + given.mean() ** 2) - mean**2, rtol=1e-3
    )
    np.testing.assert_allclose(
        np.exp(seen.log_density(1)), average(np.exp(log_p(given, 1))), rtol=1e-4
    )
    shares = np.array([0.05, 0.6, 0.95])
    for share, value in zip(shares, np.asarray(seen.quantile(shares)), strict=True):
        step = 1 if likelihood.is_discrete else 1e-3
        assert (average(given.cdf(value - step)) < share).all()
        assert (average(given.cdf(value + step % 1)) >= share).all()


@pytest.mark.slow
def test_a_narrow_likelihood_is_resolved_far_from_the_data():
    nothing, kernel = (
        jbo.Dataset(X, np.zeros(8), mask=np.zeros(8)),
        k.RBF(lengthscale=1, variance=9),
    )
    counts = jbo.condition(GaussianProcess(kernel=kernel, likelihood=Poisson()), nothing)
    found = jbo.predict(counts, [0.0], noisy=True).log_density(100_000)
    np.testing.assert_allclose(found, stats.lognorm.logpdf(100_000, 3), atol=2e-3)
    sharp = jbo.condition(GaussianProcess(kernel=kernel, likelihood=StudentT(scale=1e-3)), nothing)
    found = jbo.predict(sharp, [0.0], noisy=True).log_density([[4.0], [-0.3]])
    np.testing.assert_allclose(found.ravel(), stats.norm.logpdf([4, -0.3], 0, 3), atol=2e-3)


def error_of(prior, x, y, truth):
    data = jbo.Dataset(x, y)
    mean = jbo.predict(jbo.condition(jbo.fit(prior, data).prior, data), GRID).mean
    return np.sqrt(np.mean((mean - truth(GRID)) ** 2))


@pytest.mark.slow
@pytest.mark.parametrize("size", [3, 1e4])
def test_a_tenth_of_the_values_wild(size):
    rng, truth = np.random.default_rng(1), lambda x: np.sin(9 * x)
    y = truth(x := rng.random(100)) + 0.1 * rng.standard_normal(100)
    y[::10] += size * rng.standard_normal(10)
    robust = error_of(GaussianProcess(likelihood=StudentT()), x, y, truth)
    assert robust < min(0.06, error_of(GaussianProcess(), x, y, truth) / 2)


@pytest.mark.slow
@pytest.mark.parametrize("level", [2, 12])
@pytest.mark.parametrize(
    "kind", [GaussianProcess, lambda **parts: SparseGP(num_inducing=12, **parts)]
)
def test_small_and_large_counts(kind, level):
    rng, truth = np.random.default_rng(1), lambda x: level + np.sin(9 * x)
    y = rng.poisson(np.exp(truth(x := rng.random(100))))
    assert error_of(kind(mean=None, likelihood=Poisson()), x, y, truth) < 0.4 / level


@pytest.mark.slow
def test_ionosphere(reference_data):
    """The variational figure that Li, John and Solin published is -0.170."""
    table = np.load(reference_data / "ionosphere" / "ionosphere.npz")
    x, y, folds = table["x"], table["y"].ravel() > 0, np.random.default_rng(0).permutation(351) % 5
    for kernel in (k.Matern52(lengthscale=jbo.Learned(5.0)), None):
        scores = []
        for fold in range(5):
            data = jbo.Dataset(x, y, mask=folds != fold)
            fitted = jbo.fit(GaussianProcess(kernel=kernel, likelihood=Bernoulli()), data).prior
            seen = jbo.predict(jbo.condition(fitted, data), x, noisy=True)
            scores.extend(np.asarray(seen.log_density(y))[folds == fold])
        assert np.mean(scores) > -0.2


@pytest.mark.slow
@pytest.mark.parametrize("maximize", [False, True])
def test_a_loop_finds_the_best_rate_and_predicts_counts(maximize):
    rng, space = np.random.default_rng(0), jbo.spaces.Box([0], [1])
    strategy = jbo.BayesOpt(model=GaussianProcess(mean=None, likelihood=Poisson()))
    study = jbo.Study(space, strategy=strategy, maximize=maximize)

    def rate(x):
        return 20 * np.exp((-8 if maximize else 8) * (x[0] - 0.3) ** 2)

    study.optimize(lambda x: rng.poisson(rate(x)), budget=40)
    assert abs(study.recommend()[0] - 0.3) < 0.12
    seen = study.predict([0.3], noisy=True)
    low, high = seen.quantile([0.05, 0.95])
    assert abs(seen.mean - 20) < 3 and low % 1 == high % 1 == 0 and 10 <= low < 17 < 24 < high <= 32
    np.testing.assert_allclose(seen.log_density(20), stats.poisson.logpmf(20, 20), atol=0.25)


@pytest.mark.quick_for("Bernoulli-change0")
@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("Bernoulli", {"y": [1, -1] * 4}, "with Bernoulli, y must be 0 or 1, not -1, in row 1"),
        ("Poisson", {"y": [1.5] * 8}, "must be a count"),
        ("Poisson", {"y": [-1] * 8}, "must be a count"),
        ("StudentT", {"noise_variance": 0.1}, "takes the place of the data's noise_variance"),
        ("StudentT", {"gradient": X}, "cannot use observed gradients"),
    ],
)
def test_bad_data_names_the_cause(name, change, cause):
    data = jbo.Dataset(X, **{"y": values_of(name)} | change)
    with pytest.raises(ValueError, match=cause):
        jbo.condition(GaussianProcess(kernel=KERNEL, likelihood=CASES[name][0]), data)


@pytest.mark.slow
def test_every_function_names_it():
    prior, data = GaussianProcess(kernel=KERNEL, likelihood=Bernoulli()), jbo.Dataset(X, [1, 2] * 4)
    good = jbo.condition(prior, jbo.Dataset(X, [1, 0] * 4), capacity=8)
    for call in (
        jbo.log_evidence,
        jbo.leave_one_out,
        lambda p, d: jbo.fit(p.replace(mean=None), d),
    ):
        with pytest.raises(ValueError, match="0 or 1"):
            call(prior, data)
    with pytest.raises(ValueError, match="exceed the capacity of 8"):
        jbo.update(good, jbo.Dataset([0.5], [1]))
    with pytest.raises(ValueError, match="only predict takes noisy"):
        jbo.predict_joint(good, X, noisy=True)


def test_what_a_likelihood_does_not_go_with():
    with pytest.raises(ValueError, match="give one or the other"):
        GaussianProcess(likelihood=Poisson(), noise_variance=0.1)
    with pytest.raises(TypeError, match="likelihood must be"):
        GaussianProcess(likelihood=Poisson)
    with pytest.raises(TypeError, match="FullyBayesian cannot take a likelihood"):
        FullyBayesian(GaussianProcess(likelihood=Poisson()))
    counts = jbo.BayesOpt(model=GaussianProcess(likelihood=Poisson()))
    start = {"space": jbo.spaces.Box([0], [1]), "key": jax.random.key(0), "capacity": 12}
    with pytest.raises(ValueError, match=r"Poisson .* constraint"):
        jbo.init(**start, strategy=counts, num_constraints=1)
    with pytest.raises(ValueError, match=r"Poisson .* warp"):
        jbo.init(**start, strategy=counts.replace(warp=jbo.warps.Standardize()))


@pytest.mark.slow
def test_a_loop_says_which_values_it_can_model():
    strategy = jbo.BayesOpt(model=GaussianProcess(likelihood=Bernoulli()))
    space, key = jbo.spaces.Box([0], [1]), jax.random.key(0)
    with pytest.warns(RuntimeWarning, match="With Bernoulli, every value must be 0 or 1"):
        jbo.minimize(lambda x: x[0], space, key=key, budget=12, strategy=strategy)


class Exponential(Likelihood):
    factor: float = 1.0

    def log_density(self, y, f):
        return -f - self.factor * y * jax.numpy.exp(-f)


@pytest.mark.slow
def test_tiny_units_change_nothing():
    rng, truth = np.random.default_rng(1), lambda x: np.sin(9 * x)
    y = truth(x := rng.random(100)) + 0.1 * rng.standard_normal(100)
    robust = GaussianProcess(likelihood=StudentT())
    assert error_of(robust, x, 1e-9 * y, lambda x: 1e-9 * truth(x)) < 1e-9 * 0.06
    waits = np.exp(truth(x) - 15) * rng.exponential(size=100)
    prior = GaussianProcess(mean=None, likelihood=Exponential())
    assert error_of(prior, x, waits, lambda x: truth(x) - 15) < 0.5


@pytest.mark.slow
def test_a_field_for_each_row_is_refused():
    prior = GaussianProcess(kernel=KERNEL, likelihood=Exponential(np.ones(8)))
    with pytest.raises(ValueError, match="log_density must give a scalar"):
        jbo.condition(prior, jbo.Dataset(X, np.ones(8)))


@pytest.mark.slow
def test_a_quantile_has_the_slope_of_its_differences(float64):
    def upper(scale):
        prior = GaussianProcess(kernel=KERNEL, likelihood=StudentT(scale=scale))
        posterior = jbo.condition(prior, jbo.Dataset(X, values_of("StudentT")))
        return jbo.predict(posterior, [0.4], noisy=True).quantile(0.9)

    np.testing.assert_allclose(jax.grad(upper)(0.4), (upper(0.401) - upper(0.399)) / 2e-3, 1e-3)
