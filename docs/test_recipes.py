"""Each recipe is short, uses public names alone, and does what it is for."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo
from docs.test_examples import BLOCK, PAGES, ROOT, names_in

BLOCKS = BLOCK.findall(PAGES[ROOT / "docs" / "recipes.md"])


@pytest.fixture(scope="module")
def page():
    return names_in("recipes.md")


def runs(fn, space, budget, strategy=None, count=8):
    def search(key):
        return jbo.minimize(fn, space, key=key, budget=budget, strategy=strategy)

    return jax.vmap(search)(jax.random.split(jax.random.key(1), count))


def test_they_are_short_and_public():
    *examples, strategy = (len(block.splitlines()) for block in BLOCKS)
    assert max(examples) < 30
    assert strategy < 60
    assert not re.search(r"\._|import _", "".join(BLOCKS))


def test_cost_is_saved(page):
    ours, default = (runs(page.train, page.square, 30, s) for s in (page.thrifty, None))
    cost, usual = (found.history.aux["cost"][:, 10:].mean() for found in (ours, default))
    assert cost < 0.6 * usual
    assert np.median(ours.value) < -0.99


def test_a_study_can_save_cost_too(page):
    study = jbo.Study(page.square, strategy=page.thrifty, aux_like={"cost": 0.0})
    found = study.optimize(page.train, budget=30)
    assert found.value < -0.99
    assert found.x[0] < 0.6


def test_a_model_of_h_beats_a_model_of_g(page):
    ours, default = (runs(page.simulate, page.square, 16, s) for s in (page.composite, None))
    assert np.mean(ours.value < default.value) > 0.8


def test_safe_search_breaks_nothing_and_reaches_the_boundary(page):
    def search(strategy):
        keys = jax.random.split(jax.random.key(1), 8)
        return jax.vmap(lambda key: page.from_a_safe_point(strategy, key))(keys)

    ours, plain = search(page.safe), search(page.safe.replace(acquisition=jbo.acquisitions.UCB()))
    assert ours.history.constraints.max() <= 0
    assert (plain.history.constraints.max(axis=1) > 0).all()
    np.testing.assert_allclose(ours.value, -0.6 - np.sqrt(0.5), atol=0.03)


def test_the_straddle_finds_the_level_set(page):
    def error(strategy):
        states = runs(page.terrain, page.square, 40, strategy).state
        means = jax.vmap(lambda state: jbo.predict(jbo.surrogate(state), page.points).mean)(states)
        return jnp.mean((means > 1) != (jax.vmap(page.terrain)(page.points) > 1))

    ours, random = error(page.straddle), error(jbo.RandomSearch())
    assert ours < random / 2


@pytest.mark.parametrize(("name", "budget"), [("hartmann6", 60), ("branin", 60)])
def test_the_trust_region_matches_the_built_in_one(page, name, budget):
    problem = getattr(jbo.problems, name)()

    def values(strategy):
        def search(key):
            return jbo.minimize(problem, problem.space, key=key, budget=budget, strategy=strategy)

        # Equal methods win by chance: of 512 runs, under 0.4 is over four deviations away.
        return jbo.sweep(lambda key: search(key).value, jax.random.split(jax.random.key(1), 512))

    ours, built_in = values(page.Turbo()), values(jbo.TrustRegion())
    assert jbo.analysis.compare(ours, built_in).win.estimate >= 0.4
