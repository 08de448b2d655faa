"""Acquisitions outside the loop, and what those of a user's own may ask."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import jbo
from jbo import acquisitions as a
from tests import components as own

RANDOM = np.random.default_rng(0)
X, NEW, PENDING = (RANDOM.uniform(2, 6, (n, 2)) for n in (12, 7, 2))
Y, SPACE, KEY = np.sin(X).sum(axis=1), jbo.spaces.Box([2, 2], [6, 6]), jax.random.key(0)
TRUTH = GaussianProcessRegressor(RBF(1.0), alpha=0.01, optimizer=None).fit(X, Y)


def posterior_of(kernel=None):
    kernel = kernel or jbo.kernels.RBF(lengthscale=1.0, variance=1.0)
    prior = jbo.models.GaussianProcess(kernel=kernel, noise_variance=0.01)
    return jbo.condition(prior, jbo.Dataset(X, Y))


@pytest.mark.parametrize("maximize", [False, True])
def test_expected_improvement_is_the_textbooks(maximize):
    sign, (mean, std) = 2 * maximize - 1, TRUTH.predict(NEW, return_std=True)
    for given, best in [
        ({"best": 0.3}, sign * 0.3),
        ({"observed": X}, max(sign * TRUTH.predict(X))),
    ]:
        z = (sign * mean - best) / std
        scores = a.evaluate(a.LogEI(), posterior_of(), NEW, maximize=maximize, **given)
        np.testing.assert_allclose(
            np.exp(scores), std * (stats.norm.pdf(z) + z * stats.norm.cdf(z)), atol=1e-4
        )


@pytest.mark.slow
@pytest.mark.parametrize("noisy", [False, True])
def test_pending_points_agree_with_monte_carlo(noisy):
    mean, covariance = TRUTH.predict(np.vstack([NEW, PENDING, X]), return_cov=True)
    draws = np.random.default_rng(1).multivariate_normal(mean, covariance, 200_000)
    best = np.maximum(
        draws[:, 7:9].max(axis=1), (draws if noisy else mean[None])[:, 9:].max(axis=1)
    )
    expected = np.maximum(draws[:, :7] - best[:, None], 0).mean(axis=0)
    scores = a.evaluate(
        a.LogEI(noisy=noisy), posterior_of(), NEW, observed=X, pending=PENDING, maximize=True
    )
    np.testing.assert_allclose(np.exp(scores), expected, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", [a.AugmentedLogEI, a.KnowledgeGradient, a.MaxValueEntropy, a.Thompson, a.UCB]
)
def test_every_acquisition_has_a_gradient(kind, float64):
    def score(x):
        return a.evaluate(kind(), posterior, x, observed=X, space=SPACE, key=KEY)

    posterior, step = posterior_of(), np.array([1e-6, 0])
    slope = (score(NEW[0] + step) - score(NEW[0] - step)) / 2e-6
    assert jax.grad(score)(NEW[0])[0] == pytest.approx(float(slope), rel=1e-3)


def test_what_is_lacking_is_named():
    for acquisition, given, cause in [
        (a.LogEI(), {}, "best"),
        (a.LogEI(noisy=True), {"best": 0}, "observed"),
        (a.KnowledgeGradient(), {"best": 0}, "space"),
        (a.MaxValueEntropy(), {"best": 0}, "space"),
    ]:
        with pytest.raises(TypeError, match=cause):
            a.evaluate(acquisition, posterior_of(), NEW, **given)


class Explained(a.Acquisition):
    """The variance that the pending points take away, worked out in two ways."""

    by_hand: bool = jbo.static(default=True)

    def score(self, belief, x):
        before, (pending, mask) = belief.posterior.covariance, belief.pending
        if not self.by_hand:
            return jnp.diag(before(x, x) - belief.covariance(x, x))
        cross = before(x, pending) * mask
        among = jnp.where(mask & mask[:, None], before(pending, pending), jnp.eye(len(mask)))
        return jnp.sum(cross.T * jnp.linalg.solve(among, cross.T), axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("by_hand", [False, True])
def test_the_covariance_with_pending_points(by_hand):
    joint = TRUTH.predict(np.vstack([NEW, PENDING]), return_cov=True)[1]
    expected = np.diag(joint[:7, 7:] @ np.linalg.solve(joint[7:, 7:], joint[7:, :7]))
    scores = a.evaluate(Explained(by_hand), posterior_of(), NEW, best=0, pending=PENDING)
    np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("noisy", [False, True])
def test_in_the_loop_pending_holds_the_batch_and_those_in_flight(noisy):
    class Count(a.Acquisition):
        def score(self, belief, x):  # best at a quarter for each pending point
            return -((x[:, 0] - jnp.sum(belief.pending[1]) / 4) ** 2)

    strategy = jbo.BayesOpt(acquisition=Count(noisy=noisy), num_initial=3)
    state = jbo.init(jbo.spaces.Box([0], [1]), key=KEY, capacity=8, strategy=strategy)
    state, _ = jbo.ask(jbo.observe(state, [0.1, 0.4, 0.9], [1.0, 2.0, 0.0]))
    np.testing.assert_allclose(jbo.ask(state, 3)[1].x[:, 0], [0.25, 0.5, 0.75], atol=0.01)


@pytest.mark.slow
def test_thompson_draws_have_the_posteriors_moments_with_any_kernel():
    posterior = posterior_of(own.Cauchy(width=2.0))

    def draw(key):
        return a.evaluate(
            a.Thompson(), posterior, NEW, observed=X, space=SPACE, key=key, maximize=True
        )

    draws, joint = jax.lax.map(draw, jax.random.split(KEY, 1500)), jbo.predict_joint(posterior, NEW)
    np.testing.assert_allclose(draws.mean(axis=0), joint.mean, atol=0.06)
    np.testing.assert_allclose(np.cov(draws.T), joint.covariance, atol=0.06)


@pytest.mark.slow
def test_thompson_does_as_well_without_a_basis():
    class Plain(jbo.kernels.Stationary):
        correlation = jbo.kernels.RBF.correlation

    models = {k: jbo.models.GaussianProcess(kernel=k()) for k in (jbo.kernels.RBF, Plain)}
    strategies = {k: jbo.BayesOpt(model=m, acquisition=a.Thompson()) for k, m in models.items()}
    found = jbo.benchmark({"": jbo.problems.branin()}, strategies, budget=30, seeds=24)
    with_basis, without = np.median(found.regret[0, :, :, -1], axis=1)
    assert without < max(3 * with_basis, 0.01)


@pytest.mark.slow
def test_args_takes_an_equinox_model():
    import equinox as eqx

    layers = [eqx.nn.MLP(2, "scalar", 8, 1, key=KEY), eqx.nn.Dropout(0.5, inference=True)]
    model, strategy = eqx.nn.Sequential([layers[1], eqx.nn.Lambda(layers[0])]), jbo.RandomSearch()
    found = jbo.minimize(
        lambda x, f: f(x), SPACE, key=KEY, budget=8, args=(model,), strategy=strategy
    )
    np.testing.assert_allclose(found.history.value, jax.vmap(layers[0])(found.history.x), atol=1e-6)
