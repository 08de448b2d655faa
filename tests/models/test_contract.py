"""Every kernel, feature map and model, under jit, vmap, scan and grad, in both precisions."""

import gc
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo
from jbo import features
from jbo import kernels as k
from jbo.likelihoods import Bernoulli, Poisson, StudentT
from jbo.models import BayesianLinear, GaussianProcess, SparseGP
from tests import modes
from tests.components import Bumps, Cauchy

UNIT = {"lengthscale": [0.5, 0.8], "variance": 1.5}
KERNELS = {
    "matern52": k.Matern52(**UNIT),
    "rough": k.Matern12(**UNIT) + k.Matern32(**UNIT) * k.Linear(variance=1),
    "smooth": k.RBF(**UNIT) * k.Periodic(**UNIT, period=2)
    + k.RationalQuadratic(**UNIT, alpha=2)
    + 1,
    "own kernel": Cauchy(0.5),
    "tanimoto": k.Tanimoto(1.5),
    "subspaces": k.Subspace(k.RBF(**UNIT), [1, 0]) + k.Subspace(k.Linear(variance=1), 1),
}
FEATURES = {
    "polynomial": features.Polynomial(3),
    "fourier": features.RandomFourier(kernel=k.RBF(**UNIT), num_features=16, key=jax.random.key(0)),
    "spherical": features.Spherical(centre=0.5, lengthscale=0.4, radius=1),
    "own features": Bumps(0.4),
}
PRIORS = {
    name: GaussianProcess(kernel=kernel, mean=0.3, noise_variance=0.1)
    for name, kernel in KERNELS.items()
}
PRIORS |= {
    name: BayesianLinear(features=f, weight_covariance=1, noise_variance=0.1)
    for name, f in FEATURES.items()
}
PARTS = {"kernel": KERNELS["matern52"], "mean": 0.3}
POINTS = [[0.2, 0.3], [0.7, 0.1], [0.5, 0.9]]
PRIORS |= {
    "sparse": SparseGP(**PARTS, noise_variance=0.1),
    "three points": SparseGP(**PARTS, noise_variance=0.1, inducing_points=POINTS),
    "classes": GaussianProcess(**PARTS, likelihood=Bernoulli()),
    "outliers": GaussianProcess(**PARTS, likelihood=StudentT(scale=0.3)),
    "counts": SparseGP(**PARTS, likelihood=Poisson(), inducing_points=POINTS),
}
RNG = np.random.default_rng(0)
X, Y = RNG.random((6, 2)), RNG.standard_normal(6)


def values_for(prior):
    is_discrete = getattr(getattr(prior, "likelihood", ()), "is_discrete", False)
    return 1.0 * (np.median(Y) < Y) if is_discrete else Y


def summary(posterior, x):
    prediction = jbo.predict(posterior, x)
    return jnp.sum(prediction.mean + prediction.std)


@pytest.mark.quick_for("matern52|polynomial")
@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
def test_padding_order_and_updates_change_nothing(prior, precision):
    """Values and gradients, at an observed point, where a careless distance gives NaN."""
    values = values_for(prior)

    def measures(prior, x, y, mask):
        data = jbo.Dataset(x, y, mask=mask)
        return jbo.log_evidence(prior, data) + summary(jbo.condition(prior, data), x[-1])

    def by_updates(x, y):
        empty = jbo.condition(prior, jbo.Dataset(x[:0], y[:0]), capacity=8)
        step = lambda posterior, row: (jbo.update(posterior, jbo.Dataset(*row)), None)  # noqa: E731
        return summary(jax.lax.scan(step, empty, (x[:, None], y[:, None]))[0], X[-1])

    def at_noise(noise, *data):
        field = "mean" if getattr(prior, "likelihood", ()) else "noise_variance"
        return measures(prior.replace(**{field: noise}), *data)

    tolerance = (
        {"rtol": 2e-3, "atol": 2e-3} if precision == "float32" else {"rtol": 1e-8, "atol": 1e-9}
    )
    gradients = jax.jit(jax.value_and_grad(at_noise, (0, 1)))
    value, (by_noise, by_x) = gradients(0.1, X, values, None)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        order, gaps = np.r_[rng.permutation(5), 5], rng.integers(6, size=2)
        x, y = np.insert(X[order], gaps, np.nan, axis=0), np.insert(values[order], gaps, np.inf)
        padded, (padded_by_noise, padded_by_x) = gradients(0.1, x, y, np.isfinite(y))
        np.testing.assert_allclose([padded, padded_by_noise], [value, by_noise], **tolerance)
        expected = np.insert(np.asarray(by_x)[order], gaps, 0, axis=0)
        np.testing.assert_allclose(padded_by_x, expected, **tolerance)

    streamed = jax.jit(jax.vmap(by_updates))(
        np.stack([X, X[order]]), np.stack([values, values[order]])
    )
    whole = jax.jit(lambda: summary(jbo.condition(prior, jbo.Dataset(X, values)), X[-1]))()
    np.testing.assert_allclose(streamed, whole, **tolerance)

    if precision == "float64":
        step = 1e-6 * RNG.standard_normal(X.shape)
        ahead, behind = (gradients(0.1 + s * 1e-6, X + s * step, values, None)[0] for s in (1, -1))
        assert (ahead - behind) / 2 == pytest.approx(
            float(1e-6 * by_noise + np.sum(by_x * step)), rel=1e-5
        )


@pytest.mark.quick_for("matern52")
@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
def test_second_derivatives_in_every_mode_and_on_accelerators(prior):
    def measures(x):
        data = jbo.Dataset(x, values_for(prior))
        return jbo.log_evidence(prior, data) + summary(jbo.condition(prior, data), X)

    def curvature(key):
        x = jax.random.uniform(key, X.shape)
        return jax.jvp(jax.grad(measures), (x,), (x,))[1]

    modes.check_traces_in_every_mode(curvature)
    modes.check_exports(curvature, "cuda")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["three points", "classes", "outliers"])
def test_second_derivatives_and_a_fits_are_those_of_differences(name, float64):
    prior, values = PRIORS[name], values_for(PRIORS[name])
    free = prior.replace(mean=jbo.Learned(0.0, positive=False))
    direction = np.random.default_rng(1).standard_normal(X.shape)

    def measures(t):
        data = jbo.Dataset(X + t * direction, values)
        slope = jax.grad(lambda mean: jbo.log_evidence(prior.replace(mean=mean), data))(0.3)
        return jnp.stack([slope, jbo.fit(free, data).prior.mean])

    differences = (measures(1e-3) - measures(-1e-3)) / 2e-3
    np.testing.assert_allclose(jax.jit(jax.jacrev(measures))(0.0), differences, rtol=0.01)


@pytest.mark.slow
def test_a_users_products_are_exact_in_the_derivative_of_a_fit():
    class Bilinear(k.Kernel):
        weights: object = jbo.Learned([1.0, 1.0])

        def __call__(self, a, b):
            return (self.weights * a) @ b

    def fitted(y):
        return jbo.fit(GaussianProcess(kernel=Bilinear()), jbo.Dataset(X, y)).prior.noise_variance

    modes.check_exports(lambda key: jax.grad(fitted)(jax.random.normal(key, Y.shape)), "cuda")


@pytest.mark.quick_for("matern52")
@pytest.mark.parametrize("name", ["matern52", "rough", "polynomial", "three points", "outliers"])
def test_draws_have_the_posteriors_moments(name):
    posterior, key = jbo.condition(PRIORS[name], jbo.Dataset(X, Y), capacity=9), jax.random.key(0)
    x = np.array([[0.1, 0.2], [0.2, 0.3], [1.2, 0.9]])
    joint = jbo.predict_joint(posterior, x)
    paths = jax.jit(jax.vmap(lambda key: jbo.sample_function(posterior, key=key)(x)))
    scale = np.sqrt(np.diag(joint.covariance))
    for draws in (
        jbo.sample(posterior, x, key=key, num_samples=3000),
        paths(jax.random.split(key, 3000)),
    ):
        np.testing.assert_allclose((draws.mean(axis=0) - joint.mean) / scale, 0, atol=0.07)
        np.testing.assert_allclose(
            (np.cov(draws.T) - joint.covariance) / np.outer(scale, scale), 0, atol=0.1
        )


def test_a_kernel_without_a_basis_is_refused_by_name():
    with pytest.raises(NotImplementedError, match="Cauchy has no draw_basis"):
        jbo.sample_function(
            jbo.condition(PRIORS["own kernel"], jbo.Dataset(X, Y)), key=jax.random.key(0)
        )


@pytest.mark.slow
def test_500_fresh_models_compile_nothing_and_keep_no_memory(compilations):
    def predict(number):
        prior = GaussianProcess(
            kernel=k.RBF(lengthscale=number, variance=number), noise_variance=number
        )
        return jbo.predict(jbo.condition(prior, jbo.Dataset(X, Y)), X)

    predict(1.0)
    assert compilations
    compilations.clear()
    for number in (2, np.float32(3), np.float64(0.5)):
        predict(number)
    arrays = len(jax.live_arrays())
    tracemalloc.start()
    for number in np.linspace(1, 2, 500):
        predict(number)
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert not compilations
    assert len(jax.live_arrays()) <= arrays
    assert kept < 50_000  # bytes: one model is over a thousand
