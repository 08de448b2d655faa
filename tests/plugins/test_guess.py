"""A guess is tried first, draws the search, and is forgotten."""

import jax
import jax.numpy as jnp
import numpy as np
import optuna
import pytest
from scipy import stats

import jbo
from jbo.integrations.optuna import Sampler
from jbo.loop._context import context_of
from jbo.plugins._guess import Guess
from jbo.spaces import Box, Categorical, Fidelity, Integer, Real

KEY, SQUARE = jax.random.key(0), Box([0, 0], [1, 10])
SPACE = {
    "depth": Integer(1, 8),
    "kind": Categorical(["a", None, 1]),
    "rate": Real(1e-5, 1, log=True),
}


def test_the_weight_is_a_cauchy_density_to_a_falling_power():
    state = jbo.init(SQUARE, key=KEY, capacity=4)
    guess, x = Guess({1: 3.0}).weight(context_of(state)), jnp.array([[0, 0.3], [0.9, 0.8]])
    density = stats.cauchy(0.3, 0.2).logpdf(x[:, 1])
    np.testing.assert_allclose(guess(x, 11), (density - density[0]) / 4, atol=1e-6)


@pytest.mark.slow
@pytest.mark.slow
def test_guesses_can_be_swept_and_a_bad_one_is_got_over():
    def found(guess):
        def fn(x):
            return jnp.sum((x / jnp.array([1, 10]) - 0.8) ** 2)

        return jbo.minimize(fn, SQUARE, key=KEY, budget=25, strategy=jbo.BayesOpt(guess=guess))

    guesses = jnp.array([[0.75, 7.5], [0.0, 0.0]])
    runs = jax.vmap(found)(guesses)
    np.testing.assert_allclose(runs.history.x[:, 0], guesses, rtol=1e-6)
    assert runs.value.max() < 1e-3


def test_where_nothing_is_learned_the_search_keeps_near_the_guess():
    class Indifferent(jbo.acquisitions.Acquisition):
        log_scale = True

        def score(self, belief, x):
            return jnp.zeros(len(x))

    strategy = jbo.TrustRegion(acquisition=Indifferent(), guess={"x1": 3.0})
    found = jbo.minimize(lambda x: abs(x[1] - 3), SQUARE, key=KEY, budget=8, strategy=strategy)
    np.testing.assert_allclose(found.history.x[5:, 1], 3, atol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [None, 1])
def test_a_study_tries_it_once_even_after_other_results(kind, tmp_path):
    def opened():
        strategy = jbo.BayesOpt(guess={"kind": kind, "rate": 3e-4})
        return jbo.Study(SPACE, strategy=strategy, checkpoint=tmp_path / "study.npz")

    opened().observe({"depth": 2, "kind": "a", "rate": 0.1}, 1.0)
    first, second = opened().ask(), opened().ask()
    assert first.x["kind"] == kind
    assert first.x["rate"] == pytest.approx(3e-4) != second.x["rate"]


@pytest.mark.slow
def test_a_mixtures_other_parts_make_room_for_it():
    space = jbo.spaces.mixture(["a", "b", "c"], total=100)
    state = jbo.init(space, key=KEY, capacity=2, strategy=jbo.BayesOpt(guess={"a": 90}))
    x = jbo.ask(state)[1].x
    np.testing.assert_allclose([x["a"], x["b"] + x["c"]], [[90], [10]], rtol=1e-5)


@pytest.mark.parametrize(
    ("space", "guess", "message"),
    [
        (SPACE, {"lr": 0.1}, "guess has 'lr', which is none of"),
        (SPACE, {"rate": 3}, r"guess\['rate'\] is 3.0, which is outside"),
        (SPACE, {"rate": "fast"}, r"guess\['rate'\] must be real"),
        (SPACE, {"rate": np.nan}, "must be finite"),
        (SPACE, {"kind": "b"}, "'b', which is not one of"),
        (SPACE, [1, 0, 0.1], "guess must be a dict"),
        (SQUARE, [0.5], "guess must be a dict, or a point"),
        (SPACE | {"epoch": Fidelity(1, 9)}, {"epoch": 3}, "guess has the Fidelity"),
    ],
)
def test_a_bad_guess_is_refused_even_under_jit(space, guess, message):
    def first_state(key):
        return jbo.init(space, key=key, capacity=5, strategy=jbo.BayesOpt(guess=guess))

    with pytest.raises((ValueError, TypeError), match=message):
        jax.jit(first_state)(KEY)


def test_the_sampler_tries_it_first_and_names_what_it_never_meets():
    def objective(trial):
        trial.suggest_categorical("kind", ["a", "b", "c"])
        return trial.suggest_int("width", 16, 64, step=16) * trial.suggest_float("rate", 0, 1)

    guess = {"kind": "c", "rate": 0.25, "width": 48}
    strategy = jbo.BayesOpt(guess=guess | {"typo": 1}, num_initial=20)
    study = optuna.create_study(sampler=Sampler(seed=0, strategy=strategy))
    with pytest.warns(UserWarning, match=r"guess has \['typo'\]"):
        study.optimize(objective, n_trials=11)
    assert [trial.params == guess for trial in study.trials] == [True] + [False] * 10
    study = optuna.create_study(sampler=Sampler(strategy=jbo.BayesOpt(guess={"width": 80})))
    with pytest.raises(ValueError, match=r"guess\['width'\] is 80"):
        objective(study.ask())
