from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.gaussian_process import kernels as sk

import jbo
from jbo import kernels as k

SCALES = [0.5, 2.0]
PAIRS = {
    "rbf": (k.RBF(lengthscale=SCALES, variance=2), 2 * sk.RBF(SCALES), 2),
    "matern12": (k.Matern12(lengthscale=SCALES, variance=2), 2 * sk.Matern(SCALES, nu=0.5), 2),
    "matern32": (k.Matern32(lengthscale=SCALES, variance=2), 2 * sk.Matern(SCALES, nu=1.5), 2),
    "matern52": (k.Matern52(lengthscale=SCALES, variance=2), 2 * sk.Matern(SCALES, nu=2.5), 2),
    "rational": (
        k.RationalQuadratic(lengthscale=0.7, variance=1, alpha=0.6),
        sk.RationalQuadratic(0.7, 0.6),
        2,
    ),
    "periodic": (
        k.Periodic(lengthscale=1.3, variance=1, period=0.4),
        sk.ExpSineSquared(1.3, 0.4),
        1,
    ),
    "algebra": (
        0.5 + np.float64(2) * k.Linear(variance=0.5) * k.RBF(lengthscale=1, variance=1),
        0.5 + sk.DotProduct(1e-12) * sk.RBF(1),
        2,
    ),
}
each_pair = pytest.mark.parametrize(("ours", "theirs", "dim"), PAIRS.values(), ids=PAIRS)


@each_pair
def test_matches_scikit_learn(float64, ours, theirs, dim):
    a, b = np.random.default_rng(0).random((2, 6, dim))
    found = jax.jit(lambda: (ours.matrix(a, b), ours.diagonal(a), ours(a[0], b[0])))()
    for value, expected in zip(
        found, (theirs(a, b), theirs.diag(a), theirs(a, b)[0, 0]), strict=True
    ):
        np.testing.assert_allclose(value, expected, atol=1e-12)


@each_pair
def test_random_features_converge_to_the_kernel(ours, theirs, dim):
    x = np.random.default_rng(0).random((6, dim))
    features = jbo.features.RandomFourier(kernel=ours, num_features=40_000, key=jax.random.key(0))
    phi = np.asarray(jax.jit(jax.vmap(features))(x))
    np.testing.assert_allclose(phi @ phi.T, theirs(x), atol=0.05)


def test_classes_with_equal_fields_do_not_share_compiled_code():
    value = jax.jit(lambda kernel: kernel(jnp.zeros(1), jnp.ones(1)))
    assert value(k.RBF(lengthscale=1, variance=1)) == pytest.approx(np.exp(-0.5))
    assert value(k.Matern12(lengthscale=1, variance=1)) == pytest.approx(np.exp(-1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: k.RBF(lengthscale=0), "lengthscale must be positive"),
        (lambda: k.RBF(variance=-1), "variance must be finite and not negative"),
        (lambda: k.Periodic(period=np.nan), "period"),
        (lambda: k.RBF(lengthscale="1"), "lengthscale must be real"),
        (
            lambda: k.RBF(lengthscale=[1, 2], variance=1)(np.ones(3), np.ones(3)),
            r"lengthscale.*\(3,\)",
        ),
        (lambda: k.RBF()(np.ones(1), np.ones(1)), "jbo.fit"),
    ],
)
def test_refusals(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


CURVATURES = {  # ∂²k/∂a∂b at a = b, with a lengthscale of 0.5
    k.RBF: 4,
    k.Matern32: 12,
    k.Matern52: 20 / 3,
    partial(k.RationalQuadratic, alpha=0.6): 4,
    partial(k.Periodic, period=2.0): 4 * np.pi**2,
    k.Linear: 4,
}


@pytest.mark.parametrize(("kind", "expected"), CURVATURES.items())
@pytest.mark.parametrize("dim", [1, 40])
def test_the_variance_of_the_slope(kind, expected, dim):
    kernel, point = kind(lengthscale=0.5, variance=1), jnp.full(dim, 0.3)
    for k_of in (kernel, lambda a, b: kernel.matrix(a[None], b[None])[0, 0]):
        curvature = jax.jit(jax.jacfwd(jax.grad(k_of), argnums=1))(point, point)
        np.testing.assert_allclose(curvature, expected * np.eye(dim), atol=1e-4)
