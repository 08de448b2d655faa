"""What holds for every acquisition."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo
from jbo import acquisitions as a
from jbo.loop._diagnostics import acquisition_at
from jbo.loop._surrogate import refitted
from jbo.models import BayesianLinear, GaussianProcess
from tests.components import AnyOf

SQUARE, KEY = jbo.spaces.Box([0, 0], [1, 1]), jax.random.key(0)
SINGLE = a.AugmentedLogEI(), a.LogEI(), a.LogPI(), a.UCB(), a.Thompson(), a.MaxValueEntropy()
SEVERAL = a.LogEHVI(), a.Scalarized()
QUADRATIC = BayesianLinear(
    features=jbo.features.Polynomial(2), weight_covariance=100, noise_variance=1e-3
)


def each_of(options):
    acquisitions = [AnyOf(options, which) for which in range(len(options))]
    return pytest.mark.parametrize(
        "acquisition", acquisitions, ids=[type(option).__name__ for option in options]
    )


def bowls(x, centres, sign):
    return sign * jnp.sum((x - centres) ** 2, axis=-1)


def mirrored_run(centres, strategy):
    """Minimising f and maximising -f must propose the same points."""
    low, high = (
        search(bowls, SQUARE, key=KEY, budget=30, strategy=strategy, args=(np.array(centres), sign))
        for search, sign in [(jbo.minimize, 1.0), (jbo.maximize, -1.0)]
    )
    np.testing.assert_array_equal(low.history.x, high.history.x)
    return low


@pytest.mark.slow
@each_of(SINGLE)
def test_a_linear_model_finds_a_bowl_in_either_direction(acquisition):
    model = BayesianLinear(features=jbo.features.Spherical())
    assert mirrored_run([0.7, 0.2], jbo.BayesOpt(model=model, acquisition=acquisition)).value < 2e-3


@pytest.mark.slow
@each_of(SEVERAL)
def test_a_linear_model_finds_a_front_in_either_direction(acquisition):
    strategy = jbo.BayesOpt(model=QUADRATIC, acquisition=acquisition)
    x = mirrored_run([[0.2, 0.5], [0.8, 0.5]], strategy).history.x[10:]
    assert np.median(np.abs(x[:, 1] - 0.5)) < 0.02  # the front is the line between the centres


@jax.jit
@jax.value_and_grad
def score_and_slope(point, state, fitted):
    return acquisition_at(state, fitted, point[None])[0]


@each_of(SINGLE)
def test_the_gradient_at_an_observed_point(acquisition, precision):
    x, kernel = (
        np.random.default_rng(0).random((6, 2)),
        jbo.kernels.Matern52(lengthscale=0.4, variance=1),
    )
    for noise in (0.0, 0.05):
        model = GaussianProcess(kernel=kernel, noise_variance=noise)
        strategy = jbo.BayesOpt(model=model, acquisition=acquisition, warp=jbo.warps.Identity())
        state = jbo.observe(jbo.init(SQUARE, key=KEY, capacity=6, strategy=strategy), x, x[:, 0])
        model = state, refitted(state)
        _, slope = score_and_slope(state.rows.unit[0], *model)
        assert np.isfinite(slope).all()
    if precision == "float64":
        steps = 1e-6 * np.eye(2)
        ahead, behind = ([score_and_slope(p, *model)[0] for p in x[0] + s] for s in (steps, -steps))
        np.testing.assert_allclose(slope, np.subtract(ahead, behind) / 2e-6, rtol=1e-5)
