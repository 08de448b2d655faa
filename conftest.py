"""Fixtures for the tests and for the docstrings' examples."""

import os
import tempfile
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import pytest

import jbo


def pytest_configure(config):
    """The tests' time is mostly compilation, so share it between workers and subprocesses."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", cache.name)
        jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(jax=jax, jnp=jnp, jbo=jbo)


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["float32", "float64"])
def precision(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param


@pytest.fixture
def compilations():
    """A list that gains an item whenever JAX compiles a program."""
    for thread in threading.enumerate():
        if thread.name == "jbo compiler":  # an earlier test's
            thread.join()
    seen = []

    def listen(event, seconds, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(scope="module", autouse=True)
def _release_programs():
    """Each compiled loop maps hundreds of pages, and a process may hold only so many."""
    yield
    jax.clear_caches()
    plt.close("all")


@pytest.fixture
def reference_data():
    """Public data sets that are not ours to ship; docs/development.md lists them."""
    if named := os.environ.get("JBO_DATA"):
        return Path(named)
    beside = Path(__file__).parents[1] / "shared" / "data"
    return beside if beside.is_dir() else pytest.skip("JBO_DATA is not set")
