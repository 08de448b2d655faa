"""Factorisations and solves that are safe under `vmap` on a CPU.

jaxlib shares a batch of matrices out among its threads, and waits on one of those same threads.
So two batches at once can deadlock, and the compiler may run any two that are independent.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jbo._core.modes import unchecked
from jbo._core.pytree import take


def _in_turn(function: Callable[..., Any], in_place: bool = True) -> Callable[..., Any]:
    """Under `vmap` on a CPU, it takes one of its first argument's matrices at a time.

    An answer that is shaped like the last argument can be written `in_place` of it.
    """
    custom = jax.custom_batching.custom_vmap(lambda *args: function(*args))

    @custom.def_vmap
    def rule(size: int, batched: Any, *args: Array) -> tuple[Any, Any]:
        together = jax.vmap(function, [0 if is_batched else None for is_batched in batched])

        def apart(*args: Array) -> Any:
            def one(i: Array, last: Array) -> Any:
                parts = zip([*args[:-1], last], [*batched[:-1], True], strict=True)
                return custom(*(take(arg, i) if is_batched else arg for arg, is_batched in parts))

            def overwritten(i: Array, last: Array) -> Array:
                return lax.dynamic_update_index_in_dim(last, one(i, last), i, 0)

            last = args[-1] if batched[-1] else lax.broadcast(args[-1], (size,))
            if in_place:
                return lax.fori_loop(0, size, overwritten, last)
            return lax.map(lambda i: one(i, last), jnp.arange(size))

        if batched[0]:
            found = lax.platform_dependent(*args, cpu=apart, default=together)
        else:
            found = _in_turn(together, False)(*args)  # an outer `vmap` may yet have many matrices
        return found, jax.tree.map(lambda _: True, found)

    return custom


# These two have no derivatives of their own.
cholesky_of = _in_turn(partial(lax.linalg.cholesky, symmetrize_input=False))
qr_of = _in_turn(lambda matrix: tuple(jnp.linalg.qr(matrix)), False)
_solve = partial(lax.linalg.triangular_solve, left_side=True, lower=True)
_SOLVERS = {way: _in_turn(partial(_solve, transpose_a=way == "T")) for way in "NT"}
_invert = _in_turn(lambda root: _solve(root, jnp.eye(len(root), dtype=root.dtype)))


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def solve(root: Array, b: Array, way: str) -> Array:
    """`root⁻¹ b` for a lower-triangular `root`; or if `way` is "T" and not "N", `root⁻ᵀ b`."""
    return _SOLVERS[way](root, b)


def solve_tangent(root: Array, b: Array, way: str) -> Array:
    """The same in a derivative's rule, where it has to be transposed."""
    solvers = (lambda _, v, w=w: _SOLVERS[w](root, v) for w in ("NT" if way == "N" else "TN"))
    return lax.custom_linear_solve(partial(_times, root, way), b, *solvers)


def _times(root: Array, way: str, v: Array) -> Array:
    return jnp.matmul(jnp.tril(root) if way == "N" else jnp.tril(root).T, v, precision="highest")


@partial(solve.defjvp, symbolic_zeros=True)
@unchecked
def _solve_jvp(way: str, primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple:
    (d_root, db), x = tangents, solve(*primals, way)
    terms = [] if isinstance(db, SymbolicZero) else [db]
    terms += [] if isinstance(d_root, SymbolicZero) else [-_times(d_root, way, x)]
    return x, solve_tangent(primals[0], sum(terms[1:], terms[0]), way)


@jax.custom_jvp
def inverse_of(root: Array) -> Array:
    """Of a lower-triangular matrix."""
    return _invert(root)


@inverse_of.defjvp
@unchecked
def _inverse_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse = inverse_of(*primals)
    return inverse, -_times(inverse, "N", _times(tangents[0], "N", inverse))
