"""A column or a feature of the search that is written outside the package."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo
from jbo.plugins import Column, Guess, Plugin, Plugins
from jbo.rows._columns import COLUMNS
from jbo.spaces import Box, Fidelity, Real

KEY, LINE, RANDOM = jax.random.key(0), Box(0, 1), jbo.RandomSearch()
KERNEL = jbo.kernels.RBF(lengthscale=0.3, variance=1)
KNOWN = {
    "model": jbo.models.GaussianProcess(kernel=KERNEL, noise_variance=0.01),
    "warp": jbo.warps.Identity(),
}


class Heat(Column):
    name = "heat"
    refusal = "a heat must be under 1000"

    def is_refused(self, held, done):
        return held["heat"] >= 1000


def test_a_column_goes_through_the_pure_functions_and_their_file(tmp_path):
    def fn(x):
        return jbo.Outcome(x[0], heat=100 * x[0])

    like = jbo.init(LINE, key=KEY, capacity=2, strategy=RANDOM)
    assert jbo.result(like).history.heat is None
    state = jbo.run(fn, jbo.resize(jbo.observe(like, [0.5], 1.0), 4), num_steps=2)[0]
    jbo.save(tmp_path / "state", state)
    history = jbo.result(jbo.load(tmp_path / "state", like=like)).history
    np.testing.assert_allclose(history.heat, [np.nan, *(100 * history.x[1:3, 0]), np.nan])
    assert history.to_pandas().heat.isna().tolist() == [True, False, False]
    with pytest.raises(ValueError, match="a heat must be under 1000"):
        jbo.observe(state, [0.5], jbo.Outcome(1.0, heat=1000))
    ready = jbo.init(LINE, key=KEY, capacity=4, strategy=RANDOM, columns=["heat"])
    assert jax.tree.structure(ready) == jax.tree.structure(state)


def test_a_column_goes_through_a_study_to_its_strategy(tmp_path, monkeypatch):
    class Hottest(jbo.strategies.Strategy):
        def propose(self, context):
            return jbo.strategies.Proposal(context.x[None, jnp.argmax(context.told["heat"])] / 2)

    def opened():
        return jbo.Study(LINE, strategy=Hottest(), checkpoint=tmp_path / "study")

    opened().observe([0.2, 0.4, 0.8], jbo.Outcome([1, 2, 3], heat=[-5, -1, None]))
    opened().correct(1, 7.0)
    with pytest.raises(ValueError, match="a heat must be under 1000"):
        opened().correct(0, jbo.Outcome(1.0, heat=1e3))
    assert opened().ask().x.tolist() == [0.2]
    monkeypatch.delitem(COLUMNS, "heat")
    with pytest.raises(ValueError, match="has the column 'heat'"):
        opened()


def test_a_name_that_no_column_has_is_refused():
    with pytest.raises(TypeError, match="not 'costs'"):
        jbo.Outcome(1.0, costs=2)
    with pytest.raises(ValueError, match="columns must be a list of some of"):
        jbo.init(LINE, key=KEY, capacity=1, columns=["costs"])
    with pytest.raises(TypeError, match="plugins must be a list of Plugin"):
        jbo.BayesOpt(plugins=[Plugin])


class Flat(jbo.acquisitions.Acquisition):
    log_scale = True

    def score(self, belief, x):
        return jnp.zeros(len(x))


class Everything(Plugin):
    num_initial = 3

    def design(self, points, indices, context):
        return (indices[:, None] + 1) / 8 + 0 * points

    def observations(self, observations, context):
        return observations.replace(gains=0 * observations.gains)

    def prior(self, draft):
        return draft._replace(model=draft.model.replace(mean=0.0, noise_variance=0.5))

    def region(self, region, context, models):
        return region.within(jnp.array([0.5]), jnp.array([0.75]))

    def weight(self, context):
        return lambda x, num_trials: x[:, 0]

    def finish(self, points, context, models):
        return points + 0.125


class ByParts(jbo.strategies.Strategy):
    """`BayesOpt`, as the manual says that anyone can write it."""

    learner: jbo.learning.Learner
    acquisition: jbo.acquisitions.Acquisition
    plugins: Plugins

    def init(self, context):
        return self.plugins.init(
            context, self.learner.init(self.plugins.joined(context).observations)
        )

    def propose(self, context):
        def step(context):
            models, memory = self.learner.fit(context.observations, context.memory)
            found = jbo.strategies.maximize_acquisition(self.acquisition, context, models)
            return found.replace(memory=memory)

        return self.plugins.propose(context, lambda c: jbo.strategies.after_design(c, step))


@pytest.mark.parametrize(
    "strategy",
    [
        jbo.BayesOpt(acquisition=Flat(), plugins=[Everything()], **KNOWN),
        ByParts(jbo.learning.Learner(**KNOWN), Flat(), Plugins([Everything()])),
    ],
    ids=["BayesOpt", "by parts"],
)
def test_every_hook_is_called(strategy):
    found = jbo.minimize(jnp.sum, LINE, key=KEY, budget=4, strategy=strategy)
    np.testing.assert_allclose(found.history.x[:, 0], [0.125, 0.25, 0.375, 0.875])
    model = jbo.surrogate(found.state)
    latent, noisy = (jbo.predict(model, [0.3], noisy=noisy) for noisy in (False, True))
    assert (latent.mean, noisy.variance - latent.variance) == pytest.approx((0, 0.5), abs=1e-5)


@pytest.mark.slow
def test_with_curves_and_a_guess_a_subclass_and_a_strategy_of_parts_are_bayesopt():
    class Same(jbo.BayesOpt):
        pass

    def train(x):
        yield from ((x["rate"] - 0.3) ** 2 + 1 / epoch for epoch in range(1, 10))

    guess, space = {"rate": 0.9}, {"rate": Real(0, 1), "epoch": Fidelity(1, 9)}
    parts = jbo.learning.Learner(), jbo.acquisitions.AugmentedLogEI(), Plugins([Guess(guess)])
    ours, *others = (
        jbo.Study(space, strategy=strategy).optimize(train, budget=16).history.x["rate"]
        for strategy in (jbo.BayesOpt(guess=guess), Same(guess=guess), ByParts(*parts))
    )
    np.testing.assert_allclose(others, [ours, ours], atol=1e-9)
    assert ours[0] == 0.9


def test_a_surrogate_is_the_model_of_a_users_own_strategy():
    line = jbo.models.BayesianLinear(
        features=jbo.features.Polynomial(1), weight_covariance=1e4, noise_variance=1
    )
    strategy = ByParts(jbo.learning.Learner(model=line, warp=KNOWN["warp"]), Flat(), Plugins())
    x = np.linspace(0, 1, 8)
    state = jbo.observe(jbo.init(LINE, key=KEY, capacity=8, strategy=strategy), x, x**2)
    expected = np.polyval(np.polyfit(x, x**2, 1), x)
    np.testing.assert_allclose(jbo.predict(jbo.surrogate(state), x).mean, expected, atol=1e-3)


class Moments(jbo.models.Posterior):
    data: jbo.Dataset

    def moments(self, x):
        gaps = jnp.where(self.data.mask, (x - self.data.x[:, 0]) ** 2, 1e6)
        return jax.nn.softmax(-200 * gaps) @ self.data.y, gaps.min(axis=1) + 1e-6


class Least(jbo.models.Model):
    def condition(self, data):
        return Moments(data, dim=1, noise_variance=0.0)


def test_a_model_needs_no_evidence_or_covariance_until_something_asks():
    def state_of(**parts):
        state = jbo.init(LINE, key=KEY, capacity=16, strategy=jbo.BayesOpt(model=Least(), **parts))
        return jbo.observe(state, np.linspace(0, 1, 10), np.linspace(-0.3, 0.7, 10) ** 2)

    state, trials = jbo.ask(state_of())
    assert trials.x[0, 0] == pytest.approx(0.3, abs=0.1)
    with pytest.raises(NotImplementedError, match=r"Moments has no covariance.*pending points"):
        jbo.ask(state)
    with pytest.raises(NotImplementedError, match="Least has no log_evidence"):
        jbo.ask(state_of(warp=jbo.warps.Power()))
