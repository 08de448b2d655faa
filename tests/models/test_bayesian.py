"""Sampled hyperparameters, against quadrature."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jbo
from jbo.models import FullyBayesian, GaussianProcess
from tests import modes

KEY, SQUARE = jax.random.key(0), jbo.spaces.Box([0, 0], [1, 1])
X, NEW = np.array([0.0, 0.15, 0.4, 0.5, 0.8, 1.0]), np.array([0.27, 0.65, 1.3])
Y = np.sin(5 * X)


def gamma(value):
    return jax.scipy.stats.gamma.logpdf(value, 2.0, scale=0.2)


PRIOR = GaussianProcess(
    kernel=jbo.kernels.RBF(
        lengthscale=jbo.Learned(0.3, prior=gamma),
        variance=jbo.Learned(1.0, prior=jbo.priors.LogNormal(1.0, 1.0)),
    ),
    noise_variance=jbo.Learned(0.05, bounds=(0.02, 0.2)),
)


def under(lengthscale, variance, noise):
    """The likelihood, and the mean and covariance at NEW, for arrays (s,) of each."""
    x = np.r_[X, NEW]
    gram = variance[:, None, None] * np.exp(
        -((x[:, None] - x) ** 2) / 2 / lengthscale[:, None, None] ** 2
    )
    seen, cross = gram[:, :6, :6] + noise[:, None, None] * np.eye(6), gram[:, 6:, :6]
    inverse = np.linalg.inv(seen)
    likelihood = np.exp(-(inverse @ Y) @ Y / 2) / np.sqrt(np.linalg.det(2 * np.pi * seen))
    return likelihood, cross @ inverse @ Y, gram[:, 6:, 6:] - cross @ inverse @ cross.swapaxes(1, 2)


def mixed(weights, means, covariances):
    mean = weights @ means
    return mean, np.tensordot(weights, covariances, 1) + (means - mean).T * weights @ (means - mean)


@pytest.mark.slow
@pytest.mark.slow
def test_the_posterior_is_the_integral(precision):
    middles = (np.arange(40) + 0.5) / 40
    axes = [low * (high / low) ** middles for low, high in [(0.005, 3), (0.01, 100), (0.02, 0.2)]]
    grid = np.reshape(np.meshgrid(*axes), (3, -1))
    likelihood, *moments = under(*grid)
    prior = grid[0] * stats.gamma(2, scale=0.2).pdf(grid[0]) * stats.norm.pdf(np.log(grid[1]))
    weights = likelihood * prior / (likelihood @ prior)

    data = jbo.Dataset(X, Y)
    fitted = jbo.fit(FullyBayesian(PRIOR, num_samples=2000), data, key=KEY)
    model = fitted.prior.model
    draws = np.array([model.kernel.lengthscale, model.kernel.variance, model.noise_variance], float)
    mean, covariance = mixed(weights, np.log(grid).T, np.zeros((len(weights), 3, 3)))
    std = np.sqrt(np.diag(covariance))
    assert fitted.converged
    np.testing.assert_allclose((np.log(draws).mean(axis=1) - mean) / std, 0, atol=0.15)
    np.testing.assert_allclose(np.log(draws).std(axis=1), std, rtol=0.15)

    posterior = jbo.condition(fitted.prior, data)
    joint, (mean, covariance) = jbo.predict_joint(posterior, NEW), mixed(weights, *moments)
    np.testing.assert_allclose(joint.mean, mean, atol=0.03)
    np.testing.assert_allclose(np.diag(joint.covariance), np.diag(covariance), rtol=0.15)

    # Given the draws, the mixture is exact.
    likelihood, *moments = under(*draws)
    mean, covariance = mixed(np.full(2000, 1 / 2000), *moments)
    np.testing.assert_allclose(joint.covariance, covariance, atol=1e-4)
    np.testing.assert_allclose(
        jbo.log_evidence(fitted.prior, data), np.log(likelihood.mean()), 1e-4
    )
    values = jbo.sample(posterior, NEW, key=KEY, num_samples=2000)
    np.testing.assert_allclose(values.std(axis=0), np.sqrt(np.diag(covariance)), rtol=0.15)


def test_a_loop_averages_the_scores_of_its_samples(float64):
    def record(step):
        prior, seen = step.models["objective"].prior, step.models.observations
        return prior.model, step.proposal.x[0], step.acquisition_value[0], seen.x

    model = FullyBayesian(PRIOR, num_samples=5)
    strategy = jbo.BayesOpt(model=model, acquisition=jbo.acquisitions.LogEI(), num_initial=6)
    strategy = strategy.replace(warp=jbo.warps.Identity())
    state = jbo.init(jbo.spaces.Box([0], [1]), key=KEY, capacity=8, strategy=strategy)
    state, trace = jbo.run(
        lambda x: jnp.sin(5 * x[0]), jbo.observe(state, X, Y), num_steps=2, record=record
    )
    (samples, point, score, _), data = jax.tree.map(lambda a: a[0], trace), jbo.Dataset(X, Y)

    def improvement(prior):
        at = jbo.predict(jbo.condition(prior, data), np.r_[point, X])
        z = (at.mean[1:].min() - at.mean[0]) / at.std[0]
        return at.std[0] * (stats.norm.pdf(z) + z * stats.norm.cdf(z))

    each = [improvement(jax.tree.map(lambda a, i=i: a[i], samples)) for i in range(5)]
    assert np.ptp(each) > 0
    np.testing.assert_allclose(score, np.log(np.mean(each)), rtol=1e-6)
    assert not np.isin(*trace[0].kernel.lengthscale).all()  # the chain went on


@pytest.mark.slow
def test_a_study_with_a_constraint_and_pending_trials_resumes_its_chain(tmp_path):
    strategy = jbo.BayesOpt(model=FullyBayesian(GaussianProcess(), num_samples=2))
    x = np.random.default_rng(0).random((10, 2))

    def study(name):
        return jbo.Study(SQUARE, strategy=strategy, num_constraints=1, checkpoint=tmp_path / name)

    def started(name):
        (first := study(name)).observe(x, jbo.Outcome(x.sum(axis=1), constraints=0.4 - x[:, :1]))
        first.ask(), first.ask()
        return first

    whole = started("whole")
    assert np.allclose(whole.pending[0].x, [0.4, 0], atol=0.1)
    started("broken")
    np.testing.assert_array_equal(study("broken").ask().x, whole.ask().x)


def test_refusals(monkeypatch):
    def noise(y):
        fitted = jbo.fit(FullyBayesian(PRIOR), jbo.Dataset(X, y))
        return fitted.prior.model.noise_variance.sum()

    with pytest.raises(NotImplementedError, match="FullyBayesian's samples have no derivative"):
        jax.eval_shape(jax.grad(noise), Y)
    with pytest.raises(ValueError, match=r"no value for model\.kernel\.lengthscale"):
        jbo.condition(FullyBayesian(PRIOR), jbo.Dataset(X, Y))
    monkeypatch.setitem(sys.modules, "blackjax", None)
    with pytest.raises(ImportError, match=r"jbo\[sampling\]"):
        FullyBayesian(PRIOR)


@pytest.mark.slow
def test_a_fit_in_every_mode():
    def predicted(key):
        prior = jbo.fit(FullyBayesian(PRIOR), data := jbo.Dataset(X, Y), key=key).prior
        return jbo.sample_function(jbo.condition(prior, data), key=key)(NEW)

    modes.check_traces_in_every_mode(predicted)
    modes.check_exports(predicted, "cuda")
