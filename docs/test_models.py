"""Each model of models.md does what it is for."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo
from docs.test_examples import names_in
from docs.test_recipes import runs


@pytest.fixture(scope="module")
def page():
    return names_in("models.md")


def test_an_additive_model_wins_on_a_sum(page):
    ours, default = (runs(page.separable, page.cube, 40, s) for s in (page.strategy, None))
    assert np.mean(ours.value[:, None] < default.value) > 0.75


def test_a_task_is_predicted_where_only_the_others_were_seen(page):
    mean = jbo.predict(page.posterior, page.far).mean
    assert mean == pytest.approx(-2 * np.sin(8), abs=0.1)


def test_networks_learn_a_step(page):
    def error(prior):
        x = jnp.r_[-1:-0.03:50j, 0.03:1:50j]
        return jnp.std(jbo.predict(jbo.condition(prior, page.step), x).mean - jnp.sign(x))

    plain = error(jbo.fit(jbo.models.GaussianProcess(), page.step).prior)
    assert max(map(error, page.trained)) < 0.6 * plain


def test_the_sparse_prior_finds_the_two_inputs(page):
    relevance = jnp.median(page.sampled.model.kernel.relevance, axis=0)
    assert set(jax.lax.top_k(relevance, 2)[1].tolist()) == {3, 7}
