"""Past 1,024 rows, the default model reads a choice of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import jbo
from jbo.learning._thinning import thinned
from jbo.loop._context import context_of
from jbo.loop._surrogate import refitted

KEY, SQUARE = jax.random.key(0), jbo.spaces.Box([0, 0], [1, 1])
X = np.random.default_rng(0).uniform(size=(1100, 2)).astype(np.float32)


def bowl(x):
    return ((x - 0.3) ** 2).sum(axis=-1)


def rows_kept(x, outcome, **problem):
    state = jbo.init(SQUARE, key=KEY, capacity=256, strategy=jbo.RandomSearch(), **problem)
    seen = jax.jit(thinned, static_argnums=1)(
        context_of(jbo.observe(state, x, outcome)).observations, 64
    )
    return cdist(seen.x[seen.mask[:, 0] | seen.failed], x).argmin(axis=1)


def test_the_best_feasible_and_the_latest_stay_and_the_rest_leave_no_gap():
    x = X[:200]
    rows = rows_kept(x, jbo.Outcome(bowl(x), constraints=0.5 - x[:, :1]), num_constraints=1)
    best = np.argsort(bowl(x) + 10 * (x[:, 0] < 0.5))[:16]
    first = {*best, *range(192, 200)}
    assert first <= set(rows) and len(set(rows)) == 64
    others = sorted(set(rows) - first)
    assert cdist(x, x[rows]).min(axis=1).max() <= pdist(x[others]).min()


def test_a_front_stays():
    values = X[:200]
    front = [i for i, v in enumerate(values) if not (values < v).all(axis=1).any()]
    assert set(front) <= set(rows_kept(X[:200], values, num_objectives=2))


def test_while_there_is_room_every_result_stays_and_every_failure():
    values = np.where(np.arange(64) % 7, bowl(X[:64]), np.nan)
    assert rows_kept(X[:64], values).tolist() == list(range(64))


@pytest.mark.slow
def test_a_long_study_improves_and_its_surrogate_reads_every_trial():
    study = jbo.Study(SQUARE)
    study.observe(X, bowl(X))
    assert study.optimize(bowl, budget=1104).value < bowl(X).min() / 10
    with jax.enable_x64():
        models = refitted(study.state)
    assert models.observations.mask.sum() == models["objective"].posterior.mask.sum() == 1104


def test_a_model_of_your_own_reads_every_row():
    def rows_read(model):
        state = jbo.init(SQUARE, key=KEY, capacity=1100, strategy=jbo.BayesOpt(model=model))
        learner, seen = jbo.learning.Learner(model=model), context_of(state).observations
        return len(jax.eval_shape(learner.fit, seen, state.memory)[0].observations.x)

    assert [rows_read(None), rows_read(jbo.models.GaussianProcess())] == [1024, 1100]


@pytest.mark.slow
def test_each_stage_of_a_long_run_records_one_shape():
    def means(state):
        def record(step):
            return jbo.predict(step.posterior, jnp.zeros(2)).mean

        return jbo.run(bowl, state, num_steps=2, record=record)[1]

    assert jax.eval_shape(means, jbo.init(SQUARE, key=KEY, capacity=1100)).shape == (2,)
