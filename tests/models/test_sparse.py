import jax
import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import jbo
from jbo import kernels as k
from jbo.models import SparseGP

RNG = np.random.default_rng(0)
X, QUERIES = RNG.random((30, 2))[[*range(30), 1, 2]], RNG.random((5, 2))
Y = np.sin(4 * X[:, 0]) + X[:, 1] + 0.1 * RNG.standard_normal(32)
PARTS = {"kernel": k.Matern52(lengthscale=0.5, variance=1.0), "noise_variance": 0.05}
THEIRS = sk.Matern(0.5, nu=2.5)


def test_with_every_point_inducing_it_is_the_exact_gp(precision):
    exact = GaussianProcessRegressor(THEIRS, alpha=0.05, optimizer=None).fit(X, Y)
    prior, data = SparseGP(**PARTS, num_inducing=30), jbo.Dataset(X, Y)
    found, atol = (
        jbo.predict(jbo.condition(prior, data), QUERIES),
        {"float32": 3e-4}.get(precision, 1e-9),
    )
    np.testing.assert_allclose([found.mean, found.std], exact.predict(QUERIES, True), atol=atol)
    evidence = exact.log_marginal_likelihood_value_
    np.testing.assert_allclose(jbo.log_evidence(prior, data), evidence, atol=10 * atol)


@pytest.mark.slow
def test_the_bound_and_the_posterior_are_titsiass(float64):
    z, noise = X[:6] + 0.05, 0.05 + np.linspace(0, 0.1, 32)
    prior, data = (
        SparseGP(**PARTS, mean=0.4, inducing_points=z),
        jbo.Dataset(X, Y, noise_variance=noise - 0.05),
    )

    def nystrom(a, b):
        return THEIRS(a, z) @ np.linalg.solve(THEIRS(z), THEIRS(z, b))

    covariance, cross = nystrom(X, X) + np.diag(noise), nystrom(QUERIES, X)
    bound = stats.multivariate_normal(np.full(32, 0.4), covariance).logpdf(Y)
    bound -= np.sum((1 - np.diag(nystrom(X, X))) / noise) / 2
    np.testing.assert_allclose(jbo.log_evidence(prior, data), bound)
    found, weights = (
        jbo.predict_joint(jbo.condition(prior, data), QUERIES),
        cross @ np.linalg.inv(covariance),
    )
    np.testing.assert_allclose(found.mean, 0.4 + weights @ (Y - 0.4))
    np.testing.assert_allclose(found.covariance, THEIRS(QUERIES) - weights @ cross.T, atol=1e-10)


@pytest.mark.slow
def test_chunks_order_padding_and_updates_change_nothing(float64):
    rng, prior = np.random.default_rng(1), SparseGP(**PARTS, num_inducing=16)
    y = np.sin(4 * (x := rng.random((7001, 2))).sum(axis=1))
    order = rng.permutation(9000)
    padded_x, padded_y = np.r_[x, np.full((1999, 2), np.nan)][order], np.r_[y, np.ones(1999)][order]
    whole, padded = jbo.Dataset(x, y), jbo.Dataset(padded_x, padded_y, mask=order < 7001)
    np.testing.assert_allclose(*(jbo.log_evidence(prior, data) for data in (whole, padded)))

    fitted = jbo.fit(prior, whole, steps=20).prior
    assert jbo.log_evidence(fitted, whole) > jbo.log_evidence(prior, whole) + 10
    streamed = jbo.condition(fitted, jbo.Dataset(x[:5], y[:5]))
    for rows in np.split(np.arange(5, 7001), 4):
        streamed = jbo.update(streamed, jbo.Dataset(x[rows], y[rows]))
    means = (jbo.predict(one, QUERIES).mean for one in (streamed, jbo.condition(fitted, padded)))
    np.testing.assert_allclose(*means)


@pytest.mark.slow
def test_an_update_takes_new_points_while_there_is_room(float64):
    prior = SparseGP(**PARTS)
    grown = jbo.update(
        jbo.condition(prior, jbo.Dataset(X[20:], Y[20:])), jbo.Dataset(X[:20], Y[:20])
    )
    exact = GaussianProcessRegressor(THEIRS, alpha=0.05, optimizer=None).fit(X, Y)
    np.testing.assert_allclose(jbo.predict(grown, QUERIES).mean, exact.predict(QUERIES), atol=1e-6)


@pytest.mark.slow
def test_the_bound_keeps_its_digits_beside_an_offset():
    x = np.random.default_rng(1).random((20_000, 1)).astype("float32")
    y = (10 + np.sin(9 * x[:, 0]) + 0.03 * np.random.default_rng(2).standard_normal(20_000)).astype(
        "float32"
    )
    kernel = k.Matern32(lengthscale=0.5, variance=4.0)
    prior = SparseGP(kernel=kernel, noise_variance=1e-3, num_inducing=40)
    single = float(jbo.log_evidence(prior, jbo.Dataset(x, y)))
    with jax.enable_x64(True):
        assert single == pytest.approx(float(jbo.log_evidence(prior, jbo.Dataset(x, y))), rel=0.01)


@pytest.mark.slow
def test_memory_does_not_grow_with_rows_times_points():
    def slope(noise, x, y):
        return jax.grad(
            lambda v: jbo.log_evidence(SparseGP(**PARTS | {"noise_variance": v}), jbo.Dataset(x, y))
        )(noise)

    shapes = (jax.ShapeDtypeStruct(shape, "float32") for shape in [(), (10**6, 8), (10**6,)])
    assert jax.jit(slope).lower(*shapes).compile().memory_analysis().temp_size_in_bytes < 2**29


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "error", "loss"), [("kin40k", 0.29, 0.17), ("elevators", 0.394, 0.5)]
)
def test_published_figures_with_nothing_tuned(reference_data, name, error, loss):
    table = np.load(reference_data / "uci" / f"{name}.npz")
    x, y, test = table["x"], stats.zscore(table["y"].ravel()), table["fold"] == 0
    data = jbo.Dataset(x[~test], y[~test])
    found = jbo.predict(jbo.condition(jbo.fit(SparseGP(), data).prior, data), x[test], noisy=True)
    assert np.sqrt(np.mean((found.mean - y[test]) ** 2)) < error
    assert -found.log_density(y[test]).mean() < loss


@pytest.mark.slow
def test_bad_input_names_the_cause():
    data = jbo.Dataset(X, Y)
    with pytest.raises(ValueError, match="num_inducing"):
        SparseGP(num_inducing=0)
    with pytest.raises(ValueError, match=r"shape \(m, d\)"):
        SparseGP(inducing_points=[[[1, 2]]])
    with pytest.raises(ValueError, match="exceed the capacity of 4"):
        jbo.update(jbo.condition(SparseGP(**PARTS), jbo.Dataset(X[:2], Y[:2]), capacity=4), data)
    with pytest.raises(ValueError, match="x has 2 columns"):
        jbo.condition(SparseGP(**PARTS, inducing_points=[[1]]), data)
    with pytest.raises(ValueError, match="noise_variance must be positive"):
        jbo.condition(SparseGP(**PARTS | {"noise_variance": 0}), data)
    with pytest.raises(ValueError, match="cannot use observed gradients"):
        jbo.condition(SparseGP(**PARTS), jbo.Dataset(X, Y, gradient=X))


@pytest.mark.slow
def test_padding_past_the_inducing_points_leaves_the_exact_fit():
    padded = jbo.Dataset(np.resize(X, (300, 2)), np.resize(Y, 300), mask=np.arange(300) < 32)
    pairs = (SparseGP(num_inducing=256), padded), (jbo.models.GaussianProcess(), jbo.Dataset(X, Y))
    means = (
        jbo.predict(jbo.condition(jbo.fit(*pair).prior, pair[1]), QUERIES).mean for pair in pairs
    )
    np.testing.assert_allclose(*means, atol=0.01)
