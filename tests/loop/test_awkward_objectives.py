"""The default strategy on objectives that break optimisers, through each entry point."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo
from benchmarks.problems.awkward import AWKWARD, awkward

BUDGET = 40


def by_minimize(space, seed, args):
    return jbo.minimize(awkward, space, key=jax.random.key(seed), budget=BUDGET, args=args)


def by_ask_and_tell(space, seed, args):
    state = jbo.init(space, key=jax.random.key(seed), capacity=BUDGET)
    for _ in range(BUDGET):
        state, trials = jbo.ask(state)
        state = jbo.tell(state, trials.id, awkward(trials.x[0], *args))
    return jbo.result(state)


def by_study(space, seed, args):
    return jbo.Study(space, seed=seed).optimize(lambda x: awkward(x, *args), budget=BUDGET)


ENTRY_POINTS = {  # with whether x64 is on, and the number of seeds
    "minimize-float32": (by_minimize, False, 8),
    "minimize-float64": (by_minimize, True, 8),
    "ask-and-tell": (by_ask_and_tell, False, 3),
    "study": (by_study, False, 3),
}


@pytest.fixture(params=ENTRY_POINTS)
def runs(request):
    search, x64, seeds = ENTRY_POINTS[request.param]

    def runs(name, lower=0.0, width=1.0):
        space = jbo.spaces.Box([lower] * 2, [lower + width] * 2)
        for seed in range(seeds):
            found = search(space, seed, (list(AWKWARD).index(name), lower, width))
            unit = (np.asarray(found.history.x, float) - lower) / width
            assert ((unit >= 0) & (unit <= 1)).all()
            yield found, unit

    with jax.enable_x64(x64):
        yield runs


def miss(found, lower=0.0, width=1.0):
    return np.abs((np.asarray(found.x, float) - lower) / width - [0.6, 0.3]).max()


@pytest.mark.quick_for("float32")
@pytest.mark.parametrize("name", ["clean", "huge", "tiny", "offset"])
def test_any_scale_of_values(runs, name):
    assert max(miss(found) for found, _ in runs(name)) < 0.01


@pytest.mark.quick_for("float32")
@pytest.mark.parametrize("box", [(1000.0, 1.0), (0.0, 1e-20), (-1e30, 2e30)])
def test_any_scale_of_inputs(runs, box):
    assert max(miss(found, *box) for found, _ in runs("clean", *box)) < 0.01


@pytest.mark.quick_for("float32")
def test_an_outlier_hides_nothing(runs):
    results = [found for found, _ in runs("outlier")]
    assert np.median([miss(found) for found in results]) < 0.02
    assert all(found.history.value.max() == pytest.approx(1e12) for found in results)


@pytest.mark.quick_for("float32")
@pytest.mark.parametrize("name", ["nan", "minus infinity"])
def test_failures_are_marked_and_avoided(runs, name):
    for found, unit in runs(name):
        failed = np.asarray(found.history.status == jbo.Status.FAILED)
        np.testing.assert_array_equal(failed, unit[:, 0] < 1 / 3)
        assert failed[10:].sum() <= 4
        assert miss(found) < 0.03


@pytest.mark.quick_for("float32")
@pytest.mark.parametrize("name", ["always fails", "constant", "corner"])
def test_the_budget_is_not_spent_on_repeats(runs, name):
    for found, unit in runs(name):
        assert len(np.unique(unit, axis=0)) == BUDGET
        if name == "corner":
            assert found.value == 0
        else:
            assert len(np.unique((unit * 2.999).astype(int), axis=0)) == 9  # all over the box
            assert found.found == (name == "constant")


@pytest.mark.slow
def test_a_line_for_100_steps_and_vmap_lanes_apart():
    def search(slope):
        return jbo.minimize(
            lambda x: slope * x[0], jbo.spaces.Box(0, 1), key=jax.random.key(0), budget=100
        )

    found = jax.vmap(search)(jnp.array([1.0, jnp.nan, -1.0]))
    assert ((found.history.x >= 0) & (found.history.x <= 1)).all()
    np.testing.assert_array_equal(found.value, [0, np.nan, -1])


@pytest.mark.slow
def test_exact_ripples_are_not_taken_for_noise():
    def rippled(x):
        return jnp.cos(19 * x[0]) + 10 * (x[1] - 0.6) ** 2

    def regret(seed):
        square = jbo.spaces.Box([0, 0], [1, 1])
        return jbo.minimize(rippled, square, key=jax.random.key(seed), budget=30).value + 1

    assert np.sum(jbo.sweep(regret, range(32)) > 1e-3) <= 1
