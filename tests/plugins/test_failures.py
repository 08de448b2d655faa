import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo

STRATEGIES = {"plugin": jbo.BayesOpt(plugins=[jbo.plugins.Failures()]), "default": jbo.BayesOpt()}
CUBE = jbo.spaces.Box([0] * 4, [1] * 4)


def bowl(x):
    return jnp.sum((x - 0.6) ** 2)


@pytest.mark.slow
def test_bad_luck_and_an_optimum_at_the_edge():
    def failing(fails, least):
        return jbo.problems.Problem(lambda x: jnp.where(fails(x), jnp.nan, bowl(x)), CUBE, least)

    problems = {
        "luck": failing(lambda x: jnp.sin(1e4 * x.sum()) > 0.8, 0),
        "edge": failing(lambda x: x[0] > 0.4, 0.04),
    }
    final = jbo.benchmark(problems, STRATEGIES, budget=40, seeds=16).regret[..., -1]
    ours, default = np.median(final, axis=-1).T
    assert ours[0] < default[0] / 100 and ours[1] < default[1]


@pytest.mark.slow
def test_the_search_keeps_near_the_edge_and_the_recommendation_within_it():
    def f(x):  # the values fall towards the part that fails
        return jnp.where(x[0] > 0.5, jnp.nan, bowl(x) - x[0])

    found = jbo.minimize(f, CUBE, key=jax.random.key(0), budget=50, strategy=STRATEGIES["plugin"])
    assert np.median(found.history.x[20:, 0]) < 0.55
    assert 0.4 < jbo.recommend(found.state)[0] <= 0.5
