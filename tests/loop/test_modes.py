"""The loop inside a user's JAX program: on meshes, under its checks, and with any kind of key."""

import os
import subprocess
import sys
import traceback

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, PartitionSpec

import jbo
from jbo._core.solver import bfgs
from tests import modes
from tests.components import Hop

KEY, SQUARE = jax.random.key(0), jbo.spaces.Box([0, 0], [1, 1])


def bowl(x):
    return jnp.sum((x - 0.3) ** 2)


def search(key, fn=bowl, strategy=None):
    return jbo.minimize(fn, SQUARE, key=key, budget=12, strategy=strategy)


def on_two_devices():
    def points(key):
        return search(key).history.x

    expected = np.array([points(key) for key in modes.two_keys()])
    mapped, keys = modes.in_shard_map(points)
    np.testing.assert_allclose(jax.jit(mapped)(keys), expected, atol=1e-5)
    mesh = modes.mesh_of(AxisType.Explicit)
    with jax.set_mesh(mesh):
        mapped, keys = modes.over_an_explicit_axis(points)
        found = jax.jit(mapped)(keys)
        assert found.sharding.spec[0] == "runs"
        np.testing.assert_allclose(found, expected, atol=1e-5)
        assert jbo.sweep(jnp.square, range(3)).tolist() == [0, 1, 4]

        # An objective that is spread over the devices, in one search that they share.
        def loss(x, rows):
            return jnp.mean((rows - x) ** 2)

        rows = jax.device_put(np.tile([[0.2], [0.4]], 2), modes.RUNS)
        whole = jbo.minimize(loss, SQUARE, key=KEY, budget=12, strategy=Hop(), args=(rows,))

        def on_device(rows):
            def shared(x):
                return jax.lax.pmean(loss(x, rows), "runs")

            return search(jax.random.key(0), shared, Hop()).value

        parts = jax.jit(jax.shard_map(on_device, in_specs=modes.RUNS, out_specs=PartitionSpec()))
        np.testing.assert_allclose(parts(rows), whole.value, rtol=1e-5)

    # The second device stands for an accelerator.
    host, other = jax.devices()
    for setting in (jax.default_device(other), jax.set_mesh(mesh)):
        with setting:
            study = jbo.Study(SQUARE, strategy=Hop())
            study.observe(jax.device_put(np.ones(2), other), jax.device_put(1.0, other))
            found = study.optimize(lambda x: jax.device_put(x[0], other), budget=3)
        arrays = [
            a
            for a in jax.tree.leaves((study._store.record.like, found))
            if isinstance(a, jax.Array)
        ]
        assert set().union(*(array.devices() for array in arrays)) == {host}


@pytest.mark.slow
def test_two_devices_give_what_one_does():
    script = "from tests.loop.test_modes import on_two_devices; on_two_devices()"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    environment["JAX_ENABLE_X64"] = "1"  # so that rounding does not part the runs
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_a_state_is_a_carry_in_every_mode():
    def by_hand(key):
        def step(state, _):
            state, trials = jbo.ask(state, 2)
            return jbo.tell(state, trials.id, jnp.sin(trials.x["a"])), None

        space = {"a": jbo.spaces.Real(0, 1), "b": jbo.spaces.Categorical(["x", "y"])}
        state = jbo.init(space, key=key, capacity=4, strategy=Hop())
        return jbo.recommend(jax.lax.scan(step, state, length=2)[0])["a"]

    modes.check_traces_in_every_mode(by_hand)


@pytest.mark.slow
def test_a_healthy_run_passes_every_check():
    expected = search(KEY)
    with (
        jax.debug_nans(True),
        jax.transfer_guard("disallow"),
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
    ):
        found = search(KEY)
        state = jax.jit(
            lambda k: jbo.init(SQUARE, key=k, capacity=3, strategy=Hop(), aux_like=0.0)
        )(KEY)
        state, trials = jax.jit(jbo.ask)(state)
        unfinished = jbo.result(jbo.tell(state, trials.id, jbo.Outcome([1.0], aux=[2.0])))
        study = jbo.Study(SQUARE, strategy=Hop()).optimize(lambda x: x[0], budget=3)
        swept = jbo.sweep(lambda key: search(key, strategy=Hop()).value, [KEY, KEY])
    np.testing.assert_array_equal(found.history.x, expected.history.x)
    np.testing.assert_array_equal(unfinished.history.value, [1, np.nan, np.nan])
    np.testing.assert_array_equal(unfinished.history.aux, [2, np.nan, np.nan])
    assert study.found
    assert swept[0] == swept[1] < 1


def test_the_objective_is_still_checked_and_keeps_its_own_precision():
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank_promotion"):
        search(KEY, lambda x: jnp.sum(x + jnp.ones((2, 2))), Hop())
    traced = jax.make_jaxpr(lambda key: search(key, lambda x: x @ x, Hop()))(KEY)
    assert "HIGHEST" not in str(traced)


def spoiled(x):
    return jnp.log(x[0] - 0.5)


class Spoiled(jbo.kernels.Kernel):
    width: float | None = None

    def __call__(self, a, b):
        return jnp.exp(-jnp.sqrt(jnp.sum((a - b) ** 2) / self.width))  # no slope at a = b


class Gloom(jbo.acquisitions.Marginal):
    def value(self, mean, std, best):
        return jnp.log(mean - 1e3)


SPOILED = jbo.models.GaussianProcess(kernel=Spoiled())
CULPRITS = {
    "objective": (lambda: search(KEY, spoiled, Hop()), "log(x[0]"),
    "under jit": (lambda: jax.jit(lambda key: search(key, spoiled, Hop()))(KEY), "log(x[0]"),
    "sweep": (lambda: jbo.sweep(lambda key: search(key, spoiled, Hop()), [KEY]), "log(x[0]"),
    "kernel": (lambda: search(KEY, strategy=jbo.BayesOpt(model=SPOILED)), "exp(-jnp.sqrt"),
    "fit": (lambda: jbo.fit(SPOILED, jbo.Dataset([0, 1, 2], [1, 2, 1])), "exp(-jnp.sqrt"),
    "acquisition": (lambda: search(KEY, strategy=jbo.BayesOpt(acquisition=Gloom())), "log(mean"),
}


@pytest.mark.quick_for("objective")
@pytest.mark.parametrize(("call", "line"), CULPRITS.values(), ids=CULPRITS)
def test_debug_nans_points_at_the_users_line(call, line):
    with jax.debug_nans(True), pytest.raises(FloatingPointError) as caught:
        call()
    assert line in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("kind", ["rbg", "unsafe_rbg"])
def test_a_run_depends_on_its_own_key_alone(kind):
    def points(key):
        return search(key, strategy=Hop()).history.x

    keys = jnp.stack([jax.random.key(seed, impl=kind) for seed in (1, 2)])
    together = jax.vmap(points)(keys)
    np.testing.assert_allclose(together[1], points(keys[1]), atol=1e-6)
    assert np.abs(together[0] - together[1]).max() > 0.1


def test_a_saved_rbg_key_opens(tmp_path):
    like = jbo.init(SQUARE, key=KEY, capacity=3, strategy=Hop())
    jbo.save(
        tmp_path / "state", like.replace(keys=jax.random.split(jax.random.key(1, impl="rbg"), 3))
    )
    assert jbo.ask(jbo.load(tmp_path / "state", like=like))[1].id.tolist() == [0]


def test_an_accelerators_fixed_count_of_turns_ends_where_a_cpus_does(monkeypatch):
    def solve(start):
        return bfgs(bowl, start, (0.0, 1.0), steps=10, tolerance=1e-3, in_batch=True).x

    starts = jax.random.uniform(KEY, (4, 2))
    expected = jax.vmap(solve)(starts)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda cpu, default: default())
    compiled = jax.jit(jax.vmap(solve)).lower(starts).compile()
    assert '"known_trip_count":{"n":"10"}' in compiled.as_text()
    np.testing.assert_allclose(compiled(starts), expected, atol=1e-6)
