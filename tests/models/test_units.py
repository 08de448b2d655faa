"""A fitted linear model does not depend on its inputs' origin or units."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo
from jbo.features import Polynomial
from jbo.models import BayesianLinear

RNG = np.random.default_rng(0)
X = np.linspace(100, 110, 30)[:, None]
Y = 3 * (X[:, 0] - 105) + 0.1 * np.sin(X[:, 0])
OTHER, ONES = RNG.random((30, 1)), np.ones((30, 1))


def posterior(features, x, y, **options):
    data = jbo.Dataset(x, y, **options)
    fitted = jbo.fit(BayesianLinear(features=features), data)
    assert fitted.converged
    return jbo.condition(fitted.prior, data)


def parabola(x):
    return jnp.array([1, x[0], x[0] ** 2])


LINES = {
    "polynomial": (Polynomial(1), X),
    "own ones": (None, np.c_[ONES, X, OTHER]),
    "mixed units": (None, np.c_[1e-6 * X, 1e6 * OTHER, 5 * ONES]),
    "no intercept": (None, np.c_[1e-6 * (X - 105), 1e6 * OTHER, OTHER**2]),
    "own function": (parabola, X),
}


@pytest.mark.slow
@pytest.mark.parametrize(("features", "x"), LINES.values(), ids=LINES)
def test_a_line_far_from_the_origin(precision, features, x):
    np.testing.assert_allclose(jbo.predict(posterior(features, x, Y), x).mean, Y, atol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("features", [Polynomial(3), lambda x: jnp.append(1, x)])
def test_noisy_predictions_are_the_same_in_any_units(precision, features):
    x, y = RNG.random((18, 2)), RNG.standard_normal(12)
    y += 2 * x[:12, 0]
    clean, moved = (
        jbo.predict(posterior(features, points[:12], y), points[12:])
        for points in (x, [2000, 0] + x * [10, 1e-5])
    )
    np.testing.assert_allclose(moved.mean, clean.mean, atol=0.01)
    np.testing.assert_allclose(moved.std, clean.std, rtol=0.01)


@pytest.mark.slow
def test_the_weights_are_those_of_the_users_features(float64):
    x, features = np.c_[X / 10, 3 + OTHER], Polynomial(2)
    mask, phi = np.arange(30) > 0, np.asarray(jax.vmap(features)(x))
    fitted = posterior(features, x, Y + OTHER[:, 0] ** 2, mask=mask)
    joint = jbo.predict_joint(fitted, x)
    np.testing.assert_allclose(phi @ fitted.weight_mean, joint.mean, atol=1e-8)
    np.testing.assert_allclose(phi @ fitted.weight_covariance @ phi.T, joint.covariance, atol=1e-8)
    np.testing.assert_allclose(posterior(Polynomial(1), X, Y).weight_mean, [-315, 3], rtol=1e-3)


def test_bumps_far_from_the_data_keep_their_scale():
    def bumps(x):
        return jnp.append(1, jnp.exp(-(((x - jnp.linspace(0, 2, 13)) / 0.2) ** 2)))

    y = np.sin(6 * OTHER[:, 0]) + 0.05 * RNG.standard_normal(30)
    assert jbo.predict(posterior(bumps, OTHER, y), [1.8]).std < 3


def test_one_observation_is_not_written_off_as_noise():
    assert jbo.predict(posterior(Polynomial(1), [5], [2]), [5]).mean == pytest.approx(2, rel=0.1)
