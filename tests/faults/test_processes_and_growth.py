"""Threads, processes and files; and what grows with the results."""

import errno
import fcntl
import functools
import importlib.metadata
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest
import threadpoolctl

import jbo
from jbo._core.devices import cpu
from jbo._core.threads import one_blas_thread
from jbo.spaces import Box, Categorical


def python(code, seconds=240):
    code = f"import jax, jax.numpy as jnp, numpy as np, jbo\n{code}"
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=seconds
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
def test_a_batch_of_constrained_fronts_finishes():
    code = """
def fn(x):
    return jbo.Outcome(jnp.stack([x[0], 1 - x[0] + x[1]]), constraints=0.1 - x[2:])
def run(key):
    return jbo.minimize(fn, jbo.spaces.Box([0] * 3, [1] * 3), key=key, budget=64).ok
print(jax.jit(jax.vmap(run))(jax.random.split(jax.random.key(0), 32)).all())
"""
    assert python(code).stdout == "True\n"


def test_labels_that_print_alike_come_back_from_the_queue(tmp_path):
    labels = [functools.partial(python, n) for n in (1, 2)] + [lambda: 1, lambda: 2]

    def opened():
        space = {"f": Categorical(labels)}
        return jbo.Study(space, strategy=jbo.RandomSearch(), checkpoint=tmp_path / "study")

    for label in labels[1::2]:
        opened().enqueue({"f": label})
    opened().exclude({"f": labels[0]})
    assert [trial.x["f"] for trial in opened().ask_batch(4)] == [labels[1], labels[3], labels[2]]


@pytest.mark.slow
def test_ctrl_c_while_the_compiler_finishes_is_an_ordinary_exit():
    code = "import time, jbo; s = jbo.Study(jbo.spaces.Box([0] * 3, [1] * 3)); s.ask()"
    code += "; time.sleep({}); print()"
    for pause in (1.0, 2.0):
        child = subprocess.Popen(
            [sys.executable, "-uc", code.format(pause)], stdout=subprocess.PIPE
        )
        child.stdout.readline()
        time.sleep(0.05)
        child.send_signal(signal.SIGINT)
        child.communicate()
        assert child.returncode in (0, -signal.SIGINT)


@pytest.mark.slow
def test_precision_does_not_cross_threads():
    code = """
space = {f"r{i}": jbo.spaces.Real(0, 1) for i in range(6)}
space |= {f"c{i}": jbo.spaces.Categorical(range(5)) for i in range(2)}
study = jbo.Study(space, strategy=jbo.RandomSearch())
study.optimize(lambda x: x["r0"], budget=100)
print(jbo.analysis.importance(study.state)["r0"] > 0.9)
study.optimize(lambda x: x["r0"], budget=140)
"""
    done = python(code)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_anothers_limit_on_blas_is_theirs_to_lift():
    def counts():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

    with one_blas_thread():
        pass
    with threadpoolctl.threadpool_limits(2):
        before, theirs = counts(), threadpoolctl.threadpool_limits(1)
        with one_blas_thread():
            theirs.restore_original_limits()
        assert counts() == before


def test_a_sweep_resumes_where_it_is_lowered_otherwise(tmp_path, monkeypatch):
    def swept():
        return jbo.sweep(abs, range(4), chunk_size=2, checkpoint=tmp_path).tolist()

    swept()
    monkeypatch.setattr(jax.stages.Lowered, "as_text", lambda *_, **__: "for another platform")
    assert swept() == [0, 1, 2, 3]


def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", flock)
    with pytest.raises(OSError, match="has no locks"):
        jbo.sweep(abs, range(4), checkpoint=tmp_path)


def test_a_plugins_failure_is_not_hidden(monkeypatch):
    def failing(*args, **options):
        raise RuntimeError("Unable to initialize backend 'cuda'")

    for name in ("default_backend", "local_devices"):
        monkeypatch.setattr(jax, name, failing)
    with pytest.raises(RuntimeError, match="cuda"):
        cpu()


def test_the_version_is_the_packages():
    assert jbo.__version__ == importlib.metadata.version("jbo")


PEAK = "print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 2**20)"  # GiB


@pytest.mark.slow
def test_a_long_study_goes_on_in_little_memory():
    code = """
x, study = np.random.default_rng(0).random((16_500, 3)), jbo.Study(jbo.spaces.Box([0] * 3, [1] * 3))
study.observe(x, np.sum((x - 0.3) ** 2, axis=1))
assert np.abs(np.r_[study.ask().x, study.recommend()] - 0.3).max() < 0.05
"""
    assert float(python(code + PEAK).stdout) < 1.2


@pytest.mark.slow
def test_many_gradients_are_thinned():
    code = """
x, study = np.random.default_rng(0).random((700, 20)), jbo.Study(jbo.spaces.Box([0] * 20, [1] * 20))
study.observe(x, jbo.Outcome(np.sum((x - 0.3) ** 2, axis=1), gradient=2 * (x - 0.3)))
assert np.sum((study.ask().x - 0.3) ** 2) < 0.1
"""
    assert float(python(code + PEAK).stdout) < 3


def test_a_huge_batch_is_refused():
    study = jbo.Study(Box(0, 1))
    study.observe(np.linspace(0, 1, 20), np.arange(20))
    with pytest.raises(ValueError, match="a batch of 3000 is over the limit of 512"):
        study.ask_batch(3000)
