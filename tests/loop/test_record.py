"""`record` is shown what the step really used."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo

SQUARE, KEY = jbo.spaces.Box([0, 0], [1, 1]), jax.random.key(0)
UCB = jbo.acquisitions.UCB(beta=4)


def bowl(x):
    return jnp.sum((x - 0.3) ** 2)


def seen(step):
    model = step.models["objective"]
    mean, std = model.predict(step.proposal.x)
    return {
        "gap": step.acquisition_value[0] - (mean + 2 * std)[0, 0, 0],
        "rows": step.models.observations.mask[:, 0],
        "prior": model.prior,
        "box": jnp.stack([step.region.lower, step.proposal.x[0], step.region.upper]),
        "ok": step.ok,
    }


def trace_of(strategy, steps):
    state = jbo.init(SQUARE, key=KEY, capacity=steps, strategy=strategy)
    return jax.tree.map(np.asarray, jbo.run(bowl, state, num_steps=steps, record=seen)[1])


@pytest.mark.slow
def test_a_trust_region_through_its_restarts_and_padded_sizes(float64):
    trace = trace_of(jbo.TrustRegion(acquisition=UCB, patience=1, num_initial=5), 100)
    modelled, counts = ~np.isnan(trace["gap"]), trace["rows"].sum(axis=1)
    np.testing.assert_allclose(trace["gap"][modelled], 0, atol=1e-5)
    restarts = np.flatnonzero(modelled[:-1] & ~modelled[1:]) + 1
    assert len(restarts) > 1
    assert modelled[70:].any()
    for step in np.flatnonzero(modelled):
        first = restarts[restarts <= step].max(initial=0)
        np.testing.assert_array_equal(np.flatnonzero(trace["rows"][step]), range(first, step))
    assert (np.diff(trace["box"], axis=1) >= -1e-12).all()
    sides = np.ptp(trace["box"], axis=1).prod(axis=1) ** 0.5
    assert (sides[~modelled] == 1).all()
    assert (sides[restarts - 1] < 2**-6).all()
    assert np.ptp(trace["prior"].kernel.lengthscale[counts > 5], axis=0).min() > 0.1
    assert trace["ok"].all()


@pytest.mark.slow
def test_a_streamed_model_keeps_its_hyperparameters_between_refits(float64):
    model = jbo.models.BayesianLinear(features=jbo.features.Spherical())
    trace = trace_of(jbo.BayesOpt(model=model, acquisition=UCB), 60)
    np.testing.assert_allclose(trace["gap"][10:], 0, atol=1e-6)
    refits = np.flatnonzero(np.diff(trace["prior"].features.radius[10:])) + 11
    assert len(refits) > 5
    assert (refits[1:] > 1.1 * refits[:-1]).all()


@pytest.mark.slow
def test_a_failed_fit():
    class Broken(jbo.kernels.Stationary):
        def correlation(self, r2):
            return r2 * jnp.nan

    model = jbo.models.GaussianProcess(kernel=Broken())
    state = jbo.init(SQUARE, key=KEY, capacity=12, strategy=jbo.BayesOpt(model=model))
    ok = jax.jit(lambda state: jbo.run(bowl, state, num_steps=12, record=lambda step: step.ok)[1])
    assert ok(state).tolist() == [True] * 10 + [False] * 2
