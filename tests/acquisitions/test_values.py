"""Each acquisition's value on a known posterior, against quadrature or a plain simulation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import jbo
from jbo import acquisitions as a
from jbo.acquisitions._entropy import log_information

pytestmark = pytest.mark.usefixtures("float64")

RNG = np.random.default_rng(0)
X = np.linspace(0, 1, 5)[:, None]
Y = np.c_[np.sin(5 * X), np.cos(4 * X), X - 0.5]
DRAWS, SEEDS = 100_000, 16


def prior(noise):
    kernel = jbo.kernels.Matern52(lengthscale=0.25, variance=1)
    return jbo.models.GaussianProcess(kernel=kernel, noise_variance=noise)


def constant(x, values, constraints):
    return jbo.Outcome(values, constraints=constraints)


def score_of(step):
    return step.acquisition_value


def proposed(
    acquisition, *, objectives=1, constraints=0, noise=1e-8, batch_size=1, pending=0, seed=0
):
    """The points and values that the loop records, and joint draws (DRAWS, points, outputs)."""
    strategy = jbo.BayesOpt(
        model=prior(noise), acquisition=acquisition, warp=jbo.warps.Identity(), num_initial=0
    )
    problem = {"num_objectives": objectives, "num_constraints": constraints, "maximize": True}
    state = jbo.init(
        jbo.spaces.Box(0, 1), key=jax.random.key(seed), capacity=10, strategy=strategy, **problem
    )
    state = jbo.observe(
        state, X, jbo.Outcome(Y[:, :objectives], constraints=Y[:, 1 : 1 + constraints])
    )
    if pending:
        state, _ = jbo.ask(state, pending)

    told = jnp.zeros(objectives), jnp.zeros(constraints)
    state, values = jbo.run(
        constant, state, num_steps=1, batch_size=batch_size, args=told, record=score_of
    )
    points, draws = jbo.result(state).history.x[: 5 + pending + batch_size], []
    for y in Y.T[: objectives + constraints]:
        joint = jbo.predict_joint(jbo.condition(prior(noise), jbo.Dataset(X, y)), points)
        draws.append(RNG.multivariate_normal(joint.mean, joint.covariance, DRAWS))
    return np.asarray(values[0]), np.stack(draws, axis=-1)


@pytest.mark.parametrize(
    ("mean", "std", "best"), [(0.3, 0.5, 1.0), (2.0, 1.5, 1.0), (-3.0, 0.5, 1.0)]
)
def test_closed_forms_against_quadrature(mean, std, best):
    normal = stats.norm(mean, std)
    improvement = integrate.quad(lambda f: (f - best) * normal.pdf(f), best, 20, epsabs=0)[0]
    assert a.LogEI().value(mean, std, best) == pytest.approx(np.log(improvement))
    assert a.LogPI().value(mean, std, best) == pytest.approx(normal.logsf(best))
    assert a.UCB(beta=9).value(mean, std, best) == pytest.approx(mean + 3 * std)


@pytest.mark.parametrize("gamma", [-3.0, 0.0, 2.0, 3.9, 4.1, 5.5])
def test_information_is_a_drop_in_entropy(gamma):
    truncated = stats.truncnorm(-30, gamma)
    entropy = integrate.quad(
        lambda f: -truncated.pdf(f) * truncated.logpdf(f), -12, gamma, epsabs=1e-14
    )[0]
    assert np.exp(log_information(jnp.array(gamma))) == pytest.approx(
        stats.norm.entropy() - entropy, rel=1e-4
    )


def increments(utility):
    """What each point after the five observed adds to the best utility of those before it."""
    return np.diff(np.maximum.accumulate(utility, axis=1)[:, 4:], axis=1).mean(axis=0)


@pytest.mark.slow
def check_estimates(truth, acquisition, *, scatter, **problem):
    """With the fantasies that ship: no bias, and no more than this root mean square error."""
    runs = (proposed(acquisition, batch_size=2, seed=seed, **problem) for seed in range(SEEDS))
    errors = np.array([np.exp(values) / truth(draws)[-2:] - 1 for values, draws in runs])
    assert np.abs(errors.mean(axis=0)).max() < 0.05
    assert np.sqrt(np.mean(errors**2, axis=0)).max() < scatter


def test_pending_points_and_a_batch_give_q_ei():
    check_estimates(lambda draws: increments(draws[..., 0]), a.LogEI(), pending=1, scatter=0.07)


@pytest.mark.slow
def test_noisy_ei():
    noisy = a.LogEI(noisy=True)
    check_estimates(lambda draws: increments(draws[..., 0]), noisy, noise=0.1, scatter=0.05)


@pytest.mark.slow
def test_constrained_q_ei():
    def truth(draws):
        return increments(np.where(draws[..., 1] <= 0, draws[..., 0], -9))

    check_estimates(truth, a.LogEI(), constraints=1, scatter=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("objectives", "noise"), [(2, 0.05), (3, 1e-8)])
def test_hypervolume_improvement(objectives, noise):
    def truth(draws):
        probes = RNG.uniform(-1.5, 3, (DRAWS, 1, 5, objectives))
        covered = (draws[..., None, :] >= probes).all(axis=-1).astype(np.float32)
        return increments(covered).mean(axis=1) * 4.5**objectives

    acquisition = a.LogEHVI(reference=[-1.5] * objectives, noisy=noise > 0.01)
    check_estimates(truth, acquisition, objectives=objectives, noise=noise, scatter=0.05)


@pytest.mark.slow
def test_scalarized_improvement():
    class AlongTheDiagonal(a.Scalarized):
        def prepare(self, belief):
            return belief, jnp.full((1, 3), -0.3), jnp.ones(3)

    values, draws = proposed(AlongTheDiagonal(), objectives=3)
    assert np.exp(values[0]) == pytest.approx(
        np.maximum(draws[:, -1].min(axis=1) + 0.3, 0).mean(), rel=0.03
    )
