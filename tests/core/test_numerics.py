import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import integrate, optimize, spatial, special, stats

from jbo._core import linalg, pareto
from jbo._core.sobol import _directions, _from_scipy, sobol
from jbo._core.solver import bfgs
from jbo._core.special import log_cdf, log_improvement, log_unit_improvement

Z = np.array([-1e4, -300, -40, -29, -9, -4.01, -3.99, -1, 0, 2, 30])


def log_gain_by_quadrature(z):
    """φ(z) + zΦ(z) is the integral of Φ up to z."""
    step = 1 / max(1, -z)
    area = integrate.quad(
        lambda t: np.exp(special.log_ndtr(z - t * step) - special.log_ndtr(z)), 0, 60
    )
    return special.log_ndtr(z) + np.log(area[0] * step)


def test_gaussian_tails_and_their_slopes(precision):
    tolerance = (
        {"rtol": 1e-4, "atol": 1e-6} if precision == "float32" else {"rtol": 1e-7, "atol": 1e-12}
    )
    z, gain = jnp.asarray(Z), np.array([log_gain_by_quadrature(z) for z in Z])
    np.testing.assert_allclose(log_cdf(z), special.log_ndtr(Z), **tolerance)
    np.testing.assert_allclose(log_unit_improvement(z), gain, **tolerance)
    hazard = np.exp(stats.norm.logpdf(Z) - special.log_ndtr(Z))
    np.testing.assert_allclose(jax.vmap(jax.grad(log_cdf))(z), hazard, **tolerance)
    slope = np.exp(special.log_ndtr(Z) - gain)
    np.testing.assert_allclose(jax.vmap(jax.grad(log_unit_improvement))(z), slope, **tolerance)


@pytest.mark.parametrize("gap", [-1.0, 0.0, 2.0])
def test_improvement_at_zero_deviation(precision, gap):
    value, slopes = jax.value_and_grad(log_improvement, (0, 1))(jnp.array(gap), jnp.array(0.0))
    assert np.isfinite([value, *slopes]).all()
    np.testing.assert_allclose(np.exp(value), max(gap, 0), atol=1e-5)


@pytest.mark.parametrize("bounds", [(-2.0, 2.0), (-2.0, 0.5)])
def test_solver_agrees_with_scipy(float64, bounds):
    def rosenbrock(x):
        return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    start = np.array([0.2, 0.4, -0.5, 0.0])
    theirs = optimize.minimize(
        optimize.rosen, start, jac=optimize.rosen_der, bounds=[bounds] * 4, tol=1e-14
    )
    ours = bfgs(rosenbrock, jnp.asarray(start), bounds, steps=3 * theirs.nfev, tolerance=1e-13)
    assert ours.converged
    np.testing.assert_allclose(ours.x, theirs.x, atol=1e-4)


def two_wells(x):
    return jnp.sum((x**2 - 1) ** 2 + 0.3 * x)


@pytest.mark.parametrize(("start", "rival"), [(0.96, -0.8), (-0.8, 0.96), (-0.8, np.nan)])
def test_solver_goes_on_from_the_better_start(start, rival):
    found = bfgs(two_wells, jnp.full(1, start), (-2.0, 2.0), steps=30, rival=jnp.full(1, rival))
    np.testing.assert_allclose(found.x, np.roots([4, 0, -4, 0.3]).min(), atol=2e-3)


@pytest.mark.parametrize(("margin", "side"), [(0.5, -1), (0.7, 1)])
def test_a_rival_start_must_win_by_the_margin(margin, side):
    rival = jnp.full(1, -1.0)  # lower than the start by 0.6
    found = bfgs(two_wells, -rival, (-2.0, 2.0), steps=30, rival=rival, margin=margin)
    assert np.sign(found.x) == side


def test_solver_backs_off_from_nan():
    found = bfgs(lambda x: jnp.sum(x - 0.1 * jnp.log(x)), jnp.ones(1), (-5.0, 5.0), steps=40)
    np.testing.assert_allclose(found.x, 0.1, rtol=1e-2)


@pytest.mark.parametrize(("rows", "dim"), [(5, 3), (40, 3), (40, 50)])
def test_each_form_of_the_distances(float64, rows, dim):
    rng = np.random.default_rng(0)
    a, b, scale = rng.random((rows, dim)) + 100, rng.random((7, dim)) + 100, rng.random(dim) + 0.5
    expected = spatial.distance.cdist(a / scale, b / scale, "sqeuclidean")
    np.testing.assert_allclose(jax.jit(linalg.squared_distances)(a, b, scale), expected, rtol=1e-9)


@pytest.mark.slow
def test_hand_written_derivatives(float64):
    rng = np.random.default_rng(0)
    half, residual = rng.standard_normal((4, 6)), rng.standard_normal(4)
    check_grads(jax.jit(lambda h, r: linalg.gaussian_energy(h @ h.T, r)), (half, residual), order=2)
    check_grads(jax.jit(lambda h: linalg.cholesky(h @ h.T, jnp.ones(4))[0]), (half,), order=1)
    check_grads(jax.jit(linalg.qr), (half.T,), order=2)
    a, b, scale = rng.random((40, 3)), rng.random((7, 3)), rng.random(3) + 0.5
    check_grads(jax.jit(linalg.squared_distances), (a, b, scale), order=2)
    many = rng.random((100, 3))
    check_grads(jax.jit(lambda s: linalg.squared_distances(many, many, s)), (scale,), order=1)


def test_sobol_points_are_a_net_and_uniform():
    points = np.asarray(sobol(jax.random.key(0), jnp.arange(64), 5))
    assert all(len(set(column)) == 64 for column in (points * 64).astype(int).T)
    assert len({tuple(cell) for cell in (points[:, :2] * 8).astype(int)}) == 64
    firsts = jax.vmap(lambda k: sobol(k, jnp.array([3]), 2))(
        jax.random.split(jax.random.key(1), 2000)
    )
    assert stats.kstest(np.ravel(firsts), "uniform").pvalue > 0.01


@pytest.mark.parametrize("dim", [1, 6, 256, 257])
def test_sobol_directions_are_scipys(dim):
    np.testing.assert_array_equal(_directions(dim), _from_scipy(dim), strict=True)


def volume_by_inclusion_exclusion(points):
    subsets = (s for k in range(len(points)) for s in itertools.combinations(points, k + 1))
    return sum((-1) ** (len(s) + 1) * np.prod(np.maximum(np.min(s, axis=0), 0)) for s in subsets)


@pytest.mark.parametrize("m", [2, 3, 4])
def test_hypervolume_and_boxes(float64, m):
    rng, zero = np.random.default_rng(m), jnp.zeros(m)
    volume, boxes = jax.jit(pareto.hypervolume), jax.jit(pareto.undominated_boxes)
    for digits in [1] * 20 + [8] * 20:  # coarse values give ties
        points = rng.uniform(-0.1, 1, (7, m)).round(digits)
        points[0] = -np.inf
        expected = volume_by_inclusion_exclusion(points)
        assert volume(points, zero) == pytest.approx(expected, abs=1e-12)
        if m < 4:
            lower, upper = np.minimum(boxes(points, zero), 1)
            assert np.prod(upper - lower, axis=1).sum() == pytest.approx(1 - expected)
