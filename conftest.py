"""Fixtures for the tests and for the docstrings' examples."""

import os
import re
import tempfile
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import pytest

import jbo

_MAPS = Path("/proc/self/maps")


def _finish_compiling():
    for thread in threading.enumerate():
        if thread.name == "jbo compiler":
            thread.join()


def pytest_configure(config):
    """The tests' time is mostly compilation, so share it between workers and subprocesses."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", cache.name)
        jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    config.add_cleanup(_finish_compiling)  # first, since it writes to that cache


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        mark = item.get_closest_marker("quick_for")
        is_example = isinstance(item, pytest.DoctestItem)
        if is_example or (mark and not re.search(mark.args[0], item.callspec.id)):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(jax=jax, jnp=jnp, jbo=jbo)


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["float32", pytest.param("float64", marks=pytest.mark.slow)])
def precision(request):
    """`make test` has float64 in every `Study`, and in the tests that ask for it."""
    with jax.enable_x64(request.param == "float64"):
        yield request.param


@pytest.fixture
def compilations():
    """A list that gains an item whenever JAX compiles a program."""
    _finish_compiling()  # an earlier test's
    seen = []

    def listen(event, seconds, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(scope="module", autouse=True)
def _release_programs():
    """Modules share their programs, but each maps hundreds of pages, of the 65,530 allowed."""
    yield
    plt.close("all")
    if not _MAPS.exists() or _MAPS.read_bytes().count(b"\n") > 30_000:
        jax.clear_caches()


@pytest.fixture
def reference_data():
    """Public data sets that are not ours to ship; docs/development.md lists them."""
    if named := os.environ.get("JBO_DATA"):
        return Path(named)
    beside = Path(__file__).parents[1] / "shared" / "data"
    return beside if beside.is_dir() else pytest.skip("JBO_DATA is not set")
