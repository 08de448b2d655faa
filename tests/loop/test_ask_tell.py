import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import jbo
from jbo import Status

BOX = jbo.spaces.Box([-1, 10], [1, 30])


def bowl(x):
    return (x[..., 0] - 0.3) ** 2 + ((x[..., 1] - 15) / 10) ** 2


def fresh(seed=0, capacity=40, **settings):
    return jbo.init(BOX, key=jax.random.key(seed), capacity=capacity, **settings)


def simple(capacity=4, **settings):
    return fresh(capacity=capacity, strategy=jbo.RandomSearch(), **settings)


def points(state):
    return np.asarray(jbo.result(state).history.x)


@pytest.mark.slow
def test_scan_equals_ask_and_tell_by_hand(float64):
    by_hand = fresh()
    for _ in range(16):
        by_hand, trials = jbo.ask(by_hand)
        by_hand = jbo.tell(by_hand, trials.id, bowl(trials.x))
    halves = jbo.run(bowl, jbo.run(bowl, fresh(), num_steps=8)[0], num_steps=8)[0]
    whole = jbo.minimize(bowl, BOX, key=jax.random.key(0), budget=16)
    np.testing.assert_allclose(points(halves)[:16], points(by_hand)[:16], atol=1e-6)
    np.testing.assert_allclose(whole.history.x, points(by_hand)[:16], atol=1e-6)


RESUME = """
import sys, jax, jbo
like = jbo.init(jbo.spaces.Box([-1, 10], [1, 30]), key=jax.random.key(9), capacity=40)
for path in sys.argv[1:]:
    state = jbo.load(path, like=like)
    while state.num_trials < 20:
        state, trials = jbo.ask(state)
        state = jbo.tell(state, trials.id, abs(trials.x[:, 0]))
    jbo.save(path, state)
"""


@pytest.mark.slow
def test_a_saved_state_goes_on_in_a_new_process_as_an_unbroken_one(tmp_path):
    state, paths = fresh(), {3: tmp_path / "early", 12: tmp_path / "late"}
    for step in range(20):
        if step in paths:
            jbo.save(paths[step], state)
        state, trials = jbo.ask(state)
        state = jbo.tell(state, trials.id, abs(trials.x[:, 0]))
    subprocess.run([sys.executable, "-c", RESUME, *paths.values()], check=True)
    for path in paths.values():
        np.testing.assert_array_equal(points(jbo.load(path, like=state)), points(state))


@pytest.fixture(scope="module")
def warmed():
    x = np.random.default_rng(0).uniform([-1, 10], [1, 30], (10, 2))
    return jbo.observe(fresh(), x, bowl(x))


@pytest.mark.slow
@pytest.mark.slow
def test_asks_in_flight_are_separate_and_told_in_any_order(warmed):
    state, asked = warmed, []
    for _ in range(8):
        state, trials = jbo.ask(state)
        asked.append(trials)
    assert pdist(points(state)[10:18] / [2, 20]).min() > 1e-3
    for trials in reversed(asked):
        state = jbo.tell(state, trials.id, bowl(trials.x))
    history = jbo.result(state).history
    np.testing.assert_allclose(history.value[:18], bowl(history.x[:18]), atol=1e-6)
    assert history.status.tolist() == [Status.DONE] * 18 + [Status.EMPTY] * 22


def test_old_results_skip_the_design_and_a_cancelled_trial_teaches_nothing(warmed):
    state, first = jbo.ask(warmed)
    assert bowl(first.x[0]) < 0.1
    _, beside = jbo.ask(state)
    _, instead = jbo.ask(jbo.cancel(state, first.id))
    assert np.linalg.norm((beside.x - first.x) / np.array([2, 20])) > 1.9e-3
    assert np.linalg.norm((instead.x - first.x) / np.array([2, 20])) < 0.03
    cancelled = jbo.cancel(state, first.id).replace(memory=warmed.memory)
    deviations = (jbo.predict(jbo.surrogate(s), first.x).std for s in (warmed, cancelled))
    np.testing.assert_allclose(*deviations, rtol=1e-3)


def test_new_keys_and_settings_compile_nothing(compilations):
    def search(seed, beta, upper):
        strategy = jbo.BayesOpt(acquisition=jbo.acquisitions.UCB(beta=beta))
        space = jbo.spaces.Box([-1, 10], [upper, 30])
        return jbo.minimize(bowl, space, key=jax.random.key(seed), budget=14, strategy=strategy)

    first = search(0, 2.0, 1.0)
    compilations.clear()
    second = search(1, 3, 2)
    assert not compilations
    assert first.value != second.value


def test_resize_keeps_every_trial(warmed):
    for capacity in (10, 100):
        history = jbo.result(jbo.resize(warmed, capacity)).history
        assert len(history.id) == capacity
        np.testing.assert_array_equal(history.value[:10], jbo.result(warmed).history.value[:10])
    with pytest.raises(ValueError, match="cannot hold 10 trials"):
        jbo.resize(warmed, 9)


def test_result_is_the_best_feasible_success():
    state = simple(6, maximize=True, num_constraints=1, aux_like={"steps": 0})
    assert not jbo.result(state).found
    assert np.isnan(jbo.result(state).value)
    x = np.c_[np.zeros(5), np.arange(10, 15)]
    outcome = jbo.Outcome(
        [9, np.inf, 2, 3, 8], constraints=[1, 0, 0, -1, np.nan], aux={"steps": np.arange(5)}
    )
    found = jbo.result(jbo.observe(state, x, outcome))
    assert (found.value, found.x.tolist()) == (3, [0, 13])
    np.testing.assert_array_equal(found.best_so_far, [np.nan, np.nan, 2, 3, 3, 3])
    table = found.history.to_pandas()
    assert table.status.tolist() == ["done", "failed", "done", "done", "failed"]
    assert table[["value", "aux.steps", "x1"]].iloc[1].tolist() == [np.inf, 1, 11]


def test_several_objectives_have_a_front_and_no_best():
    state = simple(num_objectives=2, maximize=(True, False))
    found = jbo.result(jbo.observe(state, [[0, 10]] * 4, [[1, 1], [3, 2], [2, 3], [9, np.nan]]))
    assert found.history.pareto.tolist() == [True, True, False, False]
    assert found.hypervolume([0, 4]) == 1 * 3 + 2 * 2
    for name in ("x", "value", "best_so_far"):
        with pytest.raises(ValueError, match=r"history\.pareto"):
            getattr(found, name)


MISUSES = {
    "unknown": lambda state: jbo.tell(state, jnp.array([3]), [1.0]),
    "not pending": lambda state: jbo.tell(jbo.tell(state, [0], [1.0]), [0], [2.0]),
    "already told": lambda state: jbo.tell(state, [1, 1], [1.0, 2.0]),
    "capacity": lambda state: jbo.ask(state, 3)[0],
    "noise_variance": lambda state: jbo.tell(state, [0], jbo.Outcome([1.0], noise_variance=-1)),
    "outside": lambda state: jbo.observe(state, [5, 20], 1.0),
}


@pytest.mark.parametrize(("message", "misuse"), MISUSES.items(), ids=MISUSES)
def test_misuse_raises_or_flags_and_overwrites_nothing(message, misuse):
    state, _ = jbo.ask(simple(), 2)
    with pytest.raises(ValueError, match=message):
        misuse(state)
    flagged = jax.jit(misuse)(state)
    with pytest.raises(ValueError, match=message):
        jbo.result(flagged)
    history = jax.jit(jbo.result)(flagged).history
    assert 2.0 not in history.value
    np.testing.assert_array_equal(history.x[:2], points(state)[:2])


def test_id_minus_one_is_ignored():
    state, trials = jax.jit(lambda state: jbo.ask(state, 5))(simple())
    assert trials.id.tolist() == [0, 1, 2, 3, -1]
    state, _ = jbo.ask(simple(), 4)
    assert not jbo.result(jbo.tell(state, [-1], [0.0])).found


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jbo.tell(simple(), [0, 1], [1.0]), r"value must have shape \(2,\)"),
        (lambda: jbo.tell(simple(), [0.5], [1.0]), "ids must be integers"),
        (lambda: jbo.tell(simple(), [0], jbo.Outcome([1], constraints=[1])), "num_constraints=0"),
        (lambda: jbo.tell(simple(num_constraints=1), [0], [1.0]), "no constraints"),
        (lambda: jbo.tell(simple(), [0], jbo.Outcome([1], aux=[2])), "aux_like"),
        (lambda: jbo.init(BOX, key=0, capacity=4), "key must be"),
        (
            lambda: fresh(
                capacity=10**6, strategy=jbo.BayesOpt(model=jbo.models.GaussianProcess())
            ),
            "over the limit.*BayesianLinear",
        ),
        (lambda: simple(capacity=10**10), "over the limit"),
        (lambda: fresh(maximize=(True, False)), "maximize"),
        (lambda: fresh(strategy=jbo.BayesOpt), "strategy must be an instance"),
        (
            lambda: fresh(
                num_objectives=2, strategy=jbo.BayesOpt(acquisition=jbo.acquisitions.UCB())
            ),
            "UCB does not",
        ),
        (lambda: fresh(num_objectives=2, strategy=jbo.TrustRegion()), "TrustRegion does not"),
        (lambda: jbo.run(bowl, simple(), num_steps=5), "exceed the capacity of 4"),
        (
            lambda: jbo.minimize(bowl, BOX, key=jax.random.key(0), budget=10, batch_size=4),
            "multiple",
        ),
        (
            lambda: jbo.minimize(lambda x: float(x[0]), BOX, key=jax.random.key(0), budget=4),
            "Study",
        ),
        (lambda: jbo.minimize(np.linalg.norm, BOX, key=jax.random.key(0), budget=4), "Study"),
        (lambda: jbo.surrogate(simple()), "no trial has succeeded"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.slow
def test_a_hypervolume_costs_what_its_front_does():
    values = np.r_[[[1, 2, 1, 1, 1, 1], [2, 1, 1, 1, 1, 1]], np.full((498, 6), 2.5)]
    state = jbo.observe(simple(500, num_objectives=6), [[0, 10]] * 500, values)
    assert jbo.result(state).hypervolume([3] * 6) == 3 * 2**4
    stack = jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), state)
    assert jbo.result(stack).hypervolume([3] * 6).tolist() == [48, 48]


@pytest.mark.slow
def test_observing_rows_of_a_pool_takes_memory_of_the_order_of_the_pool():
    rows = np.random.default_rng(0).random((100_000, 2))
    state = jbo.init(
        jbo.spaces.Pool(rows), key=jax.random.key(0), capacity=5000, strategy=jbo.RandomSearch()
    )
    compiled = jax.jit(jbo.observe).lower(state, rows[:5000], np.zeros(5000)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 10 * rows.nbytes
