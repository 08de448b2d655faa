"""The knowledge gradient, against its definition by quadrature."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jbo
from jbo.acquisitions._knowledge import log_lift

Z = np.linspace(-9, 9, 20001)
WEIGHTS, NOISE = stats.norm.pdf(Z) * (Z[1] - Z[0]), 0.1
MODEL = jbo.models.GaussianProcess(
    kernel=jbo.kernels.RBF(lengthscale=0.2, variance=1.0), noise_variance=NOISE
)
STRATEGY = jbo.BayesOpt(
    model=MODEL,
    acquisition=jbo.acquisitions.KnowledgeGradient(),
    warp=jbo.warps.Identity(),
    num_initial=4,
)


def lift(heights, slopes):
    return WEIGHTS @ np.max(heights + Z[:, None] * slopes, axis=1) - heights.max()


@pytest.mark.slow
def test_the_highest_of_some_lines(precision):
    """Small integers give every tie: equal lines, parallel ones, and three through a point."""
    rng = np.random.default_rng(0)
    heights, slopes = rng.integers(-2, 3, (2, 100, 6)).astype(float)
    counts = (rng.random((100, 6)) < 0.8) | (np.arange(6) == 0)
    found, derivatives = jax.vmap(jax.value_and_grad(log_lift, (0, 1)))(heights, slopes, counts)
    expected = [lift(h[c], s[c]) for h, s, c in zip(heights, slopes, counts, strict=True)]
    np.testing.assert_allclose(np.exp(found), expected, atol=1e-5)
    assert np.isfinite(derivatives).all()


def exact(grid, rows, y):
    """At each point of `grid` (m,), over all of it."""
    gram = np.exp(-((grid[:, None] - grid) ** 2) / 0.08)
    weights = np.linalg.solve(gram[np.ix_(rows, rows)] + NOISE * np.eye(len(rows)), gram[rows])
    mean, covariance = y @ weights, gram - gram[:, rows] @ weights
    return np.array([lift(mean, row / np.sqrt(row[i] + NOISE)) for i, row in enumerate(covariance)])


def first_choice(space, x, y):
    state = jbo.init(space, key=jax.random.key(0), capacity=5, strategy=STRATEGY, maximize=True)
    _, (point, score) = jbo.run(
        jnp.sum,
        jbo.observe(state, x, y),
        num_steps=1,
        record=lambda step: (step.proposal.x, step.acquisition_value),
    )
    return point.item(), np.exp(score.item())


@pytest.mark.parametrize("seed", range(3))
def test_it_is_exact_on_a_small_pool(seed):
    rng = np.random.default_rng(seed)
    grid, rows, y = np.r_[0, 1, rng.random(10)], np.arange(4), rng.normal(size=4)
    values = exact(grid, rows, y)[4:]
    point, value = first_choice(jbo.spaces.Pool(grid), grid[rows], y)
    np.testing.assert_allclose([point, value], [grid[4 + values.argmax()], values.max()], rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_it_is_close_on_an_interval(seed):
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, 101)
    rows, y = rng.choice(101, 4, replace=False), rng.normal(size=4)
    values = exact(grid, rows, y)
    point, value = first_choice(jbo.spaces.Box([0], [1]), grid[rows], y)
    assert np.interp(point, grid, values) > 0.95 * values.max()
    assert value == pytest.approx(np.interp(point, grid, values), rel=0.1)


@pytest.mark.slow
def test_a_constrained_batch_on_a_mixed_space():
    def fn(x):
        value = (x["a"] - 0.8) ** 2 + (x["kind"] != 1)
        return jbo.Outcome(value, constraints=[x["a"] - 0.5])

    space = {"a": jbo.spaces.Real(0, 1), "kind": jbo.spaces.Categorical(["u", "v", "w"])}
    strategy = jbo.BayesOpt(acquisition=STRATEGY.acquisition)
    found = jbo.minimize(
        fn, space, key=jax.random.key(0), budget=20, batch_size=2, strategy=strategy
    )
    assert found.ok
    assert found.value == pytest.approx(0.09, abs=0.03)
