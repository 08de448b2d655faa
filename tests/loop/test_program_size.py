"""Compilation takes time in proportion to the program, and a sweep room for its buffers."""

import jax
import pytest

import jbo


def size(jaxpr):
    """Equations, with a nested jaxpr counted at each call."""
    nested = jax.tree.leaves([list(equation.params.values()) for equation in jaxpr.eqns])
    return len(jaxpr.eqns) + sum(size(part) for part in nested if hasattr(part, "eqns"))


def size_of_minimize(fn, space):
    traced = jax.make_jaxpr(lambda key: jbo.minimize(fn, space, key=key, budget=60))
    return size(traced(jax.random.key(0)))


def test_hartmann6():
    problem = jbo.problems.hartmann6()
    assert 1000 < size_of_minimize(problem, problem.space) <= 2500


def test_a_named_real_adds_little():
    spaces = (
        {f"x{i}": jbo.spaces.Real(1, 2 + i, log=i % 2) for i in range(count)} for count in (4, 14)
    )
    few, many = (size_of_minimize(lambda x: x["x0"], space) for space in spaces)
    assert many - few <= 15 * 10


@pytest.mark.slow
def test_a_run_holds_ten_matrices_at_most():
    rows, space = 400, jbo.spaces.Box([0] * 24, [1] * 24)
    search = jax.vmap(lambda key: jbo.minimize(jax.numpy.sum, space, key=key, budget=rows).value)
    compiled = jax.jit(search).lower(jax.random.split(jax.random.key(0))).compile()
    assert compiled.memory_analysis().temp_size_in_bytes / 2 <= 10 * 4 * rows**2
