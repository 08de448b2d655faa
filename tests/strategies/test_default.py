"""The default's parts, against formulas written apart from them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, optimize, stats

import jbo
from jbo.learning import _models

pytestmark = pytest.mark.usefixtures("float64")

RNG = np.random.default_rng(0)
X = np.linspace(0, 1, 6)[:, None]
Y = np.sin(5 * X[:, 0])


def rbf(a, b):
    return np.exp(-((a - b.T) ** 2) / (2 * 0.15**2))


def gp(noise):
    kernel = jbo.kernels.RBF(lengthscale=0.15, variance=1)
    return jbo.models.GaussianProcess(kernel=kernel, noise_variance=noise)


def score_of(step):
    return step.acquisition_value


@pytest.mark.parametrize(("modelled", "told"), [(0.1, 0.0), (0.0, 0.1), (0.02, 0.08)])
@pytest.mark.parametrize(
    ("n", "deviation", "is_greedy"), [(5, 33, True), (5, 30, False), (6, 33, False)]
)
def test_augmented_ei(n, deviation, is_greedy, modelled, told):
    """The noise's deviation, 0.316, is under 1% of 33, and over 1% of 30."""
    x, y = X[:n], deviation * Y[:n] / Y[:n].std()
    strategy = jbo.BayesOpt(model=gp(modelled), warp=jbo.warps.Identity(), num_initial=0)
    space, key = jbo.spaces.Box(0, 1), jax.random.key(0)
    state = jbo.init(space, key=key, capacity=7, strategy=strategy, maximize=True)
    state = jbo.observe(state, x, jbo.Outcome(y, noise_variance=told))
    state, score = jbo.run(jnp.sum, state, num_steps=1, record=score_of)

    k, inverse = (
        rbf(jbo.result(state).history.x[n:][:1], x)[0],
        np.linalg.inv(rbf(x, x) + 0.1 * np.eye(n)),
    )
    mean, std, best = k @ inverse @ y, np.sqrt(1 - k @ inverse @ k), max(rbf(x, x) @ inverse @ y)
    belief = stats.norm(mean, 0.3 * std if is_greedy else std)
    improvement = integrate.quad(lambda f: (f - best) * belief.pdf(f), best, mean + 9)[0]
    share = 1 if is_greedy else 1 - np.sqrt(0.1 / (std**2 + 0.1))
    assert np.exp(score.item()) == pytest.approx(improvement * share, rel=1e-6)


def prior_after(space, strategy, x, y):
    state = jbo.init(space, key=jax.random.key(0), capacity=len(y), strategy=strategy)
    return jbo.surrogate(jbo.observe(state, x, y)).model.prior


def test_the_dome_is_a_parabola_in_the_wide_ranges_and_averages_zero():
    spaces = jbo.spaces
    space = {"a": spaces.Real(0, 1), "b": spaces.Integer(1, 3), "c": spaces.Integer(1, 9)}
    model = gp(1.0).replace(mean=jbo.means.Dome(level=5, height=2))
    strategy = jbo.BayesOpt(model=model, warp=jbo.warps.Identity())
    mean, x = (
        prior_after(space, strategy, {"a": [0], "b": [1], "c": [1]}, [0]).mean,
        RNG.random((9, 3)),
    )
    standard = (x[:, [0, 2]] - stats.uniform.mean()) / stats.uniform.std()
    np.testing.assert_allclose(jax.vmap(mean)(x), 5 + 2 * (1 - np.mean(standard**2, axis=1)))


def test_a_category_has_one_lengthscale():
    space = {"a": jbo.spaces.Categorical(list("pqrs")), "b": jbo.spaces.Real(0, 1)}
    x = {"a": list("pqrs") * 3, "b": np.linspace(0, 1, 12)}
    y = np.sin(9 * x["b"]) + np.tile([0, 0, 0, 3], 3)
    *category, real = prior_after(space, None, x, y).kernel.lengthscale.tolist()
    assert category == [category[0]] * 4
    assert category[0] != real


@pytest.mark.parametrize(("shared", "own"), [(0.8, 0.5), (0.2, 0.3)])
def test_the_lengthscale_prior(shared, own):
    prior = jbo.priors.Hierarchical(0.3 * np.sqrt(4), shared, own)

    def log_density(lengthscale):
        """With the shared factor at its likeliest, were the others Gaussian."""
        logs, common = np.log(lengthscale / (0.3 * np.sqrt(4))), stats.norm(0, shared)
        factor = optimize.minimize_scalar(
            lambda s: -common.logpdf(s) - stats.norm(s, own).logpdf(logs).sum(), tol=1e-12
        ).x
        return common.logpdf(factor) + stats.t(5, factor, own).logpdf(logs).sum()

    for one, other in np.exp(RNG.normal(size=(5, 2, 4))):
        expected = log_density(one) - log_density(other)
        assert prior(one) - prior(other) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("power", [-1.0, 0.3, 1.0, 2.0])
def test_the_warp_and_its_jacobian(power):
    gains, mask = np.append(-np.exp(RNG.normal(size=11)), 99), np.arange(12) < 11
    data = jbo.Dataset(np.zeros(12), gains, mask=mask, noise_variance=0.5)
    bijection, y, log_slope = jbo.warps.Power(power=power).locate(data.y, mask, mask, False)()
    seen, log_jacobian = data.warped(y, log_slope), np.sum(mask * log_slope)
    np.testing.assert_allclose(bijection.forward(data.y)[0][:11], y[:11], atol=1e-9)

    gains = gains[:11]
    best, middle = gains.max(), np.median(gains)

    def bent(y):
        return -stats.boxcox(1 + 2 * (best - y) / (best - middle), power)

    slopes = (bent(gains + 1e-6) - bent(gains - 1e-6)) / 2e-6 / bent(gains).std()
    np.testing.assert_allclose(seen.y[:11], stats.zscore(bent(gains)), atol=1e-9)
    np.testing.assert_allclose(seen.noise_variance[:11], 0.5 * slopes**2, rtol=1e-5)
    assert log_jacobian == pytest.approx(np.log(slopes).sum(), abs=1e-5)

    # Beyond the data it is the chord below the worst, and the tangent above the best.
    chord = np.ptp(seen.y[:11]) / np.ptp(gains)
    beyond, lines = np.array([gains.min() - 3, best + 3]), np.array([chord, slopes[gains.argmax()]])
    z, log_slope = bijection.forward(beyond)
    np.testing.assert_allclose(np.exp(log_slope), lines, rtol=1e-5)
    ends = np.array([seen.y[:11].min(), seen.y[:11].max()])
    np.testing.assert_allclose(z - ends, lines * [-3, 3], rtol=1e-5)
    np.testing.assert_allclose(bijection.inverse(z), beyond, rtol=1e-8)


@pytest.mark.parametrize("is_constraint", [False, True])
def test_the_fence_is_invertible_and_bends_only_outliers(is_constraint):
    gains, mask = jnp.r_[-1e9, -1e3, np.linspace(-1, 1, 9), 1e6], jnp.ones(12, bool)
    located = jbo.warps.Fenced(jbo.warps.Identity()).locate(gains, mask, mask, is_constraint)
    fence, y = located()[0], jnp.array([-2e9, -1e5, -1.5, -0.3, 0.9, 40, 2e6])
    bent, log_slope = fence.forward(y)
    np.testing.assert_allclose(fence.inverse(bent), y, rtol=1e-8)
    slopes = (fence.forward(y * (1 + 1e-5))[0] - fence.forward(y * (1 - 1e-5))[0]) / (2e-5 * y)
    np.testing.assert_allclose(np.exp(log_slope), slopes, rtol=1e-4)
    bent = fence.forward(gains)[0]
    np.testing.assert_allclose(bent[2:-1], gains[2:-1])
    assert -3 <= bent[0] < bent[1] < -1
    assert (bent[-1] <= 2) == is_constraint


def test_the_mean_at_the_data_allows_for_jitter():
    x = np.r_[X, X]
    posterior = jbo.condition(gp(0.0), jbo.Dataset(x, np.r_[Y, Y + 1]))
    assert posterior.jitter > 0
    np.testing.assert_allclose(posterior.mean_at_data(x), np.r_[Y, Y] + 0.5, atol=0.1)


@pytest.mark.parametrize("count", [1, 2])
def test_fantasies_candidates_and_the_acquisition_have_keys_of_their_own(monkeypatch, count):
    keys, sobol = [], _models.sobol

    def noted(key):
        jax.debug.callback(lambda data: keys.append(tuple(data.tolist())), jax.random.key_data(key))
        return key

    class Greedy(jbo.acquisitions.Acquisition):
        def prepare(self, belief):
            return noted(belief.key)

        def score(self, prepared, x):
            return x[:, 0]

    class Anywhere(jbo.maximizers.Maximizer):
        def __call__(self, search):
            return jax.random.uniform(noted(search.key), (1,))

    monkeypatch.setattr(_models, "sobol", lambda key, *rest: sobol(noted(key), *rest))
    parts = {"acquisition": Greedy(noisy=True), "maximizer": Anywhere(), "num_initial": 0}
    strategy = jbo.BayesOpt(model=gp(0.1), warp=jbo.warps.Identity(), **parts)
    state = jbo.init(jbo.spaces.Box(0, 1), key=jax.random.key(0), capacity=8, strategy=strategy)
    jbo.run(jnp.sum, jbo.observe(state, X, Y), num_steps=1, batch_size=count)
    jax.effects_barrier()
    assert len(set(keys)) == len(keys) == 1 + 2 * count
