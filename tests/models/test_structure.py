"""Kernels of some inputs, learned means, and networks as features."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.gaussian_process import kernels as sk

import jbo
from jbo import kernels as k
from jbo.models import BayesianLinear, GaussianProcess
from jbo.spaces import Box, Categorical, Integer, Pool, Real

RNG = np.random.default_rng(0)
X = RNG.random((30, 3))
SPACE = {"rate": Real(1e-4, 1, log=True), "task": Categorical(["a", "b", "c"]), "n": Integer(1, 4)}


def test_a_subspace_reads_its_columns_in_order():
    inner = k.RBF(lengthscale=[0.3, 2.0], variance=1.0)
    kernel, expected = k.Subspace(inner, np.array([2, 0])), sk.RBF([0.3, 2.0])(X[:, [2, 0]])
    np.testing.assert_allclose(kernel.matrix(X, X), expected, atol=1e-5)
    np.testing.assert_allclose(kernel(X[0], X[1]), expected[0, 1], atol=1e-5)
    basis = kernel.basis(kernel.draw_basis(jax.random.key(0), 20_000, 3), X)
    np.testing.assert_allclose(basis @ basis.T / 20_000, expected, atol=0.05)


def test_a_fit_gives_each_part_its_own_columns_scale():
    x = X * [1, 1, 1e4]
    data = jbo.Dataset(x, np.sin(6 * x[:, 0]) + np.sin(6e-4 * x[:, 2]))
    kernel = k.Subspace(k.RBF(), 0) + k.Subspace(k.RBF(), [1, 2])
    fitted = jbo.fit(GaussianProcess(kernel=kernel), data).prior.kernel
    (first,), (idle, last) = fitted.left.kernel.lengthscale, fitted.right.kernel.lengthscale
    assert last / first == pytest.approx(1e4, rel=0.3)
    assert idle > 10


@pytest.mark.slow
def test_in_a_loop_a_category_keeps_one_lengthscale():
    columns = jbo.spaces.columns(SPACE)
    kernel = k.Subspace(k.RBF(), columns["task"] + columns["n"]) * k.Subspace(
        k.RBF(), columns["rate"]
    )
    state = jbo.init(
        SPACE,
        key=jax.random.key(0),
        capacity=12,
        strategy=jbo.BayesOpt(model=GaussianProcess(kernel=kernel)),
    )
    _, kernels = jbo.run(
        lambda x: jnp.log(x["rate"]) ** 2 + 9 * x["task"],
        state,
        num_steps=12,
        record=lambda step: step.models["objective"].prior.kernel,
    )
    *task, n = kernels.left.kernel.lengthscale[-1].tolist()
    assert task == [task[0]] * 3 != [n] * 3
    assert kernels.right.kernel.lengthscale.shape == (12, 1)


@pytest.mark.parametrize(
    ("columns", "message"),
    [([], "one or more"), ("rate", "spaces.columns"), ([0, 0], "differ"), (3, "but there are 3")],
)
def test_bad_columns_are_refused(columns, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jbo.fit(GaussianProcess(kernel=k.Subspace(k.RBF(), columns)), jbo.Dataset(X, X[:, 0]))


def test_encode_and_columns():
    table = pd.DataFrame({"task": ["c", "a"], "rate": [1e-2, 10.0], "n": [1, 4]})
    inputs, columns = jbo.spaces.encode(SPACE, table), jbo.spaces.columns(SPACE)
    assert columns == {"n": (0,), "rate": (1,), "task": (2, 3, 4)}
    np.testing.assert_allclose(inputs[:, 1], [0.5, 1.25], rtol=1e-6)
    np.testing.assert_allclose(inputs[:, 2:] ** 2, [[0, 0, 0.5], [0.5, 0, 0]], rtol=1e-6)
    assert 0 <= inputs[0, 0] < inputs[1, 0] <= 1
    with pytest.raises(ValueError, match="task"):
        jbo.spaces.encode(SPACE, {"task": "d", "rate": 1.0, "n": 1})
    box = Box([0, 10], [2, 20])
    np.testing.assert_allclose(
        jax.jit(jbo.spaces.encode)(box, jnp.array([1, 12])), [0.5, 0.2], 1e-6
    )
    assert jbo.spaces.columns(Pool(table[["rate", "n"]])) == {"rate": (0,), "n": (1,)}


def test_a_learned_mean_is_generalised_least_squares(float64):
    class Plane(jbo.means.Mean):
        slopes: object = jbo.Learned(np.zeros(3), positive=False)

        def __call__(self, x):
            return self.slopes @ x

    y, kernel = X @ [3, -2, 1] + RNG.normal(size=30), k.RBF(lengthscale=0.3, variance=1.0)
    prior = GaussianProcess(kernel=kernel, mean=Plane(), noise_variance=0.5)
    weighted = np.linalg.solve(sk.RBF(0.3)(X) + 0.5 * np.eye(30), X).T
    expected = np.linalg.solve(weighted @ X, weighted @ y)
    np.testing.assert_allclose(jbo.fit(prior, jbo.Dataset(X, y)).prior.mean.slopes, expected, 1e-4)


def test_a_network_may_hold_its_activation_as_a_leaf():
    weights = RNG.normal(size=(4, 3))
    network = jax.tree_util.Partial(lambda activation, w, x: activation(w @ x), jnp.tanh, weights)
    prior = BayesianLinear(features=network, weight_covariance=np.inf, noise_variance=1.0)
    posterior = jbo.condition(prior, jbo.Dataset(X, np.tanh(X @ weights.T) @ [1, 2, 3, 4]))
    np.testing.assert_allclose(posterior.weight_mean, [1, 2, 3, 4], atol=1e-3)
