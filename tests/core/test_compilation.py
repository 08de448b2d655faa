"""The compiler's effort and BLAS's threads: chosen by rule, and for our calls alone."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import threadpoolctl
from jax import lax

import jbo
from jbo._core.compilation import Program
from jbo._core.threads import one_blas_thread
from jbo.loop._objective import Objective

KEY, LINE = jax.random.key(0), jbo.spaces.Box([0], [1])


def blas_threads():
    pools = threadpoolctl.threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    with one_blas_thread():  # which loads the libraries
        pass
    with threadpoolctl.threadpool_limits(2, "blas"):
        yield


def test_work_counts_loops_and_the_dearest_branch():
    def repeated(x, times):
        return lax.scan(lambda x, _: (lax.sin(x), None), x, length=times)[0]

    def either(x):
        return lax.switch(np.int32(0), [lambda: repeated(x, 3), lambda: repeated(x, 70)])

    program, x = Program(repeated, (1,)), jnp.ones(100)
    assert program.work(x, 7) == 700
    assert Program(either).work(x) == pytest.approx(7000, abs=5)
    assert program.jitted(x, 10**9) is program.thorough(x, 7)
    assert program.jitted(x, 7) is not program.thorough(x, 7)
    assert program.jitted(x, 7, calls=10**9) is program.thorough(x, 7)


def test_a_users_long_transcendental_arrays_get_the_newer_emitters():
    program, short, long = Program(jnp.log, own=False), jnp.ones(100), jnp.ones(10**4)
    assert program.thorough(short) is not program.thorough(long)


@pytest.mark.parametrize("around", [jax.jit, jax.vmap, jax.jacobian, jax.checkpoint])
def test_a_program_works_inside_a_transformation(around):
    found = around(Program(lambda x: x * 1.0))(jnp.ones(1))
    assert found.ravel().tolist() == [1.0]


def test_an_objective_that_is_dear_or_may_be_gets_the_whole_effort():
    def is_dear(fn):
        return Objective.of(fn, (), False).is_dear(jbo.init(LINE, key=KEY, capacity=60))

    def solver(x):
        return lax.while_loop(lambda y: y.sum() < 1e6, lambda y: y + 1, x * jnp.ones(200)).sum()

    assert not is_dear(jnp.sum)
    assert is_dear(solver)
    assert is_dear(lambda x: jnp.sum(jnp.sin(x * jnp.ones(10**7))))


def test_blas_has_one_thread_in_the_loop_and_the_users_own_elsewhere(two_blas_threads):
    seen, strategy = [], jbo.RandomSearch()

    def spy(x):
        jax.debug.callback(lambda: seen.append(blas_threads()))
        return jnp.sum(x)

    jbo.minimize(spy, LINE, key=KEY, budget=1, strategy=strategy)
    jbo.sweep(spy, [1.0])
    jbo.Study(LINE, strategy=strategy).optimize(
        lambda x: seen.append(blas_threads()) or 0.0, budget=1
    )
    assert [*seen, blas_threads()] == [{1}, {1}, {2}, {2}]


def test_calls_that_overlap_restore_blas_even_on_an_error(two_blas_threads):
    entered, may_leave = threading.Event(), threading.Event()

    def hold():
        with one_blas_thread():
            entered.set()
            may_leave.wait()

    other = threading.Thread(target=hold)
    with pytest.raises(KeyError), one_blas_thread():
        other.start()
        entered.wait()
        raise KeyError
    may_leave.set()
    other.join()
    assert blas_threads() == {2}
