"""The default strategy on objectives that break optimisers. One compiled loop runs them all."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo

BUDGET, SEEDS = 40, 8


def bowl(u):
    return jnp.sum((u - jnp.array([0.6, 0.3])) ** 2)


OBJECTIVES = {
    "clean": bowl,
    "huge": lambda u: 1e30 * bowl(u),
    "tiny": lambda u: 1e-25 * bowl(u),
    "offset": lambda u: 100 + bowl(u),
    "outlier": lambda u: jnp.where(u[0] > 0.85, 1e12, 0.2 + bowl(u)),
    "nan": lambda u: jnp.where(u[0] < 1 / 3, jnp.nan, bowl(u)),
    "minus infinity": lambda u: jnp.where(u[0] < 1 / 3, -jnp.inf, bowl(u)),
    "always fails": lambda u: jnp.nan * u[0],
    "constant": lambda u: 0.1 + 0 * u[0],
    "corner": jnp.sum,
}


def objective(x, kind, lower, width):
    return jax.lax.switch(kind, list(OBJECTIVES.values()), (x - lower) / width)


def runs(name, lower=0.0, width=1.0):
    space, args = (
        jbo.spaces.Box([lower] * 2, [lower + width] * 2),
        (list(OBJECTIVES).index(name), lower, width),
    )
    for seed in range(SEEDS):
        found = jbo.minimize(objective, space, key=jax.random.key(seed), budget=BUDGET, args=args)
        unit = (np.asarray(found.history.x, float) - lower) / width
        assert ((unit >= 0) & (unit <= 1)).all()
        yield found, unit


def miss(found, lower=0.0, width=1.0):
    return np.abs((np.asarray(found.x, float) - lower) / width - [0.6, 0.3]).max()


@pytest.mark.parametrize("name", ["clean", "huge", "tiny", "offset"])
def test_any_scale_of_values(precision, name):
    assert max(miss(found) for found, _ in runs(name)) < 0.01


@pytest.mark.parametrize("box", [(1000.0, 1.0), (0.0, 1e-20), (-1e30, 2e30)])
def test_any_scale_of_inputs(precision, box):
    assert max(miss(found, *box) for found, _ in runs("clean", *box)) < 0.01


def test_an_outlier_hides_nothing(precision):
    results = [found for found, _ in runs("outlier")]
    assert np.median([miss(found) for found in results]) < 0.02
    assert all(found.history.value.max() == pytest.approx(1e12) for found in results)


@pytest.mark.parametrize("name", ["nan", "minus infinity"])
def test_failures_are_marked_and_avoided(precision, name):
    for found, unit in runs(name):
        failed = np.asarray(found.history.status == jbo.Status.FAILED)
        np.testing.assert_array_equal(failed, unit[:, 0] < 1 / 3)
        assert failed[10:].sum() <= 4
        assert miss(found) < 0.03


@pytest.mark.parametrize("name", ["always fails", "constant", "corner"])
def test_the_budget_is_not_spent_on_repeats(precision, name):
    for found, unit in runs(name):
        assert len(np.unique(unit, axis=0)) == BUDGET
        if name == "corner":
            assert found.value == 0
        else:
            assert len(np.unique((unit * 2.999).astype(int), axis=0)) == 9  # all over the box
            assert found.found == (name == "constant")


def test_a_line_for_100_steps_and_vmap_lanes_apart():
    def search(slope):
        return jbo.minimize(
            lambda x: slope * x[0], jbo.spaces.Box(0, 1), key=jax.random.key(0), budget=100
        )

    found = jax.vmap(search)(jnp.array([1.0, jnp.nan, -1.0]))
    assert ((found.history.x >= 0) & (found.history.x <= 1)).all()
    np.testing.assert_array_equal(found.value, [0, np.nan, -1])
