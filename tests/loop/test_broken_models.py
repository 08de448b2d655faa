"""A model that breaks is reported through every entry point, and no trial is lost."""

import jax
import jax.numpy as jnp
import numpy as np
import optuna
import pytest

import jbo
from jbo.integrations.optuna import Sampler
from jbo.models import BayesianLinear, GaussianProcess

SPACE, KEY = jbo.spaces.Box([0], [1]), jax.random.key(0)


class Spoiled(jbo.kernels.Kernel):
    width: float | None = None
    offset: float = 0.0
    softening: float = 1e-3  # at zero the values are finite, and their gradient is not

    def __call__(self, a, b):
        return jnp.exp(-jnp.sqrt(jnp.sum((a - b) ** 2) / self.width + self.softening)) + self.offset


def strategy(**settings):
    model = GaussianProcess(kernel=Spoiled(**settings))
    return jbo.BayesOpt(model=model, num_initial=3, maximizer=jbo.maximizers.MultiStart(steps=0))


def search(strategy):
    return jbo.minimize(jnp.sum, SPACE, key=KEY, budget=6, strategy=strategy)


def named(name="GaussianProcess with the kernel Spoiled"):
    return pytest.warns(RuntimeWarning, match=f"{name}.* not finite")


@pytest.mark.parametrize("settings", [{"offset": np.nan}, {"softening": 0.0}], ids=str)
def test_minimize_warns_once(settings):
    with named() as warnings:
        found = search(strategy(**settings))
    assert (len(warnings), found.ok) == (1, False)
    assert (found.history.status == jbo.Status.DONE).all()


@pytest.mark.slow
def test_a_linear_model_without_noise():
    with named("BayesianLinear"):
        state = search(jbo.BayesOpt(model=BayesianLinear(noise_variance=0), num_initial=3)).state
    with pytest.raises(ValueError, match=r"BayesianLinear.* not finite"):
        jbo.recommend(state)


@pytest.mark.slow
def test_a_trace_flags_only_the_broken_run():
    def run(offset):
        return search(strategy(offset=offset))

    with named():
        found = jbo.sweep(run, [0.0, np.nan])
    assert found.ok.tolist() == [True, False]
    with named():
        jbo.result(found.state)


@pytest.mark.slow
def test_a_study_and_the_sampler_warn():
    with named():
        jbo.Study({"x": jbo.spaces.Real(0, 1)}, strategy=strategy(offset=np.nan)).optimize(
            lambda x: x["x"], budget=4
        )
    study = optuna.create_study(sampler=Sampler(seed=0, strategy=strategy(offset=np.nan)))
    with named():
        study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=4)


class Trap(jbo.acquisitions.Marginal):
    log_scale: bool = False  # annotated as a field, and a flag all the same
    root_from: float = -1e6  # under it the value is finite, and its gradient is not
    blank_from: float = 1e6

    def value(self, mean, std, best):
        root = jnp.where(mean > self.root_from, jnp.sqrt(mean - self.root_from), 0)
        return jnp.where(mean > self.blank_from, jnp.nan, mean + std + 1e-6 * root)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "expected"),
    [(SPACE, [True, False, False]), (jbo.spaces.Pool(np.linspace(0, 1, 20)), [True, True, False])],
    ids=["climbed", "listed"],
)
def test_an_acquisition_with_no_gradient_or_some_blanks(space, expected):
    def run(acquisition):
        strategy = jbo.BayesOpt(acquisition=acquisition, num_initial=3)
        return jbo.minimize(jnp.sum, space, key=KEY, budget=6, strategy=strategy)

    traps = jbo.grid(trap=[Trap(), Trap(root_from=1e6), Trap(blank_from=0.0)])["trap"]
    with named("acquisition Trap"):
        assert jbo.sweep(run, traps).ok.tolist() == expected
