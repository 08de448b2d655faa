import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbo
from jbo.host import _chunks
from jbo.host._chunks import ChunkRunner


def draw(run):
    key = jax.random.key(run["seed"])
    return {"key": key, "value": run["scale"] * jax.random.uniform(key, (2,))}


INPUTS = jbo.grid(seed=range(7), scale=[1.0, 10.0, 100.0])


@pytest.mark.parametrize("chunk_size", [None, 4, 100])
def test_means_what_vmap_means(chunk_size):
    swept, mapped = jbo.sweep(draw, INPUTS, chunk_size=chunk_size), jax.vmap(draw)(INPUTS)
    assert (swept["key"] == mapped["key"]).all()
    np.testing.assert_array_equal(swept["value"], mapped["value"])


def test_more_runs_compile_nothing(compilations):
    def double(x):
        return 2 * x

    jbo.sweep(double, [1, 2, 3])
    compilations.clear()
    np.testing.assert_array_equal(jbo.sweep(double, range(3000)), 2 * np.arange(3000))
    assert not compilations


def test_strategies_stack_and_results_come_back_whole():
    from tests.components import Hop

    class Stride(Hop):
        radius: float

        def init(self, context):
            return self.radius

    def search(run):
        space = jbo.spaces.Box(0, 1)
        return jbo.minimize(jnp.sum, space, key=run["key"], budget=20, strategy=run["strategy"])

    found = jbo.sweep(
        search, jbo.grid(key=jax.random.split(jax.random.key(0)), strategy=[Stride(0), Stride(1)])
    )
    assert found.value.tolist() == [0.5, 0, 0.5, 0]
    assert found.history.to_pandas().groupby("run").size().tolist() == [20] * 4


@pytest.mark.slow
def test_spreads_over_four_devices():
    script = """
import jax, numpy as np, jbo
def solve(x):
    kernel = jbo.kernels.RBF(lengthscale=x, variance=1)
    prior = jbo.models.GaussianProcess(kernel=kernel, noise_variance=0.1)
    return jbo.log_evidence(prior, jbo.Dataset([0, 1, 2], [1, 0, 1]))
x = np.linspace(0.5, 2, 11)
assert jax.device_count() == 4
np.testing.assert_allclose(jbo.sweep(solve, x, chunk_size=8), jax.vmap(solve)(x), rtol=1e-5)
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


WORKER = """
import os, pathlib, sys, time, jax, numpy as np
address, rank, folder, life = sys.argv[1:]
jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)
import jbo, pytest
from jbo.host._chunks import ChunkRunner
def draw(run):
    return jax.random.uniform(run["key"]) + run["shift"], jax.random.fold_in(run["key"], 1)
def counted(runner, inputs, run=ChunkRunner.run):
    chunks.append(len(inputs["shift"]))
    if (life, rank, len(chunks)) == ("first", "1", 3):
        while not pathlib.Path(folder, "0", "runs.4.npz").exists():
            time.sleep(0.01)
        os.kill(os.getpid(), 9)
    return run(runner, inputs)
chunks, ChunkRunner.run = [], counted
inputs = {"key": jax.random.split(jax.random.key(0), 11), "shift": np.r_[np.nan, 1:11]}
values, keys = jbo.sweep(draw, inputs, chunk_size=4, checkpoint=pathlib.Path(folder, rank))
expected = jax.vmap(draw)(inputs)
np.testing.assert_array_equal(values, expected[0])
assert (keys == expected[1]).all() and chunks == [3]
with pytest.raises(ValueError, match="differ between processes"):
    jbo.sweep(draw, inputs | {"shift": np.full(11, float(rank))})
"""


@pytest.mark.slow
def test_two_processes_go_on_after_one_is_killed(tmp_path):
    def started(life):
        with socket.create_server(("127.0.0.1", 0)) as server:
            command = [sys.executable, "-c", WORKER, f"127.0.0.1:{server.getsockname()[1]}"]
        environment = os.environ | {"JAX_PLATFORMS": "cpu"}
        pair = [subprocess.Popen([*command, r, tmp_path, life], env=environment) for r in "01"]
        workers.extend(pair)
        return pair

    workers = []
    try:
        survivor, killed = started("first")
        assert killed.wait(timeout=120) == -signal.SIGKILL
        survivor.kill()  # as a scheduler does, since JAX cannot take a process back in
        survivor.wait()
        assert [worker.wait(timeout=120) for worker in started("second")] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert (len(list(tmp_path.glob("0/*.npz"))), (tmp_path / "1").exists()) == (3, False)


@pytest.mark.slow
def test_a_sweep_killed_in_a_save_resumes(tmp_path):
    script = """
import os, sys, jax.numpy as jnp, jbo
def die_in_the_third(file, saves=iter(range(9))):
    if next(saves) == 2:
        os.kill(os.getpid(), 9)
os.fsync = die_in_the_third
jbo.sweep(jnp.square, range(9), chunk_size=2, checkpoint=sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    found = jbo.sweep(jnp.square, range(9), checkpoint=tmp_path)
    assert found.tolist() == [i**2 for i in range(9)]
    assert sorted(p.name for p in tmp_path.glob("*.npz*")) == [f"runs.{i}.npz" for i in (0, 2, 4)]


def test_a_checkpoint_resumes_and_refuses_another_experiment(tmp_path, monkeypatch):
    def look_up_in(table):
        inner = jax.jit(lambda i: jnp.asarray(table)[i])
        return lambda i: jax.lax.cond(i < 0, lambda i: 0.0, inner, i)

    table, chunks, run = np.arange(5000.0), [], ChunkRunner.run

    def interrupted(runner, inputs):
        chunks.append(inputs.tolist())
        if len(chunks) == 2:
            raise KeyboardInterrupt
        return run(runner, inputs)

    monkeypatch.setattr(ChunkRunner, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        jbo.sweep(look_up_in(table), np.arange(5), chunk_size=2, checkpoint=tmp_path)
    assert jbo.sweep(look_up_in(table), np.arange(5), checkpoint=tmp_path).tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]
    assert chunks == [[0, 1], [2, 3], [2, 3, 4]]
    for other_table, inputs in [
        (table, np.arange(1, 6)),
        (np.where(table == 2500, 0, table), np.arange(5)),
    ]:
        with pytest.raises(ValueError, match="another experiment"):
            jbo.sweep(look_up_in(other_table), inputs, checkpoint=tmp_path)


def overfull(seed):
    state = jbo.init(
        jbo.spaces.Box(0, 1), key=jax.random.key(seed), capacity=1, strategy=jbo.RandomSearch()
    )
    return jbo.result(jbo.ask(state, 2)[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jbo.sweep(draw, {"seed": [1, 2], "scale": [1]}), r"lengths \[1, 2\]"),
        (lambda: jbo.sweep(lambda x: jnp.zeros(10**8), range(10**4)), "over the limit"),
        (lambda: jbo.sweep(overfull, [0, 1]), "capacity"),
        (lambda: jbo.grid(name=["a", "b"]), "name must hold a number"),
        (lambda: jbo.grid(seed=3), "axis seed"),
        (lambda: jbo.grid(strategy=[jbo.BayesOpt(), jbo.RandomSearch()]), "cannot be stacked"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_format_1_opens(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parent / "samples" / "sweep-1", tmp_path / "sweep")
    monkeypatch.delattr(ChunkRunner, "run")  # every result must come from the files
    assert jbo.sweep(jnp.square, range(5), checkpoint=folder).tolist() == [0, 1, 4, 9, 16]


@pytest.mark.parametrize("cores", [1, 3, 16])
def test_any_number_of_cores_gives_the_same_in_the_callers_precision(cores, precision, monkeypatch):
    monkeypatch.setattr(_chunks, "cores", lambda: cores)
    inputs, tiny = np.arange(53.0), np.array(1e-9, precision)
    found = jbo.sweep(jax.tree_util.Partial(jnp.add, tiny), inputs, devices=jax.devices()[:1])
    np.testing.assert_array_equal(found, inputs.astype(precision) + tiny, strict=True)


def test_a_function_that_calls_python_is_never_run_twice_at_once(monkeypatch):
    def on_host(x):
        seen.append(int(x))
        return x

    monkeypatch.setattr(_chunks, "cores", lambda: 4)
    seen, fn = [], jax.jit(lambda x: jax.pure_callback(on_host, x, x))
    jbo.sweep(fn, range(40), devices=jax.devices()[:1])
    assert seen == list(range(40))


@pytest.mark.parametrize(
    ("shape", "alone"), [((4, 4), False), ((1, 4, 4), False), ((2, 4, 4), True)]
)
def test_batched_factorisations_are_never_run_twice_at_once(shape, alone):
    traced = jax.jit(jnp.linalg.cholesky).trace(jnp.ones(shape))
    assert _chunks._must_run_alone(traced.jaxpr) == alone


@pytest.fixture
def accelerator(monkeypatch):
    """A CPU that is dealt to as an accelerator is. It lists each chunk's runs and bytes."""
    chunks, run = [], ChunkRunner._run

    def watched(runner, inputs):
        chunks.append((len(inputs), runner._bytes_needed()))
        return run(runner, inputs)

    monkeypatch.setattr(_chunks, "is_accelerator", lambda device: True)
    monkeypatch.setattr(ChunkRunner, "_run", watched)
    return chunks


def largest(seed):
    return jnp.sort(jax.random.uniform(jax.random.key(seed), (1000,)))[-1]


@pytest.mark.parametrize("guess", [_chunks._guessed_bytes, lambda jaxpr: 1, lambda jaxpr: 10**9])
def test_a_default_chunk_fits_the_devices_memory(guess, accelerator, monkeypatch):
    monkeypatch.setattr(_chunks, "free_bytes", lambda device: 10**6)
    monkeypatch.setattr(_chunks, "_guessed_bytes", guess)
    seeds = np.arange(500)
    np.testing.assert_array_equal(jbo.sweep(largest, seeds), jax.vmap(largest)(seeds))
    assert sum(count for count, _ in accelerator) == 500
    assert all(2 * 10**5 <= size <= 10**6 for _, size in accelerator)


@pytest.mark.parametrize(("most", "kind"), [(3, ValueError), (0, jax.errors.JaxRuntimeError)])
def test_a_chunk_that_runs_out_of_memory_is_halved(most, kind, accelerator, monkeypatch, tmp_path):
    def limited(runner, inputs, run=ChunkRunner._run):
        if runner._lanes > most:
            raise kind("RESOURCE_EXHAUSTED: Out of memory")
        return run(runner, inputs)

    monkeypatch.setattr(ChunkRunner, "_run", limited)
    ending = nullcontext() if most else pytest.raises(RuntimeError, match="lower chunk_size")
    with pytest.warns(UserWarning, match="memory ran out"), ending:
        found = jbo.sweep(jnp.square, range(11), checkpoint=tmp_path)
        assert found.tolist() == [i**2 for i in range(11)]
        assert [count for count, _ in accelerator] == [3, 3, 3, 2]


def test_without_a_cpu_back_end_a_sweep_returns_and_a_study_says_so(monkeypatch):
    def local_devices(backend):
        raise RuntimeError(f"Unknown backend {backend}")

    monkeypatch.setattr(jax, "local_devices", local_devices)
    swept, mapped = jbo.sweep(draw, INPUTS), jax.vmap(draw)(INPUTS)
    assert (swept["key"] == mapped["key"]).all()
    np.testing.assert_array_equal(swept["value"], mapped["value"])
    with pytest.warns(UserWarning, match="leaves out cpu"):
        assert jbo.Study(jbo.spaces.Box(0, 1), strategy=jbo.RandomSearch()).ask().id == 0
