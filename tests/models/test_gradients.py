"""Observed gradients, against models that see them only as finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jbo
from jbo import kernels as k
from jbo.models import BayesianLinear, GaussianProcess
from tests import modes
from tests.components import Cauchy, Nearest

RNG = np.random.default_rng(0)
X, Y, G, NEW = RNG.random((5, 2)), RNG.normal(size=5), RNG.normal(size=(5, 2)), RNG.random((4, 2))
G[1, 0] = G[3] = np.nan
UNIT, NOISE = {"lengthscale": [0.5, 0.8], "variance": 1.5}, 0.05
KERNELS = {
    "matern52": k.Matern52(**UNIT),
    "matern32": k.Matern32(**UNIT),
    "compound": k.RBF(**UNIT) * k.Periodic(**UNIT, period=2) + k.Subspace(k.Linear(variance=1), 1),
    "own kernel": Cauchy(0.5),
}
CUBIC = jbo.features.Polynomial(3)


def mean(x):
    return jnp.sin(3 * x[0]) + x[1]


PRIORS = {
    name: GaussianProcess(kernel=kernel, mean=mean, noise_variance=NOISE)
    for name, kernel in KERNELS.items()
}
PRIORS["linear"] = BayesianLinear(
    features=CUBIC, weight_mean=0.3, weight_covariance=2, noise_variance=NOISE
)


def moments(name, x):
    if name != "linear":
        return np.array(jax.vmap(mean)(x)), np.array(KERNELS[name].matrix(x, x))
    phi = np.array(jax.vmap(CUBIC)(x))
    return 0.3 * phi.sum(axis=1), 2 * phi @ phi.T


def by_differences(name, h=1e-5):
    """The mean and covariance at NEW, and the evidence."""
    rows, columns = np.nonzero(np.isfinite(G))
    steps, count = h * np.eye(2)[columns], len(rows)
    with jax.enable_x64(True):
        m, gram = moments(name, np.vstack([NEW, X, X[rows] + steps, X[rows] - steps]))
    eye = np.eye(len(m))
    reads = np.vstack([eye[4:9], (eye[9 : 9 + count] - eye[9 + count :]) / (2 * h)])
    told, cross = np.r_[Y, G[rows, columns]], gram[:4] @ reads.T
    seen = reads @ gram @ reads.T + NOISE * np.eye(len(told))
    weights = np.linalg.solve(seen, cross.T).T
    evidence = stats.multivariate_normal(reads @ m, (seen + seen.T) / 2).logpdf(told)
    return m[:4] + weights @ (told - reads @ m), gram[:4, :4] - weights @ cross.T, evidence


@pytest.mark.quick_for("matern52|linear")
@pytest.mark.parametrize("name", PRIORS)
def test_the_posterior_and_the_evidence_at_once_and_by_updates(name, precision):
    def answers(x, y, g):
        data = jbo.Dataset(x, y, gradient=g, mask=jnp.isfinite(y))
        empty = jbo.condition(PRIORS[name], jax.tree.map(lambda a: a[:0], data), capacity=6)
        rows = jax.tree.map(lambda a: a[:, None], data)
        streamed, _ = jax.lax.scan(lambda p, row: (jbo.update(p, row), None), empty, rows)
        joints = [jbo.predict_joint(p, NEW) for p in (jbo.condition(PRIORS[name], data), streamed)]
        return joints, jbo.log_evidence(PRIORS[name], data), streamed.ok

    padded = [np.stack([np.insert(a, at, np.nan, axis=0) for at in (0, 3)]) for a in (X, Y, G)]
    joints, evidence, ok = jax.jit(jax.vmap(answers))(*padded)
    expected = by_differences(name)
    assert ok.all()
    np.testing.assert_allclose(evidence, expected[2], rtol=2e-3)
    for joint in joints:
        np.testing.assert_allclose(joint.mean, [expected[0]] * 2, atol=2e-3)
        np.testing.assert_allclose(joint.covariance, [expected[1]] * 2, atol=2e-4)


@pytest.mark.slow
def test_gradients_may_come_late_or_stop_and_in_any_column_order():
    def table(rows, order="ab"):
        return pd.DataFrame(rows, columns=["a", "b"])[list(order)]

    first, last, some = (
        jbo.Dataset(table(X[3:4]), Y[3:4]),
        jbo.Dataset(NEW[:0], Y[:0]),
        [0, 1, 2, 4],
    )
    middle = jbo.Dataset(table(X[some], "ba"), Y[some], gradient=table(G[some]))
    posterior = jbo.update(jbo.update(jbo.condition(PRIORS["matern52"], first), middle), last)
    expected = by_differences("matern52")[0]
    np.testing.assert_allclose(jbo.predict(posterior, NEW).mean, expected, atol=2e-3)


def test_a_function_draw_has_the_observed_slopes():
    prior = PRIORS["matern52"].replace(noise_variance=1e-6)
    posterior = jbo.condition(prior, jbo.Dataset(X, Y, gradient=G))
    slopes = jax.vmap(jax.grad(jbo.sample_function(posterior, key=jax.random.key(0))))(X)
    np.testing.assert_allclose(slopes[np.isfinite(G)], G[np.isfinite(G)], atol=0.01)


@pytest.mark.slow
def test_a_fit_learns_the_gradients_noise_apart_in_any_units(float64):
    x, rng = np.linspace(0, 6, 20), np.random.default_rng(1)
    slopes = np.cos(x) + rng.normal(size=20)

    def predicted(unit):
        data = jbo.Dataset(unit * x, np.sin(x), gradient=slopes / unit)
        prior = jbo.fit(GaussianProcess(), data).prior
        return jbo.predict(jbo.condition(prior, data), unit * (x[1:] - 0.15)).mean

    np.testing.assert_allclose(predicted(1), np.sin(x[1:] - 0.15), atol=0.01)
    np.testing.assert_allclose(predicted(1e4), predicted(1), atol=1e-4)


class Formula(k.Kernel):
    formula: object = jbo.static()

    def __call__(self, a, b):
        return self.formula(a, b)


@pytest.mark.slow
@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: jnp.prod(jnp.minimum(a, b)),
        lambda a, b: jnp.exp(-jnp.sum(jnp.abs(a - b))),
        lambda a, b: jnp.exp(-jnp.linalg.norm(a - b)),
        lambda a, b: k.Matern12(**UNIT)(a, b) + k.RBF(**UNIT)(a, b),
    ],
    ids=["brownian", "laplace", "norm", "partly"],
)
def test_a_users_rough_kernel_is_refused(formula):
    prior = GaussianProcess(kernel=Formula(formula), noise_variance=NOISE)
    data = jbo.Dataset(X, Y, gradient=G)
    with pytest.raises(ValueError, match="Formula is not smooth"):
        jbo.log_evidence(prior, data)
    assert not jax.jit(lambda: jbo.condition(prior, data).ok)()


def test_refusals():
    data = jbo.Dataset(X, Y, gradient=G)
    with pytest.raises(ValueError, match="Matern12's functions have no derivative"):
        jbo.fit(GaussianProcess(kernel=k.RBF() + k.Matern12()), data)
    with pytest.raises(ValueError, match="Nearest cannot use observed gradients"):
        jbo.condition(Nearest(), data)
    with pytest.raises(ValueError, match="NearestPosterior cannot use observed gradients"):
        jbo.update(jbo.condition(Nearest(), jbo.Dataset(X, Y)), data)
    with pytest.raises(ValueError, match=r"gradient must have the shape of x, \(5, 2\)"):
        jbo.Dataset(X, Y, gradient=Y)
    with pytest.raises(ValueError, match="gradient has an infinity, in row 1, column 0"):
        jbo.Dataset(X, Y, gradient=np.nan_to_num(G, nan=np.inf))
    with pytest.raises(ValueError, match="over the limit"):
        many = np.zeros((1000, 100))
        jbo.condition(PRIORS["own kernel"], jbo.Dataset(many, many[:, 0], gradient=many))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["matern52", "linear"])
def test_in_every_mode_and_on_accelerators(name):
    def predicted(key):
        data = jbo.Dataset(jax.random.uniform(key, X.shape), Y, gradient=G)
        return jbo.predict(jbo.condition(PRIORS[name], data), NEW).mean

    modes.check_traces_in_every_mode(predicted)
    modes.check_exports(predicted, "cuda")
