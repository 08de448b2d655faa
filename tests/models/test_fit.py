import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import jbo
from jbo import kernels as k
from jbo.models import GaussianProcess

RNG = np.random.default_rng(0)
X, NOISE = RNG.random((40, 3)), RNG.standard_normal(40)
Y = np.sin(5 * X[:, 0]) + np.cos(3 * X[:, 1]) * X[:, 2] + 0.1 * NOISE
FREE = GaussianProcess(mean=None)


@pytest.mark.quick_for("own|adam")
@pytest.mark.parametrize(
    "optimizer",
    [None, optax.adam(0.05), optax.lbfgs()],
    ids=["own", "adam", "lbfgs"],
)
def test_reaches_scikit_learns_evidence(float64, optimizer):
    kernel = sk.ConstantKernel() * sk.Matern([1.0] * 3, nu=2.5) + sk.WhiteKernel(0.01)
    theirs = GaussianProcessRegressor(kernel).fit(X, Y).log_marginal_likelihood_value_
    fitted = jbo.fit(GaussianProcess(), jbo.Dataset(X, Y), optimizer=optimizer)
    assert fitted.converged
    assert jbo.log_evidence(fitted.prior, jbo.Dataset(X, Y)) > theirs - 0.1  # the hyperpriors' pull


@pytest.mark.parametrize(("scale", "offset"), [(1e9, 0), (1e-9, 0), (1, 1e3)])
def test_any_offset_and_scale_gives_the_same_fit(precision, scale, offset):
    clean = jbo.fit(FREE, jbo.Dataset(X, Y)).prior
    moved = jbo.fit(FREE, jbo.Dataset(X / scale + offset, Y * scale + offset))
    assert moved.converged
    np.testing.assert_allclose(
        moved.prior.kernel.lengthscale * scale, clean.kernel.lengthscale, rtol=0.03
    )
    np.testing.assert_allclose(
        moved.prior.noise_variance / scale**2, clean.noise_variance, rtol=0.03
    )


def test_inert_inputs_noise_and_constants_stay_bounded(precision):
    lengthscale = jbo.fit(FREE, jbo.Dataset(X, np.sin(5 * X[:, 0]))).prior.kernel.lengthscale
    assert (10 * lengthscale[0] < lengthscale[1:]).all()
    assert (lengthscale <= 1001).all()
    few = np.arange(40) < 12
    noise = jbo.fit(FREE, jbo.Dataset(X, NOISE, mask=few)).prior
    assert 0.2 < noise.kernel.variance + noise.noise_variance < 5
    for mask in (few, np.arange(40) < 1):
        data = jbo.Dataset(X, np.full(40, 0.1), mask=mask)
        posterior = jbo.condition(jbo.fit(FREE, data).prior, data)
        np.testing.assert_allclose(jbo.predict(posterior, X).mean, 0.1, rtol=1e-5)


def test_numbers_are_kept_and_learned_follows_its_shape_and_prior():
    lengthscale = jbo.Learned(1.0, prior=lambda value: -1e4 * (value - 3) ** 2)
    prior = GaussianProcess(
        kernel=k.RBF(lengthscale=lengthscale), mean=jbo.Learned(-1.0), noise_variance=0.5
    )
    fitted = jbo.fit(prior, jbo.Dataset(X, Y + 1000)).prior
    assert fitted.noise_variance == 0.5
    assert fitted.kernel.lengthscale.shape == ()
    assert fitted.kernel.lengthscale == pytest.approx(3, abs=0.01)
    assert fitted.mean == pytest.approx(1000, abs=5)


def test_finds_a_period_under_a_trend():
    x = 20 * X[:, 0]
    data = jbo.Dataset(x, np.sin(2 * np.pi * x / 3) + 0.3 * x + 0.05 * NOISE)
    fitted = jbo.fit(GaussianProcess(kernel=k.Periodic() + k.Linear()), data).prior
    assert fitted.kernel.left.period == pytest.approx(3, rel=0.01)


def test_under_vmap_a_failed_lane_keeps_its_start():
    fits = jax.vmap(lambda y: jbo.fit(FREE, jbo.Dataset(X, y)))(np.stack([Y, Y * np.nan]))
    assert fits.converged.tolist() == [True, False]
    assert np.isfinite(fits.prior.kernel.lengthscale).all()


def test_refusals():
    with pytest.raises(ValueError, match="float32 precision"):
        jbo.fit(FREE, jbo.Dataset(X, 1e30 * Y))
    with pytest.raises(TypeError, match="optimizer must be like"):
        jbo.fit(FREE, jbo.Dataset(X, Y), optimizer=optax.adam)
    with pytest.raises(TypeError, match="cannot use the optimizer lookahead"):
        jbo.fit(FREE, jbo.Dataset(X, Y), optimizer=optax.lookahead(optax.adam(0.05), 5, 0.5))


def test_an_optimizer_that_takes_the_loss_by_another_name():
    optimizers, data = (None, optax.contrib.sophia(0.05)), jbo.Dataset(X, Y)
    fits = (jbo.fit(FREE, data, optimizer=optimizer).prior for optimizer in optimizers)
    np.testing.assert_allclose(*(prior.kernel.lengthscale for prior in fits), rtol=0.05)


SIGNALS = {
    "sine": np.sin,
    "second harmonic": lambda t: 0.6 * np.sin(t) + np.cos(2 * t),
    "third harmonic": lambda t: 0.4 * np.sin(t) + np.cos(3 * t),
    "no fundamental": lambda t: np.sin(2 * t) + np.cos(3 * t),
    "pulses": lambda t: 2 * np.exp(8 * (np.cos(t) - 1)),
    "square": lambda t: np.sign(np.sin(t)),
}


@pytest.mark.slow
@pytest.mark.parametrize("signal", SIGNALS.values(), ids=SIGNALS)
def test_finds_the_period_and_not_a_harmonic(precision, signal):
    rng = np.random.default_rng(1)
    for x in (np.linspace(0, 40, 120), rng.uniform(0, 40, 120)):
        for period in (3.7, 8.1):
            data = jbo.Dataset(x, signal(2 * np.pi * x / period) + 0.1 * rng.normal(size=120))
            fitted = jbo.fit(GaussianProcess(kernel=k.Periodic()), data).prior
            assert fitted.kernel.period == pytest.approx(period, rel=0.02)


class Additive(k.Kernel):
    parts: tuple | dict

    def __call__(self, a, b):
        return sum(self.parts[i](jnp.full(3, a[i]), jnp.full(3, b[i])) for i in (0, 1))


@pytest.mark.parametrize(
    "parts", [(k.RBF(), k.RBF()), {0: k.RBF(), 1: k.RBF()}], ids=["tuple", "dict"]
)
def test_a_kernels_parts_are_found_in_any_container(parts):
    prior = GaussianProcess(kernel=Additive(parts), noise_variance=1e-2)
    data = jbo.Dataset(X, np.sin(9 * X[:, 0]) + X[:, 1])
    with pytest.raises(ValueError, match=r"no value for kernel.parts\[0\].lengthscale"):
        jbo.condition(prior, data)
    wiggly, straight = (jbo.fit(prior, data).prior.kernel.parts[i] for i in (0, 1))
    assert 2 * wiggly.lengthscale.min() < straight.lengthscale.min()


@pytest.mark.slow
@pytest.mark.parametrize(
    "prior",
    [FREE, jbo.models.BayesianLinear(features=jbo.features.Polynomial(2))],
    ids=["gp", "linear"],
)
def test_derivatives_equal_finite_differences(precision, prior):
    @jax.jit
    def fitted(t):
        data = jbo.Dataset(
            X.copy() + t * NOISE[::-1, None] / 10, Y.copy() + (0.15 + t) * NOISE.copy()
        )
        return jnp.log(jbo.fit(prior, data).prior.noise_variance)

    with jax.enable_x64(True):
        expected = float(fitted(3e-3) - fitted(-3e-3)) / 6e-3
    assert jax.jvp(fitted, (0.0,), (1.0,))[1] == pytest.approx(expected, rel=0.03)
    assert jax.grad(fitted)(0.0) == pytest.approx(expected, rel=0.03)


def test_a_linear_kernel_far_from_the_origin(float64):
    data = jbo.Dataset(100 + 10 * X[:, 0], 30 * X[:, 0] - 15 + 0.1 * NOISE)
    fitted = jbo.fit(GaussianProcess(kernel=k.Linear() + k.Constant()), data).prior
    prediction = jbo.predict(jbo.condition(fitted, data), [100, 110])
    np.testing.assert_allclose(prediction.mean, [-15, 15], atol=0.1)
