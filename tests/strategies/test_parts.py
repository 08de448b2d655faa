"""The parts of a step, used as a strategy outside the package would use them."""

import ast
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import jbo
from jbo import Learned
from jbo.loop._context import context_of
from jbo.priors import Hierarchical, LogNormal, Normal
from jbo.spaces import Box, Categorical, Integer, Real

pytestmark = pytest.mark.usefixtures("float64")

KEY, X, NEW = jax.random.key(0), np.linspace(0, 1, 6)[:, None], np.array([[0.1], [0.33], [0.9]])
Y = np.sin(5 * X[:, 0])
KERNEL = jbo.kernels.RBF(lengthscale=0.15, variance=1)
LEARNER = jbo.learning.Learner(
    model=jbo.models.GaussianProcess(kernel=KERNEL, noise_variance=0.01), warp=jbo.warps.Identity()
)


def context_after(outcome, **problem):
    state = jbo.init(Box(0, 1), key=KEY, capacity=8, strategy=jbo.RandomSearch(), **problem)
    return context_of(jbo.observe(state, X, outcome))


@jax.jit
def fitted(observations):
    return LEARNER.fit(observations, LEARNER.init(observations))[0]


def truth(x, y, at, noise=0.01):
    regressor = GaussianProcessRegressor(kernels.RBF(0.15), alpha=noise, optimizer=None)
    return regressor.fit(x, y).predict(at, return_std=True)


def test_each_column_is_modelled_where_it_has_values():
    context = context_after(jbo.Outcome(Y, constraints=X - 0.5), num_constraints=1)
    extra = np.c_[np.arange(8.0), np.where(np.arange(8) == 2, np.nan, 1)]
    models = fitted(context.observations.with_columns("extra", extra))
    for role, column, rows, values in [
        ("objective", 0, range(6), Y),
        ("constraint", 0, range(6), X[:, 0] - 0.5),
        ("extra", 0, range(6), np.arange(6)),
        ("extra", 1, [0, 1, 3, 4, 5], np.ones(5)),
    ]:
        mean, std = models[role].predict(NEW)
        predicted = models[role].unwarp(mean)[0, :, column], std[:, column]
        np.testing.assert_allclose(predicted, truth(X[rows], values, NEW), atol=1e-9)
    feasible = stats.norm.logcdf(0, *truth(X, X[:, 0] - 0.5, NEW))
    np.testing.assert_allclose(models.log_feasible(NEW)[0], feasible, rtol=1e-8)
    assert models.incumbent().item() == 0  # the least value where x <= 0.5
    with pytest.raises(KeyError, match="no column has the role 'cost'"):
        models["cost"]


@pytest.mark.parametrize(
    ("role", "rows", "cause"), [("constraint", 8, "is taken"), ("cost", 6, r"shape \(8,\)")]
)
def test_bad_columns_are_refused(role, rows, cause):
    with pytest.raises(ValueError, match=cause):
        context_after(Y).observations.with_columns(role, np.ones(rows))


@pytest.mark.slow
def test_fantasies_can_be_added_to():
    models = fitted(context_after(Y, maximize=True).observations)

    @jax.jit
    def predictions(models):
        once = models.fantasize(NEW[:1], key=KEY)
        twice, together = once.fantasize(NEW[1:2], key=KEY), models.fantasize(NEW[:2], key=KEY)
        return [m["objective"].predict(jnp.asarray(NEW)) for m in (once, twice, together)]

    once, (mean, std), together = predictions(models)
    np.testing.assert_allclose(mean[:, 0], once[0][:, 0], atol=1e-6)
    np.testing.assert_allclose(mean, together[0], atol=1e-9)
    x, y, noise = np.r_[X, NEW[:2]], np.r_[Y, mean[7, :2, 0]], [0.01] * 6 + [1e-14] * 2
    expected = truth(x, y, NEW[2:], np.array(noise))
    np.testing.assert_allclose([mean[7, 2], std[2]], expected, atol=1e-6)
    before = truth(X, Y, NEW[:2])
    np.testing.assert_allclose([mean.mean(0)[:2, 0], mean.std(0)[:2, 0]], before, atol=0.02)
    with pytest.raises(ValueError, match="count must stay 128"):
        models.fantasize(NEW, key=KEY).fantasize(NEW, key=KEY, count=4)


def test_a_region_narrows_all_but_its_categories():
    space = {"a": Integer(1, 4), "b": Real(0, 8), "c": Categorical(list("pqr")), "d": Real(0, 1)}
    whole = context_of(jbo.init(space, key=KEY, capacity=2, strategy=jbo.RandomSearch())).region
    region = whole.within([0.5, 0.25, 0.4, -1], [2, 0.5, 0.6, 0.1])
    points = region.sample(KEY, 2000)
    np.testing.assert_allclose(points.min(axis=0), [0.5, 0.25, 0, 0], atol=0.01)
    np.testing.assert_allclose(points.max(axis=0), [1, 0.5, 1, 0.1], atol=0.01)
    inputs = region.encode(jnp.array([0.3, 0.2, 0.9, 0.7]))
    np.testing.assert_allclose(inputs, [0.375, 0.2, 0, 0, np.sqrt(0.5), 0.7])


@pytest.mark.slow
def test_the_default_can_be_spelled_in_public_parts():
    median = 0.3 * np.sqrt(2)
    lengthscale = Learned(
        np.full(2, median),
        prior=Hierarchical(median, 0.8, 0.5),
        bounds=(median * np.exp(-5), median * np.exp(6)),
    )
    variance = Learned(1.8, prior=LogNormal(1.8, 1.15), bounds=(1e-3, 1e3))
    model = jbo.models.GaussianProcess(
        kernel=jbo.kernels.Matern52(lengthscale=lengthscale, variance=variance),
        mean=jbo.means.Dome(
            level=Learned(0.0, prior=Normal(0.0, 1.0), bounds=(-5, 5)),
            height=Learned(-0.7, prior=Normal(-0.7, 0.45)),
        ),
        noise_variance=Learned(2e-3, prior=LogNormal(2e-3, 5.0), bounds=(1e-10, 3)),
        jitter=1e-9,
    )
    spelled = jbo.BayesOpt(
        model=model,
        warp=jbo.warps.Power(power=Learned(1.0, prior=Normal(1.0, 0.5), bounds=(-3, 3))),
        acquisition=jbo.acquisitions.AugmentedLogEI(discount=1.0, greedy_every=3),
        maximizer=jbo.maximizers.MultiStart(),
        design=jbo.designs.Sobol(),
        num_initial=10,
    )
    problem = jbo.problems.branin()
    ours, default = (
        jbo.minimize(problem, problem.space, key=KEY, budget=18, strategy=strategy).history.x
        for strategy in (spelled, None)
    )
    np.testing.assert_allclose(ours, default, atol=1e-5)


@pytest.mark.parametrize("strategy", [jbo.BayesOpt, jbo.TrustRegion])
def test_built_in_strategies_read_nothing_private_but_their_own(strategy):
    nodes = ast.walk(ast.parse(inspect.getsource(inspect.getmodule(strategy))))
    private = (n for n in nodes if isinstance(n, ast.Attribute) and n.attr.startswith("_"))
    assert {ast.unparse(node.value) for node in private} - {"super()"} == {"self"}


@pytest.mark.parametrize(
    ("prior", "log_density"),
    [
        (Normal(1, 2), stats.norm(1, 2).logpdf),
        (LogNormal(3, 0.5), lambda value: stats.norm(np.log(3), 0.5).logpdf(np.log(value))),
    ],
)
def test_hyperpriors(prior, log_density):
    assert prior(0.7) - prior(4.0) == pytest.approx(log_density(0.7) - log_density(4.0))


def test_fit_learns_a_mean_within_its_bounds():
    class Slope(jbo.means.Mean):
        slope: Learned

        def __call__(self, x):
            return self.slope * x[0]

    def slope(initial, bounds):
        mean = Slope(Learned(initial, positive=False, bounds=bounds))
        return jbo.fit(LEARNER.model.replace(mean=mean), jbo.Dataset(X, Y + 5)).prior.mean.slope

    weights = np.linalg.solve(kernels.RBF(0.15)(X) + 0.01 * np.eye(6), X[:, 0])
    assert slope(0, (-9, 9)) == pytest.approx(weights @ (Y + 5) / (weights @ X[:, 0]), rel=1e-4)
    assert slope(0, (-1, 2)) == 2
    assert slope(3, (3, 3)) == 3
    with pytest.raises(ValueError, match="within its bounds"):
        slope(0, (1, 2))
