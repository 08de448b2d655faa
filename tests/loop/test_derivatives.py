"""The derivative of the trajectory that a run took, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo
from jbo._core import bounded
from jbo._core.special import greatest

SQUARE, KEYS = jbo.spaces.Box([0, 0], [1, 1]), jax.random.split(jax.random.key(0), 4)


def rippled(x, centre):
    return jnp.sum((x - centre) ** 2) + 0.3 * jnp.sin(7 * x[0]) * jnp.cos(5 * x[1])


@pytest.mark.slow
def test_minimize_in_reverse(float64):
    def total(settings, key):
        acquisition = jbo.acquisitions.AugmentedLogEI(discount=settings[2])
        options = {"args": (settings[:2],), "strategy": jbo.BayesOpt(acquisition=acquisition)}
        return jbo.minimize(rippled, SQUARE, key=key, budget=15, **options).history.value.sum()

    function, at = jax.jit(jax.value_and_grad(total)), np.array([0.4, 0.6, 1.0])
    for key in KEYS:
        steps = 1e-7 * np.eye(3)
        ahead, behind = ([function(p, key)[0] for p in at + s] for s in (steps, -steps))
        expected = np.subtract(ahead, behind) / 2e-7
        np.testing.assert_allclose(function(at, key)[1], expected, rtol=1e-3, atol=1e-6)


def test_a_gradient_of_minimize_traces():
    def best(centre):
        return jbo.minimize(rippled, SQUARE, key=KEYS[0], budget=12, args=(centre,)).value

    assert jax.eval_shape(jax.grad(best), jnp.zeros(2)).shape == (2,)


@pytest.mark.slow
def test_a_streaming_run_forwards_under_vmap(float64):
    model = jbo.models.BayesianLinear(features=jbo.features.Polynomial(3))

    def points(beta, key):
        strategy = jbo.BayesOpt(model=model, acquisition=jbo.acquisitions.UCB(beta=beta))
        state = jbo.init(SQUARE, key=key, capacity=14, strategy=strategy)
        state, _ = jbo.run(rippled, state, num_steps=14, args=(0.5,))
        return jbo.result(state).history.x

    @jax.jit
    def function(beta):
        return jax.jvp(lambda b: jax.vmap(points, (None, 0))(b, KEYS), (beta,), (1.0,))

    expected = (function(2 + 1e-6)[0] - function(2 - 1e-6)[0]) / 2e-6
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(function(2.0)[1], expected, rtol=1e-3, atol=1e-6)


def test_a_bounded_loop_is_a_while_loop_with_a_reverse_derivative(precision):
    def first_power_over_ten(base):
        return bounded.while_loop(lambda x: x < 10, lambda x: base * x, jnp.ones(()), most=8)

    bases = jnp.array([2.0, 3.0, 11.0])
    slope = jax.grad(first_power_over_ten)
    np.testing.assert_allclose(jax.jit(jax.vmap(slope))(bases), [4 * 2**3, 3 * 3**2, 1])
    np.testing.assert_allclose(jax.grad(slope)(2.0), 12 * 2**2)
    assert "scan" not in str(jax.make_jaxpr(first_power_over_ten)(2.0))


def test_a_maximum_has_the_derivative_of_its_winner():
    values = jnp.array([[1.0, 5.0, -jnp.inf], [7.0, 2.0, 3.0]])
    slopes = jax.grad(lambda v: greatest(v, 1) @ jnp.array([1.0, 2.0]))(values)
    np.testing.assert_array_equal(slopes, [[0, 1, 0], [2, 0, 0]])
